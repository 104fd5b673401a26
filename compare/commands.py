"""What each command does once its options are parsed: run, present, and pick an exit code."""

from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import replace
from functools import partial

from rich.console import Console
from rich.text import Text

from ..bindings.errors import Unavailable
from . import environment
from .bench import bench
from .catalogue import catalogue
from .check import check
from .doctor import doctor
from .errors import BadInput, ExitCode
from .mapping import map_indices
from .output import Output, Presentation
from .overview import compare
from .printers import bench as bench_printer
from .printers import check as check_printer
from .printers import machine as machine_printer
from .printers import mapping as map_printer
from .printers import overview as overview_printer
from .printers.layout import Section
from .request import Request
from .target import Target, choose_target
from .worker import collect_garbage_rarely


@contextmanager
def _running(request: Request) -> Iterator[Request]:
    """Shows progress on a terminal, and ends the worker however the command ends."""
    collect_garbage_rarely()
    console = Console(stderr=True)
    with request.worker:
        if not console.is_interactive:
            yield request
            return
        with console.status("starting") as status:
            yield replace(request, progress=lambda activity: status.update(Text(activity)))


def _present(
    output: Output,
    command: str,
    subject: Request | Target,
    report: object,
    sections: Callable[[], Sequence[Section]],
    records: Callable[[], Sequence[Mapping[str, object]]],
) -> None:
    target = subject if isinstance(subject, Target) else subject.target
    where = environment.describe(target.arch, target.gpu_index)
    if isinstance(subject, Target):
        heading = f"abreast {where.versions['abreast'] or ''}".strip()
    else:
        heading = f"{', '.join(op.name for op in subject.ops)} {where}"
    output.deliver(Presentation(command, heading, where, report, sections, records))


def run_compare(request: Request, output: Output) -> ExitCode:
    with _running(request) as watched:
        report = compare(watched)
    sections = partial(overview_printer.sections, report, request.target.is_simulated)
    _present(
        output, "compare", request, report, sections, partial(overview_printer.records, report)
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
    _present(output, "check", request, report, *views)
    return ExitCode.of(result.status for result in report.results)


def run_map(request: Request, output: Output) -> ExitCode:
    request = replace(request, target=request.target.simulated)
    with _running(request) as watched:
        report = map_indices(watched)
    views = partial(map_printer.sections, report), partial(map_printer.records, report)
    _present(output, "map", request, report, *views)
    return ExitCode.of(index_map.status for index_map in report.maps)


def run_bench(request: Request, output: Output, standard_suite: bool) -> ExitCode:
    if standard_suite and (request.shapes or request.row_stride is not None):
        raise BadInput("--suite brings its own shapes: leave out --shape and --row-stride")
    if standard_suite and request.target.is_simulated:
        raise Unavailable("the standard suite needs a GPU", "leave out --suite for counted cost")
    with _running(request) as watched:
        report = bench(watched, standard_suite)
    sections = partial(bench_printer.sections, report, request.target.is_simulated)
    _present(output, "bench", request, report, sections, partial(bench_printer.records, report))
    return ExitCode.of(result.status for result in report.results)


def run_list(output: Output) -> ExitCode:
    report = catalogue()
    sections = partial(machine_printer.catalogue_sections, report)
    _present(
        output, "list", choose_target(), report, sections, lambda: [*map(vars, report.operations)]
    )
    return ExitCode.PASSED


def run_doctor(output: Output) -> ExitCode:
    target = choose_target()
    report = doctor(target)
    sections = partial(machine_printer.doctor_sections, report)
    _present(output, "doctor", target, report, sections, lambda: [*map(vars, report.findings)])
    broken = any(finding.state == "broken" for finding in report.findings)
    return ExitCode.UNAVAILABLE if broken else ExitCode.PASSED
