// Three right ways to compute relu, of which two treat memory badly.

__device__ float relu(float x) { return x < 0.0f ? 0.0f : x; }

// A warp's 32 floats are adjacent: 4 sectors.
__global__ void coalesced(const float* x, float* out, int n) {
    const int i = blockIdx.x * blockDim.x + threadIdx.x;
    if (i < n) out[i] = relu(x[i]);
}

// A thread walks 8 elements of its own, so a warp's 32 floats lie in 32 sectors.
__global__ void strided(const float* x, float* out, int n) {
    const int first = (blockIdx.x * blockDim.x + threadIdx.x) * 8;
    for (int i = first; i < min(first + 8, n); ++i) out[i] = relu(x[i]);
}

// Each warp parks its values in a column of a tile, whose 32 floats are all in one bank.
__global__ void conflicting(const float* x, float* out, int n) {
    __shared__ float tile[32][32];
    const int lane = threadIdx.x % 32, warp = threadIdx.x / 32;
    const int i = blockIdx.x * 1024 + threadIdx.x;
    tile[lane][warp] = i < n ? x[i] : 0.0f;
    __syncthreads();
    if (i < n) out[i] = relu(tile[lane][warp]);
}
