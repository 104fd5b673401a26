"""One case for one implementation: every call that it takes, each held against the reference."""

from dataclasses import replace

import numpy as np

from ...bindings.emulation.triton_hooks import Autotuning
from ...bindings.errors import LimitExceeded
from ...reference import fills
from ...reference.cases import format_shape
from ..core import advice
from ..core.errors import Unsuitable
from ..core.findings import Fault
from ..harness.job import Job
from ..harness.opinfo import Scalars
from ..harness.workers import WorkerLost
from ..request.request import Request
from .calls import Step
from .gradients import add_declared_backward, check_gradients
from .session import CaseOutcome, Session, is_about_values

QUICK = 30_000  # elements; a case of this size takes a moment, even in the simulator
_SIMULATED_TOO = 2**20  # elements; on a GPU, a smaller case goes through the simulator as well
_SMALL = 4200  # elements; smaller cases run under each configuration of an autotuner
_CALLED_AGAIN = range(32, 1100)  # elements; with fewer, a near miss can look like a gross one
_MOST_CALLED_AGAIN = 2**22  # elements, for a case that has no smaller one to stand in for it
_DRAWS_DIFFER = 128  # elements; with fewer, two seeds might give one mask by chance
_FOR_GRADIENTS = (
    *(fills.spread, fills.negative, fills.large_negative, fills.zero_rows, fills.large_mean),
    *(fills.tiny, fills.other_scalars, fills.rare_draws),
)


def check_case(request: Request, job: Job) -> CaseOutcome:
    if job.case.fill is fills.trained_weights and not job.implementation.has_weights:
        reason = "other weights were not checked, since it is no ModelNew in a file"
        is_told = not job.implementation.is_trusted
        return CaseOutcome(inapplicable=True, reason=reason if is_told else None)
    if not (job.chosen_by_user or request.run(job.op, [job.implementation], _takes, job)):
        return CaseOutcome(inapplicable=True)
    extent = request.extent(job.op, job.case)
    if job.target.is_simulated:
        is_asked_for = job.chosen_by_user or job.case.shape == job.op.example_shape
        if extent > job.op.traits.max_simulated_unasked and not is_asked_for:
            raise Unsuitable(f"{format_shape(job.case.shape)} is too large to simulate quickly")
        return _check_here(request, job)
    simulated = _simulate(request, job, extent)
    # After a fault in the act, such as a deadlock, the GPU could add nothing and might hang.
    if any(not is_about_values(fault) for fault in simulated.faults):
        return simulated
    outcome = _check_here(request, job)
    if outcome.status == "pass" and simulated.faults and simulated.kernels_launched:
        return simulated  # as under a configuration that the autotuner did not choose today
    outcome.warnings += simulated.warnings
    outcome.kernels_launched = max(outcome.kernels_launched, simulated.kernels_launched)
    outcome.uses_tf32 = simulated.uses_tf32
    outcome.was_simulated = simulated.was_simulated and not simulated.stopped
    if simulated.stopped and not outcome.stopped:
        cause = (simulated.reason or "").splitlines()[0]
        outcome.warnings.append(f"races were not looked for in every case: {cause}")
    return outcome


def _simulate(request: Request, job: Job, extent: int) -> CaseOutcome:
    """Hardware hides races and stray reads, so a case for the GPU is simulated first."""
    if not job.implementation.can_be_guarded:  # a library, whose races are not ours to find
        return CaseOutcome()
    too_slow = (
        f"{format_shape(job.case.shape)} is too large to simulate quickly, "
        "and --sanitize covers only shared memory"
    )
    if max(extent, job.op.arithmetic_effort(job.case.shape)) > _SIMULATED_TOO:
        return CaseOutcome(stopped="unavailable", reason=too_slow)
    try:
        return _check_here(request.simulated, job.simulated)
    except (LimitExceeded, WorkerLost):
        return CaseOutcome(stopped="unavailable", reason=too_slow)


def _takes(job: Job) -> bool:
    return job.implementation.takes(job.op, job.case, job.target)


def _check_here(request: Request, job: Job) -> CaseOutcome:
    with Session.open(request, job) as session:
        elements = session.first.elements
        is_repeated = _is_called_again(job, elements)
        outcome = session.call(session.first, Step(memory="keep" if is_repeated else "fresh"))
        if outcome.status == "pass" and (job.chosen_by_user or elements <= _SMALL or is_repeated):
            outcome = _other_configs(session, outcome, is_repeated)
        if outcome.status == "pass" and is_repeated:
            outcome.faults += (
                _tune_again(session, outcome)
                or _draw_again(session, outcome)
                or _call_again(session, outcome)
            )
        if outcome.status == "pass" and job.gradients != "skipped":
            _add_gradients(session, outcome, in_every_way=is_repeated)
        return outcome


