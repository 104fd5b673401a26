"""What each command does once its options are parsed: run, present, and pick an exit code."""

import math
import warnings
from collections.abc import Iterable
from dataclasses import fields, replace
from functools import partial
from pathlib import Path

from ...bindings.errors import Unavailable
from ...reference.cases import Case
from ...reference.families import VECTORS
from ..bench.diff import REGRESSIONS, SavedRun, diff
from ..bench.result import BenchReport
from ..bench.run import BenchOptions, bench
from ..check.run import check
from ..check.script import run_script
from ..core.environment import Environment
from ..core.errors import BadInput, ExitCode
from ..core.files import require_writable, write_file
from ..core.target import choose_target
from ..loaders.lookup import files_read
from ..maps.result import Focus
from ..maps.run import map_indices
from ..onboarding.catalogue import catalogue
from ..onboarding.doctor import doctor
from ..overview.run import CompareReport, compare
from ..render.output import Output, Presentation
from ..render.text import bench as bench_printer
from ..render.text import check as check_printer
from ..render.text import diff as diff_printer
from ..render.text import machine as machine_printer
from ..render.text import map_views
from ..render.text import mapping as map_printer
from ..render.text import overview as overview_printer
from ..render.text import plot as plot_printer
from ..render.text import reduction as reduction_printer
from ..render.text import script as script_printer
from ..render.text.layout import Section
from ..request.request import Request
from .gathering import gather
from .session import presentation, running


def run_compare(request: Request, output: Output) -> ExitCode:
    with running(request) as watched:
        report = compare(watched)
    sections = partial(overview_printer.sections, report, request.target.is_simulated)
    output.deliver(
        presentation(
            "compare", request, report, sections, partial(overview_printer.records, report)
        )
    )
    return _exit_code(report)


def run_report(request: Request, output: Output) -> ExitCode:
    with running(request) as watched:
        report = gather(watched)
    output.deliver(presentation("report", request, report, list, list))
    return _exit_code(report)


def _exit_code(report: CompareReport) -> ExitCode:
    parts: Iterable[str] = (
        *(result.status for result in report.check.results),
        *(result.status for result in report.bench.results),
        *(index_map.status for index_map in report.map.maps),
    )
    return ExitCode.of(parts)


def run_check(request: Request, output: Output, large: bool, sanitize: bool) -> ExitCode:
    with running(request) as watched:
        report = check(watched, large=large, sanitize=sanitize)
    views = partial(check_printer.sections, report), partial(check_printer.records, report)
    output.deliver(presentation("check", request, report, *views))
    return ExitCode.of(result.status for result in report.results)


def run_exercise(request: Request, output: Output) -> ExitCode:
    (subject,) = request.scripts or request.ops
    if not request.scripts:
        raise BadInput(f"{subject.words[0]} is no file with a `run` function: use `abreast check`")
    with running(request) as watched:
        report = run_script(watched)
    views = partial(script_printer.sections, report), partial(script_printer.records, report)
    output.deliver(presentation("run", request, report, *views))
    return ExitCode.of(result.status for result in report.results)


def run_map(request: Request, output: Output, focus: Focus, memory: bool, grid: bool) -> ExitCode:
    _check_map_options(request, focus, grid)
    request = request.simulated
    with running(request) as watched:
        report = map_indices(watched, focus)
    if grid:  # some sizes are known only from the run
        _require_drawable(
            math.prod(tensor.shape) for each in report.maps for tensor in each.tensors
        )

    def sections() -> list[Section]:
        found = []
        for maps in map_printer.by_input(report):
            views = []
            if focus.reduction:
                views += reduction_printer.sections(maps, focus)
            elif focus.narrows:
                views += map_views.selection(maps, focus)
            views += map_views.grid(maps) if grid else []
            views += map_views.memory(maps) if memory else []
            found += [Section(f"{maps[0].op}:")] * request.adds_backward
            found += views or map_printer.sections(replace(report, maps=maps))
        return found

    records = partial(map_printer.records, report)
    output.deliver(presentation("map", request, report, sections, records))
    return ExitCode.of(index_map.status for index_map in report.maps)


