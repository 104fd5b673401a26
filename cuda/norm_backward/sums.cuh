// The sums of a norm's backward: along a row, and down the columns. Each has a fixed order.
#pragma once

#include "../common/dependent_launch.cuh"
#include "ring.cuh"

namespace norm_backward {

constexpr int kMaxThreads = 512;

// Sums a few numbers across a team. Here a block may have several teams of several warps each. Two
// meeting places take turns, so a fast warp cannot overwrite what a slow one has yet to read.
struct TeamSums {
    int turn = 0;

    template <int kCount>
    __device__ void operator()(float (&values)[kCount]) {
        struct alignas(sizeof values) Sums {
            float values[kCount];
        };
        __shared__ Sums places[2][kMaxThreads / kWarpSize];
        if (blockDim.x < kWarpSize) return warp_reduce_each<Sum>(values, blockDim.x / 2, 1);
#pragma unroll
        for (float& value : values) value = warp_reduce<Sum>(value);
        if (blockDim.x == kWarpSize) return;

        const unsigned warps = blockDim.x / kWarpSize;
        auto* ours = places[turn ^= 1] + threadIdx.y * warps;
        Sums own;
        memcpy(&own, values, sizeof own);
        if (threadIdx.x % kWarpSize == 0) ours[threadIdx.x / kWarpSize] = own;
        __syncthreads();
        // Each group of lanes that is as large as the team has warps adds up the same numbers.
        const unsigned lanes = 2u << (31 - __clz(warps - 1)), warp = threadIdx.x & (lanes - 1);
        own = warp < warps ? ours[warp] : Sums{};
        memcpy(values, &own, sizeof own);
        warp_reduce_each<Sum>(values, lanes / 2, 1);
    }
};

// A running sum, in registers, for each of a thread's columns.
template <typename T, int kPacks>
struct ColumnSums {
    float packs[kPacks][kPackSize<T>] = {};
    float edge = 0.0f;

    // The block's teams meet in the ring's memory, and add their sums up column by column.
    template <bool kAligned>
    __device__ void store(float* out, RowSpan<T, kPacks, kAligned> span, int length) const {
        float* table = reinterpret_cast<float*>(staging);
        // Skipping every 33rd word spreads the lanes, whose columns are a pack apart, over all
        // banks.
        const auto cell = [=](unsigned team, unsigned column) -> float& {
            const unsigned i = team * length + column;
            return table[i + i / 32];
        };
        __syncthreads();
        span.for_each_pack(0, [&](int p, int at) {
#pragma unroll
            for (int i = 0; i < kPackSize<T>; ++i) cell(threadIdx.y, at + i) = packs[p][i];
        });
        if (span.has_edge()) cell(threadIdx.y, span.edge()) = edge;
        __syncthreads();
        for (int column = thread_in_block(); column < length; column += block_threads()) {
            float sum = 0.0f;
            for (int team = 0; team < blockDim.y; ++team) sum += cell(team, column);
            out[column] = sum;
        }
    }
};

constexpr int kAddingWarps = 16;

// Adds up `count` rows of partial sums. A block takes 32 columns, and its warps share out the rows.
template <typename T>
__device__ void add_partials(const float* partials, T* out, int64 count, int64 width) {
    __shared__ float shares[kAddingWarps][kWarpSize];
    const int64 column = int64(blockIdx.x) * kWarpSize + threadIdx.x;
    overlap_launches();
    float sum = 0.0f;
    if (column < width) {
#pragma unroll 8
        for (int64 r = threadIdx.y; r < count; r += kAddingWarps)
            sum += partials[r * width + column];
    }
    shares[threadIdx.y][threadIdx.x] = sum;
    __syncthreads();
    if (threadIdx.y > 0 || column >= width) return;
#pragma unroll
    for (int warp = 1; warp < kAddingWarps; ++warp) sum += shares[warp][threadIdx.x];
    out[column] = round_to<T>(sum);
}

}  // namespace norm_backward
