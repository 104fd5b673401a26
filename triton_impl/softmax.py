"""softmax(x) along each row."""

import torch
import triton
import triton.language as tl

from .rows import (
    CHUNK_WARPS,
    MAX_CHUNKS,
    PLAIN_MAX_BLOCK,
    choose_chunking,
    choose_tile,
    chunk_of_row,
    cut_body,
    cut_edges,
    tile_rows,
)
from .sizes import ceil_div, next_power_of_2, vector_size

TILE_MAX_WIDTH = 32768  # as float32, half of a multiprocessor's registers

MASKED = tl.constexpr(float("-inf"))  # never the maximum, and its exponential adds nothing
LOWEST = tl.constexpr(-3.4028234663852886e38)


def switch_widths(itemsize: int) -> dict[str, tuple[int, ...]]:
    """For each version, the widest row of each strategy but the last."""
    return {"plain": (PLAIN_MAX_BLOCK,), "tuned": (TILE_MAX_WIDTH,)}


@triton.jit
def softmax_plain(x_ptr, out_ptr, width, x_row_stride, BLOCK: tl.constexpr):
    # A program per row. A row of 33 has BLOCK = 64, and columns 33-63 read as -inf.
    row = tl.program_id(0).to(tl.int64)
    columns = tl.arange(0, BLOCK)
    mask = columns < width
    x = tl.load(x_ptr + row * x_row_stride + columns, mask=mask, other=MASKED).to(tl.float32)
    # Subtracting the maximum changes no result, but keeps every exponential at or below 1.
    weights = tl.exp(x - tl.max(x))
    tl.store(out_ptr + row * width + columns, weights / tl.sum(weights), mask=mask)


@triton.jit
def load_padded(pointers, mask):
    return tl.load(pointers, mask=mask, other=MASKED).to(tl.float32)


@triton.jit
def softmax_plain_looping(x_ptr, out_ptr, width: tl.int64, x_row_stride, BLOCK: tl.constexpr):
    # The same steps for a row wider than BLOCK, each as a pass over the row.
    row = tl.program_id(0).to(tl.int64)
    x_ptr += row * x_row_stride
    out_ptr += row * width

    peaks = tl.full([BLOCK], MASKED, tl.float32)
    for start in range(0, width, BLOCK):
        columns = start + tl.arange(0, BLOCK)
        peaks = tl.maximum(peaks, load_padded(x_ptr + columns, columns < width))
    peak = tl.max(peaks)

    sums = tl.zeros([BLOCK], tl.float32)
    for start in range(0, width, BLOCK):
        columns = start + tl.arange(0, BLOCK)
        sums += tl.exp(load_padded(x_ptr + columns, columns < width) - peak)
    total = tl.sum(sums)

    for start in range(0, width, BLOCK):
        columns = start + tl.arange(0, BLOCK)
        weights = tl.exp(load_padded(x_ptr + columns, columns < width) - peak)
        tl.store(out_ptr + columns, weights / total, mask=columns < width)


def plain(x: torch.Tensor, out: torch.Tensor, *, block: int | None = None, warps: int = 4) -> None:
    rows, width = x.shape
    block = block or min(next_power_of_2(width), PLAIN_MAX_BLOCK)
    kernel = softmax_plain if width <= block else softmax_plain_looping
    kernel[(rows,)](x, out, width, x.stride(0), BLOCK=block, num_warps=warps)


# The tuned kernels cut each row where `out` meets a 16-byte boundary, and count offsets in `out`.
# Row r of x lies r * gap elements further on. The gap comes as `gap_units` of GAP_UNIT elements,
# which tells the compiler when x is aligned wherever `out` is.


@triton.jit(do_not_specialize=["rows", "width", "gap_units"])
def softmax_tile(
    x_ptr,
    out_ptr,
    rows,
    width,
    gap_units,
    GAP_UNIT: tl.constexpr,
    ROWS: tl.constexpr,
    BLOCK: tl.constexpr,
    VECTOR: tl.constexpr,
    RAGGED: tl.constexpr,
):
    """ROWS whole rows in a program's registers, so memory is read only once.

    Serves rows of up to 32768 elements.
    """
    row, length = tile_rows(rows, width, ROWS)
    x_ptrs = x_ptr + row * gap_units * GAP_UNIT
    first, body = cut_body(row * width, length, VECTOR)
    columns = tl.arange(0, BLOCK)
    x = load_padded(x_ptrs + first + columns, columns < body)
    if RAGGED:
        edges, edge_mask = cut_edges(row * width, length, VECTOR)
        edge_x = load_padded(x_ptrs + edges, edge_mask)

    peak = tl.max(x, axis=1, keep_dims=True)
    if RAGGED:
        peak = tl.maximum(peak, tl.max(edge_x, axis=1, keep_dims=True))
    weights = tl.exp(x - peak)
    total = tl.sum(weights, axis=1, keep_dims=True)
    if RAGGED:
        edge_weights = tl.exp(edge_x - peak)
        total += tl.sum(edge_weights, axis=1, keep_dims=True)
        tl.store(out_ptr + edges, edge_weights / total, mask=edge_mask)
    tl.store(out_ptr + first + columns, weights * (1 / total), mask=columns < body)


