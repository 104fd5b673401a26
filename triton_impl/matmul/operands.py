"""Decides how the tuned kernel reads its operands: by TMA or pointers, and whether from copies."""

from typing import NamedTuple

from ..common.device import Card
from .matrices import Matrices
from .schedule import Problem, Schedule, by_count, choose
from .tiles import FOR_COLUMN_MAJOR_FMA, WIDE

_SECTOR = 32  # bytes
_SHORT_LINE = 24  # elements


class _Worth(NamedTuple):
    """A copy pays if each element is used this many times, in a product of this many terms."""

    uses: int
    terms: int

    def holds(self, uses: int, problem: Problem) -> bool:
        return uses >= self.uses and problem.batch * problem.m * problem.n * problem.k >= self.terms


_AGAINST_BANK_CONFLICTS = _Worth(1, 2**23)
_AGAINST_NARROW_LOADS = _Worth(64, 2**23)
_AGAINST_SHORT_LINES = _Worth(1024, 2**24)
_AGAINST_SPLIT_SECTORS = _Worth(900, 2**33)


class Reading(NamedTuple):
    a: Matrices  # as the kernel sees it, which is a copy if that differs from the operand
    b: Matrices
    by_tma: bool
    schedule: Schedule


def _on_whole_sectors(x: Matrices, uses: int, problem: Problem) -> Matrices:
    """The TMA takes rows of 1000 halves, but every other one straddles sectors and is slow."""
    is_worth = not x.is_aligned(_SECTOR) and _AGAINST_SPLIT_SECTORS.holds(uses, problem)
    return x.padded() if is_worth else x


def choose_reading(a: Matrices, b: Matrices, problem: Problem, card: Card) -> Reading:
    is_float32 = problem.itemsize == 4
    if is_float32 and b.is_column_major and _AGAINST_BANK_CONFLICTS.holds(problem.m, problem):
        b = b.padded_rows()
    if is_float32 and a.is_column_major and min(problem.m, problem.n) >= FOR_COLUMN_MAJOR_FMA[0].m:
        return Reading(a, b, False, by_count(problem, card, FOR_COLUMN_MAJOR_FMA))

    left, right = a.for_tma(), b.for_tma()
    if (
        a.is_column_major
        and problem.m <= _SHORT_LINE
        and _AGAINST_SHORT_LINES.holds(problem.n, problem)
    ):
        left = a.padded_rows()  # the TMA takes as long over a short line as over a full one
    copies = [uses for x, read, uses in ((a, left, problem.n), (b, right, problem.m)) if read != x]
    is_worth = all(_AGAINST_NARROW_LOADS.holds(uses, problem) for uses in copies)
    if not (card.capability >= 90 and a.fits_tma and b.fits_tma and is_worth):
        return Reading(a, b, False, choose(problem, card, by_tma=False))

    if is_float32:
        return Reading(left, right, True, choose(problem, card, by_tma=True))
    right = _on_whole_sectors(right, problem.m, problem)
    splits_sectors = not left.is_aligned(_SECTOR), not right.is_aligned(_SECTOR)
    schedule = choose(problem._replace(splits_sectors=splits_sectors), card, by_tma=True)
    if schedule.tile.n < WIDE.n:  # the widest tile does enough with each load of a to hide it
        left = _on_whole_sectors(left, problem.n, problem)
    return Reading(left, right, True, schedule)
