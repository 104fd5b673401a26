"""Softmax's two halves: weights exp(x - peak), and their total, which normalizes them."""

import triton
import triton.language as tl

from .rows import cut_body, cut_edges

MASKED = tl.constexpr(float("-inf"))  # never the maximum, and its exponential adds nothing
# The least that a peak can be. At -inf, x - peak in a masked chunk would be -inf + inf, a NaN.
LOWEST = tl.constexpr(-3.4028234663852886e38)


@triton.jit
def load_padded(pointers, mask):
    return tl.load(pointers, mask=mask, other=MASKED).to(tl.float32)


@triton.jit
def fast_exp(x):
    """Two instructions. tl.exp spends three more on subnormal results."""
    return tl.exp2(x * 1.4426950408889634)


@triton.jit
def weigh_run(
    x_ptr, start, length, BLOCK: tl.constexpr, VECTOR: tl.constexpr, RAGGED: tl.constexpr
):
    """Reads `length` elements from `start`, or a run for each of a column of starts.

    Gives the peak, the total, and the weights of the body and of the edges.
    """
    first, body = cut_body(start, length, VECTOR)
    columns = tl.arange(0, BLOCK)
    x = load_padded(x_ptr + first + columns, columns < body)
    if RAGGED:
        edges, mask = cut_edges(start, length, VECTOR)
        edge_x = load_padded(x_ptr + edges, mask)

    IS_TILE: tl.constexpr = len(x.shape) == 2
    peak = tl.maximum(tl.max(x, axis=-1, keep_dims=IS_TILE), LOWEST)
    if RAGGED:
        peak = tl.maximum(peak, tl.max(edge_x, axis=-1, keep_dims=IS_TILE))
    weights = fast_exp(x - peak)
    total = tl.sum(weights, axis=-1, keep_dims=IS_TILE)
    edge_weights = tl.zeros([2 * VECTOR], tl.float32)
    if RAGGED:
        edge_weights = fast_exp(edge_x - peak)
        total += tl.sum(edge_weights, axis=-1, keep_dims=IS_TILE)
    return peak, total, (weights, edge_weights)


@triton.jit
def store_run(
    out_ptr,
    start,
    length,
    weights,
    scale,
    BLOCK: tl.constexpr,
    VECTOR: tl.constexpr,
    RAGGED: tl.constexpr,
):
    """A wholly masked row gives 0 * (1 / 0): NaN, as in torch."""
    body_weights, edge_weights = weights
    if RAGGED:
        edges, mask = cut_edges(start, length, VECTOR)
        tl.store(out_ptr + edges, edge_weights * scale, mask=mask)
    first, body = cut_body(start, length, VECTOR)
    columns = tl.arange(0, BLOCK)
    tl.store(out_ptr + first + columns, body_weights * scale, mask=columns < body)


@triton.jit
def pack(peak, total):
    """Both in one 64-bit word, which is stored and loaded whole. It is never 0."""
    high = peak.to(tl.uint32, bitcast=True).to(tl.int64)
    return high << 32 | total.to(tl.uint32, bitcast=True).to(tl.int64)


@triton.jit
def merge(words):
    """The peak and total of a row, from its chunks' packed ones. A word of 0 counts for nothing."""
    peaks = tl.where(words != 0, (words >> 32).to(tl.int32).to(tl.float32, bitcast=True), MASKED)
    totals = words.to(tl.int32).to(tl.float32, bitcast=True)
    peak = tl.max(peaks)
    return peak, tl.sum(totals * fast_exp(peaks - peak))
