"""`map` reads which thread touches which element off a simulated run of the real kernel."""

import math
from collections.abc import Iterable, Sequence
from dataclasses import replace
from functools import partial
from typing import NamedTuple

import torch

from ...bindings.launch.describe import Launch
from ...reference.backward import gradient_name
from ...reference.families import TERMS_TO_AN_ELEMENT, VECTORS
from ...reference.fills import Shape
from ..core.errors import BadInput
from ..core.target import Target
from ..harness.call import MAX_STEPS, CallOptions, CallResult
from ..harness.job import Job
from ..harness.observation import observe, tensors_in
from ..harness.opinfo import Relations
from ..harness.outputs import name_outputs
from ..loaders.script import Script
from ..request.request import MAX_OBSERVED, Request
from .reading import TracedCall, elements_moved, fill_in, traced_share
from .result import Focus, IndexMap, MappedLaunch, MapReport

_WHOLE = Focus()
_BLOCKS_AT_EACH_END = 4  # of a sample
_FLOPS_TO_AN_ELEMENT = 256  # take about as long to simulate as one element takes to map
_PRODUCT_ALLOWANCE = 5  # other operations touch some elements for each one of their largest tensor
_TERMS_FOR_ONE_BLOCK = 2**35  # from here on, each block of a persistent kernel takes seconds
# A thread with a tile of sums in its registers runs for long, but adds little to the trace.
_LONG_STEPS = 8 * MAX_STEPS
_LONG_STEPS_UP_TO = 8192  # a longer K would let a plain kernel fill the memory with its loads


class _Watch(NamedTuple):
    block: int | None
    keeps_only_end: bool


def map_indices(request: Request, focus: Focus = _WHOLE) -> MapReport:
    cases = [
        (op, request.case(op, shape), dtype)
        for op in request.ops
        for shape in request.shapes or (op.example_shape,)
        for dtype in request.with_one_dtype(op).dtypes
    ]
    for op, case, _ in cases:
        request.require_within(MAX_OBSERVED, op, case, "mapping")
    maps, simulated = [], request.simulated
    for case_of_op in cases:
        jobs = [simulated.job(each, *case_of_op) for each in request.implementations]
        for job in jobs:
            request.progress(f"tracing {job.implementation.label} {job.op.name}")
            forward = replace(job, adds_backward=False)
            maps.append(IndexMap.obtain(simulated, forward, partial(_trace, focus)))
        for job in jobs if request.adds_backward else ():
            request.progress(f"tracing the backward of {job.implementation.label} {job.op.name}")
            found = IndexMap.obtain(simulated, job, partial(_trace, focus))
            maps.append(replace(found, op=f"{job.op.name}_backward", optional=job.case.optional))
    for script in request.scripts:
        request.progress(f"tracing {script.label}")
        trace = partial(_trace_script, focus, simulated.target)
        maps.append(IndexMap.obtain_from_script(request, script, trace))
    _check_focus(focus, [launch for each in maps for launch in each.launches])
    return MapReport(maps)


def _check_focus(focus: Focus, launches: list[MappedLaunch]) -> None:
    for noun, number, sizes in (
        ("block", focus.block, [launch.grid for launch in launches]),
        ("thread", focus.thread, [launch.block for launch in launches]),
    ):
        if sizes and number is not None and number >= (most := max(map(math.prod, sizes))):
            raise BadInput(f"there is no {noun} {number}: the last is {most - 1}")


def _sample(focus: Focus, blocks_at_each_end: int, launch: Launch) -> list[int]:
    count, ends = math.prod(launch.grid), range(blocks_at_each_end)
    chosen = [*ends, *(count - 1 - end for end in ends), focus.block or 0]
    if focus.element is not None:
        # Its block is not known beforehand, but most kernels go in order, or backwards.
        shape = _largest(launch.tensors.values())
        strides = (math.prod(shape[axis:]) for axis in range(len(shape), 0, -1))
        element = sum(map(int.__mul__, reversed(focus.element), strides))
        near = element * count // max(math.prod(shape), 1)
        chosen += [guess + step for guess in (near, count - 1 - near) for step in range(-2, 3)]
    return sorted({block for block in chosen if 0 <= block < count})


def _largest(values: Iterable[object]) -> Shape:
    shapes = (tuple(value.shape) for value in values if isinstance(value, torch.Tensor))
    return max(shapes, key=math.prod, default=(1,)) or (1,)


def _watching(focus: Focus, may_multiply: bool) -> _Watch:
    """A reduction is retold whole, but the end of a product shows who holds its sums."""
    block = (focus.block or 0) if focus.reduction or may_multiply else None
    return _Watch(block, keeps_only_end=not focus.reduction)


