"""Verdicts."""

import textwrap
from collections.abc import Sequence

from ...check.run import CheckReport
from ...check.suite import CheckResult
from ...core.findings import Fault, Quote
from . import legends
from .agreement import agreements
from .layout import Section, grouped, listed, unique

_TEXT_WIDTH = 78


def title(report: CheckReport) -> str:
    dtypes = ", ".join(unique(name for result in report.results for name in result.dtypes))
    return f"Against the reference{f', in {dtypes}' if dtypes else ''}"


def sections(report: CheckReport) -> list[Section]:
    several_ops = len({result.op for result in report.results}) > 1
    headers = ["op", "", "result", "cases", "worst error / bound"]
    rows = [[r.op, r.impl, r.status, f"{r.passed}/{r.cases}", _share(r)] for r in report.results]
    first = 0 if several_ops else 1
    section = Section(
        title(report),
        headers[first:],
        [row[first:] for row in rows],
        numeric=headers[3:],
    )
    section.notes.append(legends.explain(headers[3:]))
    for pairs in grouped(report.agreement, lambda pair: pair.op):
        section.notes += [f"{pairs[0].op}: " * several_ops + text for text in agreements(pairs)]
    if any(_share(result) == "1.00" and result.status == "pass" for result in report.results):
        section.notes.append(
            "One rounding, or a tiny result flushed to 0, can take up the whole bound."
        )
    differentiated = (r for r in report.results if r.gradients)
    for alike in grouped(differentiated, lambda r: (r.op, r.gradients_sampled, *r.gradients)):
        section.notes.append(_gradients_checked(alike))
    section.notes += problems(report)
    return [section]


def _gradients_checked(alike: list[CheckResult]) -> str:
    first, who = alike[0], listed([result.impl for result in alike])
    noun, verb = ("gradients", "were") if first.gradients[1:] else ("gradient", "was")
    extent = ", on a few cases; --grad tries them all" if first.gradients_sampled else ""
    return f"{who} {first.op}: the {noun} of {listed(first.gradients)} {verb} checked too{extent}."


def _share(result: CheckResult) -> str:
    if result.status not in ("pass", "fail"):
        return "-"
    if result.status == "fail" and result.worst_error == 0:  # often, no value was even compared
        return "-"
    return f"{result.worst_error:.2f}" if result.worst_error < 100 else f"{result.worst_error:.1e}"


def problems(report: CheckReport) -> list[str]:
    blocks = ("\n".join(findings(result)) for result in report.results)
    return [line for block in unique(blocks) for line in block.splitlines()]


def findings(result: CheckResult) -> list[str]:
    """Gives the lines that describe one result's faults, reason and warnings."""
    lines = []
    for number, fault in enumerate(result.faults):
        lead = "also " if number else ""
        lines += ["", f"{result.impl} {result.op}: {lead}{fault.kind}", *_explain(fault)]
    if result.reason:
        first, *rest = result.reason.splitlines()
        lead = "also stopped" if result.faults else result.status
        lines += [f"{result.impl} {lead}: {first}", *(f"  {line}" for line in rest)]
    return [*lines, *(f"{result.impl} warning: {warning}" for warning in result.warnings)]


def _explain(fault: Fault) -> list[str]:
    parts = {"case": f"{fault.case}, {fault.dtype}", "seen": fault.message}
    if fault.sample:
        parts["element"] = "".join(f"{sample.index:<16}" for sample in fault.sample)
        parts["expected"] = "".join(f"{sample.expected:<16.8g}" for sample in fault.sample)
        parts["actual"] = "".join(f"{sample.actual:<16.8g}" for sample in fault.sample)
    parts["origin"] = fault.origin.message if fault.origin else ""
    advice = labelled({"evidence": str(fault.evidence), "inspect": str(fault.inspect)})
    commands = verbatim("rerun", fault.reproduce) + verbatim("trace", fault.trace)
    return [*labelled(parts), *quoted(fault.quotes), *advice, *commands]


def quoted(quotes: Sequence[Quote]) -> list[str]:
    """Each line is known by its number, unless they are in several files."""
    is_one_file = len({quote.file for quote in quotes}) == 1
    return [
        line
        for quote in quotes
        for line in verbatim(f"line {quote.line}" if is_one_file else quote.source, quote.code)
    ]


def verbatim(label: str, text: str | None) -> list[str]:
    return [f"  {label:<8}  {text}"] if text else []


def labelled(parts: dict[str, str]) -> list[str]:
    lines = [
        textwrap.fill(text, _TEXT_WIDTH, initial_indent=f"  {name:<10}", subsequent_indent=" " * 12)
        for name, text in parts.items()
        if text
    ]
    return "\n".join(lines).splitlines()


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
