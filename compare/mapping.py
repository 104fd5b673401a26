"""Which thread touches which element? Read from a simulated run of the real kernel."""

import math
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field, replace
from functools import partial

import numpy as np
import torch

from .. import simulator
from ..bindings.launch import Launch
from ..bindings.simulation import TracedLaunch
from ..reference.cases import format_shape
from ..reference.dtypes import Array
from ..reference.fills import Shape
from .case_result import CaseResult
from .errors import BadInput
from .footprint import Footprint
from .formulas import Shares, distinct, find_formula
from .inputs import tensors_of
from .job import Job
from .observation import observe
from .reduction import ReductionStep, retell
from .request import MAX_OBSERVED, Request, require_within, storage_size
from .traffic import LineTraffic, by_line
from .trial import run_trial

_BLOCKS_AT_EACH_END = 4  # of a sample


@dataclass(frozen=True)
class Focus:
    """What to keep of a map, and what to add to it."""

    element: Shape | None = None  # a flat index, or coordinates
    block: int | None = None
    thread: int | None = None
    reduction: bool = False
    sample_above: int = 1_000_000  # elements; more would take too long to run whole

    @property
    def narrows(self) -> bool:
        return self.element is not None or self.block is not None

    def flat_element(self, shape: Shape) -> int | None:
        if self.element is None:
            return None
        sizes = shape if len(self.element) > 1 else (math.prod(shape),)
        if len(sizes) != len(self.element) or any(map(int.__ge__, self.element, sizes)):
            element = ",".join(map(str, self.element))
            raise BadInput(f"{format_shape(shape)} has no element {element}; indices start at 0")
        return int(np.ravel_multi_index(self.element, sizes))


@dataclass(frozen=True)
class MappedLaunch(Footprint):
    sampled_blocks: list[int] | None = None  # None: all of them ran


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

    def where(self, chosen: Array) -> "ElementAccesses":
        return replace(self, **{n: getattr(self, n)[chosen] for n in ("index", "block", "thread")})


def joined(accesses: list[ElementAccesses]) -> tuple[Array, Array, Array]:
    """The index, block and thread of every element that they touch."""
    return (
        np.concatenate([access.index for access in accesses]),
        np.concatenate([access.block for access in accesses]),
        np.concatenate([access.thread for access in accesses]),
    )


@dataclass(frozen=True)
class TensorUse:
    """All the loads, or all the stores, that one launch makes of one tensor."""

    launch: int
    kind: str
    tensor: str
    adjacent: float  # how many neighbouring elements a thread takes, on average
    formula: str | None


@dataclass
class IndexMap(CaseResult):
    launches: list[MappedLaunch] = field(default_factory=list)
    uses: list[TensorUse] = field(default_factory=list)
    memory: list[LineTraffic] = field(default_factory=list)
    bytes_touched: dict[str, int] = field(default_factory=dict)  # of each input, counted once
    instructions: int = 0  # PTX, per warp, in the blocks that ran
    reduction: list[ReductionStep] | None = None
    accesses: list[ElementAccesses] = field(default_factory=list)

    @property
    def is_sampled(self) -> bool:
        return any(launch.sampled_blocks is not None for launch in self.launches)

    def loads_of(self, tensor: str) -> list[LineTraffic]:
        wanted = "load", "global", tensor
        return [line for line in self.memory if (line.kind, line.space, line.tensor) == wanted]

    def times_read(self) -> dict[str, float]:
        """Of each input: the bytes that warps ask for, over those of the elements they touch."""
        return {
            name: sum(line.used_bytes for line in self.loads_of(name)) / size
            for name, size in self.bytes_touched.items()
        }


@dataclass
class MapReport:
    maps: list[IndexMap]


def map_indices(request: Request, focus: Focus = Focus()) -> MapReport:
    cases = [
        (op, request.case(op, shape), dtype)
        for op in request.ops
        for shape in request.shapes or (op.example_shape,)
        for dtype in request.with_one_dtype(op).dtypes
    ]
    for _, case, _ in cases:
        require_within(MAX_OBSERVED, case, "mapping")
        focus.flat_element(case.shape)
    maps = []
    for case_of_op in cases:
        for implementation in request.implementations:
            job = Job(implementation, *case_of_op, request.target.simulated, request.seed)
            request.progress(f"tracing {implementation.label} {job.op.name}")
            maps.append(IndexMap.obtain(request, job, partial(_trace, focus)))
    _check_focus(focus, [launch for each in maps for launch in each.launches])
    return MapReport(maps)


