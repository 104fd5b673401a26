"""Times, or counted cost."""

import statistics
from collections.abc import Callable

from ...reference.cases import format_shape
from ..bench import BenchReport, BenchResult
from ..implementations import TORCH
from .layout import Section, describe_input, grouped, unique

NEEDS_GPU = "Times, and torch beside them, need a GPU."

_TIME_HEADERS = ["\N{MICRO SIGN}s", "spread", "GB/s", "vs torch"]
_COST_HEADERS = ["bytes loaded", "stored", "sectors", "instructions", "barriers"]


def sections(report: BenchReport, simulated: bool) -> list[Section]:
    results = report.results
    if not results:
        return []
    title = "Counted cost" if simulated else "Device time with a cold L2"
    figures: Callable[[BenchResult], list[str]] = _cost if simulated else _time
    numeric = _COST_HEADERS if simulated else _TIME_HEADERS

    found = []
    for of_op in grouped(results, lambda r: r.op):
        cases = grouped(of_op, what_ran)
        op = f"{of_op[0].op}: " if len(of_op) < len(results) else ""
        if len(cases) == 1:
            rows = [[r.impl, *figures(r)] for r in of_op]
            found.append(Section(f"{op}{title}, on {what_ran(of_op[0])}", ["", *numeric], rows))
        else:
            rows = [
                [what_ran(r) if r is c[0] else "", r.impl, *figures(r)] for c in cases for r in c
            ]
            found.append(Section(f"{op}{title}", ["input", "", *numeric], rows, _means(of_op)))
        found[-1].numeric = numeric
        found[-1].notes += problems(of_op)
    if simulated:
        found[-1].notes += ["Sectors are 32 bytes. Instructions are PTX, per warp.", NEEDS_GPU]
    return found


def what_ran(result: BenchResult) -> str:
    return describe_input(result.shape, result.dtype, result.row_stride, result.offset)


def microseconds(result: BenchResult) -> str:
    if result.median_us is None:
        return "-"
    return f"{result.median_us:.2f}" if result.median_us < 100 else f"{result.median_us:.1f}"


def _time(result: BenchResult) -> list[str]:
    if result.gbps is None:
        return [result.status, "", "", ""]
    bandwidth = f"{result.gbps:.0f}" if result.gbps >= 100 else f"{result.gbps:.2f}"
    speedup = f"{result.speedup:.2f}x" if result.speedup else ""
    return [microseconds(result), f"{result.spread:.1%}", bandwidth, speedup]


def _cost(result: BenchResult) -> list[str]:
    if result.cost is None:
        return [result.status, "", "", "", ""]
    return [f"{count:,}" for count in vars(result.cost).values()]


def _means(results: list[BenchResult]) -> list[str]:
    """Only for an implementation that has every case, since leaving one out could flatter it."""
    means = [
        f"{group[0].impl} {statistics.geometric_mean(r.speedup or 0 for r in group):.2f}x"
        for group in grouped(results, lambda r: r.impl)
        if group[0].impl != TORCH.label and all(r.speedup for r in group)
    ]
    return [f"Geometric mean of the speed against torch: {', '.join(means)}."] if means else []


def problems(results: list[BenchResult]) -> list[str]:
    reasons = [f"{r.impl} {r.status} on {what_ran(r)}: {r.reason}" for r in results if r.reason]
    return unique([*reasons, *(f"warning: {warning}" for r in results for warning in r.warnings)])


def records(report: BenchReport) -> list[dict[str, object]]:
    return [
        {key: value for key, value in vars(r).items() if key not in ("cost", "warnings")}
        | {"shape": format_shape(r.shape)}
        | (vars(r.cost) if r.cost else {})
        for r in report.results
    ]
