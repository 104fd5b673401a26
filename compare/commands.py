"""What each command does once its options are parsed: run, present, and pick an exit code."""

import sys
import time
import warnings
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import fields, replace
from functools import partial
from pathlib import Path

from rich.console import Console
from rich.text import Text

from ..bindings.errors import Unavailable
from . import environment
from .bench import BenchOptions, bench
from .bench_result import BenchReport
from .catalogue import catalogue
from .check import check
from .diff import REGRESSIONS, SavedRun, diff
from .doctor import doctor
from .environment import Environment
from .errors import BadInput, ExitCode
from .mapping import map_indices
from .output import Output, Presentation, require_writable, write_file
from .overview import compare
from .printers import bench as bench_printer
from .printers import check as check_printer
from .printers import diff as diff_printer
from .printers import machine as machine_printer
from .printers import mapping as map_printer
from .printers import overview as overview_printer
from .printers import plot as plot_printer
from .printers.layout import Section
from .request import Request
from .target import Target, choose_target
from .worker import collect_garbage_rarely

_LOG_SECONDS = 20


@contextmanager
def _running(request: Request) -> Iterator[Request]:
    """Shows progress, and ends the worker however the command ends."""
    collect_garbage_rarely()
    console = Console(stderr=True)
    with request.worker:
        if not console.is_interactive:
            yield replace(request, progress=_occasional_lines())
            return
        with console.status("starting") as status:
            yield replace(request, progress=lambda activity: status.update(Text(activity)))


def _occasional_lines() -> Callable[[str], None]:
    """For a log: a line now and then, and none at all from a short run."""
    last = time.monotonic()

    def log(activity: str) -> None:
        nonlocal last
        if time.monotonic() - last > _LOG_SECONDS:
            last = time.monotonic()
            print(activity, file=sys.stderr)

    return log


def _presentation(
    command: str,
    subject: Request | Target,
    report: object,
    sections: Callable[[], Sequence[Section]],
    records: Callable[[], Sequence[Mapping[str, object]]],
) -> Presentation:
    target = subject if isinstance(subject, Target) else subject.target
    where = environment.describe(target.arch, target.gpu_index)
    if isinstance(subject, Target):
        heading = f"abreast {where.versions['abreast'] or ''}".strip()
    else:
        heading = f"{', '.join(op.name for op in subject.ops)} {where}"
    return Presentation(command, heading, where, report, sections, records)


def run_compare(request: Request, output: Output) -> ExitCode:
    with _running(request) as watched:
        report = compare(watched)
    sections = partial(overview_printer.sections, report, request.target.is_simulated)
    output.deliver(
        _presentation(
            "compare", request, report, sections, partial(overview_printer.records, report)
        )
    )
    parts: Iterable[str] = (
        *(result.status for result in report.check.results),
        *(result.status for result in report.bench.results),
        *(index_map.status for index_map in report.map.maps),
    )
    return ExitCode.of(parts)


def run_check(request: Request, output: Output, large: bool, sanitize: bool) -> ExitCode:
    with _running(request) as watched:
        report = check(watched, large=large, sanitize=sanitize)
    views = partial(check_printer.sections, report), partial(check_printer.records, report)
    output.deliver(_presentation("check", request, report, *views))
    return ExitCode.of(result.status for result in report.results)


def run_map(request: Request, output: Output) -> ExitCode:
    request = replace(request, target=request.target.simulated)
    with _running(request) as watched:
        report = map_indices(watched)
    views = partial(map_printer.sections, report), partial(map_printer.records, report)
    output.deliver(_presentation("map", request, report, *views))
    return ExitCode.of(index_map.status for index_map in report.maps)


def run_bench(
    request: Request, output: Output, options: BenchOptions, plot: Path | None
) -> ExitCode:
    _check_bench_options(request, options, plot)
    finished = BenchReport()

    def shown(report: BenchReport) -> Presentation:
        sections = partial(bench_printer.sections, report, request.target.is_simulated)
        records = partial(bench_printer.records, report)
        return _presentation("bench", request, report, sections, records)

    def keep(report: BenchReport) -> None:
        nonlocal finished
        finished = replace(report, results=list(report.results))
        output.save_draft(shown(finished))

    try:
        with _running(request) as watched:
            finished = bench(watched, options, keep)
    finally:  # whatever had finished survives Ctrl-C or an error
        if finished.results:
            output.deliver(shown(finished))
            if plot:
                write_file(plot, plot_printer.draw(finished, shown(finished).heading, plot))
    return ExitCode.of(result.status for result in finished.results)


def _check_bench_options(request: Request, options: BenchOptions, plot: Path | None) -> None:
    if options.standard_suite and (request.shapes or request.row_stride is not None):
        raise BadInput("--suite brings its own shapes: leave out --shape and --row-stride")
    if options.standard_suite and options.sweep and options.sweep.axis is not None:
        raise BadInput("--suite brings its own shapes: sweep a launch parameter, or leave it out")
    if plot:
        if plot.suffix.lower() not in plot_printer.SUFFIXES:
            raise BadInput(f"cannot draw {plot}: name it {', '.join(plot_printer.SUFFIXES)}")
        require_writable(plot)
    if options.standard_suite and request.target.is_simulated:
        raise Unavailable("the standard suite needs a GPU", "leave out --suite for counted cost")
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
        _presentation(
            "list", choose_target(), report, sections, lambda: [*map(vars, report.operations)]
        )
    )
    return ExitCode.PASSED


def run_doctor(output: Output) -> ExitCode:
    target = choose_target()
    report = doctor(target)
    sections = partial(machine_printer.doctor_sections, report)
    output.deliver(
        _presentation("doctor", target, report, sections, lambda: [*map(vars, report.findings)])
    )
    broken = any(finding.state == "broken" for finding in report.findings)
    return ExitCode.UNAVAILABLE if broken else ExitCode.PASSED
