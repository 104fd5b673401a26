"""Times, or counted cost."""

import statistics
from dataclasses import astuple
from functools import partial

from ....reference.cases import format_shape
from ...bench.result import BenchReport, BenchResult
from ...loaders.peers import PEERS, TORCH
from . import ladder, legends, winners
from .layout import Section, describe_input, grouped, microseconds, unique

NEEDS_GPU = "Times, and torch beside them, need a GPU."

_COST_HEADERS = ["bytes loaded", "stored", "sectors", "instructions", "barriers"]
_EXPLAINED = ("host", "vs torch", "vs best peer", "GB/s", "TFLOP/s", "bare")
_METHODS = {"graph": "in CUDA graphs", "cupti": "by CUPTI"}


def sections(report: BenchReport, simulated: bool) -> list[Section]:
    results = report.results
    if not results:
        return []
    title = "Counted cost" if simulated else "\N{MICRO SIGN}s per call (spread)"

    found = []
    for of_op in grouped(results, lambda r: r.op):
        numeric = _COST_HEADERS if simulated else _time_headers(of_op)
        figures = _cost if simulated else partial(_time, numeric)
        cases = grouped(of_op, describe_input)
        op = f"{of_op[0].op}: " if len(of_op) < len(results) else ""
        if len(cases) == 1:
            rows = [[r.impl, *figures(r)] for r in of_op]
            heading = f"{op}{title}, on {describe_input(of_op[0])}"
            found.append(Section(heading, ["", *numeric], rows, winners.fastest(of_op)[1]))
        else:
            rows = [
                [describe_input(r) if r is c[0] else "", r.impl, *figures(r)]
                for c in cases
                for r in c
            ]
            found.append(Section(f"{op}{title}", ["input", "", *numeric], rows, _means(of_op)))
        found[-1].numeric = numeric
        found[-1].notes += [*_configs(of_op), *problems(of_op)]
    found[-1].notes += _legend(report)
    return [*found, *_counted_arithmetic(results), *ladder.sections(report)]


def _counted_arithmetic(results: list[BenchResult]) -> list[Section]:
    """Lists only the cases in which arithmetic, and not memory, may be the limit."""
    rows = [
        [
            f"{r.op} {describe_input(r)}" if r is case[0] else "",
            r.impl,
            f"{r.cost.flops:,}",
            f"{r.cost.tensor_core_instructions:,}",
            f"{r.cost.intensity:.2f}",
        ]
        for case in grouped((r for r in results if r.cost), lambda r: (r.op, describe_input(r)))
        if any(r.flops or (r.cost and r.cost.tensor_core_instructions) for r in case)
        for r in case
        if r.cost
    ]
    numeric = ["FLOPs", "tensor-core instructions", "FLOPs a byte"]
    notes = [legends.explain(["FLOPs", "FLOPs a byte"])]
    return [Section("Counted arithmetic", ["input", "", *numeric], rows, notes, numeric)] * bool(
        rows
    )


def _with_spread(time: float | None, spread: float | None) -> str:
    percent = 100 * (spread or 0)
    return f"{microseconds(time)} ({percent:.{int(percent < 9.95)}f}%)"


def _time_headers(results: list[BenchResult]) -> list[str]:
    is_arithmetic = any(r.flops for r in results)
    has_other_peers = any(r.impl in PEERS and r.impl != TORCH.label for r in results)
    return [
        *("cold", "TFLOP/s" if is_arithmetic else "GB/s", "share"),
        *["bare"] * any(r.bare_share for r in results),
        *("vs best peer" if is_arithmetic or has_other_peers else "vs torch", "warm", "host"),
    ]


