"""Arithmetic for launchers. Triton's own cdiv and next_power_of_2 cost microseconds a call."""

from typing import NamedTuple, Self

MAX_TWO_PASS_CHUNKS = 512  # every block of a row reads all of that row's partial results

_CHUNK_UNIT = 64  # elements; the chunks of an aligned row then start on cache lines
_TWO_PASS_MIN_WIDTH = 8192


def ceil_div(count: int, size: int) -> int:
    return -(-count // size)


def next_power_of_2(count: int) -> int:
    return 1 << max(count - 1, 0).bit_length()


def vector_size(itemsize: int) -> int:
    """Elements in 16 bytes, the most that one thread moves with one instruction."""
    return 16 // itemsize


class Chunking(NamedTuple):
    """The pieces of a row that is shared between blocks. Only the last may be shorter."""

    per_row: int
    width: int

    @classmethod
    def of(cls, row_width: int, widest: int) -> Self:
        """As few as can be, and about equal: 50257 is 7 of up to 7232, not 6 of 8192 and a stub."""
        even = ceil_div(row_width, ceil_div(row_width, widest))
        width = ceil_div(even, _CHUNK_UNIT) * _CHUNK_UNIT
        return cls(ceil_div(row_width, width), width)

    @classmethod
    def for_two_passes(cls, row_width: int) -> Self:
        return cls.of(row_width, max(ceil_div(row_width, MAX_TWO_PASS_CHUNKS), _TWO_PASS_MIN_WIDTH))

    def can_be_partners(self, multiprocessors: int) -> bool:
        """Whether a row's blocks all fit on the GPU at once, with as much room again to spare."""
        return self.per_row <= 2 * multiprocessors
