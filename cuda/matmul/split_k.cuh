// A small result with a long k has too few tiles to fill the GPU, so k is split among blocks. Each
// split writes a whole result in float32, and a second kernel adds them. Atomic additions would
// save that kernel, but their order, and so the last bits, would change from run to run.
#pragma once

#include "../common/dependent_launch.cuh"
#include "panels.cuh"
#include "quads.cuh"

namespace split_k {

constexpr int kThreads = 256;

// Two lanes transpose a 2x2 matrix, of which each holds a row.
__device__ inline void trade(float& first, float& second, int lane_bit) {
    const bool is_upper = threadIdx.x & lane_bit;
    const float got = __shfl_xor_sync(0xffffffff, is_upper ? first : second, lane_bit);
    first = is_upper ? got : first;
    second = is_upper ? second : got;
}

// As store_fragments, for rows of whole quads. There, a store touches 32 bytes of each of 8 rows,
// and is 8 requests to the L2. Here lanes first trade, so that it fills 4 cache lines.
template <int kSums>
__device__ void store_lines(Matrix<float> out, const float (&sums)[kSums], int spare) {
    const int lane = threadIdx.x % 32;
    out = out.from(lane / 8 * 2, (lane & 4) * 4 + (lane & 1) * 8 + (lane & 2) * 2);
    const int rows = at_most(kFragmentRows, out.rows), columns = at_most(2 * kSums, out.columns);
#pragma unroll
    for (int top = 0; top < kFragmentRows; top += 8) {
#pragma unroll
        for (int column = 0; column < 2 * kSums; column += 32) {
            Quad<float> quads[2];
#pragma unroll
            for (int i = 0; i < 8; ++i) {
                quads[i / 4].values[i % 4] = sums[column / 2 + top / 4 + i / 2 * 4 + i % 2];
            }
#pragma unroll
            for (int i = 0; i < 4; ++i) {
                trade(quads[i / 2].values[i % 2], quads[i / 2].values[i % 2 + 2], 1);
            }
#pragma unroll
            for (int i = 0; i < 4; ++i) trade(quads[0].values[i], quads[1].values[i], 4);
#pragma unroll
            for (int i = 0; i < 2; ++i) {
                if (top + i < rows && column >= spare && column < columns) {
                    *reinterpret_cast<Quad<float>*>(&out(top + i, column)) = quads[i];
                }
            }
        }
    }
}

// A column of threads takes four of the `count` elements, and shares out the splits.
template <typename T>
__device__ void add_splits(const float* partials, T* out, int64 count, int splits) {
    __shared__ Quad<float> shares[kThreads];
    const int64 first = (int64(blockIdx.x) * blockDim.x + threadIdx.x) * 4;
    const int length = at_most(4, count - first);
    let_next_kernel_start();
    await_previous_kernel();

    Quad<float> sum = {};
    const auto add = [&](Quad<float> quad) {
#pragma unroll
        for (int i = 0; i < 4; ++i) sum.values[i] += quad.values[i];
    };
    if (length == 4 && count % 4 == 0) {
#pragma unroll 4
        for (int split = threadIdx.y; split < splits; split += blockDim.y) {
            add(*reinterpret_cast<const Quad<float>*>(partials + split * count + first));
        }
    } else {
        for (int split = threadIdx.y; split < splits; split += blockDim.y) {
#pragma unroll
            for (int i = 0; i < 4; ++i) {
                if (i < length) sum.values[i] += partials[split * count + first + i];
            }
        }
    }

    shares[threadIdx.y * blockDim.x + threadIdx.x] = sum;
    __syncthreads();
    if (threadIdx.y > 0) return;
    for (int y = 1; y < blockDim.y; ++y) add(shares[y * blockDim.x + threadIdx.x]);
    store_quad(out + first, sum.values, length);
}

}  // namespace split_k
