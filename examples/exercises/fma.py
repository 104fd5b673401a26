"""An exercise's solution: abreast run fma.py n=1500 a=2.0 b=-1.0"""

import torch
import triton
import triton.language as tl


@triton.jit
def fma_kernel(x_ptr, y_ptr, out_ptr, a, b, n, BLOCK: tl.constexpr):
    offsets = tl.program_id(0) * BLOCK + tl.arange(0, BLOCK)
    mask = offsets < n
    x = tl.load(x_ptr + offsets, mask=mask)
    y = tl.load(y_ptr + offsets, mask=mask)
    tl.store(out_ptr + offsets, a * x + b * y, mask=mask)


def run(n: int = 1024, a: float = 2.0, b: float = -1.0) -> bool:
    x, y = torch.randn(n, device="cuda"), torch.randn(n, device="cuda")
    out = torch.empty_like(x)
    fma_kernel[(triton.cdiv(n, 256),)](x, y, out, a, b, n, BLOCK=256)
    return torch.allclose(out, a * x + b * y, atol=1e-5)
