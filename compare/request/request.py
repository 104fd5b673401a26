"""What a command was asked to do."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass, field, replace
from typing import TypeVar

from ...bindings.errors import LimitExceeded
from ...reference import fills
from ...reference.cases import Case, format_shape
from ...reference.dtypes import DType
from ...reference.fills import Fill, Shape
from ..core.errors import BadInput
from ..core.findings import Verdict
from ..core.target import Target
from ..core.tracebacks import interpret
from ..harness.implementations import Implementation
from ..harness.job import Job
from ..harness.opinfo import OpInfo
from ..harness.workers import Owner, WorkerLost, Workers
from ..loaders.script import Script

Result = TypeVar("Result")
Dtypes = tuple[tuple[DType, ...], Verdict]

# Limits on the largest operand, in elements. They count its offset and the gaps between its rows.
MAX_TRACED = 2**22  # by `bench` in the simulator
MAX_OBSERVED = 2**32  # by `ir`, and by `map` as a sample of blocks
MAX_TIMED = 2**36


class Observer:
    """Follows a command while it runs. This one takes no notice."""

    def before_check(self, request: "Request", op: OpInfo) -> None:
        pass

    def after_case(self, job: Job, verdict: Verdict) -> None:
        pass

    def after_command(self, report: object) -> None:
        pass


@dataclass(frozen=True)
class Request:
    ops: tuple[OpInfo, ...]
    implementations: tuple[Implementation, ...]
    target: Target
    shapes: tuple[Shape, ...] = ()  # if empty, each command has its own default
    dtypes: tuple[DType, ...] = ()  # likewise
    row_stride: int | None = None
    offset: int = 0
    optional: tuple[str, ...] = ()  # the optional tensors to pass, and the flags to set
    layout: str | None = None  # as in a case
    ladder: bool = False  # whether the implementations are the steps of ladders
    seed: int = 0
    gradients: bool | None = (
        None  # True requires them; None checks those of a hand-written backward
    )
    adds_backward: bool = False  # to what `map`, `ir` and `bench` run
    requires_kernel: bool = False
    scripts: tuple[Script, ...] = ()  # `run`, `map` and `ir` take these in place of operations
    progress: Callable[[str], None] = lambda activity: None
    observer: Observer = field(default_factory=Observer)
    workers: Workers = field(default_factory=Workers)
    # Shared with the requests that are derived from this one, so that a file is asked only once.
    declared_dtypes: dict[object, Dtypes] = field(default_factory=dict)

    def __post_init__(self) -> None:
        if self.scripts and self.sets_layout:
            raise BadInput(f"{self.names} makes its own inputs, which NAME=VALUE overrides")
        if self.scripts and self.adds_backward:
            raise BadInput(f"{self.names} is run as it is written: leave out --grad")
        if self.row_stride is not None and not any(op.allows_gaps for op in self.ops):
            raise BadInput(f"{self.ops[0].name} takes contiguous tensors: leave out --row-stride")
        if self.layout and not any(self.layout in op.family.layouts for op in self.ops):
            name, offer = self.ops[0].name, ", ".join(self.ops[0].family.layouts)
            if offer:
                raise BadInput(f"{name} has no layout {self.layout}: it has {offer}")
            raise BadInput(f"{name} takes no matrices: leave out --layout")
        for name in self.optional:
            if not any(name in op.optional for op in self.ops):
                offer = " and ".join(self.ops[0].optional) or "none"
                raise BadInput(f"{self.ops[0].name} has no optional input {name!r}: it has {offer}")
        for op in self.ops:
            for implementation in self.implementations:
                if refusal := implementation.refusal(op):
                    raise BadInput(refusal)
            for shape in self.shapes:
                self.case(op, shape)

    @property
    def names(self) -> str:
        """What the request is about, for a heading."""
        return self.scripts[0].name if self.scripts else ", ".join(op.name for op in self.ops)

    @property
    def sets_layout(self) -> bool:
        chosen = self.shapes or self.offset or self.optional or self.layout
        return bool(chosen or self.row_stride is not None)

    @property
    def simulated(self) -> "Request":
        return replace(self, target=self.target.simulated)

    def run(
        self,
        op: OpInfo,
        involved: Iterable[Implementation],
        function: Callable[..., Result],
        *arguments: object,
    ) -> Result:
        """Calls a function that runs these implementations: in a worker, if a file takes part."""
        if owner := self.owner_of(op, involved):
            return self.workers.call(owner, function, *arguments)
        return function(*arguments)

    def run_script(
        self, script: Script, function: Callable[..., Result], *arguments: object
    ) -> Result:
        """Calls a function that runs this script, in the script's own worker."""
        return self.workers.call(self.owner_of_script(script), function, *arguments)

    def owner_of(self, op: OpInfo, involved: Iterable[Implementation]) -> Owner | None:
        """Names the worker that runs these together, or gives None if this process may run them."""
        if files := tuple(each.label for each in involved if each.needs_worker):
            return Owner(op.words, files, not self.target.is_simulated)
        return Owner(op.words) if op.traits.isolated else None

    def owner_of_script(self, script: Script) -> Owner:
        return Owner(script.words, is_on_gpu=not self.target.is_simulated)

    def job(self, implementation: Implementation, op: OpInfo, case: Case, dtype: DType) -> Job:
        what = implementation, op, case, dtype, self.target, self.seed
        return Job(*what, adds_backward=self.adds_backward)

    def extent(self, op: OpInfo, case: Case) -> int:
        """Counts the elements that the largest operand spans."""
        try:
            return self.run(op, (), op.extent, case, self.target)
        except WorkerLost as lost:
            raise BadInput(f"{op.words[0]} cannot make its inputs: {lost}") from None

    def require_within(self, limit: int, op: OpInfo, case: Case, doing: str) -> None:
        if (extent := self.extent(op, case)) > limit:
            raise LimitExceeded(
                f"{format_shape(case.shape)} spans {extent:,} elements, and the limit for "
                f"{doing} is {limit:,}; {op.how_to_shrink}"
            )
        is_run_whole = self.target.is_simulated and limit < MAX_OBSERVED
        if is_run_whole and op.arithmetic_effort(case.shape) > limit:
            raise LimitExceeded(
                f"{format_shape(case.shape)} takes {op.count_flops(case.shape):,} operations, "
                f"which is too many for {doing}; {op.how_to_shrink}"
            )

    def smaller(self, op: OpInfo, shape: Shape, elements: int) -> Shape:
        """Gives a shape of about that many elements, if the operation has one."""
        if max(self.extent(op, Case(shape)), op.arithmetic_effort(shape)) <= elements:
            return shape
        return op.family.smaller(shape, elements) if op.traits.can_shrink else op.example_shape

    def dtypes_for(self, implementation: Implementation, op: OpInfo) -> Dtypes:
        """Gives the dtypes to run it in, and what there is to say about loading it."""
        question = implementation, op, self.target, bool(self.dtypes)
        if question not in self.declared_dtypes:
            try:
                found = self.run(op, [implementation], _own_dtypes, *question)
            except WorkerLost as lost:
                found = (), Verdict(stopped="error", reason=f"on import, {lost}")
            self.declared_dtypes[question] = found
        own, verdict = self.declared_dtypes[question]
        if verdict.stopped:
            return (), verdict
        arch = self.target.arch
        if self.dtypes:
            chosen = tuple(dtype for dtype in self.dtypes if dtype in own)
            notes = [
                f"{'its DTYPES' if dtype in op.dtypes else op.name} leaves out {dtype}"
                for dtype in self.dtypes
                if dtype not in own
            ]
        else:
            chosen = tuple(filter(arch.supports, own))
            notes = [f"{arch.name} has no {dtype} to check" for dtype in own if dtype not in chosen]
        obstacles = {dtype: implementation.obstacle(dtype, self.target) for dtype in chosen}
        chosen = tuple(dtype for dtype in chosen if not obstacles[dtype])
        notes += dict.fromkeys(filter(None, obstacles.values()))
        if not chosen:
            return (), Verdict(stopped="unavailable", reason=" and ".join(notes))
        return chosen, Verdict(warnings=[*verdict.warnings, *notes])

    def with_one_dtype(self, op: OpInfo) -> "Request":
        """If no dtype was asked for, picks the first that every implementation takes."""
        if self.dtypes:
            return self
        offers = [self.dtypes_for(implementation, op)[0] for implementation in self.implementations]
        common = [d for d in op.dtypes if all(d in offer for offer in offers if offer)]
        return replace(self, dtypes=tuple(common or op.dtypes)[:1])

    def case(self, op: OpInfo, shape: Shape, fill: Fill = fills.random) -> Case:
        stride = self.row_stride if op.allows_gaps else None
        optional = tuple(name for name in op.optional if name in self.optional)
        layout = self.layout if self.layout and self.layout in op.family.layouts else ""
        case = Case(shape, fill, stride, (self.offset,), optional, layout)
        if needed := op.case_error(case):
            raise BadInput(f"{op.name} needs {needed}, not {format_shape(shape)}")
        if stride is not None and stride < (width := op.row_width(case)):
            raise BadInput(f"--row-stride must be at least the width, {width}, not {stride}")
        return case

    def of_only(self, op: OpInfo) -> "Request":
        """Narrows the request to one operation, less the options meant for the others."""
        return replace(
            self,
            ops=(op,),
            row_stride=self.row_stride if op.allows_gaps else None,
            layout=self.layout if self.layout in op.family.layouts else None,
            optional=tuple(name for name in op.optional if name in self.optional),
        )


def _own_dtypes(implementation: Implementation, op: OpInfo, target: Target, asked: bool) -> Dtypes:
    try:
        own, warnings = implementation.dtypes(op, target), implementation.warnings(op, target)
        usual = tuple(d for d in implementation.usual_dtypes(op, target) or () if d in own)
        if not asked and usual not in ((), own):
            warnings = [*warnings, f"only {usual[0]} was tried; --dtype or DTYPES adds others"]
            own = usual
        return own, Verdict(warnings=warnings)
    except BadInput as error:
        return (), Verdict(stopped="error", reason=str(error))
    except (Exception, SystemExit) as error:
        verdict = interpret(error)
        return (), Verdict(stopped=verdict.stopped or "error", reason=verdict.explanation)
