"""`trace` runs a call twice: to find the thread that is meant, and then to follow it."""

import math
from collections.abc import Callable, Iterator
from dataclasses import dataclass, fields, replace
from functools import partial

import numpy as np

from ...bindings.launch.describe import Launch
from ...simulator import Debugger
from ...simulator.debugger import Origin as RawOrigin
from ...simulator.types import TYPES
from ..core.errors import BadInput, NotTaken, Unsuitable
from ..core.findings import Fault, Origin, Verdict
from ..core.target import Target
from ..harness.job import Job
from ..harness.workers import WorkerLost
from ..loaders.script import Script
from ..request.request import MAX_TRACED, Request
from . import commands, origins
from .accounting import account_for
from .backward import BackwardJob
from .choice import Choice, choose, stand_in
from .replay import Replay, numbers_in, replay_job, replay_script
from .result import Access, Lead, Number, Selection, Step, ThreadTrace, TracedKernel, Writer
from .steps import Retelling

Speller = Callable[[Selection], str]  # gives the command for another thread of the same call


@dataclass
class _Survey(ThreadTrace):
    choice: Choice | None = None


def trace(request: Request, selection: Selection) -> ThreadTrace:
    """A worker is ended between the runs, so that the second knows nothing of the first."""
    request.progress(f"tracing {request.names}")
    survey = partial(_survey, selection, request.target, request.seed)
    follow = partial(_follow, selection, request.target, request.seed)
    if request.scripts:
        script = request.scripts[0]
        found = _Survey.obtain_from_script(request, script, survey)
        request.workers.discard(request.owner_of_script(script))
        if found.choice:
            return ThreadTrace.obtain_from_script(request, script, partial(follow, found))
    else:
        job = _job_for(request, selection)
        found = _Survey.obtain(request, job, survey)
        if found.choice:
            _add_account(request, job, selection.config, found)
        if owner := request.owner_of(job.op, [job.implementation]):
            request.workers.discard(owner)
        if found.choice:
            return ThreadTrace.obtain(request, job, partial(follow, found))
    return _result_of(found)


def _add_account(request: Request, job: Job, config: int, found: _Survey) -> None:
    """It takes a call of its own, so that the trace is still shown if this one fails."""
    try:
        account = request.run(job.op, [job.implementation], account_for, job, config, found.choice)
    except (Unsuitable, WorkerLost) as error:  # the reference may refuse other values
        reason = str(error).splitlines()[0]
        found.notes.append(f"Which inputs reach the element is not known: {reason}")
        return
    found.influences, found.choice = account
    found.block, found.thread = found.choice.block, found.choice.thread


def find_origin(job: Job, selection: Selection, tensor: str, element: int) -> Origin | None:
    """Of the NaN or infinity in this element of a result. The call is made once more for it."""
    replay = replay_job(_calling(job, selection), selection.config, Debugger(tracks_nans=True))
    if tensor not in replay.outputs or math.isfinite(replay.value(tensor, element) or 0):
        return None
    _, index, write = stand_in(tensor, element, replay) or (None, None, None)
    origin = write.origin if write and index == element else None
    return origins.describe(origin, replay) if origin else None


def _job_for(request: Request, selection: Selection) -> Job:
    (op,), implementation = request.ops, request.implementations[0]
    if selection.case is None:
        case = request.case(op, (request.shapes or (op.example_shape,))[0])
    else:
        case = commands.parse_case(selection.case, op)
    request.require_within(MAX_TRACED, op, case, "tracing")
    dtypes = replace(request, implementations=(implementation,)).with_one_dtype(op).dtypes
    return _calling(request.job(implementation, op, case, dtypes[0]), selection)


def _calling(job: Job, selection: Selection) -> Job:
    return BackwardJob.of(job, selection.backward) if selection.backward else job


def _replay(
    subject: Job | Script, target: Target, seed: int, config: int, debugger: Debugger
) -> Replay:
    if isinstance(subject, Script):
        return replay_script(subject, target, seed, config, debugger)
    try:
        return replay_job(subject, config, debugger)
    except NotTaken:
        pattern = subject.case.fill_name
        raise BadInput(f"{subject.op.name} is not checked on the pattern {pattern!r}") from None


def _survey(selection: Selection, target: Target, seed: int, subject: Job | Script) -> _Survey:
    replay = _replay(subject, target, seed, selection.config, Debugger())
    verdict = Verdict.of(replay.called)
    if isinstance(subject, Script):
        found = _Survey.of_script(subject, replay.tensors, verdict)
    else:
        if replay.outputs:
            judgement = subject.instance().judge(replay.outputs, subject.terms())
            verdict.faults = [*verdict.faults, *judgement.faults]
        found = replace(_Survey.of(subject, verdict), case=str(subject.case))
    found.faults, found.launch_count = verdict.faults, len(replay.launches)
    if not replay.debugger.journals:
        if found.status == "pass":
            found.status, found.reason = "unavailable", "it launches no kernel to trace"
        return found
    autotuning = replay.called.autotuning
    if selection.config >= autotuning.available:
        last = autotuning.available - 1
        raise BadInput(f"there is no configuration {selection.config}: the last is {last}")
    found.choice = choice = choose(selection, replay, found.faults)
    found.block, found.thread, found.element = choice.block, choice.thread, choice.element
    if autotuning.chosen:
        found.notes.append(f"The autotuner's configuration is {autotuning.chosen}.")
    return found


