"""`bench` times kernels on a GPU, and counts their work in the simulator."""

import contextlib
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Literal, NamedTuple

import torch

from ...reference.cases import Case, format_shape
from ...reference.dtypes import BFLOAT16, FLOAT16, DType
from ...reference.fills import Shape
from ...reference.suite import SMALL_ROW_SHAPES
from ..core.errors import BadInput
from ..core.findings import Verdict
from ..core.tracebacks import NO_ROOM, is_out_of_memory
from ..harness.global_state import TRUE_FLOAT32, restoring_settings
from ..harness.implementations import Implementation
from ..harness.job import Job
from ..harness.opinfo import OpInfo
from ..harness.workers import WorkerLost
from ..loaders.peers import LIBRARIES, TORCH
from ..request.request import MAX_TIMED, MAX_TRACED, Request
from . import precheck
from .ladder import LadderStep, climb
from .result import BenchReport, BenchResult, enter_times
from .sweep import Sweep
from .timing import bare, rounds
from .timing.ceiling import Ceiling, measure_ceiling, properties, with_arithmetic
from .timing.clocks import Call, Method
from .timing.conditions import Conditions

Suite = Literal["standard", "small"]

DEFAULT_BUDGET = 2.0
_LADDER_EFFORT = 2**18  # enough for a whole tile, since less would count mostly padding


@dataclass(frozen=True)
class BenchOptions:
    suite: Suite | None = None
    sweep: Sweep | None = None
    budget: float = DEFAULT_BUDGET  # seconds of sampling for each case
    cupti: bool = False  # even where a graph would do


@dataclass(frozen=True)
class _Matchup:
    """The contenders on one case. In a sweep, each job comes with its series and its value."""

    jobs: dict[Job, tuple[str | None, int | None]]

    def __str__(self) -> str:
        job = next(iter(self.jobs))
        return f"{job.op.name} on {format_shape(job.case.shape)} {job.dtype}"


def bench(
    request: Request,
    options: BenchOptions = BenchOptions(),
    on_progress: Callable[[BenchReport], None] = lambda report: None,
    ceiling: Ceiling | None = None,
) -> BenchReport:
    """`on_progress` gets the unfinished report after each case but the last.

    The ceiling is measured, unless this run already has one.
    """
    matchups = list(_plan(request, options))
    report = BenchReport(complete=False)
    if options.sweep:
        report.sweep, report.swept_axis = options.sweep.name, options.sweep.axis_in(request.ops[0])
    if not request.target.is_simulated:
        with request.target.running():
            report.ceiling = ceiling or measure_ceiling()
    for number, matchup in enumerate(matchups, 1):
        request.progress(f"measuring {matchup}: {number}/{len(matchups)}")
        measured = _measure(request, options, list(matchup.jobs), report)
        for job, result in _without_idle_libraries(request, measured).items():
            result.series, result.swept = matchup.jobs[job]
            report.results.append(result)
        if number < len(matchups):
            on_progress(report)
    if request.ladder:
        request.progress("comparing the ladder's steps")
        report.ladder = _climb(request, matchups[0])
    report.complete = True
    return report


def _climb(request: Request, matchup: _Matchup) -> list[LadderStep]:
    """With no shape given, at the size that is timed on a GPU: a small one hides most changes."""
    jobs = [replace(job, adds_backward=False) for job in matchup.jobs]  # only the forward climbs
    if request.target.is_simulated and not request.shapes and request.row_stride is None:
        jobs = [replace(job, case=request.case(job.op, job.op.timing_shape)) for job in jobs]
    return climb(jobs)