@triton.jit
def gather(peak, total, x):
    """Adds a block to a running sum of exp(x - peak), rescaling the sum if the peak rises."""
    raised = tl.maximum(peak, tl.max(x))
    return raised, total * tl.exp(peak - raised) + tl.sum(tl.exp(x - raised))


@triton.jit(do_not_specialize=["width", "gap_units", "chunk_width", "chunks"])
def softmax_chunks_gather(
    x_ptr,
    partials_ptr,
    width,
    gap_units,
    chunk_width,
    chunks,
    GAP_UNIT: tl.constexpr,
    BLOCK: tl.constexpr,
    VECTOR: tl.constexpr,
):
    """Several programs per row, in two launches. Serves rows too wide for one program.

    First, each program boils its chunk down to a peak and a sum...
    """
    row, column, length = chunk_of_row(width, chunk_width, chunks)
    x_ptr += row * gap_units * GAP_UNIT
    edges, edge_mask = cut_edges(row * width + column, length, VECTOR)
    edge_x = load_padded(x_ptr + edges, edge_mask)
    first, body = cut_body(row * width + column, length, VECTOR)

    # The peak does not start at -inf: in a masked chunk, x - peak would be -inf + inf, a NaN.
    peak, total = tl.full([], LOWEST, tl.float32), 0.0
    for step in range(0, body, BLOCK):
        columns = step + tl.arange(0, BLOCK)
        peak, total = gather(peak, total, load_padded(x_ptr + first + columns, columns < body))
    peak, total = gather(peak, total, edge_x)
    tl.store(partials_ptr + 2 * tl.program_id(0), peak)
    tl.store(partials_ptr + 2 * tl.program_id(0) + 1, total)


@triton.jit(do_not_specialize=["width", "gap_units", "chunk_width", "chunks"])
def softmax_chunks_apply(
    x_ptr,
    partials_ptr,
    out_ptr,
    width,
    gap_units,
    chunk_width,
    chunks,
    GAP_UNIT: tl.constexpr,
    BLOCK: tl.constexpr,
    VECTOR: tl.constexpr,
    MAX_CHUNKS: tl.constexpr,
):
    """...then each merges its row's pairs, reads its chunk again and writes the result."""
    row, column, length = chunk_of_row(width, chunk_width, chunks)
    x_ptr += row * gap_units * GAP_UNIT

    chunk = tl.arange(0, MAX_CHUNKS)
    pairs = partials_ptr + 2 * (row * chunks + chunk)
    peaks = tl.load(pairs, mask=chunk < chunks, other=MASKED)
    totals = tl.load(pairs + 1, mask=chunk < chunks, other=0.0)
    peak = tl.max(peaks)
    scale = 1 / tl.sum(totals * tl.exp(peaks - peak))

    first, body = cut_body(row * width + column, length, VECTOR)
    for step in range(0, body, BLOCK):
        columns = step + tl.arange(0, BLOCK)
        x = load_padded(x_ptr + first + columns, columns < body)
        tl.store(out_ptr + first + columns, tl.exp(x - peak) * scale, mask=columns < body)
    edges, edge_mask = cut_edges(row * width + column, length, VECTOR)
    edge_x = load_padded(x_ptr + edges, edge_mask)
    tl.store(out_ptr + edges, tl.exp(edge_x - peak) * scale, mask=edge_mask)


def tuned(
    x: torch.Tensor, out: torch.Tensor, *, rows: int | None = None, warps: int | None = None
) -> None:
    (height, width), itemsize = x.shape, x.element_size()
    vector = vector_size(itemsize)
    gap = x.stride(0) - width
    gap_unit = 1 if gap % vector else vector
    if width <= TILE_MAX_WIDTH:
        tile = choose_tile(width, itemsize, rows, warps)
        softmax_tile[(ceil_div(height, tile.rows),)](
            *(x, out, height, width, gap // gap_unit),
            GAP_UNIT=gap_unit,
            ROWS=tile.rows,
            BLOCK=tile.block,
            VECTOR=vector,
            RAGGED=bool(width % vector),
            num_warps=tile.warps,
        )
        return
    chunks = choose_chunking(width, itemsize)
    partials = torch.empty((height, chunks.per_row, 2), dtype=torch.float32, device=x.device)
    grid = (height * chunks.per_row,)
    sizes = (width, gap // gap_unit, chunks.width, chunks.per_row, gap_unit, chunks.block, vector)
    warps = warps or CHUNK_WARPS
    softmax_chunks_gather[grid](x, partials, *sizes, num_warps=warps)
    softmax_chunks_apply[grid](x, partials, out, *sizes, MAX_CHUNKS, num_warps=warps)