def _check_map_options(request: Request, focus: Focus, grid: bool) -> None:
    if focus.thread is not None and focus.block is None:
        raise BadInput("--thread is a thread of one block: add --block")
    if focus.reduction and any(op.family is VECTORS for op in request.ops):
        raise BadInput(f"{request.names} reduces nothing: leave out --reduction")
    if focus.reduction and (focus.element or focus.thread is not None):
        raise BadInput("--reduction follows a whole block: choose it with --block alone")
    if grid:
        cases = [(op, Case(shape)) for op in request.ops for shape in request.shapes]
        _require_drawable(request.extent(op, case) for op, case in cases)


def _require_drawable(sizes: Iterable[int]) -> None:
    if max(sizes, default=0) > map_views.MAX_GRID_ELEMENTS:
        raise BadInput(f"--grid draws up to {map_views.MAX_GRID_ELEMENTS} elements")


def run_bench(
    request: Request, output: Output, options: BenchOptions, plot: Path | None
) -> ExitCode:
    _check_bench_options(request, options, plot)
    finished = BenchReport()

    def shown(report: BenchReport) -> Presentation:
        sections = partial(bench_printer.sections, report, request.target.is_simulated)
        records = partial(bench_printer.records, report)
        return presentation("bench", request, report, sections, records)

    def keep(report: BenchReport) -> None:
        nonlocal finished
        finished = replace(report, results=list(report.results))
        output.save_draft(shown(finished))

    try:
        with running(request) as watched:
            finished = bench(watched, options, keep)
    finally:  # whatever had finished survives Ctrl-C or an error
        if finished.results:
            output.deliver(shown(finished))
            if plot:
                write_file(plot, plot_printer.draw(finished, shown(finished).heading, plot))
    return ExitCode.of(result.status for result in finished.results)


def _check_bench_options(request: Request, options: BenchOptions, plot: Path | None) -> None:
    if options.suite and (request.shapes or request.row_stride is not None):
        raise BadInput("--suite brings its own shapes: leave out --shape and --row-stride")
    if options.suite and request.layout:
        raise BadInput("--suite brings its own layouts: leave out --layout")
    if options.suite and options.sweep and options.sweep.axis is not None:
        raise BadInput("--suite brings its own shapes: sweep a launch parameter, or leave it out")
    for op in request.ops if options.suite == "small" else ():
        if not op.on_rows:
            raise BadInput(f"--suite small is for operations on rows, and {op.name} is not one")
    if plot:
        if plot.suffix.lower() not in plot_printer.SUFFIXES:
            raise BadInput(f"cannot draw {plot}: name it {', '.join(plot_printer.SUFFIXES)}")
        require_writable(plot, files_read(request.ops, request.implementations, ()))
    if options.suite and request.target.is_simulated:
        raise Unavailable(
            f"the {options.suite} suite needs a GPU", "leave out --suite for counted cost"
        )
    if options.cupti and request.target.is_simulated:
        raise Unavailable("--cupti needs a GPU", "leave it out for counted cost")


def run_diff(
    old_path: Path, new_path: Path, threshold: float, fail_on_regression: bool, output: Output
) -> ExitCode:
    old, new = SavedRun.load(old_path), SavedRun.load(new_path)
    report = diff(old, new, threshold)
    for warning in report.warnings:
        warnings.warn(warning, stacklevel=1)
    where = Environment(*(new.environment.get(each.name) for each in fields(Environment)))  # type: ignore[arg-type]
    views = partial(diff_printer.sections, report), partial(diff_printer.records, report)
    output.deliver(Presentation("diff", f"From {old_path} to {new_path}", where, report, *views))
    regressed = any(result.change in REGRESSIONS for result in report.results)
    return ExitCode.FAILED if regressed and fail_on_regression else ExitCode.PASSED


def run_list(output: Output) -> ExitCode:
    report = catalogue()
    sections = partial(machine_printer.catalogue_sections, report)
    output.deliver(
        presentation(
            "list", choose_target(), report, sections, lambda: [*map(vars, report.operations)]
        )
    )
    return ExitCode.PASSED


def run_doctor(output: Output) -> ExitCode:
    target = choose_target()
    report = doctor(target)
    sections = partial(machine_printer.doctor_sections, report)
    output.deliver(
        presentation("doctor", target, report, sections, lambda: [*map(vars, report.findings)])
    )
    broken = any(finding.state == "broken" for finding in report.findings)
    return ExitCode.UNAVAILABLE if broken else ExitCode.PASSED
