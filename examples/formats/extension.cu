// A torch extension: abreast check relu -i extension.cu

#include <c10/cuda/CUDAStream.h>
#include <torch/extension.h>

template <typename scalar_t>
__global__ void clip_below(const scalar_t* x, scalar_t* out, int64_t n) {
    const int64_t i = int64_t(blockIdx.x) * blockDim.x + threadIdx.x;
    if (i < n) out[i] = x[i] < scalar_t(0) ? scalar_t(0) : x[i];
}

torch::Tensor relu(torch::Tensor x) {
    auto out = torch::empty_like(x);
    if (x.numel() == 0) return out;
    AT_DISPATCH_FLOATING_TYPES_AND_HALF(x.scalar_type(), "relu", [&] {
        clip_below<scalar_t><<<(x.numel() + 255) / 256, 256, 0, c10::cuda::getCurrentCUDAStream()>>>(
            x.data_ptr<scalar_t>(), out.data_ptr<scalar_t>(), x.numel());
    });
    return out;
}

PYBIND11_MODULE(TORCH_EXTENSION_NAME, module) { module.def("relu", &relu); }
