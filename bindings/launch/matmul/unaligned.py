"""The plan of a thin product whose large operand is read where it lies, however it is aligned."""

from ....triton_impl.common.sizes import ceil_div
from ..config import LaunchConfig
from ..plan import KernelLaunch, Plan
from ..problem import ProblemShape
from .operands import LINE, LINE_BYTES, Product
from .split_k import Split

_THREADS = 128
_RESIDENT_BLOCKS = 4  # on a multiprocessor


def suits(product: Product) -> bool:
    """Whether the larger operand would need a copy, of which each element is read only once."""
    small, large = sorted((product.a, product.b), key=lambda operand: operand.rows)
    has_short_strides = max(small.line_stride, large.line_stride) < 2**31
    return has_short_strides and not large.is_aligned() and small.rows <= LINE


def plan(problem: ProblemShape, splits: int | None) -> Plan:
    product = Product.of(problem)
    sizes = product.sizes
    tiles = sizes.tiles(LINE, LINE)
    filling = max(_RESIDENT_BLOCKS * problem.multiprocessors // tiles, 1)
    split = Split.into(splits or filling, ceil_div(sizes.k, LINE))
    config = LaunchConfig((tiles, split.parts), _THREADS, 2 * LINE * LINE_BYTES, programmatic=True)
    arguments = *product.arguments(), split.partials, split.steps * LINE
    launch = KernelLaunch(problem.kernel("matmul_unaligned"), config, arguments)
    return split.plan(problem, sizes, launch)
