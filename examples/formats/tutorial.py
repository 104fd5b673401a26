"""Written for a GPU, with a demonstration at the top level: abreast check add -i tutorial.py"""

import torch
import triton
import triton.language as tl

DEVICE = triton.runtime.driver.active.get_active_torch_device()


@triton.jit
def sum_of_two(a_ptr, b_ptr, total_ptr, count, TILE: tl.constexpr):
    where = tl.program_id(0) * TILE + tl.arange(0, TILE)
    inside = where < count
    a, b = tl.load(a_ptr + where, inside), tl.load(b_ptr + where, inside)
    tl.store(total_ptr + where, a + b, inside)


def add(a: torch.Tensor, b: torch.Tensor) -> torch.Tensor:
    assert a.is_cuda
    assert a.device == b.device == DEVICE
    total = torch.empty(a.shape, dtype=a.dtype, device="cuda")
    sum_of_two[(triton.cdiv(a.numel(), 512),)](a, b, total, a.numel(), TILE=512)
    return total


ones = torch.ones(1000).cuda()
twos = add(ones, ones)
torch.cuda.synchronize()
assert twos.cpu().eq(2).all()
