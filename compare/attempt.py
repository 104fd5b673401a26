"""One case for one implementation: every call that it takes, each held against the reference."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import lru_cache

import numpy as np

from ..bindings.tensors import to_numpy
from ..reference import fills
from ..reference.cases import Case
from ..reference.dtypes import Array, DType
from ..reference.operation import Expectation, Operation
from . import advice
from .allocations import Guarded
from .findings import Fault, Verdict
from .implementations import Implementation
from .inputs import place, refill
from .judge import Clues, examine, judge
from .target import Target
from .trial import Trial, run_trial

SIMULATED_TOO = 30_000  # elements; hardware hides races, so smaller cases go through both
_EVERY_CONFIG = 4200  # elements; smaller cases run under each configuration of an autotuner
_MOST_CONFIGS = 8
_CALLED_AGAIN = range(32, 1100)  # elements; with fewer, a near miss can look like a gross one


@dataclass(frozen=True)
class Job:
    implementation: Implementation
    op: Operation
    case: Case
    dtype: DType
    target: Target
    seed: int
    chosen_by_user: bool = False  # so it is run in full, however large

    def inputs(self, call: int = 0) -> list[Array]:
        return _inputs(self.op, self.case, self.dtype, self.seed + call)

    def expectation(self) -> Expectation:
        return _expectation(self.op, self.case, self.dtype, self.seed, self.working_dtype)

    @property
    def working_dtype(self) -> DType:
        return self.implementation.working_dtype(self.op, self.dtype)


# The implementations of a case come one after another, and share these.
_inputs = lru_cache(maxsize=2)(Operation.make_inputs)


@lru_cache(maxsize=2)
def _expectation(op: Operation, case: Case, dtype: DType, seed: int, working: DType) -> Expectation:
    return op.expect(_inputs(op, case, dtype, seed), dtype, working)


@dataclass
class Outcome(Verdict):
    output: Array | None = None
    worst_error: float = 0.0
    clues: Clues | None = None

    @classmethod
    def of(cls, verdict: Verdict) -> "Outcome":
        return cls(
            verdict.faults, verdict.warnings, verdict.stopped, verdict.reason, verdict.skipped
        )


def attempt(job: Job) -> Outcome:
    small = job.case.elements <= SIMULATED_TOO
    if job.target.is_simulated or not (small and job.implementation.can_be_simulated):
        return _attempt_here(job)
    simulated = _attempt_here(replace(job, target=job.target.simulated))
    # Values are the GPU's to decide. After any other fault it could add nothing, and might hang.
    if any(not is_about_values(fault) for fault in simulated.faults):
        return simulated
    outcome = _attempt_here(job)
    outcome.warnings += simulated.warnings
    if simulated.stopped and not (outcome.stopped or simulated.skipped):
        cause = (simulated.reason or "").splitlines()[0]
        outcome.warnings.append(f"races were not looked for, since it cannot be simulated: {cause}")
    return outcome


def is_about_values(fault: Fault) -> bool:
    """Whether it says only that a value is wrong, and not why."""
    return fault.kind in ("wrong-result", "special-values") and fault.inspect is None


def _attempt_here(job: Job) -> Outcome:
    inputs = place(job.case, job.inputs(), job.dtype, job.target.device)
    trial, outcome = _call(job, inputs, job.expectation())
    if job.chosen_by_user or job.case.elements <= _EVERY_CONFIG:
        for config in range(1, min(trial.autotuning.available, _MOST_CONFIGS)):
            if outcome.status != "pass":
                break
            _, other = _call(job, inputs, job.expectation(), config=config)
            # An autotuner passes over a configuration that does not fit.
            outcome = outcome if "out of resource" in (other.reason or "") else other
    is_plain = job.case.fill is fills.random and job.case.elements > 0
    if (
        outcome.status == "pass"
        and is_plain
        and (job.chosen_by_user or job.case.elements in _CALLED_AGAIN)
    ):
        outcome.faults += _call_again(job, inputs, trial)
    return outcome


def _call(
    job: Job,
    inputs: Sequence[Guarded],
    expected: Expectation,
    config: int = 0,
    scalars: Sequence[float] | None = None,
) -> tuple[Trial, Outcome]:
    trial = run_trial(
        *(job.implementation, job.op, inputs, job.dtype, job.target),
        scalars=scalars,
        config=config,
        impatient=not job.chosen_by_user,
    )
    outcome = Outcome.of(trial)
    if trial.output is not None:
        outcome.output = to_numpy(trial.output).copy()
        outcome.worst_error, faults = judge(outcome.output, expected)
        outcome.faults += faults
        if faults:
            outcome.clues = examine(job.op, job.inputs(), outcome.output, expected)
    if chosen := trial.autotuning.chosen:
        outcome.faults = [
            replace(f, message=f"{f.message}, under {chosen}") for f in outcome.faults
        ]
    return trial, outcome


def _call_again(job: Job, inputs: Sequence[Guarded], first: Trial) -> list[Fault]:
    """The same memory with new values, then with new scalars, exposes whatever was remembered."""
    assert first.output is not None
    first_output, arrays = to_numpy(first.output).copy(), job.inputs(call=1)
    scalars = tuple(job.op.scalars.values())
    changes = {"its inputs were refilled": scalars}
    if scalars:
        changes["its scalars changed"] = tuple(0.6 - 2 * value for value in scalars)
    refill(inputs, arrays)
    for change, values in changes.items():
        expected = job.op.expect(arrays, job.dtype, job.working_dtype, values)
        _, again = _call(job, inputs, expected, scalars=values)
        if again.faults:
            fault = again.faults[0]
            if is_about_values(fault):
                message = f"right at first, but once {change}, {fault.message}"
                is_slight = again.clues is not None and again.clues.is_slight
                where = advice.PRECISION if is_slight else advice.STALE
                kind = "low-precision-accumulation" if is_slight else "wrong-result"
                fault = replace(fault, kind=kind, message=message, inspect=where)
            return [fault]
    if not np.array_equal(to_numpy(first.output), first_output):
        return [
            Fault(
                "wrong-result",
                "the first call's result changed during a later one",
                "out",
                inspect=advice.STALE,
            )
        ]
    return []
