"""The plan of a matrix times a few vectors."""

from ....triton_impl.common.sizes import ceil_div
from ..config import LaunchConfig
from ..plan import KernelLaunch, Plan
from ..problem import ProblemShape
from .operands import Product
from .split_k import Split

MOST_VECTORS = 4

_RESIDENT_BLOCKS = 3  # on a multiprocessor


def plan(problem: ProblemShape, splits: int | None) -> Plan:
    given = Product.of(problem)
    product = given.tall()
    sizes, is_k_major = product.sizes, product.a.is_k_major
    vectors = 1 if sizes.n == 1 else MOST_VECTORS
    rows, depth = (32, 256) if is_k_major else (128, 64)  # that a block loads at a time
    tiles = sizes.tiles(rows, vectors)
    filling = max(_RESIDENT_BLOCKS * problem.multiprocessors // tiles, 1)
    split = Split.into(splits or filling, ceil_div(sizes.k, depth))

    kernel = problem.kernel("matmul_matvec", str(is_k_major).lower(), vectors)
    config = LaunchConfig((tiles, split.parts), (32, 8), programmatic=True)
    arguments = *product.arguments(), int(product != given), split.partials, split.steps * depth
    return split.plan(problem, sizes, KernelLaunch(kernel, config, arguments))
