"""`abreast ir`: which view its options ask for."""

import re
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path

from ...reference.cases import format_shape
from ..core.errors import BadInput, ExitCode
from ..core.files import write_file
from ..ir.stages import Compilation, IrReport, add_linear_layouts, compile_all
from ..render.output import Output
from ..render.text import ir as printer
from ..render.text.layout import Section, counted, grouped
from ..request.request import Request
from .session import presentation, running

_SOURCE_SUFFIXES = {"triton": "py", "cuda": "cu"}
_BESIDE_LINES = ("ptx", "sass")  # unless a stage is named


@dataclass(frozen=True)
class IrView:
    stage: str | None = None
    raw: bool = False
    line: str | None = None
    interleave: bool = False
    diff: bool = False
    dump: Path | None = None
    kernels: tuple[str, ...] = ()  # of a CUDA file; by default, all
    layouts: bool = False

    def __post_init__(self) -> None:
        by_line = self.interleave or self.line is not None
        if by_line and self.diff:
            raise BadInput("--diff compares whole stages: leave out --line and --interleave")
        if by_line and self.stage == "source":
            raise BadInput("--line and --interleave show the source already: name a later stage")
        if self.layouts and (by_line or self.diff or self.stage):
            raise BadInput("--layouts is a view of its own: leave out the other views")
        if self.line is not None and not re.fullmatch(r"(.+:)?[0-9]{1,9}", self.line):
            raise BadInput(f"malformed line {self.line!r}: write it as in 42 or span.cuh:42")

    @property
    def place(self) -> tuple[str, int] | None:
        file, _, number = (self.line or "").rpartition(":")
        return (file, int(number)) if number else None


def run_ir(request: Request, output: Output, view: IrView) -> ExitCode:
    contenders = len(request.implementations or request.scripts)
    sizes = contenders, len(request.shapes) or 1, len(request.dtypes) or 1
    if view.diff and not (sizes[1] * sizes[2] == 2 or sizes == (2, 1, 1)):
        raise BadInput("--diff needs two of one thing: -i, --shape or --dtype")
    request = request.simulated
    with running(request) as watched:
        report = compile_all(watched, view.raw, view.kernels)
        if view.layouts:
            add_linear_layouts(report)
    _require_something_to_show(report, view)
    written = _dump(report, view.dump) if view.dump else []

    def sections() -> list[Section]:
        return [*_chosen_view(report, view), *printer.problems(report.compilations), *written]

    shown = presentation("ir", request, report, sections, partial(printer.records, report))
    output.deliver(
        replace(shown, heading=f"{request.names} compiled for {request.target.arch.name}")
    )
    return ExitCode.of(each.status for each in report.compilations)


def _require_something_to_show(report: IrReport, view: IrView) -> None:
    kernels, place = report.kernels, view.place
    if kernels and view.stage and not any(view.stage in kernel.stages for kernel in kernels):
        raise BadInput(
            f"{kernels[0].impl} has no {view.stage}: it has {', '.join(kernels[0].stages)}"
        )
    if kernels and place and not any(printer.is_at(x, *place) for k in kernels for x in k.lines):
        hints = " ".join(map(printer.lines_with_code, kernels))
        raise BadInput(f"no code comes from line {view.line}. {hints}")


def _chosen_view(report: IrReport, view: IrView) -> list[Section]:
    if view.layouts:
        return printer.pictures(report)
    if view.diff:
        return [
            s for first, second in _pairs(report) for s in printer.diff(first, second, view.stage)
        ]
    if view.interleave or view.place:
        return printer.interleaved(
            report, view.place, [view.stage] if view.stage else _BESIDE_LINES
        )
    return printer.stage(report, view.stage) if view.stage else printer.digests(report)


def _pairs(report: IrReport) -> list[list[Compilation]]:
    """Pairs the two implementations, or else each implementation's two inputs."""
    every = report.compilations
    return [every] if len(every) == 2 else grouped(every, lambda each: each.impl)


def _dump(report: IrReport, folder: Path) -> list[Section]:
    try:
        folder.mkdir(parents=True, exist_ok=True)
    except OSError as error:
        raise BadInput(f"cannot make the folder {folder} ({error.strerror})") from None
    stems: list[str] = []
    count = 0
    for kernel in report.kernels:
        parts = Path(kernel.impl).name, kernel.name, format_shape(kernel.shape), kernel.dtype
        stems.append("-".join(re.sub(r"\W+", "_", part).strip("_")[:60] for part in parts))
        repeat = stems.count(stems[-1])  # two files may have one name
        for stage, text in kernel.stages.items():
            suffix = _SOURCE_SUFFIXES[kernel.language] if stage == "source" else stage
            write_file(folder / f"{stems[-1]}{f'-{repeat}' * (repeat > 1)}.{suffix}", text.encode())
            count += 1
    return [Section(None, notes=[f"Wrote {counted(count, 'file')} to {folder}."])]
