"""What a command was asked to do."""

import math
from collections.abc import Callable
from dataclasses import dataclass

from ..bindings.errors import LimitExceeded
from ..reference import fills
from ..reference.cases import Case, format_shape
from ..reference.dtypes import DType
from ..reference.fills import Fill, Shape
from ..reference.operation import Operation
from .errors import BadInput
from .implementations import Implementation
from .target import Target

# Elements in one input, with its offset and the gaps between its rows.
MAX_TRACED = 2**22  # by `map`, and by `bench` in the simulator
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
    seed: int = 0
    progress: Callable[[str], None] = lambda activity: None

    def __post_init__(self) -> None:
        if self.row_stride is not None and not any(op.on_rows for op in self.ops):
            raise BadInput(f"{self.ops[0].name} takes contiguous tensors: leave out --row-stride")
        for op in self.ops:
            for implementation in self.implementations:
                implementation.validate(op)
            for shape in self.shapes:
                self.case(op, shape)

    @property
    def sets_layout(self) -> bool:
        return bool(self.shapes or self.offset or self.row_stride is not None)

    def case(self, op: Operation, shape: Shape, fill: Fill = fills.random) -> Case:
        stride = self.row_stride if op.on_rows else None
        if op.on_rows and shape[-1] == 0:
            raise BadInput(f"{op.name} needs rows at least 1 wide, not {format_shape(shape)}")
        if stride is not None and stride < shape[-1]:
            raise BadInput(f"--row-stride must be at least the width, {shape[-1]}, not {stride}")
        return Case(shape, fill, stride, (self.offset,))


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
