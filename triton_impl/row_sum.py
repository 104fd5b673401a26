"""row_sum(x): the sum of each row, in float32."""

import torch
import triton
import triton.language as tl

from .rows import (
    CHUNK_WARPS,
    PLAIN_MAX_BLOCK,
    choose_chunking,
    choose_tile,
    chunk_of_row,
    cut_body,
    cut_edges,
    tile_rows,
)
from .sizes import ceil_div, next_power_of_2, vector_size

TILE_MAX_BYTES = 32 * 1024


def switch_widths(itemsize: int) -> dict[str, tuple[int, ...]]:
    """For each version, the widest row of each strategy but the last."""
    return {"plain": (PLAIN_MAX_BLOCK,), "tuned": (TILE_MAX_BYTES // itemsize,)}


@triton.jit
def row_sum_plain(x_ptr, out_ptr, width: tl.int64, x_row_stride, BLOCK: tl.constexpr):
    # A program per row. A row of 33 takes one step with BLOCK = 64; columns 33-63 read as 0,
    # which changes no sum.
    row = tl.program_id(0).to(tl.int64)
    sums = tl.zeros([BLOCK], tl.float32)
    for start in range(0, width, BLOCK):
        columns = start + tl.arange(0, BLOCK)
        x = tl.load(x_ptr + row * x_row_stride + columns, mask=columns < width, other=0.0)
        sums += x.to(tl.float32)
    tl.store(out_ptr + row, tl.sum(sums))


def plain(x: torch.Tensor, out: torch.Tensor, *, block: int | None = None, warps: int = 4) -> None:
    rows, width = x.shape
    block = block or min(next_power_of_2(width), PLAIN_MAX_BLOCK)
    row_sum_plain[(rows,)](x, out, width, x.stride(0), BLOCK=block, num_warps=warps)


@triton.jit
def sum_edges(x_ptr, start, length, VECTOR: tl.constexpr):
    offsets, mask = cut_edges(start, length, VECTOR)
    return tl.sum(tl.load(x_ptr + offsets, mask=mask, other=0.0).to(tl.float32), axis=-1)


@triton.jit(do_not_specialize=["rows", "width", "x_row_stride"])
def row_sum_tile(
    x_ptr,
    out_ptr,
    rows,
    width,
    x_row_stride,
    ROWS: tl.constexpr,
    BLOCK: tl.constexpr,
    VECTOR: tl.constexpr,
    RAGGED: tl.constexpr,
):
    """ROWS whole rows per program, read in one step. Serves rows of up to 32 KiB."""
    row, length = tile_rows(rows, width, ROWS)
    start = row * x_row_stride
    first, body = cut_body(start, length, VECTOR)
    columns = tl.arange(0, BLOCK)
    x = tl.load(x_ptr + first + columns, mask=columns < body, other=0.0)
    sums = sum_edges(x_ptr, start, length, VECTOR) if RAGGED else 0.0
    sums += tl.sum(x.to(tl.float32), axis=1)
    tl.store(out_ptr + row, sums[:, None], mask=row < rows)


@triton.jit(do_not_specialize=["width", "x_row_stride", "chunk_width", "chunks"])
def row_sum_chunks(
    x_ptr,
    partials_ptr,
    width,
    x_row_stride,
    chunk_width,
    chunks,
    BLOCK: tl.constexpr,
    VECTOR: tl.constexpr,
):
    """Several programs per row, so that even a few wide rows fill the GPU.

    A second launch adds up each row's partial sums. Atomics would save it, but would make the
    result vary from run to run.
    """
    row, column, length = chunk_of_row(width, chunk_width, chunks)
    start = row * x_row_stride + column
    first, body = cut_body(start, length, VECTOR)
    sums = tl.zeros([BLOCK], tl.float32)
    for step in range(0, body, BLOCK):
        columns = step + tl.arange(0, BLOCK)
        sums += tl.load(x_ptr + first + columns, mask=columns < body, other=0.0).to(tl.float32)
    edges = sum_edges(x_ptr, start, length, VECTOR)
    tl.store(partials_ptr + tl.program_id(0), tl.sum(sums) + edges)


def tuned(
    x: torch.Tensor, out: torch.Tensor, *, rows: int | None = None, warps: int | None = None
) -> None:
    (height, width), stride, itemsize = x.shape, x.stride(0), x.element_size()
    vector = vector_size(itemsize)
    if width * itemsize <= TILE_MAX_BYTES:
        tile = choose_tile(width, itemsize, rows, warps)
        row_sum_tile[(ceil_div(height, tile.rows),)](
            *(x, out, height, width, stride),
            ROWS=tile.rows,
            BLOCK=tile.block,
            VECTOR=vector,
            RAGGED=bool(width % vector or stride % vector),
            num_warps=tile.warps,
        )
        return
    chunks = choose_chunking(width, itemsize)
    partials = torch.empty((height, chunks.per_row), dtype=torch.float32, device=x.device)
    row_sum_chunks[(height * chunks.per_row,)](
        *(x, partials, width, stride, chunks.width, chunks.per_row),
        BLOCK=chunks.block,
        VECTOR=vector,
        num_warps=warps or CHUNK_WARPS,
    )
    tuned(partials, out)
