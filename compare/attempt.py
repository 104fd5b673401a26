"""One case for one implementation: every call that it takes, each held against the reference."""

from collections.abc import Sequence
from dataclasses import dataclass, fields, replace

import numpy as np

from ..bindings.tensors import to_numpy
from ..reference.dtypes import Array
from . import advice
from .allocations import Guarded
from .findings import Fault, Verdict
from .inputs import refill
from .job import Job
from .judge import Clues, examine, judge, judge_draws
from .trial import Trial, run_trial

SIMULATED_TOO = 30_000  # elements; hardware hides races, so smaller cases go through both
_EVERY_CONFIG = 4200  # elements; smaller cases run under each configuration of an autotuner
_MOST_CONFIGS = 8
_CALLED_AGAIN = range(32, 1100)  # elements; with fewer, a near miss can look like a gross one
_DRAWS_DIFFER = 128  # elements; with fewer, two seeds might give one mask by chance


@dataclass
class Outcome(Verdict):
    output: Array | None = None
    worst_error: float = 0.0
    clues: Clues | None = None

    @classmethod
    def of(cls, verdict: Verdict) -> "Outcome":
        return cls(*(getattr(verdict, each.name) for each in fields(Verdict)))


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
    inputs = job.place()
    trial, outcome = _call(job, inputs)
    if job.chosen_by_user or job.case.elements <= _EVERY_CONFIG:
        for config in range(1, min(trial.autotuning.available, _MOST_CONFIGS)):
            if outcome.status != "pass":
                break
            _, other = _call(job, inputs, config=config)
            # An autotuner passes over a configuration that does not fit.
            outcome = outcome if "out of resource" in (other.reason or "") else other
    is_plain = job.case.is_random and job.case.elements > 0
    if (
        outcome.status == "pass"
        and is_plain
        and (job.chosen_by_user or job.case.elements in _CALLED_AGAIN)
    ):
        outcome.faults += _draw_again(job, inputs, outcome) or _call_again(
            job, inputs, trial, outcome
        )
    return outcome


def _call(
    job: Job,
    inputs: Sequence[Guarded],
    config: int = 0,
    call: int = 0,
    scalars: Sequence[float] = (),
) -> tuple[Trial, Outcome]:
    """`call` says which of the job's values the inputs hold."""
    trial = run_trial(job, inputs, scalars=scalars, config=config, impatient=not job.chosen_by_user)
    outcome = Outcome.of(trial)
    if trial.output is not None:
        outcome.output = output = to_numpy(trial.output).copy()
        expected = job.expectation(output, call, scalars)
        outcome.worst_error, faults = judge(output, expected)
        if faults:
            outcome.clues = examine(job.op, job.inputs(call), output, expected)
        elif job.draws_its_own:
            faults = judge_draws(job.op, job.inputs(call), output, scalars)
        outcome.faults += faults
    if chosen := trial.autotuning.chosen:
        outcome.faults = [
            replace(f, message=f"{f.message}, under {chosen}") for f in outcome.faults
        ]
    return trial, outcome


def _draw_again(job: Job, inputs: Sequence[Guarded], first: Outcome) -> list[Fault]:
    """Random numbers of its own must still follow from the seed."""
    if not job.draws_its_own or first.output is None:
        return []

    def repeats(seed_step: int) -> bool:
        scalars = [v + seed_step * (name == "seed") for name, v in job.op.scalars.items()]
        again = _call(job, inputs, scalars=scalars)[1].output
        return again is not None and np.array_equal(again == 0, first.output == 0)

    if not repeats(0):
        message = "a second call with the same seed dropped other elements"
    elif job.case.elements >= _DRAWS_DIFFER and repeats(1):
        message = "a call with another seed dropped the same elements"
    else:
        return []
    return [Fault("wrong-result", message, "out", inspect=advice.SEED)]


def _call_again(job: Job, inputs: Sequence[Guarded], first: Trial, outcome: Outcome) -> list[Fault]:
    """The same memory with new values, then with new scalars, exposes whatever was remembered."""
    assert first.output is not None
    first_output = to_numpy(first.output).copy()
    changes: dict[str, tuple[float, ...]] = {"its inputs were refilled": ()}
    for values in job.op.other_scalars:
        settings = (f"{name}={value}" for name, value in zip(job.op.scalars, values, strict=True))
        changes[f"its scalars changed to {', '.join(settings)}"] = values
    refill(inputs, job.inputs(call=1))
    for change, values in changes.items():
        _, again = _call(job, inputs, call=1, scalars=values)
        if again.stopped:
            outcome.warnings.append(f"it stopped once {change}: {again.reason}")
        if again.faults:
            fault = again.faults[0]
            if is_about_values(fault):
                message = f"right at first, but once {change}, {fault.message}"
                is_slight = again.clues is not None and again.clues.is_slight
                where = (
                    advice.PRECISION if is_slight else advice.SCALARS if values else advice.STALE
                )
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
