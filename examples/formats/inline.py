"""C++ that torch builds on import: abreast check relu -i inline.py"""

import torch
from torch.utils.cpp_extension import load_inline

SOURCE = """
#include <c10/cuda/CUDAStream.h>

__global__ void clip_below(const float* x, float* out, int64_t n) {
    const int64_t i = int64_t(blockIdx.x) * blockDim.x + threadIdx.x;
    if (i < n) out[i] = x[i] < 0 ? 0 : x[i];
}

torch::Tensor launch(torch::Tensor x) {
    auto out = torch::empty_like(x);
    if (x.numel() == 0) return out;
    clip_below<<<(x.numel() + 255) / 256, 256, 0, c10::cuda::getCurrentCUDAStream()>>>(
        x.data_ptr<float>(), out.data_ptr<float>(), x.numel());
    return out;
}"""

extension = load_inline("clip", "torch::Tensor launch(torch::Tensor);", SOURCE, functions="launch")


def relu(x: torch.Tensor) -> torch.Tensor:
    return extension.launch(x)