def _time(headers: list[str], r: BenchResult) -> list[str]:
    if r.gbps is None:
        return [r.status, *[""] * (len(headers) - 1)]
    rate, ratio, interval = r.tflops or r.gbps, r.peer_ratio, r.peer_ratio_interval
    return [
        _with_spread(r.median_us, r.spread),
        f"{rate:.0f}" if rate >= 10 else f"{rate:.2f}",
        f"{r.share:.0%}",
        *[f"{r.bare_share:.0%}" if r.bare_share else ""] * ("bare" in headers),
        winners.ratio(ratio, interval) if ratio and interval and r.impl != r.peer else "",
        _with_spread(r.warm_us, r.warm_spread),
        _with_spread(r.host_us, r.host_spread),
    ]


def _cost(result: BenchResult) -> list[str]:
    if result.cost is None:
        return [result.status, "", "", "", ""]
    return [f"{count:,}" for count in astuple(result.cost)[: len(_COST_HEADERS)]]


def _means(results: list[BenchResult]) -> list[str]:
    """Skips an implementation that lacks a case, since leaving one out could flatter it."""
    cases = len(grouped(results, describe_input))

    def of(key: str, form: str, with_peers: bool = True) -> str:
        return ", ".join(
            f"{own[0].impl} {form.format(statistics.geometric_mean(values))}"
            for own in grouped(results, lambda r: r.impl)
            if with_peers or own[0].impl not in PEERS
            if len(values := [getattr(r, key) for r in own]) == cases and all(values)
        )

    means = {
        "shares": of("share", "{:.1%}"),
        "shares of the bare kernel": of("bare_share", "{:.1%}"),
        "ratios to the best peer": of("peer_ratio", "{:.3f}x", with_peers=False),
    }
    return [f"Geometric mean of the {what}: {text}." for what, text in means.items() if text]


def _configs(results: list[BenchResult]) -> list[str]:
    """Says what each autotuner chose. The simulator has no clock, so it takes the first choice."""
    return [
        f"{r.impl} {'is counted with' if r.cost else 'chose'} {r.config} on {describe_input(r)}."
        for r in results
        if r.config
    ]


def _legend(report: BenchReport) -> list[str]:
    lines = [] if report.complete else ["The run was cut short; these cases had finished."]
    if report.ceiling is None:
        counts = legends.explain(["sectors", "instructions", "barriers"])
        return [*lines, f"{counts} {NEEDS_GPU}"]
    timed = [result for result in report.results if result.method]
    if not timed:
        return lines
    methods = " or ".join(unique(_METHODS[r.method] for r in timed if r.method))
    shown = unique(name for own in grouped(timed, lambda r: r.op) for name in _time_headers(own))
    sentences = [
        f"cold, warm: {legends.meaning('cold, warm')}, {methods}.",
        legends.explain(name for name in _EXPLAINED if name in shown),
        f"share: of the ceiling, which is {report.ceiling.copy:.0f} GB/s to copy "
        f"and {report.ceiling.read:.0f} to read.",
    ]
    if rates := [f"{rate:.0f} TFLOP/s in {dtype}" for dtype, rate in report.ceiling.tflops.items()]:
        sentences.append(f"Where arithmetic is the limit, it is {' and '.join(rates)}.")
    return [*lines, " ".join(sentences)]


def problems(results: list[BenchResult]) -> list[str]:
    reasons = [
        f"{r.impl} {r.status} on {describe_input(r)}: {r.reason}" for r in results if r.reason
    ]
    return unique([*reasons, *(f"warning: {warning}" for r in results for warning in r.warnings)])


def records(report: BenchReport) -> list[dict[str, object]]:
    return list(map(_record, report.results))


def _record(result: BenchResult) -> dict[str, object]:
    record: dict[str, object] = {}
    for key, value in vars(result).items():
        if key.endswith("_interval"):
            stem = key.removesuffix("_interval")
            record[f"{stem}_low"], record[f"{stem}_high"] = value or (None, None)
        elif key != "cost":
            record[key] = value
    flattened = {"shape": format_shape(result.shape), "warnings": "; ".join(result.warnings)}
    counts = vars(result.cost) if result.cost else {}
    # `flops` is already what the operation needs, which may be fewer than a kernel executes.
    renamed = {f"counted_{key}" if key in record else key: count for key, count in counts.items()}
    return record | flattened | renamed