def _trace_script(focus: Focus, target: Target, script: Script) -> IndexMap:
    def sample(launch: Launch) -> list[int] | None:
        is_large = math.prod(_largest(launch.tensors.values())) > focus.sample_above
        return _sample(focus, _BLOCKS_AT_EACH_END, launch) if is_large else None

    watch = _watching(focus, may_multiply=True)
    called = observe(partial(script.bind, target), (), target, sample, *watch)
    inputs, outputs = tensors_in(called.launches)
    result = IndexMap.of_script(script, {**outputs, **inputs}, called)
    call = TracedCall(called.launches, inputs, outputs)
    fill_in(result, focus, call, Relations.guessed_from, target)
    return result


def _trace(focus: Focus, job: Job) -> IndexMap:
    op = job.op
    called, call = _run(focus, job)
    result = IndexMap.of(job, called)
    call = _of_backward(call) if job.adds_backward else call
    fill_in(result, focus, call, partial(op.relations, job.case), job.target, op.walk)
    result.has_rows &= op.family is not VECTORS
    result.has_matrices = op.on_matrices
    return result


def _of_backward(call: TracedCall) -> TracedCall:
    """Keeps the backward's launches, the tensors that they are given, and the gradients."""
    launches = [each for each in call.launches if each.is_backward]
    given = {t.untyped_storage() for each in launches for t in each.launch.tensors.values()}
    gradients = {gradient_name(name) for name in call.inputs}
    used = {
        n: t for n, t in {**call.outputs, **call.inputs}.items() if t.untyped_storage() in given
    }
    incoming = {tensor.untyped_storage() for tensor in call.inputs.values()}
    return call._replace(
        launches=launches,
        inputs={name: tensor for name, tensor in used.items() if name not in gradients},
        outputs={
            name: tensor
            for name, tensor in call.outputs.items()
            if name in gradients and tensor.untyped_storage() not in incoming
        },
    )


def _run(focus: Focus, job: Job) -> tuple[CallResult, TracedCall]:
    """Runs every block if that is quick, and otherwise a sample of them."""
    is_large = _is_large(focus, job)
    terms = _possible_terms(job, is_large)
    watch = _watching(focus, may_multiply=terms > 0)
    if terms // TERMS_TO_AN_ELEMENT > focus.sample_above:
        # What a product costs depends on its kernel far more than on its sizes, so try a little.
        ends = 1 if terms < _TERMS_FOR_ONE_BLOCK else 0
        steps = _LONG_STEPS if max(job.case.shape, default=0) <= _LONG_STEPS_UP_TO else MAX_STEPS
        called, call = _run_sample(focus, job, watch, ends, steps)
        is_product = call.product_flops() is not None
        if is_product and (is_large or _effort(call) > _PRODUCT_ALLOWANCE * focus.sample_above):
            return called, call
    if is_large:
        return _run_sample(focus, job, watch, _BLOCKS_AT_EACH_END)
    return _run_whole(job, watch)


def _is_large(focus: Focus, job: Job) -> bool:
    return job.op.extent(job.case, job.target) > focus.sample_above


def _possible_terms(job: Job, is_large: bool) -> int:
    """Counts the multiplications in its matrix product, or else guesses them generously."""
    if job.op.traits.declares_flops:
        return (job.op.count_flops(job.case.shape) or 0) // 2
    inputs = job.instance().untouched()[0] if is_large else job.instance().operands
    shapes = [tuple(each.shape) for each in inputs.values() if len(each.shape) > 1]
    return max(map(math.prod, shapes)) * max(map(max, shapes)) if len(shapes) > 1 else 0


def _effort(call: TracedCall) -> float:
    """Of running all blocks, as the elements that would take as long."""
    return sum(
        (elements_moved(each) + each.trace.instructions + each.trace.flops / _FLOPS_TO_AN_ELEMENT)
        / traced_share(each)
        for each in call.launches
    )


def _run_sample(
    focus: Focus, job: Job, watch: _Watch, blocks_at_each_end: int, max_steps: int = MAX_STEPS
) -> tuple[CallResult, TracedCall]:
    arguments: Sequence[object]
    if _is_large(focus, job):
        inputs, arguments = job.instance().untouched()
    else:  # a user's file may need values to make its inputs
        placed = job.place()
        inputs, arguments = placed.tensors, placed.arguments
    sample = partial(_sample, focus, blocks_at_each_end)
    called = observe(job.bind, arguments, job.target, sample, *watch, max_steps)
    returned = name_outputs(called.returned, job.op.outputs)
    outputs = {name: each for name, each in returned.items() if torch.is_tensor(each)}
    return called, TracedCall(called.launches, inputs, outputs, job.op.count_flops(job.case.shape))


def _run_whole(job: Job, watch: _Watch) -> tuple[CallResult, TracedCall]:
    instance, placed = job.instance(), job.place()
    options = CallOptions(tracing=True, watched=watch.block, keeps_only_end=watch.keeps_only_end)
    called, inputs = job.call(placed, instance.results, options), placed.tensors
    outputs = {**(called.outputs or {}), **{name: inputs[name] for name in instance.updated}}
    outputs = outputs or {name: each.meta for name, each in instance.results.items()}
    return called, TracedCall(called.launches, inputs, outputs, job.op.count_flops(job.case.shape))
