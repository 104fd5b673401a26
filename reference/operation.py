"""What defines an operation: its inputs, its exact result and how far a kernel may stray."""

import math
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property

import numpy as np

from .cases import Case, row_cases, vector_cases
from .dtypes import FLOAT32, Array, DType
from .fills import Fill, Shape


@dataclass(frozen=True)
class Expectation:
    """The exact result, and the error allowed in each element."""

    values: Array
    bound: Array
    dtype: DType


@dataclass(frozen=True, eq=False)
class Operation:
    name: str
    formula: str
    tensors: tuple[str, ...]
    reference: Callable[..., Array]  # (*tensors, *scalars), in float64
    # (unit roundoff, exact result, *tensors, *scalars): the error before the final rounding
    arithmetic_error: Callable[..., Array]
    patterns: tuple[Fill, ...]  # besides random values
    example_shape: Shape  # small enough to read its index map
    timing_shape: Shape  # large enough to fill a GPU
    standard_shapes: tuple[Shape, ...]
    steps: tuple[str, ...]  # what a kernel must do with the values it has loaded, for a learner
    scalars: Mapping[str, float] = field(default_factory=dict)  # with the values that tests use
    on_rows: bool = False  # works along the last dimension, and allows gaps between rows
    reduces: bool = False  # gives one float32 for each row
    # (a kernel's output, *tensors): per row, what must have joined its sum to give that output
    extra_terms: Callable[..., Array] | None = None

    def __reduce__(self) -> tuple[Callable[[str], "Operation"], tuple[str]]:
        """Another process has its own copy, and finds it by name."""
        return _by_name, (self.name,)

    @property
    def signature(self) -> str:
        return f"{self.name}({', '.join([*self.tensors, *self.scalars])})"

    @cached_property
    def cases(self) -> tuple[Case, ...]:
        return (row_cases if self.on_rows else vector_cases)(self.patterns)

    def output_shape(self, shape: Shape) -> Shape:
        return shape[:-1] if self.reduces else shape

    def output_dtype(self, dtype: DType) -> DType:
        return FLOAT32 if self.reduces else dtype

    def bytes_moved(self, shape: Shape, dtype: DType) -> int:
        """The least traffic possible: each input read once, the output written once."""
        read = len(self.tensors) * math.prod(shape) * dtype.itemsize
        return read + math.prod(self.output_shape(shape)) * self.output_dtype(dtype).itemsize

    def make_inputs(self, case: Case, dtype: DType, seed: int) -> list[Array]:
        rng = np.random.default_rng([seed, *case.shape])
        if case.elements == 0:
            return [np.empty(case.shape, dtype.numpy) for _ in self.tensors]
        return [dtype.round(case.fill(rng, case.shape, dtype)) for _ in self.tensors]

    def evaluate(self, inputs: Sequence[Array], scalars: Sequence[float]) -> Array:
        with np.errstate(all="ignore"):
            return np.asarray(self.reference(*_widen(inputs), *scalars))

    def expect(
        self,
        inputs: Sequence[Array],
        dtype: DType,
        working: DType = FLOAT32,
        scalars: Sequence[float] = (),
    ) -> Expectation:
        """What arithmetic in the `working` format, rounded once to the output's, must give."""
        inputs, scalars = _widen(inputs), scalars or tuple(self.scalars.values())
        exact = self.evaluate(inputs, scalars)
        output = self.output_dtype(dtype)
        with np.errstate(all="ignore"):
            error = self.arithmetic_error(working.unit_roundoff, exact, *inputs, *scalars)
        error = np.where(np.isfinite(exact), error, 0.0)
        bound = error + output.half_spacing(np.nan_to_num(np.abs(exact)) + error)
        return Expectation(exact, bound, output)


def _by_name(name: str) -> Operation:
    from . import OPERATIONS

    return OPERATIONS[name]


def _widen(inputs: Sequence[Array]) -> list[Array]:
    return [np.asarray(array, np.float64) for array in inputs]


def summation_roundings(count: int) -> float:
    """How many roundings' worth of error a sum of `count` terms may gather.

    The worst case, count - 1, is so loose for a wide row that it would hide real faults. This
    covers the worst case of any order whose longest chain of additions has 2 * sqrt(count) + 8
    links. Longer chains stay inside it too, unless their errors keep falling the same way.
    """
    return min(count - 1, 2 * math.sqrt(count) + 8)
