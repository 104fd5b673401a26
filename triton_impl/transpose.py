"""transpose(x) of [rows, width]."""

import math
from functools import lru_cache

import torch
import triton
import triton.language as tl

from .common.sizes import ceil_div, next_power_of_2, vector_size

LINE_BYTES = 256  # of a tile's rows and of its columns
THREAD_BYTES = 128
# Where a tensor moves one element at a time, each takes a register and a mask of its own.
SINGLE_THREAD_ELEMENTS = 16
SINGLE_TILE = 128, 32  # tall, since the sectors at the ends of a stored line are written twice


@triton.jit
def transpose_plain(x_ptr, out_ptr, height, width: tl.int64, x_row_stride, BLOCK: tl.constexpr):
    # One program moves one tile of BLOCK x BLOCK. Triton gives the load and the store each a layout
    # that is coalesced, and goes from one to the other through shared memory. In CUDA, that is
    # what the steps `tiled` and `padded` do by hand.
    across = tl.cdiv(width, BLOCK)
    rows = (tl.program_id(0) // across).to(tl.int64) * BLOCK + tl.arange(0, BLOCK)[:, None]
    columns = (tl.program_id(0) % across).to(tl.int64) * BLOCK + tl.arange(0, BLOCK)[None, :]
    mask = (rows < height) & (columns < width)
    tile = tl.load(x_ptr + rows * x_row_stride + columns, mask=mask)
    tl.store(out_ptr + columns * height + rows, tile, mask=mask)


def plain(x: torch.Tensor, out: torch.Tensor, *, block: int = 32, warps: int = 4) -> None:
    height, width = x.shape
    grid = (ceil_div(height, block) * ceil_div(width, block),)
    transpose_plain[grid](x, out, height, width, x.stride(0), BLOCK=block, num_warps=warps)


@triton.jit(do_not_specialize=["height", "width", "stride", "down"])
def transpose_tile(
    x_ptr,
    out_ptr,
    height,
    width,
    stride,
    down,
    ROWS: tl.constexpr,
    COLUMNS: tl.constexpr,
    X_VECTOR: tl.constexpr,
    OUT_VECTOR: tl.constexpr,
):
    """Takes a larger tile, and moves each tensor in the longest vectors that its rows allow.

    Dividing a size by a vector and multiplying again proves to the compiler that it is a multiple.
    """
    height = height // OUT_VECTOR * OUT_VECTOR
    width, stride = width // X_VECTOR * X_VECTOR, stride // X_VECTOR * X_VECTOR
    # Consecutive programs go down x, and so write the rows of `out` in order.
    rows = (tl.program_id(0) % down).to(tl.int64) * ROWS + tl.arange(0, ROWS)[:, None]
    columns = (tl.program_id(0) // down).to(tl.int64) * COLUMNS + tl.arange(0, COLUMNS)[None, :]
    mask = (rows < height) & (columns < width)
    tile = tl.load(x_ptr + rows * stride + columns, mask=mask)
    tl.store(out_ptr + columns * height + rows, tile, mask=mask)


@lru_cache(maxsize=1024)
def _choose_tile(height: int, width: int, itemsize: int, is_packed: bool) -> tuple[int, int, int]:
    """Returns its rows, columns and warps. If x is too thin to fill it, it grows the other way."""
    tall, wide = (LINE_BYTES // itemsize,) * 2 if is_packed else SINGLE_TILE
    per_thread = THREAD_BYTES // itemsize if is_packed else SINGLE_THREAD_ELEMENTS
    columns = min(tall * wide // min(next_power_of_2(height), tall), next_power_of_2(width))
    rows = min(tall * wide // columns, next_power_of_2(height))
    return rows, columns, max(rows * columns // (32 * per_thread), 1)


def tuned(
    x: torch.Tensor,
    out: torch.Tensor,
    *,
    rows: int | None = None,
    block: int | None = None,
    warps: int | None = None,
) -> None:
    (height, width), stride, itemsize = x.shape, x.stride(0), x.element_size()
    longest = vector_size(itemsize)
    x_vector = math.gcd(width, stride, longest) if x.data_ptr() % 16 == 0 else 1
    out_vector = math.gcd(height, longest)
    own = _choose_tile(height, width, itemsize, x_vector == out_vector == longest)
    rows, columns, warps = rows or own[0], block or own[1], warps or own[2]
    down = ceil_div(height, rows)
    transpose_tile[(down * ceil_div(width, columns),)](
        x, out, height, width, stride, down, rows, columns, x_vector, out_vector, num_warps=warps
    )
