import torch

from ...reference.softmax import OPERATION
from ...triton_impl.sizes import ceil_div, next_power_of_2
from .. import plan
from ..dispatch import call
from ..plan import Plan, Problem


def softmax(x: torch.Tensor, *, backend: str = "triton") -> torch.Tensor:
    """Softmax along the last dimension. -inf masks an entry; rows may have gaps between them."""
    return call(OPERATION, backend, (x,))


def torch_peer(x: torch.Tensor) -> torch.Tensor:
    return torch.softmax(x, dim=-1)


KERNELS = [
    *plan.for_each_dtype("softmax_plain"),
    *plan.for_each_dtype("softmax_staged"),
    *(kernel for packs in (1, 2, 4, 8) for kernel in plan.for_each_dtype("softmax_team", packs)),
    *plan.for_each_dtype("softmax_chunks_gather"),
    *plan.for_each_dtype("softmax_chunks_apply"),
]

plain = plan.block_per_row("softmax_plain")
switch_widths = plan.row_switch_widths


def tuned(problem: Problem, *, packs: int = plan.PACKS_PER_THREAD) -> Plan:
    if plan.suits_staging(problem):
        return plan.single(plan.staged("softmax_staged", problem))
    if problem.row_bytes <= plan.ONE_BLOCK_MAX_BYTES:
        # Two blocks of 512 share a multiprocessor, so one computes while the other loads.
        fits_512 = problem.row_bytes <= plan.ONE_BLOCK_MAX_BYTES // 2
        size = plan.team_size(problem, packs, largest=512 if fits_512 else 1024)
        held = next_power_of_2(ceil_div(problem.width // problem.pack_size, size))
        return plan.single(plan.teams(problem.kernel("softmax_team", held), problem, size))
    chunks = plan.Chunks.of(problem)
    gather = chunks.step("softmax_chunks_gather", "x", "scratch")
    apply = chunks.step("softmax_chunks_apply", "x", "scratch", "out")
    return Plan((gather, apply), scratch_floats=2 * chunks.blocks)
