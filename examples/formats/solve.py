"""LeetGPU's form, which sums one row: abreast check row_sum -i solve.py"""

import torch
import triton
import triton.language as tl


@triton.jit
def add_up(values_ptr, total_ptr, n, BLOCK: tl.constexpr):
    offsets = tl.program_id(0) * BLOCK + tl.arange(0, BLOCK)
    tl.atomic_add(total_ptr, tl.sum(tl.load(values_ptr + offsets, mask=offsets < n, other=0.0)))


def solve(values: torch.Tensor, total: torch.Tensor, N: int) -> None:
    add_up[(triton.cdiv(N, 1024),)](values, total, N, BLOCK=1024)
