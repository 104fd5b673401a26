"""The plan of a matrix times up to 32 vectors, on the tensor cores."""

from ....triton_impl.common.sizes import ceil_div
from ..config import LaunchConfig
from ..plan import KernelLaunch, Plan
from ..problem import ProblemShape
from .operands import LINE, LINE_BYTES, Product, after_repacking
from .split_k import Split

# As in cuda/matmul/thin.cuh.
MOST_VECTORS = 32
_THREADS = 128
_RESIDENT_BLOCKS = 7  # on a multiprocessor

_MOST_STRIDE = 2**31 - 1


def suits(product: Product) -> bool:
    """Whether the matrix would need an aligned copy, or would leave most of a larger tile empty."""
    matrix, vectors = product.tall().a, product.tall().b
    gains = not matrix.is_aligned() or (matrix.rows <= MOST_VECTORS and matrix.depth <= LINE)
    strides = matrix.line_stride, vectors.line_stride, vectors.repacked().line_stride
    return gains and vectors.rows <= MOST_VECTORS and max(strides) <= _MOST_STRIDE


def plan(problem: ProblemShape, splits: int | None) -> Plan:
    given = Product.of(problem)
    tall = given.tall()
    used = Product(tall.a, tall.aligned().b)
    tiles = used.sizes.tiles(LINE, MOST_VECTORS)
    filling = max(_RESIDENT_BLOCKS * problem.multiprocessors // tiles, 1)
    split = Split.into(splits or filling, ceil_div(used.sizes.k, LINE))

    config = LaunchConfig((tiles, split.parts), _THREADS, 2 * LINE * LINE_BYTES, programmatic=True)
    arguments = *used.arguments(), int(tall != given), split.partials, split.steps * LINE
    launch = KernelLaunch(problem.kernel("matmul_thin"), config, arguments)
    return after_repacking(tall, split.plan(problem, used.sizes, launch), used)
