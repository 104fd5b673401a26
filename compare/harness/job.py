"""One implementation, on one case, in one dtype."""

import inspect
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import Literal

from ...reference.cases import Case
from ...reference.dtypes import DType
from ..core import advice
from ..core.errors import NotTaken
from ..core.findings import Fault
from ..core.target import Target
from .both_passes import BothPasses
from .call import CallOptions, CallResult, guarded_call
from .implementations import Function, Implementation
from .inputs import Inputs, Operand, allocate, fill, tensors_of
from .opinfo import Instance, OpInfo, Scalars, Terms
from .outputs import form_error, name_outputs


@dataclass(frozen=True)
class Job:
    implementation: Implementation
    op: OpInfo
    case: Case
    dtype: DType
    target: Target
    seed: int
    chosen_by_user: bool = False  # so it is run in full, however large
    gradients: Literal["required", "if any", "skipped"] = "skipped"
    adds_backward: bool = False  # then each call runs the backward too

    @property
    def simulated(self) -> "Job":
        return replace(self, target=self.target.simulated)

    @property
    def has_own_rng(self) -> bool:
        return self.op.traits.is_random and not self.implementation.draws_as_the_reference

    @property
    def length(self) -> int:
        """The size of the axis that a kernel walks along: a vector's, a row's or a head's."""
        return self.case.shape[self.op.family.length_axis]

    def of_backward(self) -> "Job | None":
        """The same case for its backward alone, if the implementation can run that."""
        op, implementation, case = self.op.backward, self.implementation.of_backward(), self.case
        if op is None or implementation is None:
            return None
        if case.row_stride:  # the rows of a product's result may be longer than any input's
            case = replace(case, row_stride=max(case.row_stride, op.row_width(case)))
        return replace(
            self,
            implementation=implementation,
            op=op,
            case=case,
            gradients="skipped",
            adds_backward=False,
        )

    def terms(self, scalars: Scalars = ()) -> Terms:
        working = self.implementation.working_dtype(self.op, self.dtype)
        return Terms(working, scalars, self.has_own_rng)

    def instance(self, draw: int = 0) -> Instance:
        """Each `draw` has other values."""
        instance = self.op.instance(self.case, self.dtype, self.seed + draw, self.target)
        return BothPasses(instance) if self.adds_backward else instance

    def allocate(self) -> Inputs:
        """Makes guarded room for the inputs, and leaves it unfilled."""
        instance = self.instance()
        guarded = allocate(instance.operands, self.target.device)
        return Inputs(instance.arguments(tensors_of(guarded)), guarded, instance.writable)

    def place(self) -> Inputs:
        inputs = self.allocate()
        fill(inputs.tensors, self.instance().values)
        return inputs

    def bind(self) -> Function:
        self.target.arch.require(self.dtype)
        function = self.implementation.for_case(self.case).bind(self.op, self.target)
        if not self.adds_backward:
            return function
        instance = BothPasses(replace(self, adds_backward=False).instance())
        return instance.wrap(function, partial(self.implementation.running, self.op, self.target))

    def suiting(self, options: CallOptions) -> CallOptions:
        """Adds the options that follow from the implementation and the case."""
        implementation = self.implementation
        may_refuse_rows = self.op.family.item and not implementation.meets_whole_contract
        return replace(
            options,
            guards_allocations=options.guards_allocations and implementation.can_be_guarded,
            has_host_code=implementation.has_host_code,
            waits_for_poison=not implementation.is_trusted,
            row_width=self.length if may_refuse_rows else 0,
        )

    def call(
        self, inputs: Inputs, results: Mapping[str, Operand], options: CallOptions
    ) -> CallResult:
        """Makes one guarded call, whose outputs are kept if they have the form of the results."""

        def bind() -> Function:
            function = self.bind()
            if self.case.optional and not _accepts(function, inputs.arguments):
                names = " or ".join(self.case.optional)
                raise NotTaken(f"it takes no {names}, so the cases with one were left out")
            return function

        options = replace(self.suiting(options), output_names=tuple(results))
        result = guarded_call(bind, inputs, self.target, options)
        if not result.has_returned:
            return result
        # An operation that only updates its inputs is not held to what its kernels return.
        outputs = name_outputs(result.returned, results) if results else {}
        if error := form_error(outputs, results, self.target.device, self.op.traits.has_own_check):
            # The simulator would have stopped at an overrun, so on a GPU too that is the cause.
            if all(fault.kind != "out-of-bounds" for fault in result.faults):
                result.faults.append(Fault("wrong-result", error, "out", inspect=advice.ALLOCATION))
        else:
            result.outputs = {name: outputs[name] for name in results}
        return result


def _accepts(function: Function, arguments: Sequence[object]) -> bool:
    try:
        inspect.signature(function).bind(*arguments)
    except TypeError:
        return False
    except ValueError:  # compiled code may have no signature
        pass
    return True
