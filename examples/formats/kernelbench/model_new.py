import torch
import triton
import triton.language as tl
from torch import nn


@triton.jit
def gate_kernel(x_ptr, gain_ptr, out_ptr, features, BLOCK: tl.constexpr):
    columns = tl.program_id(0) * BLOCK + tl.arange(0, BLOCK)
    offsets, mask = tl.program_id(1).to(tl.int64) * features + columns, columns < features
    product = tl.load(x_ptr + offsets, mask=mask) * tl.load(gain_ptr + columns, mask=mask)
    tl.store(out_ptr + offsets, tl.sigmoid(product), mask=mask)


class ModelNew(nn.Module):
    def __init__(self, features: int) -> None:
        super().__init__()
        self.gain = nn.Parameter(torch.ones(features))

    def forward(self, x: torch.Tensor) -> torch.Tensor:
        out, (rows, features) = torch.empty_like(x), x.shape
        gate_kernel[triton.cdiv(features, 1024), rows](x, self.gain, out, features, BLOCK=1024)
        return out
