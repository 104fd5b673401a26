"""Infers the likeliest causes from which cases fail and which pass.

Some faults are seen in the act: a race, an illegal access. A wrong value says nothing by itself,
so those are explained by what their cases have in common.
"""

import math
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace

from ...reference import fills
from ...reference.dtypes import FLOAT32
from ...reference.families import SEQUENCES, VECTORS
from ..core import advice
from ..core.advice import OBSERVED
from ..core.findings import Fault
from ..harness.accuracy import Clues
from ..harness.job import Job
from .session import CaseOutcome, is_about_values

_ORDINARY = (
    *(fills.random, fills.integers, fills.heavy_ends, fills.small_integers, fills.positive),
    fills.shared_by_heads,
)
_NOTHING_IN_COMMON = "the failures have no size, layout or dtype in common"
_NO_RANDOM_PASSES = "no case with random values passes"
_ODD_TARGETS = (fills.ignored_targets, fills.stray_targets)
_ONLY_ODD_TARGETS = "only targets that are ignored or out of range fail this way"
_ONLY_HALVES = "only 16-bit dtypes fail"
_ON_A_LATER_CALL = (advice.STALE, advice.SCALARS, advice.AUTOTUNING)
_EXACT = (fills.integers, fills.small_integers, fills.large_positive)
_NEGATIVE = (fills.large_negative, fills.negative)
_LARGE = (fills.spread, fills.huge, fills.large_positive)
_MAGNITUDES = (*_LARGE, fills.extremes, fills.heavy_column, *_NEGATIVE)
# The patterns that are each aimed at one mistake: what they are called, and where to look.
_AIMED: dict[fills.Fill, tuple[str, str]] = {
    fills.halves: ("values halfway between two steps", advice.HALVES),
    fills.ties: ("equal maxima or minima", advice.TIES),
    fills.other_scalars: ("other scalars or constants than the file's own", advice.CONSTANTS),
    fills.rare_draws: ("the first or last index, and empty or full masks,", advice.LIMITS),
    fills.trained_weights: ("other weights than the initial ones", advice.WEIGHTS),
}
# The same, for the hard values on which only a backward fails.
_HARD_FOR_GRADIENTS = (
    *(((each,), *_AIMED[each]) for each in (fills.other_scalars, fills.rare_draws)),
    (_NEGATIVE, "negative values", advice.OVERFLOW_BACKWARD),
    ((fills.large_mean,), "values whose mean dwarfs their spread", advice.CANCELLATION),
    ((fills.zero_rows, fills.tiny), "rows of zeros or of tiny values", advice.EPSILON_BACKWARD),
    ((*_MAGNITUDES, fills.large_mean), "large values", advice.OVERFLOW_BACKWARD),
)
_NARROW = 16  # elements; one more or fewer in such a row is more than a slight error
_MASKS = (fills.masked, fills.special_heads)


@dataclass(frozen=True, eq=False)
class Run:
    job: Job
    outcome: CaseOutcome

    @property
    def fault(self) -> Fault:
        """The fault that explains the others."""
        faults = self.outcome.faults
        kinds = {fault.kind for fault in faults}
        # Threads that share elements while others have none: the indices are wrong, not the order.
        if faults[0].hazard == "write-after-write" and "unwritten-output" in kinds:
            return next(fault for fault in faults if fault.kind == "unwritten-output")
        return min(faults, key=_rank)

    @property
    def width(self) -> int:
        return self.job.length

    @property
    def items(self) -> int:
        return self.job.op.family.count_items(self.job.case.shape)

    @property
    def is_causal(self) -> bool:
        return "causal" in self.job.case.optional

    def differ(self, first: str, second: str) -> bool:
        """Whether two of its named sizes do."""
        sizes = self.job.op.family.sizes(self.job.case.shape).named
        return sizes[first] != sizes[second]

    @property
    def has_gaps(self) -> bool:
        case = self.job.case
        if self.job.op.family.layouts:
            return bool(case.row_stride or case.batch_gap)
        return (case.row_stride or 0) > self.width

    @property
    def is_transposed(self) -> bool:
        return "t" in self.job.case.layout


