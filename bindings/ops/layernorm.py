import torch

from ...reference.layernorm import OPERATION
from ..dispatch.call import call
from ..launch.plan import Plan
from ..launch.problem import ProblemShape, for_each_dtype
from ..launch.row_plans import Block, RowTransform, block_per_row


def layernorm(
    x: torch.Tensor,
    weight: torch.Tensor,
    bias: torch.Tensor,
    eps: float = 1e-5,
    *,
    backend: str = "triton",
) -> torch.Tensor:
    """`(x - mean) * rsqrt(variance + eps) * weight + bias` along the last dimension.

    It stays accurate when a row's mean dwarfs its spread. Rows may have gaps between them.
    """
    return call(OPERATION, backend, (x, weight, bias), (eps,))


def torch_peer(
    x: torch.Tensor, weight: torch.Tensor, bias: torch.Tensor, eps: float
) -> torch.Tensor:
    return torch.nn.functional.layer_norm(x, weight.shape, weight, bias, eps)


# In either dtype, each of a partner's threads holds 32 elements.
_STRATEGIES = RowTransform(
    name="layernorm",
    partners={4: (Block(threads=256, packs=8),), 2: (Block(threads=256, packs=4),)},
    has_aligned_team=True,
)

KERNELS = [*for_each_dtype("layernorm_plain"), *_STRATEGIES.kernels]
switch_widths = {"tuned": _STRATEGIES.switch_widths}


def plain(problem: ProblemShape) -> Plan:
    return block_per_row("layernorm_plain", problem).with_more("weight", "bias", "eps")


def tuned(problem: ProblemShape, *, packs: int | None = None) -> Plan:
    plan = _STRATEGIES.plan(problem, packs=packs)
    return plan.with_more("weight", "bias", "eps", 1 / problem.sizes["w"])
