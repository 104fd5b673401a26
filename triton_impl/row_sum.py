"""row_sum(x): the sum of each row, in float32."""

import torch
import triton
import triton.language as tl

from .rows import (
    PLAIN_MAX_BLOCK,
    choose_strips,
    choose_tile,
    chunk_extent,
    cut_body,
    cut_edges,
    own_chunk,
    strip,
    tile_rows,
)
from .sizes import Chunking, ceil_div, next_power_of_2, vector_size

STRIPS_MAX_WIDTH = 31
TILE_MAX_BYTES = 32 * 1024
CHUNK_BYTES = 16 * 1024


def switch_widths(itemsize: int) -> dict[str, tuple[int, ...]]:
    """For each version, the widest row of each strategy but the last."""
    return {"plain": (PLAIN_MAX_BLOCK,), "tuned": (STRIPS_MAX_WIDTH, TILE_MAX_BYTES // itemsize)}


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


@triton.jit(do_not_specialize=["rows", "width", "x_row_stride"])
def row_sum_strips(
    x_ptr,
    out_ptr,
    rows,
    width,
    x_row_stride,
    ROWS: tl.constexpr,
    STRIP: tl.constexpr,
    STRIPS: tl.constexpr,
):
    """A few columns of many rows at a time, so that few lanes share a row and shuffles are rare.

    Serves narrow, ragged rows, which are more edge than body.
    """
    row, length = tile_rows(rows, width, ROWS)
    sums = tl.zeros([ROWS, STRIP], tl.float32)
    for index in tl.static_range(STRIPS):
        columns, mask = strip(index, length, STRIP)
        sums += tl.load(x_ptr + row * x_row_stride + columns, mask=mask, other=0.0).to(tl.float32)
    tl.store(out_ptr + row, tl.sum(sums, axis=1, keep_dims=True), mask=row < rows)


@triton.jit
def sum_run(x_ptr, start, length, BLOCK: tl.constexpr, VECTOR: tl.constexpr, RAGGED: tl.constexpr):
    """Adds up `length` elements from `start`; for a column of starts, one sum each."""
    first, body = cut_body(start, length, VECTOR)
    columns = tl.arange(0, BLOCK)
    # Nothing reads the body again, so the caches may as well drop it first.
    x = tl.load(
        x_ptr + first + columns, mask=columns < body, other=0.0, eviction_policy="evict_first"
    )
    sums = 0.0
    if RAGGED:
        edges, mask = cut_edges(start, length, VECTOR)
        sums = tl.sum(tl.load(x_ptr + edges, mask=mask, other=0.0).to(tl.float32), axis=-1)
    return sums + tl.sum(x.to(tl.float32), axis=-1)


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
    sums = sum_run(x_ptr, row * x_row_stride, length, BLOCK, VECTOR, RAGGED)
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
    RAGGED: tl.constexpr,
):
    """Several programs per row, so that even a few wide rows fill the GPU. Serves the rest.

    A second launch adds up each row's partial sums. Atomics would save it, but would make the
    result vary from run to run.
    """
    row, piece = own_chunk(chunks)
    column, length = chunk_extent(piece, width, chunk_width)
    partial = sum_run(x_ptr, row * x_row_stride + column, length, BLOCK, VECTOR, RAGGED)
    tl.store(partials_ptr + tl.program_id(0), partial)


def tuned(
    x: torch.Tensor, out: torch.Tensor, *, rows: int | None = None, warps: int | None = None
) -> None:
    (height, width), stride, itemsize = x.shape, x.stride(0), x.element_size()
    vector = vector_size(itemsize)
    ragged = (width | stride) % vector != 0
    if width <= STRIPS_MAX_WIDTH and width % vector:
        rows, columns, strips, warps = choose_strips(width, 8, rows, warps)
        row_sum_strips[(ceil_div(height, rows),)](
            x, out, height, width, stride, rows, columns, strips, num_warps=warps
        )
    elif width * itemsize <= TILE_MAX_BYTES:
        rows, block, warps = choose_tile(width, itemsize, 1, rows, warps)
        row_sum_tile[(ceil_div(height, rows),)](
            x, out, height, width, stride, rows, block, vector, ragged, num_warps=warps
        )
    else:
        block = CHUNK_BYTES // itemsize
        cut = Chunking.of(width, block)
        partials = torch.empty((height, cut.per_row), dtype=torch.float32, device=x.device)
        row_sum_chunks[(height * cut.per_row,)](
            *(x, partials, width, stride, cut.width, cut.per_row),
            BLOCK=block,
            VECTOR=vector,
            RAGGED=ragged,
            num_warps=warps or 8,
        )
        tuned(partials, out)
