"""What the row kernels share: how rows are dealt to programs, and read 16 bytes at a time.

Triton widens an access only where it can prove the alignment, and row 1 of a float32 tensor
4097 wide starts 4 bytes past a 16-byte boundary. So a run of elements is cut in three:

    . h h h | b b b b | b b b b | ... | t t . .

The body starts and ends on a boundary. Head and tail, the edges, are read as one small block.
"""

from typing import NamedTuple

import triton
import triton.language as tl

from .sizes import ceil_div, next_power_of_2, vector_size

PLAIN_MAX_BLOCK = 4096

CHUNK_BLOCK_BYTES = 16 * 1024
CHUNK_WARPS = 8
MAX_CHUNKS = 512  # so that one program can merge a row's partial results in one step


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
def chunk_of_row(width, chunk_width, chunks):
    """Program p takes piece p % chunks of row p // chunks: the row, first column and length."""
    row = (tl.program_id(0) // chunks).to(tl.int64)
    column = (tl.program_id(0) % chunks).to(tl.int64) * chunk_width
    return row, column, tl.minimum(width - column, chunk_width)


class Tile(NamedTuple):
    """Whole rows that one program holds in its registers."""

    rows: int
    block: int
    warps: int


def choose_tile(width: int, itemsize: int, rows: int | None, warps: int | None) -> Tile:
    """About 64 bytes per thread: several narrow rows on four warps, or a wide row on more."""
    vector = vector_size(itemsize)
    block = next_power_of_2(max(width // vector, 1)) * vector
    elements_per_warp = 32 * 64 // itemsize
    warps = warps or min(max(block // elements_per_warp, 4), 32)
    return Tile(rows or max(warps * elements_per_warp // block, 1), block, warps)


class Chunking(NamedTuple):
    """The pieces of a row that is shared between programs."""

    per_row: int
    width: int
    block: int  # elements that a program reads in one step


def choose_chunking(width: int, itemsize: int) -> Chunking:
    block = CHUNK_BLOCK_BYTES // itemsize
    chunk_width = block * max(2, ceil_div(width, block * MAX_CHUNKS))
    return Chunking(ceil_div(width, chunk_width), chunk_width, block)
