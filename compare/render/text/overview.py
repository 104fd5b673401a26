"""`compare`: one operation on about a screen, or a line for each of several."""

from ....reference.cases import format_shape
from ...bench.result import BenchResult
from ...maps.result import IndexMap
from ...overview.run import CompareReport
from . import bench, check, formulas, legends, mapping, phrases, product
from .layout import Section, describe_input, grouped, microseconds

_MOST_RUNS = 3


def sections(report: CompareReport, simulated: bool) -> list[Section]:
    notes = list(report.notes)
    if len({result.op for result in report.check.results}) > 1:
        notes.append("Name one operation to see its index formulas.")
        found = _summary(report, simulated)
    else:
        found = [
            *check.sections(report.check),
            *_maps(report),
            *bench.sections(report.bench, simulated),
        ]
    said: set[str] = set()
    for section in found:
        section.notes = [note for note in section.notes if note not in said or not note]
        said.update(section.notes)
    notes += [*_other_kernels(report), "`abreast check` runs every dtype and edge case."]
    return [*found, *_explanation(report, simulated), Section(None, notes=notes)]


def _other_kernels(report: CompareReport) -> list[str]:
    """Points from the kernels that are shown to the others of the operation's ladder."""
    shown = {result.impl for result in report.check.results}
    plain = {step for step in report.ladder_steps if step.endswith(":plain")}
    if not plain or shown >= set(report.ladder_steps):
        return []
    if shown <= plain:
        return ["These are textbook kernels. Add --ladder for each step up to the tuned ones."]
    if shown <= {"triton", "cuda"}:
        return ["These are tuned: --plain shows the textbook kernels, and --ladder every step."]
    return ["Add --plain for the textbook kernels, or --ladder for each step up from them."]


def _maps(report: CompareReport) -> list[Section]:
    if report.bench.ladder:
        return [*map(_formulas_of_steps, mapping.by_input(report.map))]
    return mapping.sections(report.map, _MOST_RUNS, brief=True) if report.map.maps else []


def _formulas_of_steps(maps: list[IndexMap]) -> Section:
    """A ladder has too many steps for a column each, so each gets a few rows."""
    rows = []
    for each in (each for each in maps if each.launches):
        launch = each.launches[each.product.launch if each.product else -1]
        rows += formulas.rows(each.impl, [[phrases.geometry(launch)], product.formula(each)])
    legend = [*formulas.legend(cell for row in rows for cell in row), phrases.THREADS]
    title = f"Index formulas of {describe_input(maps[0])}, from a simulated run"
    headers = ["step", "launch", "a thread's elements of the result"]
    return Section(title, headers, rows, [*mapping.caveats(maps), " ".join(legend)])


def _explanation(report: CompareReport, simulated: bool) -> list[Section]:
    traced = [each for each in report.map.maps if each.launches]
    if len({each.impl for each in traced}) < 2 or report.bench.ladder:
        return []
    title = "What may make one slower" if simulated else "What may explain the gap"
    nothing = f"Nothing stands out in the counts{'' if simulated else ' of a slower one'}."
    inputs = grouped(report.differences, lambda d: (d.op, d.shape, d.dtype))
    several = len({(each.op, each.shape, each.dtype) for each in traced}) > 1
    if inputs and not several:
        title += f", on {format_shape(inputs[0][0].shape)} {inputs[0][0].dtype}"
    notes = []
    for differences in inputs:
        first = differences[0]
        notes += [f"{first.op} on {format_shape(first.shape)} {first.dtype}:"] * several
        for number, each in enumerate(differences, 1):
            place = f" ({each.source})" if each.source else ""
            notes.append(f"{number}. {each.impl} {each.evidence} in {each.other}{place}")
    return [Section(title, notes=notes or [nothing])]


def _summary(report: CompareReport, simulated: bool) -> list[Section]:
    checked = grouped(report.check.results, lambda result: result.op)
    rows = []
    for results in checked:
        pairs = [pair for pair in report.check.agreement if pair.op == results[0].op and pair.cases]
        agree = "agree" if all(pair.agreed == pair.cases for pair in pairs) else "disagree"
        statuses = (result.status for result in results)
        rows.append([results[0].op, str(results[0].cases), *statuses, agree if pairs else "-"])
    verdicts = Section(
        check.title(report.check),
        ["op", "cases", *(result.impl for result in checked[0]), "each other"],
        rows,
        [
            f"cases: the inputs that were tried. {legends.explain(['each other'])}",
            *check.problems(report.check),
        ],
        numeric=["cases"],
    )
    if not report.bench.results:
        return [verdicts]

    measured = grouped(report.bench.results, lambda result: (result.op, describe_input(result)))
    names = [result.impl for result in measured[0]]
    legend = f"{legends.explain(['sectors', 'instructions'])} {bench.NEEDS_GPU}"
    figures = Section(
        "Counted cost, as memory sectors / instructions"
        if simulated
        else "Device time with a cold L2, in \N{MICRO SIGN}s",
        ["op", "input", *names],
        [[group[0].op, describe_input(group[0]), *map(_figure, group)] for group in measured],
        [*bench.problems(report.bench.results), *[legend] * simulated],
        numeric=names,
    )
    return [verdicts, figures]


def _figure(result: BenchResult) -> str:
    if result.cost:
        return f"{result.cost.sectors:,} / {result.cost.instructions:,}"
    return microseconds(result.median_us)


def records(report: CompareReport) -> list[dict[str, object]]:
    """Gives the times or counts, each with its implementation's verdict."""
    verdicts = {(result.op, result.impl): result.status for result in report.check.results}
    return [
        record | {"check": verdicts.get((result.op, result.impl))}
        for record, result in zip(bench.records(report.bench), report.bench.results, strict=True)
    ] or check.records(report.check)
