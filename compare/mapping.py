"""Which thread touches which element? Read from a simulated run of the real kernel."""

from collections.abc import Iterator
from dataclasses import dataclass, field

import numpy as np
import torch

from .. import simulator
from ..bindings.simulation import TracedLaunch
from ..reference.cases import Case
from ..reference.dtypes import Array, DType
from ..reference.operation import Operation
from .attempt import Job
from .case_result import CaseResult
from .implementations import Implementation
from .inputs import place
from .request import MAX_TRACED, Request, require_within
from .trial import run_trial


@dataclass(frozen=True)
class LaunchGeometry:
    kernel: str
    grid: simulator.Dim3
    block: simulator.Dim3
    shared_bytes: int

    @classmethod
    def of(cls, traced: TracedLaunch) -> "LaunchGeometry":
        launch = traced.launch
        return cls(launch.name, launch.grid, launch.block, launch.shared_bytes)


@dataclass(frozen=True)
class ElementAccesses:
    """One instruction's accesses to one tensor. The arrays have an entry per element touched."""

    kind: str
    tensor: str
    launch: int
    vector: int  # elements that each thread moved at once
    source: str | None
    index: Array  # flat, counting no gaps
    block: Array
    thread: Array


@dataclass
class IndexMap(CaseResult):
    launches: list[LaunchGeometry] = field(default_factory=list)
    accesses: list[ElementAccesses] = field(default_factory=list)


@dataclass
class MapReport:
    maps: list[IndexMap]


def map_indices(request: Request) -> MapReport:
    jobs = [
        (op, request.case(op, shape), dtype)
        for op in request.ops
        for shape in request.shapes or (op.example_shape,)
        for dtype in request.with_one_dtype(op).dtypes
    ]
    for _, case, _ in jobs:
        require_within(MAX_TRACED, case, "tracing")
    return MapReport(
        [_map_one(request, impl, *job) for job in jobs for impl in request.implementations]
    )


def _map_one(
    request: Request, implementation: Implementation, op: Operation, case: Case, dtype: DType
) -> IndexMap:
    request.progress(f"tracing {implementation.label} {op.name}")
    job = Job(implementation, op, case, dtype, request.target.simulated, request.seed)
    return IndexMap.obtain(request, job, _trace)


def _trace(job: Job) -> IndexMap:
    inputs = place(job.case, job.inputs(), job.dtype, job.target.device)
    trial = run_trial(job.implementation, job.op, inputs, job.dtype, job.target, tracing=True)
    tensors = {name: placed.tensor for name, placed in zip(job.op.tensors, inputs, strict=True)}
    if trial.output is not None:
        tensors["out"] = trial.output
    index_map = IndexMap.of(job, trial)
    index_map.launches = [LaunchGeometry.of(traced) for traced in trial.launches]
    index_map.accesses = list(_by_element(trial.launches, tensors))
    return index_map


def _by_element(
    launches: list[TracedLaunch], tensors: dict[str, torch.Tensor]
) -> Iterator[ElementAccesses]:
    for number, traced in enumerate(launches):
        for access in traced.trace.accesses:
            # A kernel may be given a view or a slice, so its buffers are known by their memory.
            address, itemsize = access.buffer.host_address, access.buffer.array.itemsize
            name = next((n for n, tensor in tensors.items() if _holds(tensor, address)), None)
            tensor = tensors.get(name or "")
            start = address - tensor.data_ptr() if tensor is not None else 0
            itemsize = tensor.element_size() if tensor is not None else itemsize
            vector = max(access.size // itemsize, 1)
            offsets = (((start + access.offsets) // itemsize)[:, None] + np.arange(vector)).ravel()
            yield ElementAccesses(
                access.kind,
                name or "scratch",
                number,
                vector,
                str(access.source) if access.source else None,
                offsets if tensor is None else _flat_index(offsets, tensor),
                np.repeat(access.blocks, vector),
                np.repeat(access.threads, vector),
            )


def _holds(tensor: torch.Tensor, address: int) -> bool:
    storage = tensor.untyped_storage()
    return storage.data_ptr() <= address < storage.data_ptr() + storage.nbytes()


def _flat_index(offsets: Array, tensor: torch.Tensor) -> Array:
    """Offsets in memory as row-major indices, whatever the tensor's strides."""
    if tensor.is_contiguous():
        return offsets
    coordinates = [np.zeros_like(offsets)] * tensor.dim()
    for axis in sorted(range(tensor.dim()), key=tensor.stride, reverse=True):
        if tensor.shape[axis] > 1:
            coordinates[axis], offsets = np.divmod(offsets, tensor.stride(axis))
    return np.asarray(np.ravel_multi_index(coordinates, tuple(tensor.shape), mode="clip"))