def _check_focus(focus: Focus, launches: list[MappedLaunch]) -> None:
    for noun, number, sizes in (
        ("block", focus.block, [launch.grid for launch in launches]),
        ("thread", focus.thread, [launch.block for launch in launches]),
    ):
        if sizes and number is not None and number >= (most := max(map(math.prod, sizes))):
            raise BadInput(f"there is no {noun} {number}: the last is {most - 1}")


def _sample(focus: Focus, job: Job, launch: Launch) -> list[int]:
    count, ends = math.prod(launch.grid), range(_BLOCKS_AT_EACH_END)
    chosen = [*ends, *(count - 1 - end for end in ends), focus.block or 0]
    if (element := focus.flat_element(job.case.shape)) is not None:
        # Its block is not known beforehand, but most kernels go in order, or backwards.
        near = element * count // job.case.elements
        chosen += [guess + step for guess in (near, count - 1 - near) for step in range(-2, 3)]
    return sorted({block for block in chosen if 0 <= block < count})


def _trace(focus: Focus, job: Job) -> IndexMap:
    watched = (focus.block or 0) if focus.reduction else None
    if storage_size(job.case) > focus.sample_above:
        trial, inputs = observe(job, partial(_sample, focus, job), watched)
    else:
        placed = job.place()
        trial, inputs = run_trial(job, placed, tracing=True, watched=watched), tensors_of(placed)
    tensors = dict(zip(job.op.inputs, inputs, strict=False))
    if trial.output is not None:
        tensors["out"] = trial.output

    def name_of(buffer: simulator.Buffer) -> str:
        """A kernel may be given a view or a slice, so its buffers are known by their memory."""
        return next((n for n, t in tensors.items() if _holds(t, buffer.host_address)), "scratch")

    result = IndexMap.of(job, trial)
    result.reduction = [] if focus.reduction else None
    loaded: dict[str, list[Array]] = {}
    for number, traced in enumerate(trial.launches):
        footprint = Footprint.of(traced.launch, job.target.arch)
        accesses = list(_by_element(number, traced, tensors, name_of))
        for access in accesses:
            if access.kind == "load" and access.tensor in job.op.inputs:
                loaded.setdefault(access.tensor, []).append(access.index)
        result.launches.append(MappedLaunch(**vars(footprint), sampled_blocks=traced.sampled))
        result.uses += _uses(accesses, traced.launch)
        result.memory += by_line(number, traced, name_of)
        result.instructions += traced.trace.instructions
        result.accesses += _in_focus(accesses, focus, job)
        if result.reduction is not None:
            result.reduction += retell(number, traced.trace.executed, name_of)
    for name, indices in loaded.items():
        result.bytes_touched[name] = len(distinct(np.concatenate(indices))) * job.dtype.itemsize
    return result


def _by_element(
    number: int,
    traced: TracedLaunch,
    tensors: dict[str, torch.Tensor],
    name_of: Callable[[simulator.Buffer], str],
) -> Iterator[ElementAccesses]:
    for access in traced.trace.accesses:
        name = name_of(access.buffer)
        tensor = tensors.get(name)
        start = 0 if tensor is None else access.buffer.host_address - tensor.data_ptr()
        itemsize = access.buffer.array.itemsize if tensor is None else tensor.element_size()
        vector = max(access.size // itemsize, 1)
        offsets = (((start + access.offsets) // itemsize)[:, None] + np.arange(vector)).ravel()
        yield ElementAccesses(
            *(access.kind, name, number, vector, str(access.source) if access.source else None),
            offsets if tensor is None else _flat_index(offsets, tensor),
            np.repeat(access.blocks, vector),
            np.repeat(access.threads, vector),
        )


def _uses(accesses: list[ElementAccesses], launch: Launch) -> Iterator[TensorUse]:
    for key in dict.fromkeys((a.launch, a.kind, a.tensor) for a in accesses):
        chosen = [a for a in accesses if (a.launch, a.kind, a.tensor) == key]
        shares = Shares(*joined(chosen))
        formula = find_formula(shares, launch.grid, launch.block)
        yield TensorUse(*key, shares.adjacent, formula)


def _in_focus(accesses: list[ElementAccesses], focus: Focus, job: Job) -> Iterator[ElementAccesses]:
    element = focus.flat_element(job.case.shape)
    for access in accesses:
        wanted = {"block": focus.block, "thread": focus.thread, "index": element}
        if element is not None and access.tensor == "scratch":
            continue
        if element is not None and access.tensor in job.op.axes:
            wanted["index"] = job.op.index_in(access.tensor, job.case.shape, element)
        for name, value in wanted.items():
            access = access if value is None else access.where(getattr(access, name) == value)
        if len(access.index):
            yield access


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
