"""Decides how the tuned kernel reads its operands: by TMA or pointers, and whether from copies."""

import itertools
from collections.abc import Iterator
from typing import NamedTuple

from ..common.device import Card
from . import estimate
from .fma_schedule import for_fma
from .matrices import SECTOR, Matrices
from .phases import Phases
from .problem import FEW_ROWS, Problem, Schedule
from .schedule import for_few_rows, for_pointers, for_tensor_cores

_SHORT_LINE = 24  # elements
_MOST_READS = 3  # of b from memory: each phase reads it again, and the L2 serves the later ones


class _Worth(NamedTuple):
    """A copy pays if each element is used this many times, in a product of this many terms."""

    uses: int
    terms: int

    def holds(self, uses: int, problem: Problem) -> bool:
        return uses >= self.uses and problem.results * problem.k >= self.terms


_AGAINST_BANK_CONFLICTS = _Worth(1, 2**23)
_AGAINST_NARROW_LOADS = _Worth(64, 2**23)
_AGAINST_SHORT_LINES = _Worth(1024, 2**24)


class Reading(NamedTuple):
    a: Matrices  # as the kernel sees it, which is a copy if that differs from the operand
    b: Matrices
    by_tma: bool
    schedule: Schedule
    phases: Phases = Phases()


def _layouts(x: Matrices) -> list[Matrices]:
    """The TMA takes rows of 1000 halves, but every other one straddles sectors and is slow."""
    return [x] if x.alignment >= SECTOR else [x, x.padded()]


def estimated_readings(
    a: Matrices, b: Matrices, problem: Problem, card: Card
) -> Iterator[tuple[float, Reading]]:
    """Each way to feed the tensor cores through the TMA, with its time."""
    for left, right in itertools.product(_layouts(a.for_tma()), _layouts(b.for_tma())):
        copying = estimate.of_copying(a.bytes * (left != a) + b.bytes * (right != b))
        for phases in (Phases(), *Phases.possible(left)):
            alignments = phases.alignments(left, right)
            seen = phases.as_batch(problem)._replace(alignments=alignments)
            reads = a.bytes + b.bytes * min(phases.count, _MOST_READS)
            for schedule in for_tensor_cores(seen, card):
                time = copying + estimate.of_product(seen, schedule, reads, card)
                yield time, Reading(left, right, True, schedule, phases)


def choose_reading(a: Matrices, b: Matrices, problem: Problem, card: Card) -> Reading:
    is_float32 = problem.itemsize == 4
    if is_float32 and b.is_column_major and _AGAINST_BANK_CONFLICTS.holds(problem.m, problem):
        b = b.padded_rows()
    if is_float32 and a.is_column_major:  # pointers, unlike the TMA, need not transpose its tiles
        return Reading(a, b, False, for_fma(problem, card))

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
        uses_fma = is_float32 or card.capability < 80  # Triton leaves sm_75's tensor cores unused
        return Reading(a, b, False, (for_fma if uses_fma else for_pointers)(problem, card))

    if is_float32:
        return Reading(left, right, True, for_fma(problem, card))
    if problem.m <= FEW_ROWS:
        return Reading(left, right, True, for_few_rows(problem, card))
    return min(estimated_readings(a, b, problem, card), key=lambda each: each[0])[1]