Trait = tuple[str, Callable[[Run], bool], str]  # its name, whether a run has it, and where to look

_ATTENTION_TRAITS: tuple[Trait, ...] = (
    (
        "causal calls with more keys than queries",
        lambda run: run.is_causal and run.differ("tq", "tk"),
        advice.ALIGNMENT,
    ),
    ("causal calls", lambda run: run.is_causal, advice.CAUSAL),
    ("grouped heads", lambda run: run.differ("g", "h"), advice.GROUPS),
)


@dataclass(frozen=True)
class Cause:
    kind: str
    runs: list[Run]  # the failures that it explains, the most telling first
    evidence: str
    inspect: str
    above: int = -1  # if the evidence is that only larger sizes fail

    def as_fault(self, run: Run) -> Fault:
        case, dtype = str(run.job.case), run.job.dtype.name
        evidence, inspect = self.evidence, self.inspect
        if run.width <= self.above:  # the search for a small case has disproved it
            evidence = _NOTHING_IN_COMMON
            inspect = advice.FORMULA if inspect in (advice.LOOP, advice.RESCALE) else inspect
        evidence += f" ({len(self.runs)} {'case' if len(self.runs) == 1 else 'cases'})"
        return replace(
            run.fault,
            kind=self.kind,
            evidence=evidence,
            inspect=inspect,
            case=case,
            dtype=dtype,
        )


def _rank(fault: Fault) -> int:
    if fault.kind in OBSERVED:
        return list(OBSERVED).index(fault.kind)
    is_weak = is_about_values(fault) or fault.inspect == advice.PRECISION
    return len(OBSERVED) if is_weak else -1


def diagnose(runs: Sequence[Run]) -> list[Cause]:
    """Lists the causes, likeliest first, with at most one of a kind."""
    passing = [run for run in runs if run.outcome.status == "pass"]
    failing = sorted((run for run in runs if run.outcome.faults), key=lambda run: _rank(run.fault))
    observed: dict[str, list[Run]] = {}
    for run in failing:
        if not is_about_values(run.fault):
            observed.setdefault(run.fault.kind, []).append(run)
    by_value = [run for run in failing if is_about_values(run.fault)]
    if (cause := _misplaced_eps(by_value, passing)) and not observed.keys() & OBSERVED.keys():
        return [replace(cause, runs=list(dict.fromkeys([*cause.runs, *failing])))]
    causes = [
        *(_explain_observed(group, runs) for group in observed.values()),
        *_explain_values(by_value, passing),
    ]
    # A stale result spoils whichever cases happen to reuse an address, which proves nothing more.
    if causes and causes[0].inspect in (advice.STALE, advice.SCALARS):
        return causes[:1]
    firsts: dict[str, Cause] = {}
    for cause in causes:
        firsts.setdefault(cause.kind, cause)
    return list(firsts.values())


def _misplaced_eps(failing: list[Run], passing: list[Run]) -> Cause | None:
    """A misplaced eps changes ordinary values so slightly that it looks like lost precision."""
    gross = [run for run in failing if run.outcome.clues and not run.outcome.clues.is_slight]
    tiny = [run for run in gross if run.job.case.fill is fills.tiny and run.job.dtype == FLOAT32]
    if not tiny or "eps" not in tiny[0].job.op.scalars:
        return None
    # A row of a few ordinary values can be tiny by chance.
    if any(_is_basic(run) and run.width >= tiny[0].width for run in gross):
        return None
    if not any(run.job.case.fill is fills.large_positive for run in passing):
        return None
    return Cause("wrong-result", tiny, "the errors grow as the values shrink", advice.EPSILON)


def _row_stride(runs: list[Run]) -> Cause:
    evidence = "only rows with gaps between them fail this way"
    return Cause("row-stride", runs, evidence, _about_strides(runs[0])[1])


def _about_strides(run: Run) -> tuple[str, str]:
    """What its operation's transposed inputs are called, and where to look if strides are wrong."""
    if run.job.op.family is SEQUENCES:
        return "inputs stored as [B, T, H, D]", advice.SEQUENCE_STRIDES
    return (
        "column-major inputs",
        advice.MATRIX_STRIDES if run.job.op.on_matrices else advice.ROW_STRIDE,
    )


