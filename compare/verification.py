"""What a contender must pass before it is timed."""

from dataclasses import replace

import torch

from .. import simulator
from ..bindings.tensors import to_numpy
from ..reference.cases import smaller_shape
from .allocations import Guarded
from .attempt import SIMULATED_TOO, Job
from .bench_result import BenchResult
from .check import check
from .findings import Fault, Verdict
from .inputs import allocate
from .judge import judge
from .request import MAX_TRACED, Request, storage_size
from .timing.clocks import capture
from .trial import run_trial

_SAMPLE_ELEMENTS = 2**20  # of a larger result, about this many are held against the reference
_REPLAY_TOLERANCE = 0.02  # of the largest value: stale results are far off, and rounding is not


def verify(request: Request, job: Job) -> BenchResult:
    """A result with no times yet. This also compiles the kernel, which keeps that out of them."""
    result = BenchResult.obtain(request, job, _on_random_values)
    if result.status != "pass" or not job.implementation.is_users:
        return result
    # Random values hide most mistakes, and hardware hides races.
    small = replace(job.case, shape=smaller_shape(job.case.shape, job.op.on_rows, SIMULATED_TOO))
    if storage_size(small) > MAX_TRACED:
        return result
    narrowed = replace(
        request,
        ops=(job.op,),
        implementations=(job.implementation,),
        shapes=(small.shape,),
        dtypes=(job.dtype,),
    )
    (checked,) = check(narrowed).results
    for fault in checked.faults:
        advice = f"see `{fault.reproduce}`"
        if fault.kind != "wrong-stream":
            return BenchResult.of(job, Verdict([replace(fault, message=advice)]))
        # Its values are right when the whole GPU is waited for, as it is here.
        result.warnings.append(f"{result.impl} ignores the current stream: {advice}")
    return result


def random_inputs(job: Job, copy: int = 0) -> list[Guarded]:
    device = job.target.device
    generator = torch.Generator(device).manual_seed(job.seed + copy)
    inputs = [allocate(job.case, i, job.dtype, device) for i in range(len(job.op.tensors))]
    for placed in inputs:
        placed.tensor.normal_(generator=generator)
    return inputs


def _on_random_values(job: Job) -> BenchResult:
    inputs = random_inputs(job)
    trial = run_trial(job.implementation, job.op, inputs, job.dtype, job.target, tracing=True)
    if trial.output is not None:
        trial.faults += _judge_sample(job, inputs, trial.output)
    result = BenchResult.of(job, trial)
    if trial.status == "pass":
        result.warnings = job.implementation.notices(job.target)
        result.config = trial.autotuning.chosen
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


def can_be_captured(job: Job) -> bool:
    """Whether a graph holds all of its work: a replay must follow new values in the same memory.

    A capture that fails may leave torch's allocator unusable in this process.
    """
    with torch.cuda.device(job.target.device):
        function = job.implementation.bind(job.op, job.target)
        tensors = [placed.tensor for placed in random_inputs(job)]

        def call() -> torch.Tensor:
            return function(*tensors, *job.op.scalars.values())

        call()
        try:
            graph, replayed = capture(call)
        except Exception:
            return False
        torch.cuda.synchronize()
        for tensor in tensors:
            tensor.normal_()
        replayed.fill_(torch.nan)
        graph.replay()
        replayed = replayed.clone()
        torch.cuda.synchronize()
        called = call()
        torch.cuda.synchronize()
        return bool((replayed - called).abs().max() <= _REPLAY_TOLERANCE * called.abs().max())
