from collections.abc import Callable
from functools import partial
from typing import Any

import torch

from ...reference.transpose import OPERATION
from ...triton_impl.common.sizes import ceil_div
from ..dispatch.call import call
from ..launch.config import LaunchConfig
from ..launch.plan import KernelLaunch, Plan, single
from ..launch.problem import ProblemShape, for_each_dtype


def transpose(x: torch.Tensor, *, backend: str = "triton") -> torch.Tensor:
    """A contiguous [width, rows] copy of x, which is [rows, width] with any row stride."""
    return call(OPERATION, backend, (x,))


def backward(
    forward: Callable[..., torch.Tensor], skipped: frozenset[str], d_out: torch.Tensor
) -> torch.Tensor:
    return forward(d_out)


def cupy_peer(x: Any) -> Any:
    return x.T.copy()


def torch_peer(x: torch.Tensor) -> torch.Tensor:
    """`contiguous()` would not copy a single row or column."""
    return x.t().clone(memory_format=torch.contiguous_format)


# As in cuda/transpose/.
_SIDE, _WARPS = 32, 8
_LANES, _TEAMS = 16, 16

_STEPS = ("transpose_plain", "transpose_tiled", "transpose_padded")

KERNELS = [kernel for name in (*_STEPS, "transpose_packed") for kernel in for_each_dtype(name)]


def _block_per_tile(kernel: str, side: int, block: tuple[int, int], problem: ProblemShape) -> Plan:
    rows, width = problem.sizes["r"], problem.sizes["w"]
    config = LaunchConfig(ceil_div(rows, side) * ceil_div(width, side), block)
    arguments = ("x", "out", rows, width, problem.strides["x"][0])
    return single(KernelLaunch(problem.kernel(kernel), config, arguments))


plain, tiled, padded = (partial(_block_per_tile, step, _SIDE, (_SIDE, _WARPS)) for step in _STEPS)


def tuned(problem: ProblemShape) -> Plan:
    side = _LANES * problem.pack_size
    return _block_per_tile("transpose_packed", side, (_LANES, _TEAMS), problem)
