// How the tensor-core steps keep their operands in shared memory, and store their sums.
//
// An operand's tile is 64 deep in k. It is a series of panels, each of 64 swizzled lines, for 64
// rows of a or 64 columns of b. Lines run the way that they do in global memory. In a k-major
// operand, such as a row-major a, a line holds the 64 k of one row. Otherwise it holds one k of 64
// rows, and the tensor cores transpose it as they read.
#pragma once

#include "../ptx/shared.cuh"
#include "matrix.cuh"

constexpr int kTileDepth = kLineLength;
constexpr int kFragmentRows = 16;  // of the sums that a warp gets from one instruction
constexpr int kPanelBytes = kLineLength * kLineBytes;

template <int kExtent>
constexpr int kPanels = (kExtent + kLineLength - 1) / kLineLength;

template <bool kValue>
struct Constant {
    static constexpr bool value = kValue;
};

// Calls body(a, b) with the two answers as constants. Whether to transpose is part of an
// instruction's name, and this lets one kernel serve all four layouts.
template <typename Body>
__device__ void with_constants(bool a, bool b, Body body) {
    constexpr Constant<true> kYes;
    constexpr Constant<false> kNo;
    if (a) {
        b ? body(kYes, kYes) : body(kYes, kNo);
    } else {
        b ? body(kNo, kYes) : body(kNo, kNo);
    }
}

// Stores a warp's sums for 16 rows, straight from where mma and wgmma leave them. It leaves out
// the first `spare` columns.
template <typename T, int kSums>
__device__ void store_fragments(Matrix<T> out, const float (&sums)[kSums], int spare = 0) {
    struct alignas(2 * sizeof(T)) Pair {
        T first, second;
    };
    const int lane = threadIdx.x % 32;
    const bool has_pairs = out.row_stride % 2 == 0;
    out = out.from(lane / 4, lane % 4 * 2);
    const int columns = at_most(2 * kSums, out.columns);
#pragma unroll
    for (int half = 0; half < 2; ++half) {
        if (8 * half >= out.rows) break;
        T* row = &out(8 * half, 0);
#pragma unroll
        for (int column = 0; column < 2 * kSums; column += 8) {
            const float* own = sums + column / 2 + 2 * half;
            const Pair pair{round_to<T>(own[0]), round_to<T>(own[1])};
            const bool is_due = column >= spare && column < columns;
            if (is_due && has_pairs) *reinterpret_cast<Pair*>(row + column) = pair;
            if (is_due && !has_pairs) row[column] = pair.first;
            if (is_due && !has_pairs && column + 1 < columns) row[column + 1] = pair.second;
        }
    }
}
