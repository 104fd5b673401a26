"""A span is the elements that one program takes: a few whole rows, or a chunk of one row.

Triton uses a 16-byte access only where it can prove the alignment, but row 1 of a float32 tensor
that is 4097 wide starts 4 bytes past a boundary. So a span is cut into parts, here a head of 3
elements, a body of 4092 and a tail of 2:

    . h h h | b b b b | b b b b | ... | t t . .

The body starts and ends on a boundary. The head and the tail are the edges, and are read together
as one small block.

A block must be a power of two wide, and its padding costs as many instructions as its values. So
the body may be cut into several strips: 5120 columns are five strips of 1024, not one of 8192.

A narrow row would have more edges than body, and more shuffles than loads. It is therefore given no
edges, and thin strips, so that few lanes share it. Each lane loads the longest vector that divides
the width.

A span's values are a tuple with one block for each part, so an operation is written once and works
however the span is cut.
"""

from typing import Any, NamedTuple

import triton
import triton.language as tl

from ..common.dependent_launch import overlap_launches


class Span(NamedTuple):
    row: Any  # the row's index, or a column of indices if the span has several rows
    origin: Any  # the offset of the row's first element
    start: Any  # the offset of the span's first element, in each of its rows
    end: Any  # the offset after its last
    offsets: Any  # a block for each part: the strips, and then the edges if there are any
    masks: Any
    in_head: Any  # empty if there are no edges, and otherwise one mask that marks the head


@triton.jit
def cut_span(row, stride, column, length, TILE: tl.constexpr):
    """Cuts the `length` elements that start at `column` into strips and edges.

    Dividing by VECTOR and multiplying again proves to the compiler that an offset is aligned.
    """
    VECTOR: tl.constexpr = TILE.vector
    if TILE.ragged:
        origin = row * stride
        start = origin + column
        first = (start + VECTOR - 1) // VECTOR
        body = tl.maximum((start + length) // VECTOR - first, 0).to(tl.int32) * VECTOR
        first *= VECTOR
    else:
        origin = row * (stride // VECTOR) * VECTOR
        first = origin + column // VECTOR * VECTOR
        body = length.to(tl.int32) // VECTOR * VECTOR

    offsets, masks, in_head = (), (), ()
    for strip in tl.static_range(tl.constexpr(TILE.strips)):
        columns = strip * TILE.block + tl.arange(0, TILE.block)
        offsets += (first + columns,)
        masks += (columns < body,)
    if TILE.ragged:
        slots = tl.arange(0, 2 * VECTOR) - VECTOR  # half before the body, and half after it
        edges = first + tl.where(slots < 0, slots, body + slots)
        offsets += (edges,)
        masks += ((edges >= start) & (edges < start + length),)
        in_head += (slots < 0,)
    return Span(row, origin, origin + column, origin + column + length, offsets, masks, in_head)


@triton.jit
def only_where(span, keeps):
    """Masks the rows in which `keeps` is false."""
    masks = [mask & keeps for mask in span.masks]
    return Span(span.row, span.origin, span.start, span.end, span.offsets, masks, span.in_head)


@triton.jit
def cut_tile(rows, width, stride, TILE: tl.constexpr):
    """Returns the span of this program's whole rows. Rows past the last one have length 0."""
    overlap_launches()
    row = tl.program_id(0).to(tl.int64) * TILE.rows + tl.arange(0, TILE.rows)[:, None]
    return cut_span(row, stride, 0, tl.where(row < rows, width, 0), TILE)


@triton.jit
def own_chunk(chunks):
    """Returns this program's row and chunk. With 7 chunks, program 9 takes chunk 2 of row 1."""
    return (tl.program_id(0) // chunks).to(tl.int64), tl.program_id(0) % chunks


@triton.jit
def chunk_extent(chunk, width, chunk_width):
    """Returns a chunk's first column and its length."""
    column = chunk.to(tl.int64) * chunk_width
    return column, tl.minimum(width - column, chunk_width)


@triton.jit
def load_span(base, span, padding: tl.constexpr, STREAMS: tl.constexpr = False):
    """Loads each part as float32.

    STREAMS asks the caches to evict the data first. It is not applied to edges and thin strips,
    because they share their cache lines with other parts, which still need them.
    """
    ITEMSIZE: tl.constexpr = base.dtype.element_ty.primitive_bitwidth // 8
    parts = ()
    for i in tl.static_range(len(span.offsets)):
        pointers, mask = base + span.offsets[i], span.masks[i]
        if STREAMS and (len(span.offsets) == 1 or pointers.shape[-1] * ITEMSIZE >= 64):
            x = tl.load(pointers, mask=mask, other=padding, eviction_policy="evict_first")
        else:
            x = tl.load(pointers, mask=mask, other=padding)
        parts += (x.to(tl.float32),)
    return parts


@triton.jit
def store_span(base, span, parts):
    """Stores each part. The edges go first, which frees their registers."""
    for i in tl.static_range(len(parts) - 1, -1, -1):
        tl.store(base + span.offsets[i], parts[i], mask=span.masks[i])


@triton.jit
def _combine_strips(span, parts, combine: tl.constexpr):
    """Combining the strips elementwise first leaves one block to shuffle."""
    combined = parts[0]
    for i in tl.static_range(1, len(parts) - len(span.in_head)):
        combined = combine(combined, parts[i])
    return combined


@triton.jit
def _reduce(span, parts, across: tl.constexpr, combine: tl.constexpr):
    """Reduces the span to one value for each row, which is a column if it has several rows."""
    IS_TILE: tl.constexpr = len(parts[0].shape) == 2
    result = across(_combine_strips(span, parts, combine), -1, keep_dims=IS_TILE)
    if len(span.in_head) > 0:
        result = combine(result, across(parts[len(parts) - 1], -1, keep_dims=IS_TILE))
    return result


@triton.jit
def sum_span(span, parts):
    return _reduce(span, parts, tl.sum, plus)


@triton.jit
def _add_twos(a0, a1, b0, b1):
    return a0 + b0, a1 + b1


@triton.jit
def _add_fours(a0, a1, a2, a3, b0, b1, b2, b3):
    return a0 + b0, a1 + b1, a2 + b2, a3 + b3


@triton.jit
def _sum_together(blocks):
    IS_TILE: tl.constexpr = len(blocks[0].shape) == 2
    if len(blocks) == 1:
        sums = (tl.sum(blocks[0], -1, keep_dims=IS_TILE),)
    else:
        sums = tl.reduce(blocks, -1, _add_twos if len(blocks) == 2 else _add_fours, IS_TILE)
    return sums


@triton.jit
def sum_spans(span, terms):
    """As `sum_span` for each of one, two or four terms, whose warps then meet only once."""
    strips, edges = (), ()
    for i in tl.static_range(len(terms)):
        strips += (_combine_strips(span, terms[i], plus),)
        edges += (terms[i][len(terms[i]) - 1],)
    sums = _sum_together(strips)
    if len(span.in_head) > 0:
        sums = pairwise(sums, _sum_together(edges), plus)
    return sums


@triton.jit
def max_span(span, parts):
    return _reduce(span, parts, tl.max, larger)


@triton.jit
def pairwise(firsts, seconds, combine: tl.constexpr):
    results = ()
    for i in tl.static_range(len(firsts)):
        results += (combine(firsts[i], seconds[i]),)
    return results


@triton.jit
def plus(a, b):
    return a + b


@triton.jit
def times(a, b):
    return a * b


@triton.jit
def larger(a, b):
    return tl.maximum(a, b)
