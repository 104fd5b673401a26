"""Which kernel serves a product, and the list of all that any plan names."""

from ....reference.dtypes import BFLOAT16, FLOAT16, FLOAT32
from ..plan import Plan
from ..problem import ProblemShape, for_each_dtype, instantiate
from . import ladder, matvec, persistent, pipelined, thin
from .operands import Product

KERNELS = [
    *(
        instantiate("matmul_persistent", dtype, *tile)
        for tile in persistent.TILES
        for dtype in (FLOAT16, BFLOAT16)
    ),
    *(instantiate("matmul_pipelined", FLOAT32, *tile) for tile in pipelined.TILES),
    *(
        instantiate(f"matmul_{name}", dtype)
        for name in ("mma", "wgmma", "repack", "thin")
        for dtype in (FLOAT16, BFLOAT16)
    ),
    *for_each_dtype("matmul_plain"),
    *for_each_dtype("matmul_tiled"),
    *for_each_dtype("matmul_registers"),
    *(
        kernel
        for is_k_major in ("true", "false")
        for vectors in (1, matvec.MOST_VECTORS)
        for kernel in for_each_dtype("matmul_matvec", is_k_major, vectors)
    ),
    *for_each_dtype("matmul_add_splits"),
]


def tuned(problem: ProblemShape, *, splits: int | None = None) -> Plan:
    product = Product.of(problem)
    _, m, n, k = product.sizes
    if k == 0:
        return ladder.plain(problem)

    has_wgmma = problem.arch.capability == 90 and problem.dtype != FLOAT32
    has_wgmma = has_wgmma and product.sizes.suits_tma
    if problem.dtype != FLOAT32 and min(m, n) > 2 and thin.suits(product):
        return thin.plan(problem, splits)
    if min(m, n) <= matvec.MOST_VECTORS and not (has_wgmma and product.aligned() == product):
        return matvec.plan(problem, splits)
    if has_wgmma:
        return persistent.plan(problem, splits)
    if problem.dtype == FLOAT32:
        return pipelined.plan(problem, splits)
    return ladder.mma(problem)
