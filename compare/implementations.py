"""The things that `-i` names."""

from collections.abc import Callable
from dataclasses import dataclass, field
from typing import ClassVar

import torch

from ..bindings import backends, cuda_runners, dispatch
from ..bindings.errors import Unavailable
from ..reference.dtypes import DTYPES, FLOAT32, DType
from ..reference.operation import Operation
from .errors import BadInput
from .parsing import parse_implementation, unknown
from .target import Target

Function = Callable[..., torch.Tensor]  # (*tensors, *scalars)


@dataclass(frozen=True)
class Implementation:
    label: str  # as the user typed it

    is_users: ClassVar[bool] = (
        False  # then it gets only vectors and matrices, and may refuse wide rows
    )
    needs_worker: ClassVar[bool] = False
    can_be_simulated: ClassVar[bool] = True

    def dtypes(self, op: Operation, target: Target) -> tuple[DType, ...]:
        """The ones that it claims to handle."""
        return tuple(DTYPES.values())

    def bind(self, op: Operation, target: Target) -> Function:
        """The function to call. Raises Unavailable if it cannot run on this target."""
        raise NotImplementedError

    def validate(self, op: Operation) -> None:
        """Raise BadInput if this makes no sense for the operation."""

    def notices(self, target: Target) -> list[str]:
        """What the user should know about how it ran."""
        return []

    def switch_widths(self, op: Operation, dtype: DType) -> tuple[int, ...]:
        return ()

    def working_dtype(self, op: Operation, dtype: DType) -> DType:
        """The format whose rounding errors its arithmetic is allowed."""
        return FLOAT32


@dataclass(frozen=True)
class BuiltIn(Implementation):
    backend: str
    parameters: dict[str, int] = field(default_factory=dict, hash=False)

    def bind(self, op: Operation, target: Target) -> Function:
        # Both raise Unavailable now, rather than in the middle of a case.
        backends.find_launcher(op, self.backend)
        self._runner(target)
        count = len(op.tensors)
        return lambda *values: dispatch.call(
            op, self.backend, values[:count], values[count:], self.parameters
        )

    def validate(self, op: Operation) -> None:
        try:
            backends.check_parameters(op, self.backend, self.parameters)
        except ValueError as error:
            raise BadInput(str(error)) from None

    def notices(self, target: Target) -> list[str]:
        runner = self._runner(target)
        return [runner.notice] if runner and runner.notice else []

    def switch_widths(self, op: Operation, dtype: DType) -> tuple[int, ...]:
        return backends.switch_widths(op, self.backend, dtype)

    def _runner(self, target: Target) -> cuda_runners.Runner | None:
        runtime = backends.BACKENDS[self.backend].runtime
        if runtime == "triton" or target.gpu_index is None:
            return None
        return cuda_runners.gpu_runner(runtime, target.gpu_index)


@dataclass(frozen=True)
class TorchPeer(Implementation):
    can_be_simulated = False

    def bind(self, op: Operation, target: Target) -> Function:
        if target.is_simulated:
            raise Unavailable("torch's own kernels cannot run in the simulator")
        function: Function = backends.op_bindings(op).torch_peer
        return function

    def working_dtype(self, op: Operation, dtype: DType) -> DType:
        rounds_between = getattr(backends.op_bindings(op), "TORCH_PEER_ROUNDS_TWICE", False)
        return dtype if rounds_between else FLOAT32


TORCH = TorchPeer("torch")

DESCRIPTIONS = {
    **{name: backend.description for name, backend in backends.BACKENDS.items()},
    TORCH.label: "eager PyTorch, as a peer; needs a GPU",
    "FILE[:function]": "your own, in a Python file; see `abreast new`",
}


def find_built_in(text: str) -> Implementation:
    name, parameters = parse_implementation(text)
    if name in backends.BACKENDS:
        return BuiltIn(text, name, parameters)
    if name != TORCH.label:
        raise unknown("implementation", name, DESCRIPTIONS)
    if parameters:
        raise BadInput(f"{name} has no launch parameters")
    return TORCH
