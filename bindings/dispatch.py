"""What every public function does: check the inputs, allocate the output, call a launcher."""

import contextlib
from collections.abc import Mapping, Sequence
from contextlib import AbstractContextManager
from types import MappingProxyType

import torch

from ..reference.operation import Operation
from . import contract, gpu, simulation
from .backends import BACKENDS, find_launcher
from .launch import MAX_GRID
from .tensors import REFERENCE_DTYPES, to_numpy, to_torch

MAX_ROWS = (MAX_GRID[0] + 1) // 2  # at one go, since a kernel may use a block per row


def call(
    op: Operation,
    backend: str,
    tensors: Sequence[torch.Tensor],
    scalars: Sequence[float] = (),
    parameters: Mapping[str, int] = MappingProxyType({}),
) -> torch.Tensor:
    if backend != "numpy" and backend not in BACKENDS:
        raise ValueError(f"unknown backend {backend!r}: choose from {', '.join(BACKENDS)}, numpy")
    contract.check_tensors(op, tensors)
    scalars = contract.as_floats(op, scalars)
    x = tensors[0]
    if op.reduces:
        out = torch.empty(x.shape[:-1], dtype=torch.float32, device=x.device)
    else:
        out = torch.empty_like(x, memory_format=torch.contiguous_format)
    if out.numel() == 0:
        return out
    if op.on_rows:
        tensors = (contract.as_matrix(op, x),)

    if backend == "numpy":
        exact = op.evaluate([to_numpy(tensor) for tensor in tensors], scalars)
        return out.copy_(to_torch(REFERENCE_DTYPES[out.dtype].round(exact)).view(out.shape))

    launcher = find_launcher(op, backend)
    with _on_device(op, x):
        if op.on_rows and tensors[0].shape[0] > MAX_ROWS:
            out_rows = out.view(tensors[0].shape[0], -1)
            for first in range(0, len(out_rows), MAX_ROWS):
                rows = slice(first, first + MAX_ROWS)
                launcher(tensors[0][rows], out_rows[rows], *scalars, **parameters)
        else:
            launcher(*tensors, out, *scalars, **parameters)
    return out


def _on_device(op: Operation, x: torch.Tensor) -> AbstractContextManager[object]:
    dtype = REFERENCE_DTYPES[x.dtype]
    if simulated := simulation.current():
        if not x.is_cpu:
            raise ValueError(f"{op.name}: the simulator takes CPU tensors; use x.cpu()")
        simulated.arch.require(dtype)
        return contextlib.nullcontext()
    if not x.is_cuda:
        raise ValueError(
            f"{op.name}: x is on {x.device}, and kernels need a GPU; use x.cuda(), "
            "or call inside `with abreast.simulate():`"
        )
    gpu.architecture(x.get_device()).require(dtype)
    return gpu.made_current(x.get_device())
