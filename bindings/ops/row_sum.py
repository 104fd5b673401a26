import torch

from ...reference.dtypes import FLOAT32
from ...reference.row_sum import OPERATION
from .. import plan
from ..dispatch import call
from ..plan import Plan, Problem, Step


def row_sum(x: torch.Tensor, *, backend: str = "triton") -> torch.Tensor:
    """The sum along the last dimension, as float32. Rows may have gaps between them."""
    return call(OPERATION, backend, (x,))


def torch_peer(x: torch.Tensor) -> torch.Tensor:
    return torch.sum(x, dim=-1, dtype=torch.float32)


KERNELS = [
    kernel
    for name in ("row_sum_plain", "row_sum_staged", "row_sum_team", "row_sum_chunks")
    for kernel in plan.for_each_dtype(name)
]

plain = plan.block_per_row("row_sum_plain")
switch_widths = plan.row_switch_widths


def tuned(problem: Problem, *, packs: int = plan.PACKS_PER_THREAD) -> Plan:
    if plan.suits_staging(problem):
        return plan.single(plan.staged("row_sum_staged", problem))
    if problem.row_bytes <= plan.ONE_BLOCK_MAX_BYTES:
        return plan.single(_teams(problem, packs, "x"))
    chunks = plan.Chunks.of(problem)
    partials = Problem(FLOAT32, problem.rows, chunks.per_row, chunks.per_row)
    steps = chunks.step("row_sum_chunks", "x", "scratch"), _teams(partials, packs, "scratch")
    return Plan(steps, scratch_floats=chunks.blocks)


def _teams(problem: Problem, packs: int, source: str) -> Step:
    size = plan.team_size(problem, packs, largest=256)
    return plan.teams(problem.kernel("row_sum_team"), problem, size, source)
