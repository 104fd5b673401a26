// A matrix times one vector, or a few. Each element of the matrix serves so few products that tiles
// gain nothing, so it goes straight from global memory into the sums, whatever its alignment.
#pragma once

#include "../common/dependent_launch.cuh"
#include "matrix.cuh"

namespace matvec {

// A block is 32x8 threads, with its lanes along the contiguous axis. A thread sums for four rows.
constexpr int kWarps = 8, kThreads = 32 * kWarps, kOwnRows = 4;

// Adds the products of every kStep-th k to the sums of rows that are kRowStep apart.
template <int kRowStep, int kStep, typename T, int kVectors>
__device__ void add_products(float (&sums)[kOwnRows][kVectors], Matrix<const T> a,
                             Matrix<const T> b) {
    constexpr int kTurns = kVectors == 1 ? 8 : 4;
    const T zero = round_to<T>(0.0f);
    const int rows = at_most(kOwnRows * kRowStep, a.rows), vectors = at_most(kVectors, b.columns);
    for (int64 left = a.columns; left > 0; left -= kTurns * kStep) {
        // All the loads of several turns come first, so that they are in flight together.
        const int depth = at_most(kTurns * kStep, left);
        T column[kTurns][kOwnRows], factors[kTurns][kVectors];
#pragma unroll
        for (int turn = 0; turn < kTurns; ++turn) {
            const bool has_k = turn * kStep < depth;
#pragma unroll
            for (int v = 0; v < kVectors; ++v) {
                factors[turn][v] = has_k && (v == 0 || v < vectors) ? b(0, v) : zero;
            }
#pragma unroll
            for (int i = 0; i < kOwnRows; ++i) {
                column[turn][i] = has_k && i * kRowStep < rows ? a(i * kRowStep, 0) : zero;
            }
            a = a.from(0, kStep);
            b = b.from(kStep, 0);
        }
#pragma unroll
        for (int turn = 0; turn < kTurns; ++turn) {
#pragma unroll
            for (int e = 0; e < kOwnRows * kVectors; ++e) {
                const int i = e / kVectors, v = e % kVectors;
                sums[i][v] += to_float(column[turn][i]) * to_float(factors[turn][v]);
            }
        }
    }
}

// Stores one element of the result, or of this split's partial result if there is one.
template <typename T>
__device__ void store_sum(Operands<T> operands, bool transposes, float* partials, Corner at,
                          float sum) {
    const auto [batches, m, n, k] = operands.sizes;
    const int64 i = (blockIdx.y * batches + at.batch) * m * n +
                    (transposes ? at.column * m + at.row : at.row * n + at.column);
    if (partials) {
        partials[i] = sum;
    } else {
        operands.out[i] = round_to<T>(sum);
    }
}

// a is the matrix and b holds the vectors. A product with few rows comes as its transpose, bᵀaᵀ,
// and `transposes` turns the result back. Split blockIdx.y sums `split_depth` of k (split_k.cuh).
template <typename T, bool kKMajor, int kVectors>
__device__ void multiply(Operands<T> operands, bool transposes, float* partials,
                         int64 split_depth) {
    constexpr int kRowStep = kKMajor ? kWarps : 32, kRows = kOwnRows * kRowStep;
    constexpr int kSharers = kThreads / kRowStep;  // the threads that sum for the same rows
    __shared__ float shares[kVectors * kRows][kSharers + 1];
    const int row = kKMajor ? threadIdx.y : threadIdx.x;
    const int sharer = kKMajor ? threadIdx.x : threadIdx.y;

    const Sizes sizes = operands.sizes;
    const Corner corner = Corner::of_tile(blockIdx.x, sizes, kRows, kVectors);
    auto [a, b, out] = operands.from(corner);
    (kKMajor ? a.column_stride : a.row_stride) = 1;  // as it was, but now the compiler knows
    const int64 start = blockIdx.y * split_depth;
    a.columns = min(a.columns, start + split_depth);

    await_previous_kernel();
    float sums[kOwnRows][kVectors] = {};
    add_products<kRowStep, kSharers>(sums, a.from(row, start + sharer), b.from(start + sharer, 0));
    let_next_kernel_start();
#pragma unroll
    for (int e = 0; e < kOwnRows * kVectors; ++e) {
        const int i = e / kVectors, v = e % kVectors;
        shares[v * kRows + row + i * kRowStep][sharer] = sums[i][v];
    }
    __syncthreads();

    for (int e = threadIdx.y * 32 + threadIdx.x; e < kVectors * kRows; e += kThreads) {
        if (!out.has(e % kRows, e / kRows)) continue;
        float sum = 0.0f;
#pragma unroll
        for (int i = 0; i < kSharers; ++i) sum += shares[e][i];
        const Corner at{corner.batch, corner.row + e % kRows, corner.column + e / kRows};
        store_sum(operands, transposes, partials, at, sum);
    }
}

}  // namespace matvec
