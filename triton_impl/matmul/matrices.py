"""How an operand lies in memory."""

import math
from typing import NamedTuple, Self

import torch

from ..common.sizes import next_power_of_2, round_up

TMA_ALIGNMENT = 16  # bytes, of a matrix's address and of its strides
SECTOR, CACHE_LINE = 32, 128  # bytes
_TMA_MAX_SIZE = 2**31 - 2**16  # coordinates have 32 bits, and tiles may reach past the edge
_LEAST_PITCH, _PITCH_UNIT = 16, 64  # elements


class Matrices(NamedTuple):
    """A batch of row-major or column-major matrices. Strides count elements."""

    batch: int
    rows: int
    columns: int
    batch_stride: int
    row_stride: int
    column_stride: int
    itemsize: int
    starts_aligned: bool

    @classmethod
    def of(cls, x: torch.Tensor) -> Self:
        (batch, rows, columns), (between, down, across) = x.shape, x.stride()
        # The stride of an axis of size 1 is arbitrary, and must not decide anything.
        strides = between * (batch > 1), down * (rows > 1), across * (columns > 1)
        aligned = x.data_ptr() % TMA_ALIGNMENT == 0
        return cls(batch, rows, columns, *strides, x.element_size(), aligned)

    @classmethod
    def row_major(cls, batch: int, rows: int, columns: int, pitch: int, itemsize: int) -> Self:
        """Of a fresh allocation, whose rows are `pitch` elements apart."""
        return cls(batch, rows, columns, rows * pitch, pitch, 1, itemsize, starts_aligned=True)

    @property
    def strides(self) -> tuple[int, int, int]:
        return self.batch_stride, self.row_stride, self.column_stride

    @property
    def is_column_major(self) -> bool:
        """That includes a single row with gaps in it, and a single column without."""
        return self.column_stride > 1 or (self.row_stride == 1 and self.column_stride == 0)

    def transposed(self) -> Self:
        return self._replace(
            rows=self.columns,
            columns=self.rows,
            row_stride=self.column_stride,
            column_stride=self.row_stride,
        )

    @property
    def fits_tma(self) -> bool:
        """Whether its sizes do, however it is laid out."""
        return all(0 < size <= _TMA_MAX_SIZE for size in (self.batch, self.rows, self.columns))

    @property
    def alignment(self) -> int:
        """The bytes, up to a cache line, that divide its strides other than 1."""
        leading = self.column_stride if self.is_column_major else self.row_stride
        return math.gcd(CACHE_LINE, self.batch_stride * self.itemsize, leading * self.itemsize)

    def is_aligned(self) -> bool:
        """Whether the TMA can read it."""
        return self.starts_aligned and self.alignment >= TMA_ALIGNMENT

    @property
    def bytes(self) -> int:
        return self.batch * self.rows * self.columns * self.itemsize

    def by_phase(self, phases: int) -> Self:
        """One matrix as a batch, of which matrix p has rows p, p + phases, p + 2 phases..."""
        return self._replace(
            batch=phases,
            rows=self.rows // phases,
            batch_stride=self.row_stride,
            row_stride=self.row_stride * phases,
        )

    def padded_rows(self) -> Self:
        """The layout of a row-major copy, whose rows start on cache lines unless they are short."""
        unit = min(max(next_power_of_2(self.columns), _LEAST_PITCH), _PITCH_UNIT)
        pitch = round_up(self.columns, unit)
        return self.row_major(self.batch, self.rows, self.columns, pitch, self.itemsize)

    def padded(self) -> Self:
        """The same for a copy that keeps its order."""
        if self.is_column_major:
            return self.transposed().padded_rows().transposed()
        return self.padded_rows()

    def with_padding(self) -> Self:
        """A copy with the zeros that end its lines. The TMA is slow to make them up itself."""
        if self.is_column_major:
            return self._replace(rows=self.column_stride)
        return self._replace(columns=self.row_stride)

    def for_tma(self) -> Self:
        """This layout if it will do, and otherwise that of a copy."""
        # Without tensor cores, a transposed tile is read from shared memory with bank conflicts.
        if self.is_column_major and self.itemsize == 4:
            return self.padded_rows()
        return self if self.is_aligned() else self.padded()
