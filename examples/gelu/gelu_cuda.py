import torch

import abreast

DTYPES = ["float32"]
SOURCE = """
__global__ void gelu(const float* x, float* out, long long n) {
    const long long i = 256LL * blockIdx.x + threadIdx.x;
    if (i < n) out[i] = x[i] * normcdff(x[i]);
}"""

kernel = abreast.cuda_kernel(SOURCE, "gelu")


def gelu(x: torch.Tensor) -> torch.Tensor:
    out = torch.empty_like(x)
    kernel[(x.numel() + 255) // 256, 256](x, out, x.numel())
    return out
