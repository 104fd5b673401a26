// Tensor cores for operands whose lines start anywhere, such as rows of 50257 halves.
//
// If each element serves only a few products, an aligned copy (repack.cuh) would take longer than
// the product. So this loads single elements into the panels of the mma step. A warp takes 32
// neighbours at a time, and so still uses whole sectors.
#pragma once

#include "../common/dependent_launch.cuh"
#include "mma.cuh"

namespace unaligned {

// A tile is one panel of each operand, and each warp takes 16 of its rows.
constexpr int kSide = kLineLength, kWarps = kSide / kFragmentRows, kThreads = 32 * kWarps;

// Written in C++, the address would take the compiler seven instructions instead of one.
template <typename T>
__device__ unsigned load_bits(const T* first, unsigned line, unsigned line_bytes) {
    unsigned bits;
    asm volatile("{ .reg .b64 at; mad.wide.u32 at, %1, %2, %3; ld.global.u16 %0, [at]; }"
                 : "=r"(bits)
                 : "r"(line), "r"(line_bytes), "l"(__cvta_generic_to_global(first))
                 : "memory");
    return bits;
}

// Brings one operand's panels to shared memory. The tensor cores read squares of 16x16, and those
// that lie wholly beyond an edge are left out.
template <typename T>
struct Reader {
    static constexpr int kTurns = 16 / kWarps;  // to a square's lines
    const int warp = threadIdx.x / 32, lane = threadIdx.x % 32;
    bool is_k_major;
    int rows, stride, lines;
    const T* next;  // panel
    unsigned held[kSide / 16][kTurns][2];

    // Takes an operand as [m, k] or [n, k].
    __device__ explicit Reader(Matrix<const T> source)
        : is_k_major(source.column_stride == 1),
          rows(at_most(kSide, source.rows)),
          stride(is_k_major ? source.row_stride : source.column_stride),
          next(source.data) {}

    // Past an edge it loads the last element again, which is cheaper than a condition on each load.
    __device__ void load(int depth) {
        lines = is_k_major ? rows : depth;
        const int last = (is_k_major ? depth : rows) - 1;
        const T *first = next + min(lane, last), *second = next + min(lane + 32, last);
        for_each_line([&](int line, unsigned (&pair)[2]) {
            line = min(line + warp, lines - 1);
            pair[0] = load_bits(first, line, stride * sizeof(T));
            pair[1] = load_bits(second, line, stride * sizeof(T));
        });
        next += int64(kTileDepth) * (is_k_major ? 1 : stride);
    }

    // A repeated row gives sums that are never stored, but a repeated k must add nothing.
    __device__ void store(SharedAddress panel, int depth) {
        if (depth < kTileDepth) {
            for_each_line([&](int line, unsigned (&pair)[2]) {
                if ((is_k_major ? lane : line + warp) >= depth) pair[0] = 0;
                if ((is_k_major ? lane + 32 : line + warp) >= depth) pair[1] = 0;
            });
        }
        for_each_line([&](int line, unsigned (&pair)[2]) {
            const SharedAddress own = panel + line / 8 * 8 * kLineBytes + lane % 8 * sizeof(T);
#pragma unroll
            for (int half = 0; half < 2; ++half) {
                const unsigned pack = swizzled(line % 8 + warp, lane / 8 + 4 * half);
                *shared_pointer<unsigned short>(own + pack) = pair[half];
            }
        });
    }

    // Calls visit(line, pair), with the line that warp 0 takes.
    template <typename Visit>
    __device__ void for_each_line(Visit visit) {
#pragma unroll
        for (int square = 0; square < kSide / 16; ++square) {
            if (16 * square >= lines) break;
#pragma unroll
            for (int turn = 0; turn < kTurns; ++turn)
                visit(16 * square + kWarps * turn, held[square][turn]);
        }
    }
};

// Split blockIdx.y sums `split_depth` of k (split_k.cuh).
template <typename T>
__device__ void multiply(Operands<T> operands, float* partials, int64 split_depth) {
    const Sizes sizes = operands.sizes;
    const Corner corner = Corner::of_tile(blockIdx.x, sizes, kSide, kSide);
    const Product<T> own = operands.from(corner);
    const int64 start = blockIdx.y * split_depth;
    Reader<T> a(own.a.from(0, start)), b(own.b.transposed().from(0, start));
    const int row = a.warp * kFragmentRows;
    const SharedAddress of_a = dynamic_shared(), of_b = of_a + kPanelBytes;

    await_previous_kernel();
    float sums[kSide / 2] = {};
    for (int64 left = min(sizes.k - start, split_depth); left > 0; left -= kTileDepth) {
        const int depth = at_most(kTileDepth, left);
        a.load(depth), b.load(depth);
        __syncthreads();  // nobody still reads the last step's panels
        a.store(of_a, depth), b.store(of_b, depth);
        __syncthreads();
        if (row >= a.rows) continue;
        with_constants(a.is_k_major, b.is_k_major, [&](auto a_major, auto b_major) {
#pragma unroll 1
            for (int k = 0; k < depth; k += 16) {
                unsigned from_a[4], from_b[4];
                warp_mma::load_square<a_major.value>(from_a, of_a, row, k);
#pragma unroll
                for (int column = 0; column < kSide; column += 16) {
                    if (column >= b.rows) break;
                    warp_mma::load_square<b_major.value>(from_b, of_b, column, k);
                    mma<T>(sums + column / 2, from_a, from_b[0], from_b[2]);
                    mma<T>(sums + column / 2 + 4, from_a, from_b[1], from_b[3]);
                }
            }
        });
    }
    let_next_kernel_start();
    if (partials) {
        float* split = partials + blockIdx.y * sizes.batches * sizes.m * sizes.n;
        store_fragments(result_from(corner, split, sizes).from(row, 0), sums);
    } else {
        store_fragments(own.out.from(row, 0), sums);
    }
}

}  // namespace unaligned
