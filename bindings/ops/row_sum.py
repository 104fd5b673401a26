from typing import Any

import torch

from ...reference.row_sum import OPERATION
from ...triton_impl.sizes import Chunking, ceil_div
from .. import plan
from ..dispatch import call
from ..plan import Plan, Problem, Step, Team


def row_sum(x: torch.Tensor, *, backend: str = "triton") -> torch.Tensor:
    """The sum along the last dimension, as float32. Rows may have gaps between them."""
    return call(OPERATION, backend, (x,))


def cupy_peer(x: Any) -> Any:
    return x.sum(axis=-1, dtype="float32")


def torch_peer(x: torch.Tensor) -> torch.Tensor:
    return torch.sum(x, dim=-1, dtype=torch.float32)


TEAM_MAX_BYTES = 64 * 1024  # what 1024 threads load in one round
CHUNK_THREADS = 256
CHUNK_BYTES = 16 * 1024

KERNELS = [
    *plan.for_each_dtype("row_sum_plain"),
    *plan.for_each_dtype("row_sum_staged"),
    *(kernel for packs in (1, 2, 4) for kernel in plan.for_each_dtype("row_sum_team", packs)),
    *plan.for_each_dtype("row_sum_chunks"),
    "row_sum_partials",
]

plain = plan.block_per_row("row_sum_plain")


def switch_widths(itemsize: int) -> dict[str, tuple[int, ...]]:
    """For each version, the widest row of each strategy but the last."""
    return {
        "plain": (),
        "tuned": (*plan.narrow_switch_widths(itemsize, passes=1), TEAM_MAX_BYTES // itemsize),
    }


def tuned(problem: Problem, *, packs: int | None = None) -> Plan:
    if plan.suits_staging(problem):
        return plan.single(plan.staged("row_sum_staged", problem))
    if problem.row_bytes <= TEAM_MAX_BYTES:
        team = Team.of(problem, packs, largest=1024, passes=1)
        in_rounds = team._replace(packs=min(team.packs, 4))
        return plan.single(in_rounds.step("row_sum_team", problem))

    cut = Chunking.of(problem.width, CHUNK_BYTES // problem.dtype.itemsize)
    first = plan.chunks(
        problem.kernel("row_sum_chunks"), problem, cut, CHUNK_THREADS, "x", "scratch"
    )
    grid = plan.team_grid(problem.rows, min(plan.WARP * ceil_div(cut.per_row, 4 * plan.WARP), 1024))
    arguments = ("scratch", "out", problem.rows, cut.per_row)
    second = Step("row_sum_partials", *grid, arguments, overlaps=True)
    return Plan((first, second), scratch_floats=first.blocks)
