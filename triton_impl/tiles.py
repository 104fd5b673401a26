"""How many whole rows a program takes, and how it cuts them. runs.py has the two ways."""

from functools import lru_cache
from typing import NamedTuple

from .sizes import ceil_div, next_power_of_2, vector_size

PLAIN_MAX_BLOCK = 4096


class Tile(NamedTuple):
    """Kernels take this as one tl.constexpr."""

    rows: int
    block: int  # the columns of the body, or of each strip
    strips: int  # 0: a body, and edges if it is `ragged`
    vector: int
    ragged: bool
    overlaps: bool = False  # with the launch before it, or for a chunk with the one after


@lru_cache(maxsize=1024)
def choose_tile(
    width: int, itemsize: int, ragged: bool, passes: int, rows: int | None, warps: int | None
) -> tuple[Tile, int]:
    """About 64 bytes per thread: several narrow rows on two warps, or a wide row on up to eight.

    Also gives those warps. `passes` is 1 if the rows are only read, and 2 if they are written too.
    """
    vector = vector_size(itemsize)
    block = next_power_of_2(max(width // vector, 1)) * vector
    splits_badly = block == 64 * vector or (block == 128 * vector and ragged and passes == 1)
    if splits_badly and not warps:
        # Triton would split each row between two warps, at a vector or two per thread, and spend
        # more on joining the halves than on reading them. Programs start too slowly to move under
        # 4 KiB.
        return Tile(rows or 256 * vector // block // passes, block, 0, vector, ragged), 1
    elements_per_warp = 32 * 64 // itemsize
    warps = warps or min(max(block // elements_per_warp, 2), 8)
    rows = rows or max(warps * elements_per_warp // block, 1)
    return Tile(rows, block, 0, vector, ragged), warps


@lru_cache(maxsize=1024)
def choose_strips(
    width: int, per_thread: int, rows: int | None, warps: int | None
) -> tuple[Tile, int]:
    """Up to six strips, of enough rows to give a thread `per_thread` elements; and the warps."""
    columns = max(next_power_of_2(ceil_div(width, 6)), min(next_power_of_2(width), 4))
    strips, warps = ceil_div(width, columns), warps or 8
    fitting = 32 * warps // columns * next_power_of_2(ceil_div(per_thread, strips))
    return Tile(rows or fitting, columns, strips, 1, False), warps
