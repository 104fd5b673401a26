"""Chooses how many whole rows a program takes, and how it cuts them. spans.py says why."""

import math
from functools import lru_cache
from typing import NamedTuple

from ..common.sizes import ceil_div, next_power_of_2, vector_size

PLAIN_MAX_BLOCK = 4096
_SECTOR_BYTES = 32
_ONE_LANE_BYTES = (10, 12)  # rows that a single lane takes faster than two


class Tile(NamedTuple):
    """The shape of one program's work. Kernels take it as a single tl.constexpr."""

    rows: int
    block: int  # the columns of each strip
    strips: int
    vector: int  # the elements that a lane moves with one instruction
    ragged: bool  # whether the rows have edges
    signals: bool = False  # whether a chunk lets the next launch start
    merges: bool = False  # whether its input is the partial results of an earlier launch


class Strips(NamedTuple):
    """Says which rows an operation cuts into strips, and how.

    The fields are tuned for each operation. All but the last are about narrow rows.
    """

    max_odd_width: int  # the limit for rows that move one element at a time
    max_even_bytes: int  # the limit for rows that move in shorter vectors than 16 bytes
    max_aligned_bytes: int  # the limit for rows that move in 16-byte vectors
    max_strips: int = 6  # more strips mean fewer lanes for each row, and so fewer shuffles
    min_lanes: int = 4  # with fewer, a store fills only part of each sector
    min_loads: int = 4  # for each thread, unless fewer loads already bring it 48 bytes
    odd_warps: int = 8  # for rows that move one element at a time
    joins: bool = False  # whether to join strips of single halves, if that adds no padding
    # A wider row is cut into strips of an eighth of its block, if it needs at most this many.
    max_eighths: int = 0

    def switch_widths(self, itemsize: int) -> tuple[int, ...]:
        """Returns the limits. Beside each lie an odd, an even and an aligned width to check."""
        limits = {self.max_even_bytes, self.max_aligned_bytes} - {0}
        return self.max_odd_width, *(limit // itemsize - 1 for limit in limits)

    def suit(self, width: int, itemsize: int, vector: int) -> bool:
        if vector == 1:
            return width <= self.max_odd_width
        is_aligned = vector == vector_size(itemsize)
        return width * itemsize <= (self.max_aligned_bytes if is_aligned else self.max_even_bytes)

    def cut(
        self, width: int, itemsize: int, vector: int, rows: int | None, warps: int | None
    ) -> tuple[Tile, int]:
        """Cuts a narrow row into thin strips, and returns the tile and its warps.

        A row of 100 halves is 25 vectors of 4. That makes three strips of 8 lanes, and a fourth
        strip in which only one lane has work.
        """
        vectors = width // vector
        # Rows shorter than a sector share sectors anyway, however many lanes each one has.
        min_lanes = min(self.min_lanes, 2) if width * itemsize < _SECTOR_BYTES else self.min_lanes
        min_lanes = 1 if width * itemsize in _ONE_LANE_BYTES else min_lanes
        lanes = next_power_of_2(max(ceil_div(vectors, self.max_strips), min(vectors, min_lanes)))
        strips, warps = ceil_div(vectors, lanes), warps or (4 if vector > 1 else self.odd_warps)
        if self.joins and vector * itemsize == 2 and strips.bit_count() == 1:
            lanes, strips = lanes * strips, 1
        loads = min(self.min_loads, 48 // (vector * itemsize))
        fitting = max(32 * warps // lanes, 1) * next_power_of_2(ceil_div(loads, strips))
        return Tile(rows or fitting, lanes * vector, strips, vector, False), warps


@lru_cache(maxsize=1024)
def choose_tile(
    strips: Strips,
    width: int,
    stride: int,
    itemsize: int,
    passes: int,
    rows: int | None,
    warps: int | None,
) -> tuple[Tile, int]:
    """Returns the tile and its warps. `passes` is 1 if rows are only read, 2 if written too."""
    # Every row starts and ends at a multiple of this many elements.
    vector = math.gcd(width, stride, vector_size(itemsize))
    if strips.suit(width, itemsize, vector):
        return strips.cut(width, itemsize, vector, rows, warps)

    ragged, vector = vector < vector_size(itemsize), vector_size(itemsize)
    vectors = max(width // vector, 1)
    lanes = next_power_of_2(vectors) // 8
    if lanes >= 32 and (eighths := ceil_div(vectors, lanes)) <= strips.max_eighths:
        warps = warps or max(lanes // 32, passes)
        rows = rows or ceil_div(32 * warps, lanes)
        return Tile(rows, lanes * vector, eighths, vector, ragged), warps
    return _cut_whole(width, itemsize, ragged, passes, rows, warps)


def _cut_whole(
    width: int, itemsize: int, ragged: bool, passes: int, rows: int | None, warps: int | None
) -> tuple[Tile, int]:
    """Makes a tile of one strip, in which each thread has about 64 bytes.

    That is several narrow rows on two warps, or one wide row on up to eight.
    """
    vector = vector_size(itemsize)
    block = next_power_of_2(max(width // vector, 1)) * vector
    splits_badly = block == 64 * vector or (block == 128 * vector and ragged and passes == 1)
    if splits_badly and not warps:
        # Triton would split each row between two warps, with a vector or two for each thread, and
        # spend more on joining the halves than on reading them. So use one warp, and give it 4 KiB
        # to move, because programs start too slowly to keep up with less.
        return Tile(rows or 256 * vector // block // passes, block, 1, vector, ragged), 1
    elements_per_warp = 32 * 64 // itemsize
    warps = warps or min(max(block // elements_per_warp, 2), 8)
    rows = rows or max(warps * elements_per_warp // block, 1)
    return Tile(rows, block, 1, vector, ragged), warps
