"""The backward of rmsnorm and, with CENTRED, of layernorm. With g = d_out * weight:

    d_x      = scale * (g - mean(g) - normal * mean(g * normal))      mean(g) only if centred
    d_weight = the sum over all rows of d_out * normal
    d_bias   = the sum over all rows of d_out

The forward saves no statistics, since finding them again costs no memory traffic. A pointer that a
launch has no use for is None, and Triton then drops the code that only it would need. A gradient
that nobody wants is only masked, which saves compiling the kernel for each choice of them.
"""

import triton
import triton.language as tl

from ..common.dependent_launch import overlap_launches
from ..rows.spans import (
    chunk_extent,
    cut_span,
    only_where,
    own_chunk,
    pairwise,
    store_span,
    sum_spans,
    times,
)


@triton.jit
def sum_rows(span, terms, row, rows, known_ptr, posted_ptr):
    """Returns each row's sum of each of `terms`.

    If a row is cut into chunks, one launch leaves each chunk's sums in `posted`, and a later one
    finds their totals in `known`.
    """
    first, exists = row * len(terms), row < rows
    if known_ptr is not None:
        sums = ()
        for i in tl.static_range(len(terms)):
            sums += (tl.load(known_ptr + first + i, mask=exists, other=0.0),)
    else:
        sums = sum_spans(span, terms)
        if posted_ptr is not None:
            for i in tl.static_range(len(terms)):
                tl.store(posted_ptr + first + i, sums[i], mask=exists)
    return sums


@triton.jit
def load_packed(base, span):
    """Loads each part in its own dtype, so that two 16-bit values share a register."""
    parts = ()
    for i in tl.static_range(len(span.offsets)):
        parts += (tl.load(base + span.offsets[i], mask=span.masks[i], other=0.0),)
    return parts


@triton.jit
def widen(packed, keeps, TILE: tl.constexpr):
    """Gives float32 values. Where `keeps` is false they are of no use, and may be zeros.

    The compiler would keep them for their next use, in twice the registers, and more than four
    strips would spill. Under another `keeps` it cannot tell that they are the same values, so it
    holds them packed and widens them again.
    """
    if TILE.strips > 4 and packed.dtype != tl.float32 and packed.shape[1] == TILE.block:
        mask = tl.where(keeps, -1, 0)  # for both values of a register, so it takes PTX
        packed = tl.inline_asm_elementwise(
            "and.b32 $0, $1, $2;", "=r,r,r,r", (packed, mask), packed.dtype, is_pure=True, pack=2
        )
    return packed.to(tl.float32)


@triton.jit
def widen_sum(xs, residuals, i: tl.constexpr, keeps, TILE: tl.constexpr):
    """Returns part i of h = x + residual."""
    h = widen(xs[i], keeps, TILE)
    return h + widen(residuals[i], keeps, TILE) if len(residuals) > 0 else h


@triton.jit
def store_column_sums(base, span, sums):
    """Adds up a tile's rows, which have the same columns as the one row of `span`."""
    store_span(base - span.origin, span, [tl.sum(part, 0) for part in sums])


_SIZES = ["x_gap", "d_out_gap", "residual_gap", "rows", "width", "chunk_width", "chunks"]


