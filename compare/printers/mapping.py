"""Index maps side by side: a row per run of elements, a column per implementation."""

import math
from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from ...reference import OPERATIONS
from ...reference.cases import format_shape
from ...reference.dtypes import Array
from ...reference.fills import Shape
from ..mapping import IndexMap, LaunchGeometry, MapReport
from ..ownership import NOBODY, Ownership
from .layout import Section, counted, describe_input, grouped, unique

_LAST_RUNS = 2  # always shown, since the last block is where masks matter


@dataclass
class _Tensors:
    """Tensors that each implementation deals to its threads in one way."""

    names: dict[str, list[str]]  # by "load" and "store"
    shape: Shape
    owners: list[Ownership]  # one per implementation


def sections(report: MapReport, most_runs: int = 16) -> list[Section]:
    groups = grouped(report.maps, lambda m: (m.op, m.shape, m.dtype))
    return [_side_by_side(maps, most_runs) for maps in groups]


def _side_by_side(maps: list[IndexMap], most_runs: int) -> Section:
    first = maps[0]
    what = describe_input(first.shape, first.dtype, first.row_stride, first.offset)
    notes = unique(f"{m.impl} {m.status}: {m.reason}" for m in maps if m.reason)
    traced = [m for m in maps if m.launches]
    if not traced:
        return Section(f"Index map of {what}", notes=notes or ["Nothing is launched."])

    rows = []
    for number in range(max(len(m.launches) for m in traced)):
        launches = [m.launches[number] if number < len(m.launches) else None for m in traced]
        rows.append(["kernel", *(launch.kernel if launch else "" for launch in launches)])
        rows.append(["launch", *(_geometry(launch) if launch else "" for launch in launches)])
    groups = _group_tensors(traced)
    for tensors in groups:
        verbs = ", ".join(f"{kind} {', '.join(names)}" for kind, names in tensors.names.items())
        rows.append([verbs, *map(_repeats, tensors.owners)])
        rows += _runs(tensors, OPERATIONS[first.op].on_rows, max(most_runs // len(groups), 4))
    if (widest := max(int(o.vector.max()) for tensors in groups for o in tensors.owners)) > 1:
        notes.append(f"x{widest}: a thread moves {widest} elements with one instruction.")
    return Section(
        f"Index map of {what}, from a simulated run", ["", *(m.impl for m in traced)], rows, notes
    )


def _geometry(launch: LaunchGeometry) -> str:
    def trimmed(sizes: tuple[int, ...]) -> str:
        return format_shape(sizes).removesuffix("x1").removesuffix("x1")

    blocks = "block" if math.prod(launch.grid) == 1 else "blocks"
    return f"{trimmed(launch.grid)} {blocks} of {trimmed(launch.block)} threads"


def _group_tensors(maps: list[IndexMap]) -> list[_Tensors]:
    op, shape = OPERATIONS[maps[0].op], maps[0].shape
    wanted = [("load", name, shape) for name in op.tensors]
    groups: list[_Tensors] = []
    for kind, name, its_shape in [*wanted, ("store", "out", op.output_shape(shape))]:
        owners = [Ownership.of(m, kind, name, math.prod(its_shape)) for m in maps]
        if not (groups and all(map(Ownership.same_as, owners, groups[-1].owners))):
            groups.append(_Tensors({}, its_shape, owners))
        groups[-1].names.setdefault(kind, []).append(name)
    return groups


def _repeats(owners: Ownership) -> str:
    most = int(owners.touches.max())
    if most <= 1:
        return ""
    return f"({'each' if owners.touches.min() == most else 'up to'} {most} times; first shown)"


def _runs(tensors: _Tensors, on_rows: bool, most: int) -> list[list[str]]:
    size = math.prod(tensors.shape)
    width = tensors.shape[-1] if on_rows and len(tensors.shape) > 1 else None
    row_starts = np.arange(0, size, width or size)
    starts = np.unique(np.concatenate([row_starts, *(o.run_starts for o in tensors.owners)]))
    edges = np.append(starts, size)

    def row(run: int) -> list[str]:
        start, stop = int(edges[run]), int(edges[run + 1])
        cells = (_owners(owners, slice(start, stop)) for owners in tensors.owners)
        if width:
            index, column = divmod(start, width)
            return [f"  [{index}, {_span(column, column + stop - start - 1)}]", *cells]
        return [f"  [{_span(start, stop - 1)}]", *cells]

    count = len(starts)
    if count <= most:
        return [row(run) for run in range(count)]
    opening = most - _LAST_RUNS - 1
    skipped = [f"  ... {counted(count - opening - _LAST_RUNS, 'run')}", *[""] * len(tensors.owners)]
    return [*map(row, range(opening)), skipped, *map(row, range(count - _LAST_RUNS, count))]


def _span(first: int, last: int) -> str:
    return str(first) if first == last else f"{first}-{last}"


def _owners(owners: Ownership, elements: slice) -> str:
    vector = int(owners.vector[elements.start])
    if vector == NOBODY:
        return "nobody"
    who = f"{_series('block', owners.block[elements])} {_series('thread', owners.thread[elements])}"
    shares = 1 + np.count_nonzero(
        np.diff(owners.block[elements]) | np.diff(owners.thread[elements])
    )
    each = -(-(elements.stop - elements.start) // shares)
    who = f"{who} x{vector}" if vector > 1 else who
    return f"{who}, {each} each" if shares > 1 and each > vector else who


def _series(noun: str, values: Array) -> str:
    changes = np.flatnonzero(np.diff(values))
    if not len(changes):
        return f"{noun} {values[0]}"
    step = abs(int(values[changes[0] + 1] - values[changes[0]]))
    return f"{noun}s {values[0]}-{values[-1]}{f' by {step}' if step > 1 else ''}"


def accesses(index_map: IndexMap) -> Iterator[dict[str, object]]:
    """One record for each element of each access, in the order of execution."""
    for group in index_map.accesses:
        columns = group.index.tolist(), group.block.tolist(), group.thread.tolist()
        for index, block, thread in zip(*columns, strict=True):
            yield {
                "kind": group.kind,
                "tensor": group.tensor,
                "index": index,
                "block": block,
                "thread": thread,
                "vector": group.vector,
                "launch": group.launch,
                "source": group.source,
            }


def records(report: MapReport) -> list[dict[str, object]]:
    return [
        {"op": m.op, "impl": m.impl, "shape": format_shape(m.shape), "dtype": m.dtype, **access}
        for m in report.maps
        for access in accesses(m)
    ]