def _plan(request: Request, options: BenchOptions) -> Iterator[_Matchup]:
    """Lists the cases, so that any that must be refused is before anything is measured."""
    contenders, sweep = request.implementations, options.sweep
    if (
        not request.target.is_simulated
        and TORCH not in contenders
        and all(map(TORCH.implements, request.ops))
    ):
        contenders = (*contenders, TORCH)
    for op in request.ops:
        own = tuple(dict.fromkeys([*contenders, *_libraries(request, op)]))
        variants = sweep.variants(op, own) if sweep else dict.fromkeys(own, (None, None))
        for case, dtype, size in _cases(request, op, options):
            yield _Matchup(
                {
                    request.job(contender, op, case, dtype): (series, value or size)
                    for contender, (series, value) in variants.items()
                }
            )


def _libraries(request: Request, op: OpInfo) -> list[Implementation]:
    """Torch does not always choose its fastest kernel, so each of them runs too, and Liger."""
    if request.target.is_simulated:
        return []
    return [peer for peer in LIBRARIES if peer.implements(op) and peer.is_installed]


def _without_idle_libraries(
    request: Request, results: dict[Job, BenchResult]
) -> dict[Job, BenchResult]:
    """A library that nobody asked for, and that cannot run this case, only earns a warning."""
    unasked = set(LIBRARIES) - set(request.implementations)
    idle = [
        job for job in results if job.implementation in unasked and results[job].status != "pass"
    ]
    kept = {job: result for job, result in results.items() if job not in idle}
    for result in kept.values():
        result.warnings += [
            f"{results[job].impl} is left out: {results[job].reason}" for job in idle
        ]
    return kept


def _cases(
    request: Request, op: OpInfo, options: BenchOptions
) -> Iterator[tuple[Case, DType, int | None]]:
    """Each with its value of the size that is swept, if one is."""
    for base in _shapes(request, op, options):
        for shape, size in options.sweep.shapes(op, base) if options.sweep else [(base, None)]:
            case = _measurable(request, op, shape)
            for dtype in _dtypes(request, op, options):
                yield case, dtype, size
    if options.suite == "standard":
        chosen = (
            (replace(case, offsets=(request.offset,)), dtype, None)
            for case, own in _suite_of(request, op).standard_cases
            for dtype in _standing_in_for(own, request)
        )
        yield from dict.fromkeys(chosen)


def _suite_of(request: Request, op: OpInfo) -> OpInfo:
    return op.backward if request.adds_backward and op.backward else op


def _standing_in_for(own: DType, request: Request) -> list[DType]:
    """A case's size suits dtypes of its own width, so --dtype float16 takes the bfloat16 cases."""
    if request.dtypes:
        return [dtype for dtype in request.dtypes if dtype.itemsize == own.itemsize]
    return [own if request.target.arch.supports(own) else FLOAT16]


def _dtypes(request: Request, op: OpInfo, options: BenchOptions) -> Sequence[DType]:
    if options.suite == "standard":
        return request.dtypes or op.standard_dtypes
    if options.suite == "small":
        return request.dtypes or _standing_in_for(BFLOAT16, request)
    return request.with_one_dtype(op).dtypes


def _shapes(request: Request, op: OpInfo, options: BenchOptions) -> Sequence[Shape]:
    if options.suite == "standard":
        return _suite_of(request, op).standard_shapes
    if options.suite == "small":
        return SMALL_ROW_SHAPES
    if request.shapes:
        return request.shapes
    small = request.target.is_simulated or request.row_stride is not None
    is_arithmetic = op.count_flops(op.timing_shape) is not None
    if request.target.is_simulated and request.ladder and is_arithmetic and not request.row_stride:
        return [request.smaller(op, op.timing_shape, _LADDER_EFFORT)]
    return [op.example_shape if small else op.timing_shape]


def _measurable(request: Request, op: OpInfo, shape: Shape) -> Case:
    case = request.case(op, shape)
    if case.elements == 0:
        raise BadInput(f"{format_shape(shape)} is empty, so there is nothing to measure")
    if request.target.is_simulated:
        request.require_within(MAX_TRACED, op, case, "tracing")
    request.require_within(MAX_TIMED, op, case, "timing")
    return case


