"""What the row kernels share: how rows are dealt to programs, and read 16 bytes at a time.

Triton widens an access only where it can prove the alignment, and row 1 of a float32 tensor
4097 wide starts 4 bytes past a 16-byte boundary. So a run of elements is cut in three:

    . h h h | b b b b | b b b b | ... | t t . .

The body starts and ends on a boundary. Head and tail, the edges, are read as one small block.
"""

from functools import lru_cache
from typing import NamedTuple

import triton
import triton.language as tl

from .sizes import ceil_div, next_power_of_2, vector_size

PLAIN_MAX_BLOCK = 4096


@triton.jit
def cut_body(start, length, VECTOR: tl.constexpr):
    """The body's first offset and its length, as multiples of VECTOR that the compiler can see."""
    first = (start + VECTOR - 1) // VECTOR
    vectors = tl.maximum((start + length) // VECTOR - first, 0).to(tl.int32)
    return first * VECTOR, vectors * VECTOR


@triton.jit
def cut_edges(start, length, VECTOR: tl.constexpr):
    """Offsets and mask for the VECTOR elements before the body and the VECTOR after it."""
    first, body = cut_body(start, length, VECTOR)
    slots = tl.arange(0, 2 * VECTOR) - VECTOR
    offsets = first + tl.where(slots < 0, slots, body + slots)
    return offsets, (offsets >= start) & (offsets < start + length)


@triton.jit
def tile_rows(rows, width, ROWS: tl.constexpr):
    """This program's rows and their lengths, as columns. Rows past the last have length 0."""
    row = tl.program_id(0).to(tl.int64) * ROWS + tl.arange(0, ROWS)[:, None]
    return row, tl.where(row < rows, width, 0)


@triton.jit
def strip(index, length, STRIP: tl.constexpr):
    """The columns of a strip, which is STRIP adjacent ones of every row, and their mask."""
    columns = index * STRIP + tl.arange(0, STRIP)
    return columns, columns < length


@triton.jit
def own_chunk(chunks):
    """Program p takes piece p % chunks of row p // chunks."""
    return (tl.program_id(0) // chunks).to(tl.int64), tl.program_id(0) % chunks


@triton.jit
def chunk_extent(piece, width, chunk_width):
    """A piece's first column and its length."""
    column = piece.to(tl.int64) * chunk_width
    return column, tl.minimum(width - column, chunk_width)


class Tile(NamedTuple):
    """Whole rows that one program holds in its registers."""

    rows: int
    block: int
    warps: int


@lru_cache(maxsize=1024)
def choose_tile(
    width: int, itemsize: int, passes: int, rows: int | None, warps: int | None
) -> Tile:
    """About 64 bytes per thread: several narrow rows on two warps, or a wide row on up to eight.

    `passes` is 1 if the rows are only read, and 2 if they are written too.
    """
    vector = vector_size(itemsize)
    block = next_power_of_2(max(width // vector, 1)) * vector
    if block == 64 * vector and not warps:
        # Triton would split each row between two warps, at a vector per thread, and spend more on
        # joining the halves than on reading them. Programs start too slowly to move under 4 KiB.
        return Tile(rows or 4 // passes, block, 1)
    elements_per_warp = 32 * 64 // itemsize
    warps = warps or min(max(block // elements_per_warp, 2), 8)
    return Tile(rows or max(warps * elements_per_warp // block, 1), block, warps)


class Striping(NamedTuple):
    """Narrow rows as `strips` pieces of `columns`, and how many rows a program takes."""

    rows: int
    columns: int
    strips: int
    warps: int


@lru_cache(maxsize=1024)
def choose_strips(width: int, per_thread: int, rows: int | None, warps: int | None) -> Striping:
    """Up to six strips, and enough rows that each thread has `per_thread` elements."""
    columns = max(next_power_of_2(ceil_div(width, 6)), min(next_power_of_2(width), 4))
    strips, warps = ceil_div(width, columns), warps or 8
    fitting = 32 * warps // columns * next_power_of_2(ceil_div(per_thread, strips))
    return Striping(rows or fitting, columns, strips, warps)
