from typing import Any

import torch

from ...reference.softmax import OPERATION
from ...triton_impl.sizes import Chunking, vector_size
from .. import plan
from ..dispatch import call
from ..plan import Plan, Problem, Team


def softmax(x: torch.Tensor, *, backend: str = "triton") -> torch.Tensor:
    """Softmax along the last dimension. -inf masks an entry; rows may have gaps between them."""
    return call(OPERATION, backend, (x,))


def cupy_peer(x: Any) -> Any:
    from cupyx.scipy import special

    return special.softmax(x, axis=-1)


def torch_peer(x: torch.Tensor) -> torch.Tensor:
    return torch.softmax(x, dim=-1)


TEAM_MAX_WIDTH = 16384  # 512 threads of 32 elements
PARTNER_THREADS = 128
PARTNER_ELEMENTS = 64  # to a thread
CHUNK_THREADS = 256

KERNELS = [
    *plan.for_each_dtype("softmax_plain"),
    *plan.for_each_dtype("softmax_staged"),
    *(kernel for packs in (1, 2, 4, 8) for kernel in plan.for_each_dtype("softmax_team", packs)),
    *(
        plan.instantiate("softmax_partners", dtype, PARTNER_ELEMENTS // vector_size(dtype.itemsize))
        for dtype in plan.C_TYPES
    ),
    *plan.for_each_dtype("softmax_chunks_gather"),
    *plan.for_each_dtype("softmax_chunks_apply"),
]

plain = plan.block_per_row("softmax_plain")


def switch_widths(itemsize: int) -> dict[str, tuple[int, ...]]:
    """For each version, the widest row of each strategy that does not depend on the GPU's size."""
    return {"plain": (), "tuned": (*plan.narrow_switch_widths(itemsize, passes=2), TEAM_MAX_WIDTH)}


def tuned(problem: Problem, *, packs: int | None = None) -> Plan:
    if plan.suits_staging(problem):
        return plan.single(plan.staged("softmax_staged", problem))
    if problem.width <= TEAM_MAX_WIDTH:
        team = Team.of(problem, packs, largest=512, passes=2)
        return plan.single(team.step("softmax_team", problem))

    cut = Chunking.of(problem.width, PARTNER_THREADS * PARTNER_ELEMENTS)
    if cut.can_be_partners(problem.multiprocessors):
        kernel = problem.kernel("softmax_partners", PARTNER_ELEMENTS // problem.pack_size)
        step = plan.chunks(kernel, problem, cut, PARTNER_THREADS, "x", "scratch", "out")
        return Plan((step,), scratch_floats=2 * step.blocks, zeroes_scratch=True)

    cut = Chunking.for_two_passes(problem.width)
    gather, apply = (
        plan.chunks(problem.kernel(kernel), problem, cut, CHUNK_THREADS, "x", "scratch", *out)
        for kernel, *out in (["softmax_chunks_gather"], ["softmax_chunks_apply", "out"])
    )
    return Plan((gather, apply), scratch_floats=2 * gather.blocks)
