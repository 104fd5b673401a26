"""cross_entropy(logits, target, ignore_index) of each row, in float32."""

from dataclasses import replace

import torch
import triton
import triton.language as tl

from . import logsumexp
from .common.dependent_launch import await_previous_kernel, let_next_kernel_start, overlap_launches
from .rows.online_softmax import LOWEST, MASKED, clamped_max, exp_and_sum
from .rows.reduction import SIZES
from .rows.spans import chunk_extent, cut_span, load_span, own_chunk
from .rows.textbook import maximum_and_total, program_per_row

_SIZES = [*SIZES, "ignore_index", "classes", "logits_stride"]


@triton.jit
def is_class(target, classes, ignore_index):
    return (target != ignore_index) & (target >= 0) & (target < classes)


@triton.jit(do_not_specialize=["ignore_index"])
def cross_entropy_plain(
    logits_ptr, out_ptr, width: tl.int64, stride, target_ptr, ignore_index, BLOCK: tl.constexpr
):
    # One program takes one row. The loss is the row's logsumexp less the target's logit, so no
    # probability is ever stored.
    row = tl.program_id(0).to(tl.int64)
    target = tl.load(target_ptr + row)
    loss = tl.where(target == ignore_index, 0.0, float("nan"))
    if is_class(target, width, ignore_index):
        logits_ptr += row * stride
        maximum, total = maximum_and_total(logits_ptr, width, BLOCK)
        # The two large terms are subtracted first, so that a small loss keeps its digits.
        loss = (maximum - tl.load(logits_ptr + target).to(tl.float32)) + tl.log(total)
        loss = tl.where(total == -MASKED, float("nan"), loss)  # a logit of +inf, as in torch
    tl.store(out_ptr + row, loss)


def plain(
    logits: torch.Tensor,
    target: torch.Tensor,
    out: torch.Tensor,
    ignore_index: int,
    *,
    block: int | None = None,
    warps: int = 4,
) -> None:
    extras = target, ignore_index
    program_per_row(cross_entropy_plain, logits, out, *extras, block=block, warps=warps)


# The loss is the logsumexp of logits - logits[target], so the tuned kernels mirror logsumexp's. A
# row whose target is no class is given a length of 0, and so is not read.
#
# A wide row's chunks have subtracted the target's logit already, so the launch that merges their
# results subtracts 0. The exception is a logit of -inf, which only the last launch may subtract,
# since it would turn a masked chunk's -inf into NaN.


@triton.jit
def logsumexp_less(x_ptr, span, logit):
    xs = load_span(x_ptr, span, MASKED, STREAMS=True)
    maximum = clamped_max(span, xs)
    _, total = exp_and_sum(span, xs, maximum)
    return (maximum - logit) + tl.log(total)


@triton.jit(do_not_specialize=_SIZES)
def cross_entropy_tile(
    x_ptr,
    out_ptr,
    rows,
    width,
    stride,
    TILE: tl.constexpr,
    logits_ptr,
    classes,
    logits_stride,
    target_ptr,
    ignore_index,
):
    """A program reads a tile of whole rows in one step. This serves rows of up to 32 KiB."""
    if not TILE.merges:
        overlap_launches()
    row = tl.program_id(0).to(tl.int64) * TILE.rows + tl.arange(0, TILE.rows)[:, None]
    target = tl.load(target_ptr + row, mask=row < rows, other=-1)
    counts = is_class(target, classes, ignore_index)
    logit = tl.load(logits_ptr + row * logits_stride + target, mask=counts, other=0).to(tl.float32)
    if TILE.merges:
        logit -= tl.maximum(logit, LOWEST)
        overlap_launches()  # only now, since the first launch saw the logits ready
    loss = logsumexp_less(x_ptr, cut_span(row, stride, 0, tl.where(counts, width, 0), TILE), logit)
    loss = tl.where(counts, loss, tl.where(target == ignore_index, 0.0, float("nan")))
    tl.store(out_ptr + row, loss, mask=row < rows)


@triton.jit(do_not_specialize=_SIZES)
def cross_entropy_chunks(
    x_ptr,
    partials_ptr,
    width,
    stride,
    chunk_width,
    chunks,
    TILE: tl.constexpr,
    logits_ptr,
    classes,
    logits_stride,
    target_ptr,
    ignore_index,
):
    """Wider rows get a program for each chunk, so that even a few of them fill the GPU."""
    await_previous_kernel()
    if TILE.signals:
        let_next_kernel_start()
    row, chunk = own_chunk(chunks)
    column, length = chunk_extent(chunk, width, chunk_width)
    target = tl.load(target_ptr + row)
    counts = is_class(target, classes, ignore_index)
    logit = 0.0
    if not TILE.merges:
        logit = tl.load(logits_ptr + row * logits_stride + target, mask=counts, other=0)
        logit = tl.maximum(logit.to(tl.float32), LOWEST)
    span = cut_span(row, stride, column, tl.where(counts, length, 0), TILE)
    tl.store(partials_ptr + tl.program_id(0), logsumexp_less(x_ptr, span, logit))


_STRATEGIES = replace(
    logsumexp.STRATEGIES, tile_kernel=cross_entropy_tile, chunks_kernel=cross_entropy_chunks
)

switch_widths = {"tuned": _STRATEGIES.switch_widths}


def tuned(
    logits: torch.Tensor,
    target: torch.Tensor,
    out: torch.Tensor,
    ignore_index: int,
    *,
    rows: int | None = None,
    warps: int | None = None,
) -> None:
    extras = logits, logits.shape[1], logits.stride(0), target, ignore_index
    _STRATEGIES.launch(logits, out, extras, rows=rows, warps=warps)
