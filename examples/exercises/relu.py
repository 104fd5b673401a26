"""An exercise's solution: abreast run relu.py n=1500"""

import torch
import triton
import triton.language as tl


@triton.jit
def relu_kernel(x_ptr, out_ptr, n, BLOCK: tl.constexpr):
    offsets = tl.program_id(0) * BLOCK + tl.arange(0, BLOCK)
    mask = offsets < n
    x = tl.load(x_ptr + offsets, mask=mask)
    tl.store(out_ptr + offsets, tl.maximum(x, 0.0), mask=mask)


def run(n: int = 1024) -> bool:
    x = torch.randn(n, device="cuda")
    out = torch.empty_like(x)
    relu_kernel[(triton.cdiv(n, 256),)](x, out, n, BLOCK=256)
    return torch.allclose(out, torch.relu(x))
