"""The libraries that a kernel has to beat. They run on a GPU only."""

import math
from collections.abc import Callable
from dataclasses import dataclass
from functools import cache
from types import FunctionType
from typing import Any, ClassVar

import torch

from ..bindings import backends, cuda_runners
from ..bindings.errors import Unavailable
from ..bindings.tensors import REFERENCE_DTYPES, TORCH_DTYPES
from ..reference.dtypes import DTYPES, FLOAT16, FLOAT32, DType
from ..reference.operation import Operation
from .errors import BadInput
from .implementations import Function, Implementation
from .target import Target


@dataclass(frozen=True)
class Peer(Implementation):
    description: ClassVar[str]
    can_be_simulated = False
    can_be_guarded = False

    def bind(self, op: Operation, target: Target) -> Function:
        if target.is_simulated:
            library = self.label.partition(":")[0]
            raise Unavailable(f"{library}'s own kernels cannot run in the simulator")
        function = self._function(op)
        if getattr(backends.op_bindings(op), "TORCH_NEEDS_ALIGNMENT", False):
            return lambda *tensors: function(
                *(t.clone() if t.data_ptr() % 16 else t for t in tensors)
            )
        return _seeded(op, function) if op.chance else function

    def _function(self, op: Operation) -> Function:
        raise NotImplementedError

    def working_dtype(self, op: Operation, dtype: DType) -> DType:
        rounds_twice = self.label in getattr(backends.op_bindings(op), "PEERS_THAT_ROUND_TWICE", ())
        return dtype if rounds_twice else FLOAT32


def _seeded(op: Operation, function: Function) -> Function:
    """torch's generator cannot be seeded during a capture; each replay then draws anew."""
    position = [*op.tensors, *op.scalars].index("seed")

    def call(*arguments: Any) -> torch.Tensor:
        if not torch.cuda.is_current_stream_capturing():
            torch.cuda.default_generators[arguments[0].get_device()].manual_seed(
                arguments[position]
            )
        return function(
            *arguments[:position], 0, *arguments[position + 1 :]
        )  # or it would recompile

    return call


@dataclass(frozen=True)
class EagerTorch(Peer):
    description = "eager PyTorch"

    def _function(self, op: Operation) -> Function:
        function: Function = backends.op_bindings(op).torch_peer
        return function


@dataclass(frozen=True)
class CompiledTorch(Peer):
    description = "torch.compile, for each shape afresh"

    def _function(self, op: Operation) -> Function:
        def call(*arguments: Any) -> torch.Tensor:
            x = arguments[op.lead]
            return _compiled(op, x.shape, x.stride(), x.dtype, len(arguments))(*arguments)

        return call


@cache
def _compiled(op: Operation, *layout: object) -> Function:
    """Of a copy of the code: after a few shapes for one, torch would quietly stop compiling."""
    peer = backends.op_bindings(op).torch_peer
    copy = FunctionType(peer.__code__.replace(), peer.__globals__, argdefs=peer.__defaults__)
    return torch.compile(copy, dynamic=False, fullgraph=True)


@dataclass(frozen=True)
class CupyLibrary(Peer):
    description = "CuPy's own functions"

    def dtypes(self, op: Operation, target: Target) -> tuple[DType, ...]:
        return FLOAT32, FLOAT16

    def implements(self, op: Operation) -> bool:
        return hasattr(backends.op_bindings(op), "cupy_peer")

    def validate(self, op: Operation) -> None:
        if not self.implements(op):
            raise BadInput(
                f"CuPy has no {op.name} of its own; `-i cupy` runs our kernel through it"
            )

    def _function(self, op: Operation) -> Function:
        cupy, peer = cuda_runners.import_cupy(), backends.op_bindings(op).cupy_peer
        return lambda *values: _call_cupy(cupy, peer, values)

    def working_dtype(self, op: Operation, dtype: DType) -> DType:
        """Each step of a formula is a kernel, which rounds its result."""
        return op.output_dtype(dtype)


def _call_cupy(cupy: Any, function: Callable[..., Any], values: tuple[Any, ...]) -> torch.Tensor:
    """CuPy works in torch's memory, which unlike its own can be allocated during a capture."""
    device, allocated = values[0].device, {}

    def pointer_to(tensor: torch.Tensor) -> Any:
        memory = cupy.cuda.UnownedMemory(tensor.data_ptr(), tensor.nbytes, tensor, device.index)
        return cupy.cuda.MemoryPointer(memory, 0)

    def allocate(size: int) -> Any:
        tensor = torch.empty(size, dtype=torch.uint8, device=device)
        allocated[tensor.data_ptr()] = tensor
        return pointer_to(tensor)

    def as_array(tensor: torch.Tensor) -> Any:
        strides = [stride * tensor.element_size() for stride in tensor.stride()]
        dtype = REFERENCE_DTYPES[tensor.dtype].numpy
        return cupy.ndarray(tuple(tensor.shape), dtype, pointer_to(tensor), strides)

    with (
        cupy.cuda.Device(device.index),
        cupy.cuda.Stream.from_external(torch.cuda.current_stream()),
        cupy.cuda.using_allocator(allocate),
    ):
        arguments = [as_array(v) if isinstance(v, torch.Tensor) else v for v in values]
        result = cupy.ascontiguousarray(function(*arguments))
    dtype = TORCH_DTYPES[DTYPES[result.dtype.name]]
    if math.prod(result.shape) == 0:
        return torch.empty(result.shape, dtype=dtype, device=device)
    return allocated[result.data.ptr][: result.nbytes].view(dtype).view(result.shape)


TORCH = EagerTorch("torch")
COMPILED_TORCH = CompiledTorch("torch:compile")
PEERS = {peer.label: peer for peer in (TORCH, COMPILED_TORCH, CupyLibrary("cupy:library"))}
