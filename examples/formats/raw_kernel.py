"""CuPy's arrays in and out: abreast check fma -i raw_kernel.py"""

import cupy as cp

SOURCE = """
extern "C"
__global__ void mix(const float* x, const float* y, float* out, float a, float b, int n) {
    const int i = blockIdx.x * blockDim.x + threadIdx.x;
    if (i < n) out[i] = a * x[i] + b * y[i];
}"""

mix = cp.RawKernel(SOURCE, "mix")


def fma(x: cp.ndarray, y: cp.ndarray, a: float, b: float) -> cp.ndarray:
    out = cp.empty_like(x)
    if x.size:
        mix(((x.size + 255) // 256,), (256,), (x, y, out, cp.float32(a), cp.float32(b), x.size))
    return out
