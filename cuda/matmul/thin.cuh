// Tensor cores for a matrix times up to 32 vectors, whose lines may start anywhere.
//
// Each element of the matrix serves so few products that an aligned copy (repack.cuh) would take
// longer than they do. So it is loaded singly, into a panel as in the mma step. A warp takes 32
// neighbours at a time, and so still uses whole sectors. The vectors must be aligned.
#pragma once

#include "../common/dependent_launch.cuh"
#include "matvec.cuh"
#include "mma.cuh"

namespace thin {

// Each warp takes 16 of the tile's rows. The blocks are small, so that while some multiply, others
// on the same multiprocessor load.
constexpr int kRows = kLineLength, kVectors = 32;
constexpr int kWarps = kRows / kFragmentRows, kThreads = 32 * kWarps, kResidentBlocks = 7;

// Written in C++, the address would take seven instructions.
template <typename T>
__device__ unsigned load_bits(const T* first, unsigned line, unsigned line_bytes) {
    unsigned bits;
    asm volatile("{ .reg .b64 at; mad.wide.u32 at, %1, %2, %3; ld.global.u16 %0, [at]; }"
                 : "=r"(bits)
                 : "r"(line), "r"(line_bytes), "l"(__cvta_generic_to_global(first))
                 : "memory");
    return bits;
}

// An operand's next panel, as it lies in memory.
template <typename T>
struct Lines {
    const T* start;
    int rows, stride;
    bool is_k_major;

    // Takes an operand as [m, k] or [n, k].
    __device__ explicit Lines(Matrix<const T> source)
        : start(source.data),
          rows(at_most(kRows, source.rows)),
          stride(source.column_stride == 1 ? source.row_stride : source.column_stride),
          is_k_major(source.column_stride == 1) {}

    __device__ int count(int depth) const { return is_k_major ? rows : depth; }
    __device__ int length(int depth) const { return is_k_major ? depth : rows; }
    __device__ void advance() { start += int64(kTileDepth) * (is_k_major ? 1 : stride); }
};

// Past an edge it loads the last element again, which is cheaper than a condition on each load. A
// repeated row gives sums that are never stored, but a repeated k must add nothing.
template <typename T>
__device__ void copy_elements(SharedAddress panel, Lines<T> source, int depth) {
    constexpr int kTurns = kLineLength / kWarps;
    const int warp = threadIdx.x / 32, lane = threadIdx.x % 32;
    unsigned held[2 * kTurns];
    const auto for_each = [&](auto visit) {
#pragma unroll
        for (int i = 0; i < 2 * kTurns; ++i) visit(held[i], i / 2 * kWarps, i % 2 * 32);
    };
    for_each([&](unsigned& bits, int line, int place) {
        bits = load_bits(source.start + min(place + lane, source.length(depth) - 1),
                         min(line + warp, source.count(depth) - 1), source.stride * sizeof(T));
    });
    if (depth < kTileDepth) {
        for_each([&](unsigned& bits, int line, int place) {
            if ((source.is_k_major ? place + lane : line + warp) >= depth) bits = 0;
        });
    }
    for_each([&](unsigned& bits, int line, int place) {
        const SharedAddress pack = swizzled(line % 8 + warp, (place + lane) / 8);
        shared_pointer<short>(panel + line / 8 * 8 * kLineBytes + pack)[lane % 8] = bits;
    });
}

template <typename T>
__device__ void copy_packs(SharedAddress panel, Lines<T> source, int depth) {
    const int across = source.is_k_major ? kTileDepth / 8 : kVectors / 8;
#pragma unroll
    for (int first = 0; first < kVectors * kTileDepth / 8; first += kThreads) {
        const int i = first + threadIdx.x, pack = i & (across - 1);
        const int line = source.is_k_major ? i / (kTileDepth / 8) : i / (kVectors / 8);
        const int length = line < source.count(depth) ? source.length(depth) - 8 * pack : 0;
        const T* start = source.start + (length > 0 ? int64(line) * source.stride + 8 * pack : 0);
        copy_async(panel + swizzled(line, pack), start, max(min(length, 8), 0) * sizeof(T));
    }
    commit_copies();
}

// The arguments are as in matvec.cuh.
template <typename T>
__device__ void multiply(Operands<T> operands, bool transposes, float* partials,
                         int64 split_depth) {
    const Sizes sizes = operands.sizes;
    const Corner corner = Corner::of_tile(blockIdx.x, sizes, kRows, kVectors);
    const Product<T> own = operands.from(corner);
    const int64 start = blockIdx.y * split_depth;
    Lines<T> a(own.a.from(0, start)), b(own.b.transposed().from(0, start));
    const int row = threadIdx.x / 32 * kFragmentRows, lane = threadIdx.x % 32;
    const SharedAddress of_a = dynamic_shared(), of_b = of_a + kPanelBytes;

    await_previous_kernel();
    float sums[kVectors / 2] = {};
    for (int64 left = min(sizes.k - start, split_depth); left > 0; left -= kTileDepth) {
        copy_packs(of_b, b, at_most(kTileDepth, left));
        copy_elements(of_a, a, at_most(kTileDepth, left));
        a.advance(), b.advance();
        await_copy_groups<0>();
        __syncthreads();
        with_constants(a.is_k_major, b.is_k_major, [&](auto a_major, auto b_major) {
#pragma unroll
            for (int k = 0; k < kTileDepth; k += 16) {
                unsigned from_a[4], from_b[4];
                warp_mma::load_square<a_major.value>(from_a, of_a, row, k);
#pragma unroll
                for (int column = 0; column < kVectors; column += 16) {
                    warp_mma::load_square<b_major.value>(from_b, of_b, column, k);
                    mma<T>(sums + column / 2, from_a, from_b[0], from_b[2]);
                    mma<T>(sums + column / 2 + 4, from_a, from_b[1], from_b[3]);
                }
            }
        });
        __syncthreads();
    }
    let_next_kernel_start();

#pragma unroll
    for (int e = 0; e < kVectors / 2; ++e) {  // ptx/mma.cuh says which lane holds which sum
        const int i = row + lane / 4 + e / 2 % 2 * 8, j = e / 4 * 8 + lane % 4 * 2 + e % 2;
        const Corner at{corner.batch, corner.row + i, j};
        if (i < a.rows && j < b.rows)
            matvec::store_sum(operands, transposes, partials, at, sums[e]);
    }
}

}  // namespace thin
