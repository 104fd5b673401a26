"""Arithmetic for launchers. Triton's own cdiv and next_power_of_2 cost microseconds per call."""

import math
from typing import NamedTuple, Self

MAX_TWO_PASS_CHUNKS = 512  # every block of a row reads all of that row's partial results

MAX_SPLITS = 1024  # chunks of one head, each of which needs a thread in the launch that merges them

_WAVES = 6  # of blocks, after which a last wave that is almost empty matters little
_FILLING_MIN_BYTES = 64 * 1024  # the smallest chunk that is worth making to fill the GPU
_BALANCING_MIN_BYTES = 256 * 1024  # the smallest that is worth making to even out the waves
_CHUNK_UNIT = 64  # elements, so that the chunks of an aligned row start on cache lines
_TWO_PASS_MIN_WIDTH = 8192


def ceil_div(count: int, size: int) -> int:
    return -(-count // size)


def round_up(size: int, unit: int) -> int:
    return ceil_div(size, unit) * unit


def overlapped(*times: float) -> float:
    """The time of things done at once: the longest, and a little more if another is close."""
    return float(sum(time**4 for time in times) ** 0.25)


def next_power_of_2(count: int) -> int:
    return 1 << max(count - 1, 0).bit_length()


def vector_size(itemsize: int) -> int:
    """The number of elements in 16 bytes, the most that a thread moves with one instruction."""
    return 16 // itemsize


class Chunking(NamedTuple):
    """How a row is cut into chunks, one for each block. Only the last chunk may be shorter."""

    per_row: int
    width: int

    @classmethod
    def of(cls, row_width: int, widest: int) -> Self:
        """Makes as few chunks as possible, of about equal width.

        With at most 8192 in each, 50257 columns become seven chunks of up to 7232. Six of 8192
        would leave a seventh block with little to do.
        """
        even = ceil_div(row_width, ceil_div(row_width, widest))
        width = round_up(even, _CHUNK_UNIT)
        return cls(ceil_div(row_width, width), width)

    @classmethod
    def for_two_passes(cls, row_width: int) -> Self:
        return cls.of(row_width, max(ceil_div(row_width, MAX_TWO_PASS_CHUNKS), _TWO_PASS_MIN_WIDTH))

    @classmethod
    def of_heads(
        cls,
        heads: int,
        length: int,
        position_bytes: int,
        filling: int,
        resident: int,
        splits: int | None,
    ) -> Self:
        """Cuts attention's heads along T.

        If there are few heads, they are split until there are `filling` blocks, which is enough to
        keep memory busy. If there are more than the `resident` blocks that the GPU runs at once,
        the last wave of blocks may be almost empty. They are then split into several short waves.
        """
        head_bytes = length * position_bytes
        if heads <= resident:
            wanted = min(filling // heads, head_bytes // _FILLING_MIN_BYTES, MAX_SPLITS)
        else:
            wanted = min(ceil_div(_WAVES * resident, heads), head_bytes // _BALANCING_MIN_BYTES)
        splits = max(splits or wanted, ceil_div(length, 2**30), 1)  # lengths must fit in 32 bits
        return cls.of(length, ceil_div(length, splits))

    def can_be_partners(self, multiprocessors: int) -> bool:
        """Whether a row's blocks all fit on the GPU at once, with as much room again to spare."""
        return self.per_row <= 2 * multiprocessors


def count_walkers(rows: int, width: int, itemsize: int, rows_at_once: int, most: int) -> int:
    """How many blocks should share out the rows, if each takes `rows_at_once` again and again.

    It is the fewest that need no more rounds than `most` would. If there are several rounds, the
    step between them is such that a thread's rows all start equally far past a 16-byte boundary.
    """
    tiles, vector = ceil_div(rows, rows_at_once), vector_size(itemsize)
    period = vector // math.gcd(width * rows_at_once, vector)
    rounds = ceil_div(tiles, max(most // period, 1) * period)
    return min(ceil_div(tiles, rounds * period) * period, tiles)
