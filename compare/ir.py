"""What did the compilers make of it? Every stage, for the launches that a real call would make."""

from collections.abc import Iterable
from dataclasses import dataclass, field
from functools import partial

from ..bindings import machine_code
from ..bindings.artifacts import Artifacts
from ..bindings.errors import Unavailable
from ..bindings.launch import Launch
from ..reference.fills import Shape
from ..simulator import SourceLine
from ..simulator.program import Instruction
from . import listings
from .case_result import CaseResult
from .digest import Digest, layouts
from .footprint import Footprint
from .job import Job
from .observation import observe
from .request import MAX_OBSERVED, Request, require_within


@dataclass
class CompiledLine:
    """A line of source and what it became, including whatever was inlined into it."""

    file: str
    line: int
    code: str
    is_own: bool  # in the kernel's own file, rather than in a header or a library
    ptx: list[str] = field(default_factory=list)
    sass: list[str] = field(default_factory=list)


@dataclass
class CompiledKernel:
    op: str
    impl: str
    shape: Shape
    dtype: str
    name: str
    language: str
    registers: int | None
    footprint: Footprint
    specialisation: list[str]
    digest: Digest
    sass_instructions: int | None
    layouts: list[str]
    stages: dict[str, str]
    lines: list[CompiledLine]


@dataclass
class Compilation(CaseResult):
    warnings: list[str] = field(default_factory=list)
    kernels: list[CompiledKernel] = field(default_factory=list)


@dataclass
class IrReport:
    compilations: list[Compilation]

    @property
    def kernels(self) -> list[CompiledKernel]:
        return [kernel for each in self.compilations for kernel in each.kernels]


def compile_all(request: Request, raw: bool = False) -> IrReport:
    jobs = [
        Job(implementation, op, request.case(op, shape), dtype, request.target, request.seed)
        for op in request.ops
        for implementation in request.implementations
        for shape in request.shapes or (op.example_shape,)
        for dtype in request.with_one_dtype(op).dtypes
    ]
    for job in jobs:
        require_within(MAX_OBSERVED, job.case, "compiling")
    compilations = []
    for job in jobs:
        request.progress(f"compiling {job.implementation.label} {job.op.name}")
        compilations.append(Compilation.obtain(request, job, partial(_compile, raw)))
    return IrReport(compilations)


def _compile(raw: bool, job: Job) -> Compilation:
    trial, _ = observe(job, sample=lambda launch: ())
    result = Compilation.of(job, trial)
    if trial.autotuning.available > 1:
        result.warnings.append(f"this is the autotuner's first choice: {trial.autotuning.chosen}")
    # A wrapper may launch one kernel many times.
    for launch in {traced.launch.kernel: traced.launch for traced in trial.launches}.values():
        result.kernels.append(_describe(launch, job, raw, result))
    return result


def _describe(launch: Launch, job: Job, raw: bool, result: Compilation) -> CompiledKernel:
    artifacts = launch.artifacts()
    stages = dict(artifacts.stages)
    try:
        stages["sass"] = machine_code.with_true_lines(
            stages["ptx"], artifacts.cubin, launch.kernel.name
        )
    except Unavailable as missing:
        result.warnings.append(f"there is no SASS, because {missing}")
    sass = machine_code.instructions(stages.get("sass", ""))
    footprint = Footprint.of(launch, job.target.arch)
    return CompiledKernel(
        *(result.op, result.impl, result.shape, result.dtype, launch.name, artifacts.language),
        registers=footprint.registers,
        footprint=footprint,
        specialisation=artifacts.specialisation,
        digest=Digest.of(launch.kernel),
        sass_instructions=len(sass) or None,
        layouts=layouts(stages.get("ttgir", "")),
        stages=stages
        if raw
        else {name: listings.clean(name, text) for name, text in stages.items()},
        lines=_by_line(artifacts, launch.kernel.instructions, sass),
    )


def _by_line(
    artifacts: Artifacts,
    ptx: list[Instruction],
    sass: Iterable[machine_code.MachineInstruction],
) -> list[CompiledLine]:
    """In the kernel's own file, an instruction is listed once: under the innermost line."""
    own_file = next((each.stack[-1].file for each in ptx if each.stack), None)
    lines: dict[SourceLine, CompiledLine] = {}
    stages: dict[str, Iterable[Instruction | machine_code.MachineInstruction]]
    stages = {"ptx": ptx, "sass": sass}
    for stage, instructions in stages.items():
        for instruction in instructions:
            stack = instruction.stack
            own = [place for place in stack if place.file == own_file]
            for place in (*(place for place in stack if place not in own), *own[:1]):
                if place not in lines:
                    code = artifacts.line(place)
                    lines[place] = CompiledLine(place.file, place.line, code, place in own)
                getattr(lines[place], stage).append(" ".join(instruction.text.split()))
    return sorted(lines.values(), key=lambda each: (not each.is_own, each.file, each.line))