def _explain_observed(group: list[Run], everything: Sequence[Run]) -> Cause:
    fault = group[0].fault
    ran_dense = any(not run.has_gaps and run.outcome.outputs is not None for run in everything)
    can_be_stride = fault.kind in ("out-of-bounds", "unwritten-output")
    if can_be_stride and ran_dense and all(run.has_gaps for run in group):
        return _row_stride(group)
    if all(run.job.case.fill in _ODD_TARGETS for run in group):
        return Cause(fault.kind, group, _ONLY_ODD_TARGETS, advice.TARGETS)
    passing = [run for run in everything if run.outcome.status == "pass"]
    for patterns, name, inspect in _HARD_FOR_GRADIENTS if fault.kind == "wrong-gradient" else ():
        if all(run.job.case.fill in patterns for run in group):
            is_overflow = inspect == advice.OVERFLOW_BACKWARD
            where = advice.GRADIENT if is_overflow and math.isfinite(fault.actual or 0) else inspect
            return Cause(fault.kind, group, f"only {name} fail this way", where)
    common = _in_common(group, passing)
    evidence = common.evidence
    if fault.inspect in _ON_A_LATER_CALL:
        evidence = "another call on the same memory passes"
    elif fault.inspect == advice.NO_BACKWARD:
        evidence = "no gradient could be checked"
    elif fault.kind == "wrong-gradient" and evidence in (_NOTHING_IN_COMMON, _NO_RANDOM_PASSES):
        evidence = "the forward is right"
    elif fault.kind == "misaligned-access" and all(map(_has_ragged_rows, group)):
        evidence = "only views and rows that start between 16-byte boundaries fail this way"
    elif all(run.outcome.autotuning.choice for run in group):
        evidence = "the autotuner's first configuration passes"
    is_in_gap = fault.kind == "out-of-bounds" and "in a gap" in fault.message
    inspect = fault.inspect or (advice.STRIDES if is_in_gap else OBSERVED[fault.kind])
    above = common.above if evidence == common.evidence else -1
    return Cause(fault.kind, group, evidence, inspect, above)


def _has_ragged_rows(run: Run) -> bool:
    stride = (run.job.case.row_stride or run.width) * run.job.dtype.itemsize
    return bool(run.job.op.family.item) and (stride % 16 != 0 or any(run.job.case.offsets))


def _in_common(failing: list[Run], passing: list[Run]) -> Cause:
    """Finds a trait that every failing case has and some passing one lacks, with its advice."""
    passing = [run for run in passing if run.job.case.elements]
    narrowest = min(run.width for run in failing)
    below = max((run.width for run in passing if run.width < narrowest), default=0)
    optional = " and ".join(failing[0].job.case.optional)
    transposed, strides = _about_strides(failing[0])
    is_attention = failing[0].job.op.family is SEQUENCES
    growing = advice.LOOP if failing[0].job.op.traits.can_shrink else advice.SIZES
    if growing == advice.LOOP and narrowest <= _NARROW:  # no block is outgrown so soon
        growing = advice.FORMULA
    larger: Trait = (
        f"sizes above {below}",
        lambda run: run.width >= narrowest,
        advice.RESCALE if is_attention else growing,
    )
    traits: list[Trait] = [
        (
            "rows whose extremes lie at their ends",
            lambda run: run.job.case.fill is fills.heavy_ends,
            advice.MASKS,
        ),
        *(_ATTENTION_TRAITS if is_attention else ()),
        (
            f"calls with {optional}",
            lambda run: bool(run.job.case.optional),
            f"how it uses {optional}",
        ),
        (transposed, lambda run: run.is_transposed, strides),
        ("views at an offset", lambda run: any(run.job.case.offsets), advice.OFFSET),
        ("16-bit dtypes", lambda run: run.job.dtype != FLOAT32, advice.PRECISION),
        ("sizes of 1", lambda run: run.width == 1, advice.SINGLE),
        ("sizes that leave a block partly filled", lambda run: run.width % 256 != 0, advice.MASKS),
        larger,
    ]
    if passing and narrowest > max(run.width for run in passing):
        traits.reverse()
    for trait in traits:
        name, has, inspect = trait
        if all(map(has, failing)) and not all(map(has, passing)):
            above = below if trait is larger else -1
            return Cause("wrong-result", failing, f"only {name} fail this way", inspect, above)
    evidence = "no case with any elements passes"
    if passing:
        random_passes = any(run.job.case.is_random for run in passing)
        evidence = _NOTHING_IN_COMMON if random_passes else _NO_RANDOM_PASSES
    return Cause("wrong-result", failing, evidence, advice.FORMULA)