def _measure(
    request: Request, options: BenchOptions, jobs: list[Job], report: BenchReport
) -> dict[Job, BenchResult]:
    try:
        results = {job: precheck.verify(request, job) for job in jobs}
        right = {job: result for job, result in results.items() if result.status == "pass"}
        if right and report.ceiling:
            if jobs[0].op.count_flops(jobs[0].case.shape):
                with request.target.running():
                    report.ceiling = with_arithmetic(report.ceiling, jobs[0].dtype)
            _time(request, options, right, report.ceiling)
    except RuntimeError as error:
        if not is_out_of_memory(error):
            raise
        too_large = Verdict(stopped="unavailable", reason=NO_ROOM)
        results = {job: BenchResult.of(job, too_large) for job in jobs}
    if report.ceiling:
        torch.cuda.empty_cache()  # a worker may need the room
    return results


def _time(
    request: Request, options: BenchOptions, results: dict[Job, BenchResult], top: Ceiling
) -> None:
    op, involved = next(iter(results)).op, [job.implementation for job in results]
    awkward = [] if options.cupti else [job for job in results if not _fits_a_graph(request, job)]
    method: Method = "cupti" if options.cupti or awkward else "graph"
    # Any process on the GPU beyond ours is reported as a disturbance.
    workers = {*request.workers.on_gpu, request.owner_of(op, involved)} - {None}
    try:
        arguments = (list(results), method, options.budget, 1 + len(workers))
        sampled = request.run(op, involved, _sample, *arguments)
    except WorkerLost as lost:
        for result in results.values():
            result.status, result.reason = "error", f"while the contenders were timed, {lost}"
        return
    warnings = sampled.warnings + [
        f"{job.implementation.label} cannot be captured in a CUDA graph (it synchronises, or uses "
        "a stream of its own), so every contender was timed by CUPTI"
        for job in awkward
    ]
    for result in results.values():
        result.warnings += warnings
    timed = list(zip(results.values(), sampled.of_jobs, strict=True))
    enter_times(timed, method, top, sampled.of_bare, sampled.cached_bytes)


def _fits_a_graph(request: Request, job: Job) -> bool:
    if job.implementation.is_trusted and not job.op.traits.isolated:
        return True
    with contextlib.suppress(WorkerLost):  # a failed capture can take the process with it
        if request.run(job.op, [job.implementation], precheck.can_be_captured, job):
            return True
    if owner := request.owner_of(job.op, [job.implementation]):
        request.workers.discard(owner)
    return False


class _Sampled(NamedTuple):
    of_jobs: list[rounds.Samples]
    of_bare: rounds.Samples | None
    cached_bytes: int  # those that a backward reads after its forward has read or written them
    warnings: list[str]


def _sample(jobs: list[Job], method: Method, budget: float, own_processes: int) -> _Sampled:
    first = jobs[0]
    instance = first.instance()
    cost = instance.cost()
    input_bytes = min(cost.bytes_read, sum(each.nbytes for each in instance.operands.values()))
    cached_bytes, input_bytes = cost.bytes_read - input_bytes, max(input_bytes, 1)
    with first.target.running(), restoring_settings(TRUE_FLOAT32):
        inputs = [
            precheck.random_inputs(first, n) for n in range(rounds.copies_needed(input_bytes))
        ]
        copies = [each.arguments for each in inputs]

        def on_copies(job: Job) -> Call:
            function = precheck.for_timing(job, inputs[0])
            return lambda copy: function(*copies[copy])

        conditions = Conditions(str(properties().uuid), own_processes)
        calls = [on_copies(job) for job in jobs]
        moved = cost.bytes_read, cost.bytes_written
        if has_bare := not cost.flops and sum(moved) <= bare.MAX_BYTES:
            calls.append(bare.on_copies(*moved, len(copies), first.target.device))
        samples = rounds.time_interleaved(calls, input_bytes, method, budget, conditions)
        of_bare = samples.pop() if has_bare else None
        return _Sampled(samples, of_bare, cached_bytes, conditions.warnings())
