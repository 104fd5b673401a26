"""A row sum with a race. The simulator's threads run in lockstep, so its values are right."""

import torch

import abreast

DTYPES = ["float32"]

kernel = abreast.cuda_kernel(
    """
__global__ void row_sum(const float* x, float* out, int width, long long stride) {
    __shared__ float sums[64];
    float sum = 0;
    for (int i = threadIdx.x; i < width; i += 64) sum += x[blockIdx.x * stride + i];
    sums[threadIdx.x] = sum;
    // __syncthreads() belongs here.
    if (threadIdx.x == 0) {
        for (int i = 1; i < 64; ++i) sum += sums[i];
        out[blockIdx.x] = sum;
    }
}""",
    "row_sum",
)


def row_sum(x: torch.Tensor) -> torch.Tensor:
    out = torch.empty(len(x), dtype=torch.float32, device=x.device)
    if len(x):
        kernel[len(x), 64](x, out, x.shape[1], x.stride(0))
    return out
