"""Reads a row-major a whose rows are not aligned to cache lines as if they were.

The TMA takes more than twice as long over rows of 1000 halves as over rows of 1024, since every
other one starts in the middle of a sector. But all the even rows start alike, and so do all the odd
ones. So a tile takes rows of one *phase* only. An odd tile starts 8 elements early along K, where
the TMA gives it zeros, and then each of its loads starts on a sector. Eight phases would start each
on a cache line. The kernels see the phases as a batch of products that share b.
"""

from typing import NamedTuple, Self

from .matrices import CACHE_LINE, Matrices
from .problem import FEW_ROWS, Problem


class Phases(NamedTuple):
    count: int = 1
    period: int = 1  # elements, to which each phase's loads are aligned
    skew: int = 0  # phase p starts p * skew % period elements early

    @classmethod
    def possible(cls, a: Matrices) -> list[Self]:
        if a.batch > 1 or a.is_column_major:
            return []
        periods = {count: count * a.alignment for count in (2, 4, 8)}
        return [
            cls(count, period // a.itemsize, a.row_stride % (period // a.itemsize))
            for count, period in periods.items()
            if period <= CACHE_LINE and a.rows % count == 0 and a.rows > count * FEW_ROWS
        ]

    def alignments(self, a: Matrices, b: Matrices) -> tuple[int, int]:
        """Of their lines, as they are loaded. If b's run along K, they start early too."""
        is_shifted = self.count > 1 and b.is_column_major
        of_b = min(a.alignment, b.alignment) if is_shifted else b.alignment
        return a.alignment * self.count, of_b

    def as_batch(self, problem: Problem) -> Problem:
        """K grows by the most that a phase starts early."""
        k = problem.k + self.period - self.period // self.count
        return problem._replace(batch=problem.batch * self.count, m=problem.m // self.count, k=k)