@triton.jit(do_not_specialize=[*_SIZES, "wants_d_x", "wants_d_weight", "wants_d_bias"])
def norm_backward_rows(
    x_ptr,
    weight_ptr,
    d_out_ptr,
    residual_ptr,
    d_x_ptr,
    weight_sums_ptr,
    bias_sums_ptr,
    posted_totals_ptr,
    posted_moments_ptr,
    totals_ptr,
    moments_ptr,
    wants_d_x,
    wants_d_weight,
    wants_d_bias,
    x_gap,
    d_out_gap,
    residual_gap,
    rows,
    width,
    chunk_width,
    chunks,
    inverse_width,
    eps,
    CENTRED: tl.constexpr,
    GAP_UNIT: tl.constexpr,
    TILE: tl.constexpr,
    STAGES: tl.constexpr,
):
    """One read of x and d_out gives all the gradients.

    d_x needs sums along a row, and the others need sums down a column. So a program takes tile
    after tile of rows, and keeps the sums of its columns in registers. Triton's pipeliner fetches
    the next tiles to shared memory meanwhile.
    """
    overlap_launches()
    group, chunk = own_chunk(chunks)
    column, length = chunk_extent(chunk, width, chunk_width)
    if posted_totals_ptr is not None:
        posted_totals_ptr += chunk.to(tl.int64) * rows
    if posted_moments_ptr is not None:
        posted_moments_ptr += chunk.to(tl.int64) * rows * (4 if CENTRED else 2)

    # All of a program's rows start equally far past a 16-byte boundary, so they are cut alike.
    tile_row = group * TILE.rows + tl.arange(0, TILE.rows)[:, None]
    tile = cut_span(tile_row, width, column, length, TILE)
    weights = load_packed(weight_ptr - tile.origin, tile)
    weight_sums = [tl.zeros_like(w).to(tl.float32) for w in weights]
    bias_sums = weight_sums

    step = tl.num_programs(0) // chunks * TILE.rows
    for done in tl.range(0, rows - group * TILE.rows, step, num_stages=STAGES):
        # Only a scalar moves, since the pipeliner would keep new offsets for each stage.
        row, shift = tile_row + done, done * width // TILE.vector * TILE.vector
        span = only_where(tile, row < rows)
        xs, residuals = load_packed(x_ptr + shift + row * x_gap * GAP_UNIT, span), ()
        if residual_ptr is not None:
            residuals = load_packed(residual_ptr + shift + row * residual_gap * GAP_UNIT, span)
        d_outs = load_packed(d_out_ptr + shift + row * d_out_gap * GAP_UNIT, span)

        if CENTRED:
            hs = [x.to(tl.float32) for x in xs]
            total = sum_rows(span, (hs,), row, rows, totals_ptr, posted_totals_ptr)[0]
            centre = total * inverse_width
        hs, gs = (), ()
        for i in tl.static_range(len(xs)):
            h = widen_sum(xs, residuals, i, row < rows, TILE)
            hs += (h - tl.where(span.masks[i], centre, 0.0) if CENTRED else h,)
            gs += (d_outs[i].to(tl.float32) * widen(weights[i], row < rows, TILE),)
        terms = pairwise(hs, hs, times), pairwise(gs, hs, times)
        if CENTRED:
            terms += hs, gs
        means = [
            each * inverse_width
            for each in sum_rows(span, terms, row, rows, moments_ptr, posted_moments_ptr)
        ]
        variance, covariance = means[0], means[1]
        if CENTRED:
            # The centre is rounded, which matters if it dwarfs the spread. What is left of the
            # mean, the drift, is small, so it can be taken out without cancellation.
            drift, mean_g = means[2], means[3]
            variance = tl.maximum(variance - drift * drift, 0.0)
            covariance -= drift * mean_g
        scale = tl.where(row < rows, tl.rsqrt(variance + eps), 0.0)  # or eps = 0 would add a NaN

        if d_x_ptr is not None:
            products, addends = (), ()
            keeps = ~(scale < 0)  # always, but the compiler does not know that
            for i in tl.static_range(len(xs)):
                h, d_out = widen_sum(xs, residuals, i, keeps, TILE), widen(d_outs[i], keeps, TILE)
                g = d_out * widen(weights[i], keeps, TILE)
                if CENTRED:
                    h, g = h - centre - drift, g - mean_g
                normal = h * scale
                d_x = (g - normal * (covariance * scale)) * scale
                tl.store(
                    d_x_ptr + shift + tile.offsets[i], d_x, mask=span.masks[i] & (wants_d_x != 0)
                )
                products += (weight_sums[i] + d_out * normal,)
                addends += (bias_sums[i] + d_out,)
            weight_sums, bias_sums = products, addends

    if d_x_ptr is not None:
        columns = cut_span(group * TILE.rows, width, column, length, TILE)
        own = group * (width if TILE.ragged else width // TILE.vector * TILE.vector)
        if wants_d_weight:
            store_column_sums(weight_sums_ptr + own, columns, weight_sums)
        if CENTRED and wants_d_bias:
            store_column_sums(bias_sums_ptr + own, columns, bias_sums)


@triton.jit(do_not_specialize=["count"])
def norm_backward_partials(
    weight_sums_ptr,
    d_weight_ptr,
    bias_sums_ptr,
    d_bias_ptr,
    count,
    width,
    ROWS: tl.constexpr,
    BLOCK: tl.constexpr,
):
    """A second launch adds the programs' sums in a fixed order, which atomics would not keep."""
    is_bias = tl.program_id(1) == 1
    sums_ptr = bias_sums_ptr if is_bias else weight_sums_ptr
    columns = tl.program_id(0).to(tl.int64) * BLOCK + tl.arange(0, BLOCK)
    overlap_launches()
    sums = tl.zeros([ROWS, BLOCK], tl.float32)
    for first in range(0, count, ROWS):
        row = first + tl.arange(0, ROWS).to(tl.int64)[:, None]
        mask = (row < count) & (columns < width)
        sums += tl.load(sums_ptr + row * width + columns, mask=mask, other=0.0)
    out_ptr = d_bias_ptr if is_bias else d_weight_ptr
    tl.store(out_ptr + columns, tl.sum(sums, 0), mask=columns < width)
