"""The built-in ways to run an operation, each as a launcher that fills in `out`."""

import inspect
from collections.abc import Callable
from dataclasses import dataclass
from functools import cache, lru_cache
from importlib import import_module
from types import ModuleType

import torch

from ..reference.dtypes import DType
from ..reference.operation import Operation
from ..triton_impl.sizes import next_power_of_2
from . import cuda_runners, triton_driver
from .launch import MAX_THREADS
from .plan import Problem
from .tensors import REFERENCE_DTYPES

# (*tensors, out, *scalars, **launch parameters)
Launcher = Callable[..., None]


@dataclass(frozen=True)
class Backend:
    runtime: str  # "triton", "cuda" or "cupy"
    version: str  # "tuned" or "plain"
    description: str


BACKENDS = {
    "triton": Backend("triton", "tuned", "tuned Triton kernels"),
    "cuda": Backend("cuda", "tuned", "tuned CUDA kernels, through the torch extension"),
    "triton:plain": Backend("triton", "plain", "textbook Triton kernels"),
    "cuda:plain": Backend("cuda", "plain", "textbook CUDA kernels"),
    "cupy": Backend("cupy", "tuned", "tuned CUDA kernels, through NVRTC and CuPy"),
}

# Launch parameters are powers of two up to these.
_PARAMETER_LIMITS = {
    "triton": {"block": 2**16, "rows": 1024, "warps": 32},
    "cuda": {"block": MAX_THREADS, "packs": 8},
}


def op_bindings(op: Operation) -> ModuleType:
    return import_module(f".ops.{op.name}", __package__)


def _module(op: Operation, backend: Backend) -> ModuleType:
    if backend.runtime == "triton":
        return import_module(f"..triton_impl.{op.name}", __package__)
    return op_bindings(op)


@cache
def find_launcher(op: Operation, name: str) -> Launcher:
    backend = BACKENDS[name]
    function: Launcher = getattr(_module(op, backend), backend.version)
    if backend.runtime == "triton":
        triton_driver.require_compiler()
        return function

    planner = lru_cache(maxsize=1024)(getattr(op_bindings(op), backend.version))
    names = (*op.tensors, "out", *op.scalars)

    def launch(x: torch.Tensor, *rest: torch.Tensor | float, **parameters: int) -> None:
        rows, width, stride = (*x.shape, x.stride(0)) if op.on_rows else (1, x.numel(), x.numel())
        problem = Problem(REFERENCE_DTYPES[x.dtype], rows, width, stride, x.data_ptr() % 16 == 0)
        plan = planner(problem, **parameters)
        operands = dict(zip(names, (x, *rest), strict=True))
        cuda_runners.follow(plan, operands, x.device, backend.runtime)

    return launch


def launch_parameters(op: Operation, name: str) -> list[str]:
    backend = BACKENDS[name]
    signature = inspect.signature(getattr(_module(op, backend), backend.version))
    return [p.name for p in signature.parameters.values() if p.kind == p.KEYWORD_ONLY]


def check_parameters(op: Operation, name: str, parameters: dict[str, int]) -> None:
    known = launch_parameters(op, name)
    limits = _PARAMETER_LIMITS["triton" if BACKENDS[name].runtime == "triton" else "cuda"]
    for parameter, value in parameters.items():
        if parameter not in known:
            offer = f"it has {' and '.join(known)}" if known else "it has none"
            raise ValueError(f"{name} {op.name} has no launch parameter '{parameter}': {offer}")
        if value != next_power_of_2(value) or value > limits[parameter]:
            limit = limits[parameter]
            raise ValueError(f"{parameter} must be a power of two up to {limit}, not {value}")


def switch_widths(op: Operation, name: str, dtype: DType) -> tuple[int, ...]:
    """The row widths past which this back end changes strategy."""
    backend = BACKENDS[name]
    declared = getattr(_module(op, backend), "switch_widths", None)
    return tuple(declared(dtype.itemsize)[backend.version]) if declared else ()
