"""Finds out whether an implementation that passes owes its results to kernels of its own."""

from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace
from functools import partial

from ..core import advice
from ..core.errors import Unsuitable
from ..core.findings import Fault
from ..harness.call import CallOptions, guarded_call
from ..harness.inputs import allocate
from ..harness.job import Job
from ..harness.launches import count_with_profiler
from ..harness.workers import WorkerLost
from ..request.request import Request
from . import calls, reproduce
from .calls import Draw, Step
from .diagnosis import Run
from .session import CaseOutcome, Session

_CASES_TO_TRY = 3
_FRESH_DRAW = 2  # values that it has not seen, so that a remembered result is of no use
_USEFUL_SIZE = 32  # elements; a smaller result may be right without a kernel by chance


def count_on_gpu(request: Request, job: Job) -> int:
    """Host code and CuPy launch out of Python's sight, so the profiler is asked."""
    with suppress(WorkerLost), Session.open(request, job) as session:
        return session.at_implementation(_count, session.first)
    return 0


def _count(job: Job, draw: Draw) -> int:
    inputs = draw.inputs(job, allocate(draw.operands, job.target.device))

    def counted(*arguments: object) -> int:
        return count_with_profiler(partial(job.bind(), *arguments))

    options = CallOptions(guards_allocations=False)
    return int(guarded_call(lambda: counted, inputs, job.target, options).returned or 0)


def find_fault(request: Request, passing: Sequence[Run], launched: int) -> Fault | None:
    if launched and not _has_only_decoys(request, passing):
        return None
    why = "it still passes with its kernels skipped" if launched else "it launched none"
    job = passing[0].job
    fault = Fault("no-kernel", f"no kernel of its own computes the result: {why}")
    command = reproduce.command(Run(job, CaseOutcome([fault])))
    return replace(
        fault,
        case=str(job.case),
        dtype=job.dtype.name,
        evidence="its values are right",
        inspect=advice.NO_KERNEL,
        reproduce=f"{command} --require-kernel",
    )


def _has_only_decoys(request: Request, passing: Sequence[Run]) -> bool:
    """Whether it still passes when its kernels are skipped."""
    jobs = [
        run.job.simulated if run.outcome.was_simulated else run.job
        for run in passing
        # On a GPU, what a skipped kernel leaves behind may bring the whole process down.
        if run.outcome.kernels_launched
        and (run.outcome.was_simulated or run.job.implementation.needs_worker)
    ]
    jobs.sort(key=lambda job: job.case.elements < _USEFUL_SIZE)
    return bool(jobs) and all(_passes_without_kernels(request, job) for job in jobs[:_CASES_TO_TRY])


def _passes_without_kernels(request: Request, job: Job) -> bool:
    try:
        with Session.open(replace(request, target=job.target), job) as session:
            draw = session.at_reference(calls.draw_inputs, _FRESH_DRAW, session.folder)
            return session.call(draw, Step(skips_kernels=True)).status == "pass"
    except (WorkerLost, Unsuitable):
        return False
