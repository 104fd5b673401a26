"""What leads from a fault to its line: the `trace` command, and where a NaN first arose."""

import math
from contextlib import suppress
from dataclasses import replace

import numpy as np

from ...bindings.errors import LimitExceeded
from ...reference.backward import gradient_name
from ..core.findings import Fault
from ..harness.workers import WorkerLost
from ..request.request import MAX_TRACED, Request
from ..trace import commands
from ..trace.result import Selection
from ..trace.run import find_origin
from .diagnosis import Run


def with_trace(request: Request, run: Run, fault: Fault) -> Fault:
    """Adds nothing to a fault that one simulated call would not show, such as a stale result."""
    request, outcome, job = request.simulated, run.outcome, run.job.simulated
    if outcome.backward:
        is_shown = not job.has_own_rng
    else:
        is_shown = outcome.failed_at_once and outcome.kernels_launched > 0
    if not is_shown:
        return fault
    if not (selection := _selection(run, fault)) or not job.implementation.can_be_simulated:
        return fault
    with suppress(LimitExceeded, WorkerLost):
        request.require_within(MAX_TRACED, job.op, job.case, "tracing")
        fault = replace(fault, trace=commands.for_job(job, selection))
        if outcome.was_simulated and selection.element and not math.isfinite(fault.actual or 0):
            where = selection, fault.tensor, fault.element
            if origin := request.run(job.op, [job.implementation], find_origin, job, *where):
                quotes = tuple(dict.fromkeys([*fault.quotes, *origin.quotes]))
                fault = replace(fault, origin=origin, quotes=quotes)
    return fault


def _selection(run: Run, fault: Fault) -> Selection | None:
    outcome, shapes = run.outcome, run.outcome.shapes
    call = Selection(config=outcome.autotuning.choice, backward=outcome.backward)
    if outcome.backward and (fault.block is not None or run.job.of_backward()):
        return call  # `trace` finds the launch, and a declared backward was given other values
    if fault.block is not None:
        return replace(call, block=fault.block, thread=fault.thread)
    gradients = {gradient_name(name): each for name, each in shapes.items() if outcome.backward}
    shape = (gradients | shapes).get(str(fault.tensor))
    if shape is None or fault.element is None or not 0 <= fault.element < math.prod(shape):
        return None
    element = tuple(map(int, np.unravel_index(fault.element, shape or (1,))))
    is_default = fault.tensor == next(iter(shapes)) and not outcome.backward
    return replace(call, element=element, tensor=None if is_default else fault.tensor)


def for_script(request: Request, faults: list[Fault]) -> list[Fault]:
    def command(fault: Fault) -> str:
        thread = Selection(block=fault.block, thread=fault.thread)
        return commands.for_script(request.scripts[0], request.seed, request.target, thread)

    return [each if each.block is None else replace(each, trace=command(each)) for each in faults]
