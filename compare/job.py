"""One implementation, on one case, in one dtype."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import lru_cache

from ..reference.cases import Case
from ..reference.dtypes import Array, DType
from ..reference.operation import Expectation, Operation
from . import inputs
from .allocations import Guarded
from .implementations import Implementation
from .target import Target


@dataclass(frozen=True)
class Job:
    implementation: Implementation
    op: Operation
    case: Case
    dtype: DType
    target: Target
    seed: int
    chosen_by_user: bool = False  # so it is run in full, however large

    def inputs(self, call: int = 0) -> list[Array]:
        return _inputs(self.op, self.case, self.dtype, self.seed + call)

    def allocate(self) -> list[Guarded]:
        return inputs.allocate(self.op, self.case, self.dtype, self.target.device)

    def place(self) -> list[Guarded]:
        placed = self.allocate()
        inputs.refill(placed, self.inputs())
        return placed

    def expectation(
        self, output: Array, call: int = 0, scalars: Sequence[float] = ()
    ) -> Expectation:
        """The output matters only if the implementation draws random numbers of its own."""
        if self.draws_its_own or call or scalars:
            drawn = output if self.draws_its_own else None
            return self.op.expect(self.inputs(call), self.dtype, self.working_dtype, scalars, drawn)
        return _expectation(self.op, self.case, self.dtype, self.seed, self.working_dtype)

    @property
    def draws_its_own(self) -> bool:
        return self.op.chance is not None and not self.implementation.draws_as_the_reference

    @property
    def working_dtype(self) -> DType:
        return self.implementation.working_dtype(self.op, self.dtype)

    @property
    def length(self) -> int:
        """Of a vector, a row or a head."""
        return self.case.shape[self.op.form.length_axis]


# The implementations of a case come one after another, and share these.
_inputs = lru_cache(maxsize=2)(Operation.make_inputs)


@lru_cache(maxsize=2)
def _expectation(op: Operation, case: Case, dtype: DType, seed: int, working: DType) -> Expectation:
    return op.expect(_inputs(op, case, dtype, seed), dtype, working)
