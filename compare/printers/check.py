"""Verdicts."""

import math

from ..check import Agreement, CheckReport, CheckResult
from .layout import Section, counted, unique


def sections(report: CheckReport) -> list[Section]:
    several_ops = len({result.op for result in report.results}) > 1
    headers = ["op", "", "result", "cases", "worst error / bound"]
    rows = [[r.op, r.impl, r.status, f"{r.passed}/{r.cases}", _share(r)] for r in report.results]
    dtypes = ", ".join(report.results[0].dtypes)
    first = 0 if several_ops else 1
    section = Section(
        f"Against the float64 NumPy reference, in {dtypes}",
        headers[first:],
        [row[first:] for row in rows],
        numeric=headers[3:],
    )
    section.notes += [
        f"{pair.op}: {agreement(pair)}" if several_ops else agreement(pair)
        for pair in report.agreement
        if pair.cases
    ]
    if any(_share(result) == "1.00" and result.status == "pass" for result in report.results):
        section.notes.append("In 16 bits, rounding the exact result can take up the whole bound.")
    section.notes += problems(report)
    return [section]


def _share(result: CheckResult) -> str:
    if result.status not in ("pass", "fail") or not math.isfinite(result.worst_error):
        return "-"
    return f"{result.worst_error:.2f}" if result.worst_error < 100 else f"{result.worst_error:.1e}"


def agreement(pair: Agreement) -> str:
    names, cases = " and ".join(pair.impls), counted(pair.cases, "case")
    if pair.agreed < pair.cases:
        return f"{names} disagree on {pair.cases - pair.agreed} of {cases}."
    identical = "all" if pair.identical == pair.cases else pair.identical
    return f"{names} agree on {cases}, {identical} exactly."


def problems(report: CheckReport) -> list[str]:
    lines = []
    for result in report.results:
        if result.reason:
            lines.append(f"{result.impl} {result.status}: {result.reason}")
        for fault in result.faults:
            where = f"{fault.case}, {fault.dtype}"
            lines.append(f"{result.impl} {result.op}, {fault.kind} ({where}): {fault.message}")
        lines += [f"warning: {warning}" for warning in result.warnings]
    return unique(lines)


def records(report: CheckReport) -> list[dict[str, object]]:
    return [
        {
            "op": r.op,
            "impl": r.impl,
            "status": r.status,
            "cases": r.cases,
            "passed": r.passed,
            "worst_error": r.worst_error,
            "faults": " ".join(fault.kind for fault in r.faults),
            "reason": r.reason,
        }
        for r in report.results
    ]