def _result_of(found: _Survey) -> ThreadTrace:
    return ThreadTrace(**{each.name: getattr(found, each.name) for each in fields(ThreadTrace)})


def _follow(
    selection: Selection, target: Target, seed: int, found: _Survey, subject: Job | Script
) -> ThreadTrace:
    result, choice = _result_of(found), found.choice
    assert choice is not None
    thread, result.notes = (choice.block, choice.thread), [*choice.notes, *result.notes]
    until = choice.target.executed if choice.target else None
    debugger = Debugger(thread, choice.launches, tracks_nans=True, until=until)
    replay = _replay(subject, target, seed, selection.config, debugger)
    if len(replay.launches) != result.launch_count:
        raise BadInput(f"{result.impl} launches other kernels each time, so it cannot be traced")
    result.tensors = {name: tuple(each.shape) for name, each in replay.tensors.items()}
    _retell(result, choice, replay)
    for fault in result.faults:
        if (fault.block, fault.thread) == thread:
            _mark(fault, result.steps)
    if isinstance(subject, Script):
        spell = partial(commands.for_script, subject, seed, target)
    else:
        spell = partial(commands.for_job, subject)
    result.leads = list(_leads(result, selection, spell))
    return result


def _retell(result: ThreadTrace, choice: Choice, replay: Replay) -> None:
    retellings = {
        launch: Retelling(replay, Writer(launch, choice.block, choice.thread, None), choice.target)
        for launch in choice.launches
    }
    origin = next((one for each in retellings.values() for one in each.stored_origins()), None)
    origin = origin or _origin_in_thread(result, choice, replay)
    result.origin = origins.describe(origin, replay) if origin else None
    for number, retelling in retellings.items():
        launch, length = replay.launches[number], replay.debugger.journals[number].length
        what = launch.name, launch.grid, launch.block, dict(_numbers_passed(launch))
        result.launches.append(TracedKernel(number, *what, length))
        result.steps += retelling.steps(origin)


def _origin_in_thread(result: ThreadTrace, choice: Choice, replay: Replay) -> RawOrigin | None:
    """A thread may make the NaN of a wrong element and pass it on, yet store none itself."""
    for fault in result.faults:
        if fault.tensor in replay.outputs and fault.element is not None:
            write = replay.write_of(str(fault.tensor), fault.element)
            origin = write.origin if write else None
            for each in filter(None, (origin, origin and origin.cause)):
                launch, *thread = each.moment[:3]
                if launch in choice.launches and thread == [choice.block, choice.thread]:
                    return origin
    return None


def _numbers_passed(launch: Launch) -> Iterator[tuple[str, Number]]:
    for parameter, (name, value) in zip(
        launch.kernel.parameters, launch.arguments.items(), strict=True
    ):
        if isinstance(value, bytes) and not parameter.is_array and name.isidentifier():
            type_ = TYPES[parameter.type]
            element = type_.element if type_.is_float else np.dtype(f"i{type_.size}")
            yield name, numbers_in(value, element)[0]


def _mark(fault: Fault, steps: list[Step]) -> None:
    """The step that makes the access, or else the last of those at its line."""
    at_its_line = [step for step in steps if step.source == fault.source]
    if any("fault" in step.marks for step in at_its_line):
        return
    place = str(fault.tensor).removesuffix("_ptr"), fault.element
    for step in at_its_line or steps:  # a fault in a header is cited by the line that calls it
        for access in step.accesses:
            if (access.tensor, access.index) == place:
                access.contributes = True
                step.marks.append("fault")
                return
    for step in at_its_line[-1:]:
        step.marks.append("fault")


def _leads(result: ThreadTrace, selection: Selection, spell: Speller) -> Iterator[Lead]:
    """First comes the thread that made a NaN or lost an input, then the latest givers of values.

    Those that gave only zeros come last, as most of them were masked off.
    """
    givers: dict[Writer, tuple[bool, Access | None]] = {}
    origin = result.origin
    routes = (each.route for influence in result.influences for each in influence.miscounts)
    first = [route.thread for route in routes if route and route.thread][:1]
    first += [Writer(origin.launch, origin.block, origin.thread, origin.source)] if origin else []
    givers |= dict.fromkeys(first, (True, None))
    for step in reversed(result.steps):
        taken = [(each.came_from, each.contributes, each) for each in step.accesses]
        for writer, contributes, load in (
            *taken,
            *((each.came_from, each.contributes, None) for each in step.events),
            *((writer, False, None) for each in step.bulk for writer in each.came_from),
        ):
            if writer and (writer not in givers or contributes > givers[writer][0]):
                givers[writer] = contributes, load
    traced = {(each.launch, result.block, result.thread) for each in result.launches}
    telling: set[Writer | None] = {*first}
    for step in result.steps:
        telling |= {each.came_from for each in step.accesses if each.value}
        telling |= {each.came_from for each in step.events if each.value}
    for writer in sorted(givers, key=lambda writer: writer not in telling):
        contributes, load = givers[writer]
        if (writer.launch, writer.block, writer.thread) not in traced:
            launch = writer.launch if result.launch_count > 1 else None
            other = Selection(None, None, writer.block, writer.thread, launch)
            other = replace(other, config=selection.config, backward=selection.backward)
            if load and contributes:
                other = replace(other, element=(load.index,), tensor=load.tensor)
            yield Lead(writer, contributes, spell(other))
