"""Step 4: a program stays on its multiprocessor, and loads one tile while it stores the last.

Triton fuses the loop over tiles with the loop along K, so the pipeline never drains. The kernel
also serves the schedules for products whose tiles do not fill the GPU evenly: a split along K,
and a tail of smaller tiles.
"""

import triton
import triton.language as tl

from ..common.dependent_launch import await_previous_kernel, let_next_kernel_start
from .corner import first_loads, store_in_pieces
from .grouped import locate_tile
from .plain import count_tiles
from .tma import load_tile

# So that one compilation serves products of every size.
VARYING = ["m", "n", "batch", "steps", "last_top", "last_left", "skew", "period"]


@triton.jit
def compute_tile(
    operands,
    sizes,
    place,
    A_COLUMN_MAJOR: tl.constexpr,
    B_COLUMN_MAJOR: tl.constexpr,
    BLOCK_M: tl.constexpr,
    BLOCK_N: tl.constexpr,
    BLOCK_K: tl.constexpr,
    UNIT: tl.constexpr,
    STORE_N: tl.constexpr,
    IS_SHORT: tl.constexpr = False,
):
    a, b, out = operands
    own = place[0], place[1] * BLOCK_M, place[2] * BLOCK_N
    source, top, left, first_depth = first_loads(*own, sizes, BLOCK_K)
    accumulator = tl.zeros([BLOCK_M, BLOCK_N], tl.float32)
    for step in range(sizes[3]):
        depth = first_depth + step * BLOCK_K
        a_tile = load_tile(a, source, top, depth, A_COLUMN_MAJOR)
        b_tile = load_tile(b, source, depth, left, B_COLUMN_MAJOR)
        accumulator = tl.dot(a_tile, b_tile, accumulator, input_precision="ieee")
    if IS_SHORT:  # a launch takes a good part of its time, so the next one overlaps its stores
        let_next_kernel_start()
    store_in_pieces(out, accumulator, top, left, own, sizes, UNIT, STORE_N)


@triton.jit(do_not_specialize=[*VARYING, "tiles"])
def matmul_persistent(
    a,
    b,
    out,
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
    tiles,
    HAS_ROUNDS: tl.constexpr,
    HAS_TAIL: tl.constexpr,
    IS_SHORT: tl.constexpr,
):
    tl.assume(steps > 0)
    operands, sizes = (a, b, out), (m, n, batch, steps, last_top, last_left, skew, period)
    tiles_m, tiles_n = count_tiles(m, BLOCK_M), count_tiles(n, BLOCK_N)
    await_previous_kernel()
    if HAS_TAIL:
        let_next_kernel_start()
    if HAS_ROUNDS:
        for tile in tl.range(tl.program_id(0), tiles, tl.num_programs(0), flatten=True):
            place = locate_tile(tile, tiles_m, tiles_n)
            compute_tile(
                operands,
                sizes,
                place,
                A_COLUMN_MAJOR,
                B_COLUMN_MAJOR,
                BLOCK_M,
                BLOCK_N,
                BLOCK_K,
                UNIT,
                STORE_N,
            )
    else:  # the fused loop would slow each step for nothing
        place = locate_tile(tl.program_id(0), tiles_m, tiles_n)
        compute_tile(
            operands,
            sizes,
            place,
            A_COLUMN_MAJOR,
            B_COLUMN_MAJOR,
            BLOCK_M,
            BLOCK_N,
            BLOCK_K,
            UNIT,
            STORE_N,
            IS_SHORT,
        )


@triton.jit(do_not_specialize=[*VARYING, "first_tile", "first_row"])
def matmul_tail(
    a,
    b,
    out,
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
    first_tile,
    first_row,
    MAIN_M: tl.constexpr,
    MAIN_N: tl.constexpr,
):
    """Cuts the main launch's last tiles into smaller ones.

    288 tiles on 132 multiprocessors are two rounds and 24 over. As 96 quarters, those take a
    third of a round instead of a whole one. For a rim, its tiles are counted from `first_row`.
    """
    tl.assume(steps > 0)
    operands, sizes = (a, b, out), (m, n, batch, steps, last_top, last_left, skew, period)
    down: tl.constexpr = MAIN_M // BLOCK_M
    across: tl.constexpr = MAIN_N // BLOCK_N
    tile, piece = tl.program_id(0) // (down * across), tl.program_id(0) % (down * across)
    tiles_m, tiles_n = count_tiles(m - first_row, MAIN_M), count_tiles(n, MAIN_N)
    matrix, tile_m, tile_n = locate_tile(first_tile + tile, tiles_m, tiles_n)
    tile_m, tile_n = tile_m * down + piece % down, tile_n * across + piece // down
    place = matrix, first_row // BLOCK_M + tile_m, tile_n
    if place[1] * BLOCK_M < m and place[2] * BLOCK_N < n:
        compute_tile(
            operands,
            sizes,
            place,
            A_COLUMN_MAJOR,
            B_COLUMN_MAJOR,
            BLOCK_M,
            BLOCK_N,
            BLOCK_K,
            UNIT,
            STORE_N,
        )
    # The main launch saw the inputs ready before it let this one start. Waiting for it only now
    # lets the two overlap, and still makes whatever comes next wait for both.
    await_previous_kernel()
