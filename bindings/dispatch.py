"""What every public function does: check the inputs, allocate the output, call a launcher.

On a small tensor, deciding all that takes longer than the launch. So it is decided once for each
layout of the inputs, and later calls go straight to the result.
"""

from collections.abc import Callable, Sequence
from functools import partial

import torch

from ..reference.operation import Operation
from . import backends, contract, gpu, simulation
from .backends import Launcher, Parameters
from .launch import MAX_GRID
from .tensors import REFERENCE_DTYPES, to_numpy, to_torch

MAX_ROWS = (MAX_GRID[0] + 1) // 2  # at one go, since a kernel may use a block per row
_MAX_PREPARED = 4096

Prepared = Callable[[Sequence[torch.Tensor], Sequence[float]], torch.Tensor]

_prepared: dict[object, Prepared] = {}


def call(
    op: Operation,
    backend: str,
    tensors: Sequence[torch.Tensor],
    scalars: Sequence[float] = (),
    parameters: Parameters = (),
) -> torch.Tensor:
    try:
        key: object = (op, backend, parameters, *map(_layout, tensors))
        prepared = None if simulation.current() else _prepared.get(key)
    except (AttributeError, RuntimeError, TypeError):  # the contract has better words for these
        key = prepared = None
    if prepared is None:
        prepared = _prepare(op, backend, tensors, parameters)
        if key and tensors[0].is_cuda and not simulation.current():
            if len(_prepared) >= _MAX_PREPARED:
                _prepared.clear()
            _prepared[key] = prepared
    return prepared(tensors, scalars and contract.as_floats(op, scalars))


def _layout(tensor: torch.Tensor) -> object:
    """Everything about a tensor that the contract or a launch plan depends on."""
    return (
        tensor.shape,
        tensor.stride(),
        tensor.dtype,
        tensor.get_device(),
        tensor.data_ptr() % 16,
        tensor.requires_grad and torch.is_grad_enabled(),
    )


def _prepare(
    op: Operation, backend: str, tensors: Sequence[torch.Tensor], parameters: Parameters
) -> Prepared:
    """Keeps no reference to the tensors."""
    backends.check_backend(op, backend)
    contract.check_tensors(op, tensors)
    x = tensors[0]
    allocate = _allocator(op, x)
    if 0 in op.output_shape(x.shape):
        return lambda tensors, scalars: allocate(tensors[0])
    seen = contract.as_matrix(op, x) if op.on_rows else x
    if backend == "numpy":
        return lambda tensors, scalars: _evaluate(op, tensors, scalars, allocate(tensors[0]))

    _check_device(op, x)
    launcher_for = partial(backends.prepare_launcher, op, backend, parameters)
    launch = (
        _in_batches(launcher_for) if op.on_rows and len(seen) > MAX_ROWS else launcher_for(seen)
    )
    if (seen.shape, seen.stride()) != (x.shape, x.stride()):
        launch = _on_view(launch, seen.shape, seen.stride())
    if x.is_cuda and torch.cuda.device_count() > 1:
        launch = _on_device(launch, x.get_device())

    def run(tensors: Sequence[torch.Tensor], scalars: Sequence[float]) -> torch.Tensor:
        out = allocate(tensors[0])
        launch(*tensors, out, *scalars)
        return out

    return run


def _allocator(op: Operation, x: torch.Tensor) -> Callable[[torch.Tensor], torch.Tensor]:
    if op.reduces:
        shape = x.shape[:-1]
        size = shape[0] if len(shape) == 1 else shape  # torch parses a number much faster
        return lambda x: x.new_empty(size, dtype=torch.float32)
    if x.is_contiguous():
        return torch.empty_like
    return partial(torch.empty_like, memory_format=torch.contiguous_format)


def _evaluate(
    op: Operation, tensors: Sequence[torch.Tensor], scalars: Sequence[float], out: torch.Tensor
) -> torch.Tensor:
    exact = op.evaluate([to_numpy(tensor) for tensor in tensors], scalars)
    return out.copy_(to_torch(REFERENCE_DTYPES[out.dtype].round(exact)).view(out.shape))


def _in_batches(launcher_for: Callable[[torch.Tensor], Launcher]) -> Launcher:
    def launch(x: torch.Tensor, out: torch.Tensor, *scalars: float) -> None:
        batches = torch.split(x, MAX_ROWS), torch.split(out.view(len(x), -1), MAX_ROWS)
        for rows, out_rows in zip(*batches, strict=True):
            launcher_for(rows)(rows, out_rows, *scalars)

    return launch


def _on_view(launch: Launcher, shape: Sequence[int], strides: Sequence[int]) -> Launcher:
    return lambda x, *rest: launch(x.as_strided(shape, strides), *rest)


def _on_device(launch: Launcher, index: int) -> Launcher:
    def guarded(*operands: object) -> None:
        with gpu.made_current(index):
            launch(*operands)

    return guarded


def _check_device(op: Operation, x: torch.Tensor) -> None:
    simulated = simulation.current()
    if simulated and not x.is_cpu:
        raise ValueError(f"{op.name}: the simulator takes CPU tensors; use x.cpu()")
    if not (simulated or x.is_cuda):
        raise ValueError(
            f"{op.name}: x is on {x.device}, and kernels need a GPU; use x.cuda(), "
            "or call inside `with abreast.simulate():`"
        )
    arch = simulated.arch if simulated else gpu.architecture(x.get_device())
    arch.require(REFERENCE_DTYPES[x.dtype])
