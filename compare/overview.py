"""`compare`: check, map and bench together."""

from dataclasses import dataclass, field, replace

from ..reference.cases import format_shape
from ..reference.fills import Shape
from ..reference.operation import Operation
from .bench import BenchReport, bench
from .check import CheckReport, check
from .implementations import TORCH
from .mapping import MapReport, map_indices
from .request import MAX_TRACED, Request, storage_size

# Checking and tracing a larger input would take long and show nothing new.
_QUICK_ELEMENTS = 2**18
_KEPT_REMAINDER = 4096


@dataclass
class CompareReport:
    check: CheckReport = field(default_factory=CheckReport)
    map: MapReport = field(default_factory=lambda: MapReport([]))
    bench: BenchReport = field(default_factory=lambda: BenchReport([]))
    notes: list[str] = field(default_factory=list)


def compare(request: Request) -> CompareReport:
    report = CompareReport()
    for op in request.ops:
        _compare_one(
            replace(request, ops=(op,), row_stride=request.row_stride if op.on_rows else None),
            report,
        )
    report.notes = list(dict.fromkeys(report.notes))
    return report


def _compare_one(request: Request, report: CompareReport) -> None:
    (op,) = request.ops
    request = request.with_one_dtype(op)
    smaller = {shape: _shrink(request, op, shape) for shape in request.shapes}
    quick = replace(request, shapes=tuple(dict.fromkeys(smaller.values())))
    simulated = request.target.is_simulated
    for shape, small in smaller.items():
        if small != shape:
            done = "checked, mapped and counted" if simulated else "checked and mapped"
            report.notes.append(f"{format_shape(shape)} is {done} as {format_shape(small)}.")

    # Measuring goes first, because it refuses a shape that is too large before any work is done.
    to_measure = quick if simulated else request
    if request.shapes:
        filled = tuple(shape for shape in to_measure.shapes if 0 not in shape)
        report.bench.results += bench(replace(to_measure, shapes=filled)).results if filled else []
    else:
        report.bench.results += bench(to_measure).results

    checked = check(quick, thorough=False)
    report.check.results += checked.results
    report.check.agreement += checked.agreement

    kernels = tuple(impl for impl in request.implementations if impl != TORCH)
    if all(storage_size(quick.case(op, shape)) <= MAX_TRACED for shape in quick.shapes):
        report.map.maps += map_indices(replace(quick, implementations=kernels)).maps
    else:
        report.notes.append("These rows are too wide to trace, so there is no index map.")


def _shrink(request: Request, op: Operation, shape: Shape) -> Shape:
    """Fewer rows of the same width, or a shorter vector with the same last block."""
    case = request.case(op, shape)
    if case.elements <= _QUICK_ELEMENTS:
        return shape
    if not op.on_rows:
        return (_QUICK_ELEMENTS - _KEPT_REMAINDER + case.elements % _KEPT_REMAINDER,)
    rows = max(_QUICK_ELEMENTS // shape[-1], 2)
    return shape if rows >= case.elements // shape[-1] else (rows, shape[-1])
