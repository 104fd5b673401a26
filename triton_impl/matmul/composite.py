"""A tile whose side is not a power of two, made of a core and a strip of extra rows or columns.

3000x1000 is 96 tiles of 128x256, which leave 36 of 132 multiprocessors idle. It is also 128 tiles
of 192x128, each a quarter less work. A program takes only one, since Triton's fused loop over tiles
would make its two products wait for each other.
"""

import triton
import triton.language as tl

from ..common.dependent_launch import await_previous_kernel
from .corner import first_loads, store_in_pieces
from .grouped import locate_tile
from .persistent import VARYING
from .plain import count_tiles
from .tma import load_tile


@triton.jit(do_not_specialize=VARYING)
def matmul_composite(
    a,
    b,
    strip,
    out_ptr,
    m,
    n,
    batch,
    steps,
    last_top,
    last_left,
    skew,
    period,
    A_COLUMN_MAJOR: tl.constexpr,
    B_COLUMN_MAJOR: tl.constexpr,
    BLOCK_M: tl.constexpr,
    BLOCK_N: tl.constexpr,
    BLOCK_K: tl.constexpr,
    UNIT: tl.constexpr,
    STORE_N: tl.constexpr,
    EXTRA_M: tl.constexpr,
    EXTRA_N: tl.constexpr,
):
    """`strip` describes a again if there are extra rows, and otherwise b."""
    tl.assume(steps > 0)
    sizes = m, n, batch, steps, last_top, last_left, skew, period
    tiles_m, tiles_n = count_tiles(m, BLOCK_M + EXTRA_M), count_tiles(n, BLOCK_N + EXTRA_N)
    matrix, tile_m, tile_n = locate_tile(tl.program_id(0), tiles_m, tiles_n)
    own = matrix, tile_m * (BLOCK_M + EXTRA_M), tile_n * (BLOCK_N + EXTRA_N)
    source, top, left, first_depth = first_loads(*own, sizes, BLOCK_K)
    strip_top = top + BLOCK_M if EXTRA_M else top
    strip_left = left if EXTRA_M else left + BLOCK_N
    await_previous_kernel()

    core = tl.zeros([BLOCK_M, BLOCK_N], tl.float32)
    extra = tl.zeros([EXTRA_M, BLOCK_N] if EXTRA_M else [BLOCK_M, EXTRA_N], tl.float32)
    for step in range(steps):
        depth = first_depth + step * BLOCK_K
        a_tile = load_tile(a, source, top, depth, A_COLUMN_MAJOR)
        b_tile = load_tile(b, source, depth, left, B_COLUMN_MAJOR)
        if EXTRA_M:
            a_strip = load_tile(strip, source, strip_top, depth, A_COLUMN_MAJOR)
            extra = tl.dot(a_strip, b_tile, extra)
        else:
            b_strip = load_tile(strip, source, depth, strip_left, B_COLUMN_MAJOR)
            extra = tl.dot(a_tile, b_strip, extra)
        # The longer product goes last, and keeps the tensor cores busy until the next step.
        core = tl.dot(a_tile, b_tile, core)
    store_in_pieces(out_ptr, core, top, left, own, sizes, UNIT, STORE_N)
    store_in_pieces(out_ptr, extra, strip_top, strip_left, own, sizes, UNIT, STORE_N)
