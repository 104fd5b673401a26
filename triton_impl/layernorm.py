"""layernorm(x, weight, bias, eps) along each row."""

import torch
import triton
import triton.language as tl

from .rows import transform
from .rows.spans import cut_tile, load_span, pairwise, plus, store_span, sum_span, sum_spans, times
from .rows.textbook import load_columns, program_per_row
from .rows.wide_rows import Steps

# The pivot of a wide row is the mean of RUNS runs of RUN values.
RUNS, RUN = tl.constexpr(16), tl.constexpr(16)


@triton.jit
def layernorm_plain(
    x_ptr, out_ptr, width: tl.int64, x_row_stride, weight_ptr, bias_ptr, eps, BLOCK: tl.constexpr
):
    # One program takes one row, in three passes: the mean, the variance, and the result. Taking the
    # variance as E[x²] - E[x]² would save a pass, but it cancels if the mean dwarfs the spread.
    row = tl.program_id(0).to(tl.int64)
    x_ptr += row * x_row_stride

    sums = tl.zeros([BLOCK], tl.float32)
    for start in range(0, width, BLOCK):
        sums += load_columns(x_ptr, start + tl.arange(0, BLOCK), width, 0.0)
    mean = tl.div_rn(tl.sum(sums), width.to(tl.float32))

    squares = tl.zeros([BLOCK], tl.float32)
    for start in range(0, width, BLOCK):
        columns = start + tl.arange(0, BLOCK)
        # Padding reads as 0, so without the `where` each padded column would add mean².
        deviations = tl.where(columns < width, load_columns(x_ptr, columns, width, 0.0) - mean, 0)
        squares += deviations * deviations
    scale = tl.rsqrt(tl.sum(squares) / width + eps)

    for start in range(0, width, BLOCK):
        columns = start + tl.arange(0, BLOCK)
        result = (load_columns(x_ptr, columns, width, 0.0) - mean) * scale
        result *= load_columns(weight_ptr, columns, width, 0.0)
        result += load_columns(bias_ptr, columns, width, 0.0)
        tl.store(out_ptr + row * width + columns, result, mask=columns < width)


def plain(
    x: torch.Tensor,
    weight: torch.Tensor,
    bias: torch.Tensor,
    out: torch.Tensor,
    eps: float,
    *,
    block: int | None = None,
    warps: int = 4,
) -> None:
    program_per_row(layernorm_plain, x, out, weight, bias, eps, block=block, warps=warps)


# The tuned kernels read the row once, and sum its deviations d = x - pivot and their squares. The
# pivot is an estimate of the mean, so E[d²] - E[d]² cancels little, and E[d] corrects the estimate.


@triton.jit
def deviations_from(span, xs, pivot):
    """Returns the sum of the squares and the sum, and the deviations themselves."""
    ds = ()
    for i in tl.static_range(len(xs)):
        ds += (tl.where(span.masks[i], xs[i] - pivot, 0.0),)
    return sum_spans(span, ([d * d for d in ds], ds)), ds


@triton.jit
def load_shared_row(row_ptr, span):
    """Every row reads the same weights and biases, so they come from the caches."""
    return load_span(row_ptr - span.origin, span, 0.0)


@triton.jit
def store_normalized(out_ptr, span, ds, weights, state, extras):
    bias_ptr, eps, inverse_width = extras[1], extras[2], extras[3]
    correction = state[1] * inverse_width
    # Rounding may leave the variance of a constant row just below 0. A maximum would drop a NaN.
    scale = tl.rsqrt(tl.abs(state[0] * inverse_width - correction * correction) + eps)
    shift = -correction * scale
    scaled = pairwise([d * scale + shift for d in ds], weights, times)
    store_span(out_ptr, span, pairwise(scaled, load_shared_row(bias_ptr, span), plus))


@triton.jit(do_not_specialize=transform.SIZES)
def layernorm_tile(
    x_ptr,
    out_ptr,
    rows,
    width,
    gap_units,
    GAP_UNIT: tl.constexpr,
    TILE: tl.constexpr,
    weight_ptr,
    bias_ptr,
    eps,
    inverse_width,
):
    """A program holds whole rows in registers, and each row's pivot is its mean."""
    span = cut_tile(rows, width, width, TILE)
    xs = load_span(x_ptr + span.row * gap_units * GAP_UNIT, span, 0.0)
    state, ds = deviations_from(span, xs, sum_span(span, xs) * inverse_width)
    extras = weight_ptr, bias_ptr, eps, inverse_width
    store_normalized(out_ptr, span, ds, load_shared_row(weight_ptr, span), state, extras)


@triton.jit
def layernorm_load(x_ptr, span, extras):
    """In a wider row, every chunk takes the mean of the same sample as its pivot.

    The sample is spread along the whole row, since its start may be unlike the rest.
    """
    xs = load_span(x_ptr, span, 0.0)
    step, i = (1 / RUNS / extras[3]).to(tl.int64), tl.arange(0, RUNS * RUN)
    sample = tl.load(x_ptr + span.origin + i // RUN * step + i % RUN).to(tl.float32)
    state, ds = deviations_from(span, xs, tl.sum(sample) * (1 / (RUNS * RUN)))
    # A state must not pack to 0, so -1 stands in for no squares at all.
    return (tl.where(state[0] == 0, -1.0, state[0]), state[1]), ds


@triton.jit
def merge_deviations(squares, sums):
    """The maximum turns -1, and an empty slot's -inf, into 0. A NaN survives in the sums."""
    return tl.sum(tl.maximum(squares, 0.0)), tl.sum(sums)


@triton.jit
def layernorm_finish(out_ptr, span, ds, state, extras):
    store_normalized(out_ptr, span, ds, load_shared_row(extras[0], span), state, extras)


_STEPS = Steps(layernorm_load, merge_deviations, layernorm_finish)
# The weights and biases need registers too: one for each, unless they are 16-bit and aligned. Rows
# like that leave room for twice as many elements, in a tile and in a partner's thread.
_LIGHT = transform.RowTransform(layernorm_tile, _STEPS, partner_elements=32, tile_max_width=16384)
_HEAVY = transform.RowTransform(layernorm_tile, _STEPS, partner_elements=16)

switch_widths = {"tuned": lambda size: (*_HEAVY.switch_widths(size), _LIGHT.tile_max_width)}


def tuned(
    x: torch.Tensor,
    weight: torch.Tensor,
    bias: torch.Tensor,
    out: torch.Tensor,
    eps: float,
    *,
    rows: int | None = None,
    warps: int | None = None,
) -> None:
    width, addresses = x.shape[1], x.data_ptr() | weight.data_ptr() | bias.data_ptr()
    is_light = x.element_size() == 2 and (addresses | 2 * width | 2 * x.stride(0)) % 16 == 0
    (_LIGHT if is_light else _HEAVY).launch(
        x, out, weight, bias, eps, 1 / width, rows=rows, warps=warps
    )
