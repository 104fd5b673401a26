"""How fast are they? Times on a GPU; in the simulator, counts of the work done."""

import contextlib
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from typing import Self

import torch

from .. import simulator
from ..bindings.tensors import to_numpy
from ..reference.cases import Case, format_shape
from ..reference.dtypes import FLOAT16, FLOAT32, DType
from ..reference.fills import Shape
from ..reference.operation import Operation
from . import timing
from .allocations import Guarded
from .attempt import Job
from .case_result import CaseResult
from .errors import BadInput
from .findings import Fault, Verdict
from .implementations import TORCH
from .inputs import allocate
from .judge import judge
from .request import MAX_TIMED, MAX_TRACED, Request, require_within
from .trial import run_trial
from .worker import WorkerLost

_SAMPLE_ELEMENTS = 2**20  # of a larger result, about this many are held against the reference


@dataclass
class BenchResult(CaseResult):
    bytes: int = 0  # the least that must move
    median_us: float | None = None
    spread: float | None = None
    gbps: float | None = None
    speedup: float | None = None  # torch's time over this one's
    cost: simulator.Cost | None = None  # in the simulator only
    warnings: list[str] = field(default_factory=list)

    @classmethod
    def of(cls, job: Job, verdict: Verdict) -> Self:
        return replace(
            super().of(job, verdict), bytes=job.op.bytes_moved(job.case.shape, job.dtype)
        )


@dataclass
class BenchReport:
    results: list[BenchResult]


def bench(request: Request, standard_suite: bool = False) -> BenchReport:
    simulated = request.target.is_simulated
    contenders = request.implementations
    if not simulated and TORCH not in contenders:
        contenders = (*contenders, TORCH)
    results = []
    jobs = [
        (op, _measurable(request, op, shape), dtype)
        for op in request.ops
        for shape in _shapes(request, op, standard_suite)
        for dtype in _dtypes(request, op, standard_suite)
    ]
    for op, case, dtype in jobs:
        request.progress(f"measuring {op.name} on {format_shape(case.shape)} {dtype}")
        results += _measure(
            request, [Job(c, op, case, dtype, request.target, request.seed) for c in contenders]
        )
    return BenchReport(results)


def _dtypes(request: Request, op: Operation, standard_suite: bool) -> Sequence[DType]:
    if standard_suite:
        return request.dtypes or (FLOAT32, FLOAT16)
    return request.with_one_dtype(op).dtypes


def _shapes(request: Request, op: Operation, standard_suite: bool) -> Sequence[Shape]:
    if standard_suite:
        return op.standard_shapes
    if request.shapes:
        return request.shapes
    small = request.target.is_simulated or request.row_stride is not None
    return [op.example_shape if small else op.timing_shape]


def _measurable(request: Request, op: Operation, shape: Shape) -> Case:
    case = request.case(op, shape)
    if case.elements == 0:
        raise BadInput(f"{format_shape(shape)} is empty, so there is nothing to measure")
    if request.target.is_simulated:
        require_within(MAX_TRACED, case, "tracing")
    require_within(MAX_TIMED, case, "timing")
    return case


def _measure(request: Request, jobs: list[Job]) -> list[BenchResult]:
    """One job for each contender, all on the same case."""
    try:
        results = {job: _verified(request, job) for job in jobs}
        right = [job for job, result in results.items() if result.status == "pass"]
        if right and not request.target.is_simulated:
            _enter_times(request, {job: results[job] for job in right})
    except torch.OutOfMemoryError:
        too_large = Verdict(stopped="unavailable", reason="it does not fit in the GPU's memory")
        return [BenchResult.of(job, too_large) for job in jobs]
    return list(results.values())


def _verified(request: Request, job: Job) -> BenchResult:
    involved = [job.implementation]
    result = BenchResult.obtain(request, job, _verify)
    if result.status != "pass" or job.target.is_simulated or not job.implementation.is_users:
        return result
    with contextlib.suppress(WorkerLost):  # a failed capture can take the process with it
        if request.run(involved, _can_capture, job):
            return result
    request.worker.discard()
    reason = "it synchronises or uses a stream of its own, so a CUDA graph cannot time it"
    return BenchResult.of(job, Verdict(stopped="unavailable", reason=reason))


def _can_capture(job: Job) -> bool:
    with torch.cuda.device(job.target.device):
        function = job.implementation.bind(job.op, job.target)
        tensors = [placed.tensor for placed in _random_inputs(job)]
        return timing.can_capture(lambda: function(*tensors, *job.op.scalars.values()))


def _random_inputs(job: Job, copy: int = 0) -> list[Guarded]:
    device = job.target.device
    generator = torch.Generator(device).manual_seed(job.seed + copy)
    inputs = [allocate(job.case, i, job.dtype, device) for i in range(len(job.op.tensors))]
    for placed in inputs:
        placed.tensor.normal_(generator=generator)
    return inputs


def _verify(job: Job) -> BenchResult:
    """A wrong kernel gets no figures. This call also keeps compilation out of the times."""
    inputs = _random_inputs(job)
    trial = run_trial(job.implementation, job.op, inputs, job.dtype, job.target, tracing=True)
    if trial.output is not None:
        trial.faults += _judge_sample(job, inputs, trial.output)
    result = BenchResult.of(job, trial)
    if trial.status == "pass":
        result.warnings = job.implementation.notices(job.target)
        if job.target.is_simulated:
            result.cost = sum((launch.trace.cost for launch in trial.launches), simulator.Cost())
    return result


def _judge_sample(job: Job, inputs: list[Guarded], output: torch.Tensor) -> list[Fault]:
    width = job.case.shape[-1] if job.op.on_rows else 1
    rows = job.case.elements // width
    count = min(max(_SAMPLE_ELEMENTS // width, 2), rows)
    # Evenly spaced, from the first row to the last.
    chosen = torch.arange(count, device=output.device) * (rows - 1) // max(count - 1, 1)
    arrays = [to_numpy(placed.tensor.reshape(rows, width)[chosen]) for placed in inputs]
    expected = job.op.expect(arrays, job.dtype, job.working_dtype)
    sample = to_numpy(output.reshape(rows, -1)[chosen]).reshape(expected.values.shape)
    _, faults = judge(sample, expected)
    if faults or output.isnan().any():
        kind = faults[0].kind if faults else "wrong-result"
        return [Fault(kind, "the result is wrong on random values; `abreast check` says more")]
    return []


def _time(jobs: list[Job]) -> list[timing.Timing]:
    first = jobs[0]
    input_bytes = len(first.op.tensors) * first.case.elements * first.dtype.itemsize
    with first.target.running():
        copies = [
            (*(placed.tensor for placed in _random_inputs(first, copy)), *first.op.scalars.values())
            for copy in range(timing.copies_needed(input_bytes))
        ]

        def on_copies(job: Job) -> timing.Call:
            function = job.implementation.bind(job.op, job.target)
            return lambda copy: function(*copies[copy])

        return timing.time_interleaved([on_copies(job) for job in jobs], input_bytes)


def _enter_times(request: Request, results: dict[Job, BenchResult]) -> None:
    try:
        timings = request.run([job.implementation for job in results], _time, list(results))
    except WorkerLost as lost:
        for result in results.values():
            result.status, result.reason = "error", f"while the contenders were timed, {lost}"
        return
    times = {job.implementation: t.median_us for job, t in zip(results, timings, strict=True)}
    for result, measured in zip(results.values(), timings, strict=True):
        result.median_us, result.spread = measured.median_us, measured.spread
        result.gbps = result.bytes / measured.median_us / 1000
        result.speedup = times[TORCH] / measured.median_us if TORCH in times else None
