"""softmax(x) along each row."""

import torch
import triton
import triton.language as tl

from . import softmax_wide
from .normalizer import MASKED, fast_exp, load_padded, store_run, weigh_run
from .rows import (
    PLAIN_MAX_BLOCK,
    choose_strips,
    choose_tile,
    strip,
    tile_rows,
)
from .sizes import ceil_div, next_power_of_2, vector_size

STRIPS_MAX_WIDTH = 95
TILE_MAX_WIDTH = 8192


def switch_widths(itemsize: int) -> dict[str, tuple[int, ...]]:
    """For each version, the widest row of each strategy that does not depend on the GPU's size."""
    return {
        "plain": (PLAIN_MAX_BLOCK,),
        "tuned": (
            STRIPS_MAX_WIDTH,
            TILE_MAX_WIDTH,
        ),
    }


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


@triton.jit(do_not_specialize=["rows", "width", "x_row_stride"])
def softmax_strips(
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
    xs = ()
    peaks = tl.full([ROWS, STRIP], MASKED, tl.float32)
    for index in tl.static_range(STRIPS):
        columns, mask = strip(index, length, STRIP)
        xs += (load_padded(x_ptr + row * x_row_stride + columns, mask),)
        peaks = tl.maximum(peaks, xs[index])
    peak = tl.max(peaks, axis=1, keep_dims=True)

    weights = ()
    totals = tl.zeros([ROWS, STRIP], tl.float32)
    for index in tl.static_range(STRIPS):
        weights += (fast_exp(xs[index] - peak),)
        totals += weights[index]
    scale = 1 / tl.sum(totals, axis=1, keep_dims=True)

    for index in tl.static_range(STRIPS):
        columns, mask = strip(index, length, STRIP)
        tl.store(out_ptr + row * width + columns, weights[index] * scale, mask=mask)


# The other tuned kernels cut each row where `out` meets a 16-byte boundary, and count offsets in
# `out`. Row r of x lies r * gap elements further on. The gap comes as `gap_units` of GAP_UNIT
# elements, which tells the compiler when x is aligned wherever `out` is.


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

    Serves rows of up to 8192 elements.
    """
    row, length = tile_rows(rows, width, ROWS)
    x_ptrs = x_ptr + row * gap_units * GAP_UNIT
    _, total, weights = weigh_run(x_ptrs, row * width, length, BLOCK, VECTOR, RAGGED)
    store_run(out_ptr, row * width, length, weights, 1 / total, BLOCK, VECTOR, RAGGED)


def tuned(
    x: torch.Tensor, out: torch.Tensor, *, rows: int | None = None, warps: int | None = None
) -> None:
    (height, width), stride, itemsize = x.shape, x.stride(0), x.element_size()
    vector, gap = vector_size(itemsize), stride - width
    ragged, gap_unit = width % vector != 0, 1 if gap % vector else vector
    if width <= STRIPS_MAX_WIDTH and ragged:
        rows, columns, strips, warps = choose_strips(width, 4, rows, warps)
        softmax_strips[(ceil_div(height, rows),)](
            x, out, height, width, stride, rows, columns, strips, num_warps=warps
        )
    elif width <= TILE_MAX_WIDTH:
        rows, block, warps = choose_tile(width, itemsize, 2, rows, warps)
        sizes = (height, width, gap // gap_unit, gap_unit, rows, block, vector, ragged)
        softmax_tile[(ceil_div(height, rows),)](x, out, *sizes, num_warps=warps)
    else:
        softmax_wide.launch(x, out, gap // gap_unit, gap_unit, warps)