def _is_ordinary(job: Job) -> bool:
    return job.case.is_ordinary and job.case.elements > 0


def _is_irreplaceable(job: Job) -> bool:
    """Whether there may be no smaller case to stand in for it."""
    return job.chosen_by_user or not job.op.traits.can_shrink


def _add_gradients(session: Session, outcome: CaseOutcome, in_every_way: bool) -> None:
    job = session.job
    if backward := job.of_backward():
        add_declared_backward(outcome, _check_here(session.request, backward), backward)
        # Its kernels are then known to be right, and small cases show how autograd calls them.
        if outcome.status != "pass" or not in_every_way:
            return
    if _is_ordinary(job) or _is_hard_for_gradients(job):
        check_gradients(session, outcome, in_every_way)


def _is_hard_for_gradients(job: Job) -> bool:
    is_affordable = _is_irreplaceable(job) or job.case.elements <= _SMALL
    return job.case.fill in _FOR_GRADIENTS and is_affordable and not job.op.traits.is_random


def _is_called_again(job: Job, elements: int) -> bool:
    fits = elements <= _MOST_CALLED_AGAIN if _is_irreplaceable(job) else elements in _CALLED_AGAIN
    return fits and _is_ordinary(job)


def _other_configs(session: Session, first: CaseOutcome, reuses_memory: bool) -> CaseOutcome:
    """Gives the first outcome that does not pass, among an autotuner's other configurations."""
    for config in session.other_configs(first, first.autotuning.available):
        step = Step(autotuning=Autotuning(config), memory="reuse" if reuses_memory else "fresh")
        other = session.call(session.first, step)
        if other.status != "pass":
            return other
        first.worst_error = max(first.worst_error, other.worst_error)
        first.warnings += other.warnings
    return first


def _tune_again(session: Session, first: CaseOutcome) -> list[Fault]:
    """On a GPU, an autotuner times its configurations on the real arguments."""
    if first.autotuning.available == 1:
        return []
    again = session.call(session.first, Step(autotuning=Autotuning(rehearses=True), memory="reuse"))
    message = "right once tuned, but after the autotuner's own runs for a new key, {}"
    return [
        replace(fault, message=message.format(fault.message), inspect=advice.AUTOTUNING)
        for fault in again.faults[:1]
    ]


def _draw_again(session: Session, first: CaseOutcome) -> list[Fault]:
    """An implementation's own random numbers must still follow from the seed."""
    job = session.job
    if not job.has_own_rng or first.outputs is None:
        return []
    dropped = first.outputs["out"] == 0

    def repeats(seed_step: int) -> bool:
        scalars = tuple(v + seed_step * (name == "seed") for name, v in job.op.scalars.items())
        again = session.call(session.first, Step(scalars, memory="reuse")).outputs
        return again is not None and np.array_equal(again["out"] == 0, dropped)

    if not repeats(0):
        message = "a second call with the same seed dropped other elements"
    elif dropped.size >= _DRAWS_DIFFER and repeats(1):
        message = "a call with another seed dropped the same elements"
    else:
        return []
    return [Fault("wrong-result", message, "out", inspect=advice.SEED)]


def _call_again(session: Session, outcome: CaseOutcome) -> list[Fault]:
    """The same memory with new values, then with new scalars, exposes whatever was remembered."""
    op = session.job.op
    changes: dict[str, Scalars] = {"its inputs were refilled": ()}
    for values in op.other_scalars:
        settings = (f"{name}={value}" for name, value in zip(op.scalars, values, strict=True))
        changes[f"its scalars changed to {', '.join(settings)}"] = values
    changed_first_result = False
    for change, values in changes.items():
        again = session.call(session.second, Step(values, memory="reuse"))
        if again.stopped:
            outcome.warnings.append(f"it stopped once {change}: {again.reason}")
        if again.faults:
            return [_on_a_later_call(again, change, advice.SCALARS if values else advice.STALE)]
        changed_first_result |= again.changed_earlier_result
    if changed_first_result:
        message = "the first call's result changed during a later one"
        return [Fault("wrong-result", message, "out", inspect=advice.STALE)]
    return []


def _on_a_later_call(outcome: CaseOutcome, change: str, inspect: str) -> Fault:
    fault = outcome.faults[0]
    if not (is_about_values(fault) or fault.kind == "unwritten-output"):
        return fault
    fault = replace(fault, message=f"right at first, but once {change}, {fault.message}")
    if fault.kind == "unwritten-output":
        return replace(fault, inspect=inspect)
    if outcome.clues and outcome.clues.is_slight:
        return replace(fault, kind="low-precision-accumulation", inspect=advice.PRECISION)
    return replace(fault, kind="wrong-result", inspect=inspect)
