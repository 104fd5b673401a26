"""What a command was asked to do."""

import math
from collections.abc import Callable, Iterable
from dataclasses import dataclass, field, replace
from typing import TypeVar

from ..bindings.errors import LimitExceeded
from ..reference import fills
from ..reference.cases import Case, format_shape
from ..reference.dtypes import DTYPES, DType
from ..reference.fills import Fill, Shape
from ..reference.operation import Operation
from .errors import BadInput
from .exceptions import interpret
from .findings import Verdict
from .implementations import Implementation
from .target import Target
from .worker import Worker, WorkerLost

Result = TypeVar("Result")
Dtypes = tuple[tuple[DType, ...], Verdict]

# Elements in one input, with its offset and the gaps between its rows.
MAX_TRACED = 2**22  # by `bench` in the simulator
MAX_OBSERVED = 2**32  # by `ir`, and by `map` as a sample of blocks
MAX_SIMULATED = 2**24
MAX_CHECKED = 2**27  # on a GPU, where the float64 reference sets the limit
MAX_TIMED = 2**36


@dataclass(frozen=True)
class Request:
    ops: tuple[Operation, ...]
    implementations: tuple[Implementation, ...]
    target: Target
    shapes: tuple[Shape, ...] = ()  # empty: each command has its own default
    dtypes: tuple[DType, ...] = ()  # likewise
    row_stride: int | None = None
    offset: int = 0
    optional: tuple[str, ...] = ()  # the optional tensors to pass
    seed: int = 0
    progress: Callable[[str], None] = lambda activity: None
    worker: Worker = field(default_factory=Worker)
    # Shared with the requests that are derived from this one, so that a file is asked only once.
    declared_dtypes: dict[tuple[Implementation, Operation], Dtypes] = field(default_factory=dict)

    def __post_init__(self) -> None:
        if self.row_stride is not None and not any(op.on_rows for op in self.ops):
            raise BadInput(f"{self.ops[0].name} takes contiguous tensors: leave out --row-stride")
        for name in self.optional:
            if not any(name in op.optional for op in self.ops):
                offer = " and ".join(self.ops[0].optional) or "none"
                raise BadInput(f"{self.ops[0].name} has no optional input {name!r}: it has {offer}")
        for op in self.ops:
            for implementation in self.implementations:
                implementation.validate(op)
            for shape in self.shapes:
                self.case(op, shape)

    @property
    def sets_layout(self) -> bool:
        return bool(self.shapes or self.offset or self.optional or self.row_stride is not None)

    def run(
        self,
        involved: Iterable[Implementation],
        function: Callable[..., Result],
        *arguments: object,
    ) -> Result:
        """Call a function that runs these implementations; in the worker if any is a file."""
        if any(implementation.needs_worker for implementation in involved):
            return self.worker.call(function, *arguments)
        return function(*arguments)

    def dtypes_for(self, implementation: Implementation, op: Operation) -> Dtypes:
        """The dtypes to run it in, and what there is to say about loading it or leaving any out."""
        if (implementation, op) not in self.declared_dtypes:
            try:
                found = self.run([implementation], _own_dtypes, implementation, op, self.target)
            except WorkerLost as lost:
                found = (), Verdict(stopped="error", reason=f"on import, {lost}")
            self.declared_dtypes[implementation, op] = found
        own, verdict = self.declared_dtypes[implementation, op]
        if verdict.stopped:
            return (), verdict
        arch = self.target.arch
        if self.dtypes:
            chosen = tuple(dtype for dtype in self.dtypes if dtype in own)
            notes = [f"its DTYPES leaves out {dtype}" for dtype in self.dtypes if dtype not in own]
        else:
            chosen = tuple(filter(arch.supports, own))
            notes = [f"{arch.name} has no {dtype} to check" for dtype in own if dtype not in chosen]
        if not chosen:
            return (), Verdict(stopped="unavailable", reason=" and ".join(notes))
        return chosen, Verdict(warnings=notes)

    def with_one_dtype(self, op: Operation) -> "Request":
        """If none was asked for: float32, or the first that the user's files all take."""
        if self.dtypes:
            return self
        offers = [self.dtypes_for(implementation, op)[0] for implementation in self.implementations]
        common = [d for d in DTYPES.values() if all(d in offer for offer in offers if offer)]
        return replace(self, dtypes=tuple(common or DTYPES.values())[:1])

    def case(self, op: Operation, shape: Shape, fill: Fill = fills.random) -> Case:
        stride = self.row_stride if op.on_rows else None
        if needed := op.form.objection(shape):
            raise BadInput(f"{op.name} needs {needed}, not {format_shape(shape)}")
        if stride is not None and stride < shape[-1]:
            raise BadInput(f"--row-stride must be at least the width, {shape[-1]}, not {stride}")
        optional = tuple(name for name in op.optional if name in self.optional)
        return Case(shape, fill, stride, (self.offset,), optional)

    def of_only(self, op: Operation) -> "Request":
        """Without the options that were meant for the other operations."""
        return replace(
            self,
            ops=(op,),
            row_stride=self.row_stride if op.on_rows else None,
            optional=tuple(name for name in op.optional if name in self.optional),
        )


def _own_dtypes(implementation: Implementation, op: Operation, target: Target) -> Dtypes:
    try:
        return implementation.dtypes(op, target), Verdict()
    except (Exception, SystemExit) as error:
        verdict = interpret(error)
        return (), Verdict(stopped=verdict.stopped or "error", reason=verdict.explanation)


def storage_size(case: Case) -> int:
    # An empty shape counts as its other dimensions, which must still be of a sane size.
    rows = math.prod(size or 1 for size in case.shape[:-1])
    return max(case.offsets) + rows * (case.row_stride or case.shape[-1] or 1)


def require_within(limit: int, case: Case, doing: str) -> None:
    if storage_size(case) > limit:
        raise LimitExceeded(
            f"{format_shape(case.shape)} spans {storage_size(case):,} elements, and the limit for "
            f"{doing} is {limit:,}; use a smaller shape"
        )
