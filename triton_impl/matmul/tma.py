"""Step 3: the Tensor Memory Accelerator (TMA) copies whole tiles, so threads only multiply.

A descriptor tells it a tensor's shape and strides. A load then names only a tile's corner, with no
pointers and no masks: what lies past an edge arrives as 0. The registers that this frees can hold
a tile twice as wide.
"""

import torch
import triton
import triton.language as tl

from ..common.descriptors import Describer, describer_of
from ..common.device import current_card
from .grouped import grouped, locate_tile
from .matrices import Matrices
from .plain import count_tiles, store_tile, tile_indices
from .repack import repacker
from .tiles import MEDIUM_FMA, WIDE


def describer(layout: Matrices, rows: int, columns: int) -> Describer:
    """Describes tensors of that layout, for tiles of that size."""
    if layout.is_column_major:  # the TMA knows only row-major, so it is given the transpose
        layout, rows, columns = layout.transposed(), columns, rows
    shape = [layout.batch, layout.rows, layout.columns]
    strides = [layout.batch_stride, layout.row_stride, 1]
    return describer_of(shape, strides, [1, rows, columns])


@triton.jit
def load_tile(descriptor, batch, row, column, COLUMN_MAJOR: tl.constexpr):
    tile = descriptor.load([batch, column, row] if COLUMN_MAJOR else [batch, row, column])
    tile = tile.reshape(tile.shape[1], tile.shape[2])
    if COLUMN_MAJOR:
        tile = tile.T  # this moves nothing, since tensor cores read either order
    return tile


@triton.jit
def matmul_tma(
    a,
    b,
    out_ptr,
    m,
    n,
    k,
    A_COLUMN_MAJOR: tl.constexpr,
    B_COLUMN_MAJOR: tl.constexpr,
    BLOCK_M: tl.constexpr,
    BLOCK_N: tl.constexpr,
    BLOCK_K: tl.constexpr,
):
    tiles_m, tiles_n = count_tiles(m, BLOCK_M), count_tiles(n, BLOCK_N)
    batch, tile_m, tile_n = locate_tile(tl.program_id(0), tiles_m, tiles_n)

    accumulator = tl.zeros([BLOCK_M, BLOCK_N], tl.float32)
    for depth in range(0, k, BLOCK_K):
        a_tile = load_tile(a, batch, tile_m * BLOCK_M, depth, A_COLUMN_MAJOR)
        b_tile = load_tile(b, batch, depth, tile_n * BLOCK_N, B_COLUMN_MAJOR)
        accumulator = tl.dot(a_tile, b_tile, accumulator, input_precision="ieee")

    rows, columns = tile_indices(tile_m, BLOCK_M), tile_indices(tile_n, BLOCK_N)
    store_tile(out_ptr, accumulator, batch, rows, columns, m, n)


def tma(a: torch.Tensor, b: torch.Tensor, out: torch.Tensor) -> None:
    given_a, given_b = Matrices.of(a), Matrices.of(b)
    if not (given_a.fits_tma and given_b.fits_tma):
        grouped(a, b, out)
        return
    left, right = given_a.for_tma(), given_b.for_tma()
    a, b = repacker(given_a, given_b, left, right)(a, b)
    m, n, k = left.rows, right.columns, left.columns
    tile = WIDE if left.itemsize == 2 else MEDIUM_FMA
    tile = tile.within(current_card().shared_bytes, left.itemsize)
    matmul_tma[(left.batch * tile.covering(m, n),)](
        describer(left, tile.m, tile.k)(a),
        describer(right, tile.k, tile.n)(b),
        *(out, m, n, k, left.is_column_major, right.is_column_major, *tile.sides),
        num_warps=tile.warps,
        num_stages=tile.stages,
    )