def _is_basic(run: Run) -> bool:
    """Whether it has ordinary values in an ordinary layout, or in the one the user chose."""
    is_dense = not (run.has_gaps or run.is_transposed or any(run.job.case.offsets))
    return run.job.case.fill in _ORDINARY and (is_dense or run.job.chosen_by_user)


def _explain_values(failing: list[Run], passing: list[Run]) -> Iterator[Cause]:
    """Each cause takes the failures that it explains, and leaves the rest to the next."""

    def take(belongs: Callable[[Run], bool]) -> list[Run]:
        taken = list(filter(belongs, failing))
        failing[:] = [run for run in failing if run not in taken]
        return taken

    right_in_float32 = {run.job.case for run in passing if run.job.dtype == FLOAT32}
    failed = {run.job.case.fill for run in failing}
    if failed & {*_LARGE} and failed & {*_ORDINARY} == {fills.heavy_ends}:
        take(lambda run: run.job.case.fill is fills.heavy_ends)  # they fail for being large
    if basic := take(_is_basic):
        only_halves = all(run.job.case in right_in_float32 for run in basic)
        cause = _explain_basic(basic, passing, only_halves)
        # What is wrong on ordinary input is wrong on the rest too.
        effects = take(lambda run: run.job.dtype != FLOAT32 or not only_halves)
        yield replace(cause, runs=[*cause.runs, *effects])
    if runs := take(lambda run: run.is_transposed and not run.has_gaps):
        transposed, strides = _about_strides(runs[0])
        yield Cause("row-stride", runs, f"only {transposed} fail this way", strides)
    if runs := take(lambda run: run.has_gaps and run.job.case.fill in _ORDINARY):
        yield _row_stride(runs)
    if runs := take(lambda run: run.job.case.fill in _ORDINARY):
        yield Cause("wrong-result", runs, "only views at an offset fail this way", advice.OFFSET)
    if runs := take(lambda r: r.job.case in right_in_float32 and r.job.case.fill in _MAGNITUDES):
        yield Cause("low-precision-accumulation", runs, _ONLY_HALVES, advice.PRECISION)
    if runs := take(lambda run: run.job.case.fill in _MAGNITUDES):
        runs += take(lambda run: run.job.case.fill is fills.large_mean)
        only_negative = all(run.job.case.fill in _NEGATIVE for run in runs)
        if only_negative and runs[0].job.op.family is not VECTORS:
            evidence = "only rows that are far below zero fail this way"
            yield Cause("padding-identity", runs, evidence, advice.FIRST_MAXIMUM)
        else:
            evidence = "only large values fail this way"
            yield Cause("overflow-instability", runs, evidence, advice.OVERFLOW)
    if runs := take(lambda run: run.job.case.fill is fills.large_mean):
        yield _explain_large_mean(runs)
    if runs := take(lambda run: run.job.case.fill in _ODD_TARGETS):
        yield Cause("wrong-result", runs, _ONLY_ODD_TARGETS, advice.TARGETS)
    if runs := take(lambda run: run.job.case.fill in _AIMED):
        name, inspect = _AIMED[runs[0].job.case.fill]
        yield Cause("wrong-result", runs, f"only {name} fail this way", inspect)
    if runs := take(lambda run: run.job.case.fill is fills.zero_rows):
        yield Cause("special-values", runs, "only rows of zeros fail this way", advice.ZEROS)
    if runs := take(lambda run: run.job.case.fill is fills.tiny):
        is_precision = all(run.job.case in right_in_float32 for run in runs)
        yield (
            Cause("low-precision-accumulation", runs, _ONLY_HALVES, advice.PRECISION)
            if is_precision
            else Cause("wrong-result", runs, "only tiny values fail this way", advice.EPSILON)
        )
    if failing:
        is_masking = any(run.job.case.fill in _MASKS for run in failing)
        evidence = "only inputs with NaN or infinities fail this way"
        first = failing[0].fault
        makes_nan = math.isnan(first.actual or 0) and not math.isnan(first.expected or 0)
        inspect = advice.MASKED_RUN if is_masking else advice.INFINITY if makes_nan else advice.NAN
        yield Cause("special-values", failing, evidence, inspect)


