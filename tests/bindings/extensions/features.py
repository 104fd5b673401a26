"""One extension with all that extensions commonly do, since each costs a build."""

import torch
from torch.utils.cpp_extension import load_inline

DEVICE = """
#include <ATen/cuda/CUDAContext.h>
#include <c10/cuda/CUDAGuard.h>

namespace {

__constant__ float factor;

template <typename T>
using Matrix = torch::PackedTensorAccessor32<T, 2, torch::RestrictPtrTraits>;

template <typename T>
__global__ void scale_rows(Matrix<T> x, Matrix<T> out) {
    for (int column = threadIdx.x; column < x.size(1); column += blockDim.x)
        out[blockIdx.x][column] = x[blockIdx.x][column] * T(factor);
}

__global__ void clip(const float* x, float* out, int n) {
    const int i = blockIdx.x * blockDim.x + threadIdx.x;
    if (i < n) out[i] = x[i] < 0 ? 0 : x[i];
}

}  // namespace

torch::Tensor scaled(torch::Tensor x, double by) {
    TORCH_CHECK(x.device().type() == at::DeviceType::CUDA, "x must be on the GPU");
    const at::cuda::CUDAGuard guard(x.device());
    const cudaStream_t stream = at::cuda::getCurrentCUDAStream();
    const float value = by;
    C10_CUDA_CHECK(cudaMemcpyToSymbol(factor, &value, sizeof value));
    auto out = torch::empty(x.sizes(), x.options());
    AT_DISPATCH_FLOATING_TYPES_AND_HALF(x.scalar_type(), "scaled", [&] {
        scale_rows<scalar_t><<<x.size(0), at::cuda::warp_size(), 0, stream>>>(
            x.packed_accessor32<scalar_t, 2, torch::RestrictPtrTraits>(),
            out.packed_accessor32<scalar_t, 2, torch::RestrictPtrTraits>());
    });
    return out;
}

void clip_into(torch::Tensor x, torch::Tensor out) {
    clip<<<x.numel() / 64 + 1, 64, 0, at::cuda::getCurrentCUDAStream()>>>(
        x.data_ptr<float>(), out.data_ptr<float>(), x.numel());
}

torch::Tensor clipped(torch::Tensor x, bool moves, int64_t spare) {
    auto out = torch::empty({x.numel() + spare});
    if (moves) out = spare ? torch::empty({x.numel() + spare}, x.options()) : out.to(torch::kCUDA);
    clip_into(x.contiguous(), out);
    return out;
}

std::vector<torch::Tensor> with_operators(torch::Tensor x) {
    auto sums = torch::empty({0}, x.options());
    sums.resize_({x.size(0)}).copy_(torch::matmul(x, x.t()).sum(1) + 1);
    return {sums, sums.cpu(), x.mul_(sums[0].item<float>() > 0 ? 2 : 3)};
}
"""
HOST = """
torch::Tensor scaled(torch::Tensor x, double by);
void clip_into(torch::Tensor x, torch::Tensor out);
torch::Tensor clipped(torch::Tensor x, bool moves, int64_t spare);
std::vector<torch::Tensor> with_operators(torch::Tensor x);

TORCH_LIBRARY(features, m) { m.def("clipped(Tensor x, bool moves, int spare) -> Tensor"); }
TORCH_LIBRARY_IMPL(features, CUDA, m) { m.impl("clipped", clipped); }
"""
FUNCTIONS = ["scaled", "clip_into", "clipped", "with_operators"]
FLAGS = ["-O3", "-gencode arch=compute_90,code=compute_90"]
module = load_inline("features", HOST, DEVICE, functions=FUNCTIONS, extra_cuda_cflags=FLAGS)
fills_its_argument = module.clip_into


def reference(x):
    return 2 * x


def inputs(shape, dtype):
    return (torch.randn(shape[::-1], dtype=dtype).T,)


NAME, SHAPES, DTYPES = "doubled", [(3, 37)], ["float32", "float16"]


def doubled(x):
    return module.scaled(x, 2)


def doubled_on_the_cpu(x):
    return module.scaled(x.cpu(), 2)


def relu(x):
    sums, on_cpu, same = module.with_operators(ones := torch.ones(2, 3, device="cuda"))
    assert (sums.is_cuda, on_cpu.is_cuda, same is ones) == (True, False, True)
    assert (sums.tolist(), on_cpu.tolist(), ones.sum().item()) == ([7, 7], [7, 7], 12)
    return module.clipped(x, True, 0)


def as_an_operator(x):
    return torch.ops.features.clipped(x, True, 0)


def left_on_the_cpu(x):
    return module.clipped(x, False, 0)


def overrunning(x):
    return torch.ops.features.clipped(x, True, -1)


def unwritten(x):
    return torch.ops.features.clipped(x, True, 1)[1:]