def _explain_large_mean(runs: list[Run]) -> Cause:
    """What cancels leaves some results finite and near, and what overflows leaves none so."""
    evidence = "only values whose mean dwarfs their spread fail this way"
    if any(math.isfinite(run.fault.actual or 0) for run in runs):
        return Cause("cancellation", runs, evidence, advice.CANCELLATION)
    return Cause("overflow-instability", runs, evidence, advice.OVERFLOW)


def _is_worst_when_narrow(failing: list[Run]) -> bool:
    """Rounding errors grow with a row, but those of a count that is off by one shrink."""
    narrow = [run.outcome.clues for run in failing if run.width < _NARROW]
    gross = [clues for clues in narrow if clues and not clues.is_slight]
    return len(gross) >= max(2, len(narrow) / 2)


def _wrapped_round(basic: list[Run]) -> Cause | None:
    fault = basic[0].fault
    error = abs((fault.actual or 0) - (fault.expected or 0))
    if 0 < error < 2**53 and error % 2**32 == 0:
        evidence = "the worst error is a multiple of 2^32"
        return Cause("wrong-result", basic, evidence, OBSERVED["index-overflow"])
    return None


def _explain_basic(basic: list[Run], passing: list[Run], only_halves: bool) -> Cause:
    def led_by(shows: Callable[[Clues], bool]) -> list[Run] | None:
        telling = [run for run in basic if run.outcome.clues and shows(run.outcome.clues)]
        return [*telling, *(run for run in basic if run not in telling)] if telling else None

    if runs := led_by(lambda clues: clues.is_padded):
        evidence = "each row is off by a few equal terms, as if lanes past its end counted"
        return Cause("padding-identity", runs, evidence, advice.PADDING)

    first = basic[0]
    if cause := _wrapped_round(basic):
        return cause
    # In a wide row one lost element is a slight error too, but then exact sums fail as well.
    loses_nothing = any(
        run.job.case.fill in _EXACT
        and run.width >= first.width
        and run.job.dtype == first.job.dtype
        for run in passing
    )
    from_the_start = first.width <= 256 and first.width % 32 == 0
    is_slight = first.outcome.clues is not None and first.outcome.clues.is_slight
    if is_slight and first.job.dtype == FLOAT32 and first.outcome.uses_tf32:
        evidence = "its tensor cores round float32 to TF32, which has 11 bits"
        return Cause("reduced-precision", basic, evidence, advice.TF32)
    only_tried_halves = all(run.job.dtype.itemsize == 2 for run in (*basic, *passing))
    if is_slight and only_tried_halves and not first.job.op.traits.can_shrink:
        evidence = "the errors are slight, and only 16-bit dtypes were tried"
        return Cause("low-precision-accumulation", basic, evidence, advice.PRECISION)
    looks_like_rounding = (loses_nothing or from_the_start) and not _is_worst_when_narrow(basic)
    if is_slight and (only_halves or looks_like_rounding):
        evidence = _ONLY_HALVES if only_halves else "the errors are small, but beyond float32's"
        return Cause("low-precision-accumulation", basic, evidence, advice.PRECISION)

    later_rows_can_pass = any(r.job.op.family.item and r.items > 1 for r in passing)
    if not later_rows_can_pass and (runs := led_by(lambda clues: clues.starts_right)):
        evidence = "the first block is right and later ones are wrong"
        return Cause("wrong-result", runs, evidence, advice.BLOCK_ID)
    return _in_common(basic, passing)
