// Keeps a team's next rows on their way to shared memory while it works on the present one.
#pragma once

#include "../common/span.cuh"
#include "../ptx/cp_async.cuh"

extern __shared__ uint4 staging[];

namespace norm_backward {

template <typename T, int kPacks, bool kAligned>
using RowSpan = Span<T, kPacks, Arrangement::kStriped, kAligned>;

__device__ inline int block_threads() { return blockDim.x * blockDim.y; }
__device__ inline unsigned thread_in_block() { return threadIdx.y * blockDim.x + threadIdx.x; }

// The block's dynamic shared memory, as kCount buffers with kPacks packs for each thread. A thread
// reads only the packs that it fetched itself, so no barrier is needed. A warp has a region of its
// own, in which the lanes' packs lie side by side, so there are no bank conflicts.
template <typename T, int kPacks, int kCount>
struct Buffers {
    __device__ static uint4* slot(int buffer, int p) {
        const unsigned warp = thread_in_block() / kWarpSize, lane = thread_in_block() % kWarpSize;
        return staging + ((warp * kCount + buffer) * kPacks + p) * kWarpSize + lane;
    }

    // Starts copying this thread's packs of `source`. A misaligned source goes through registers.
    template <bool kAligned>
    __device__ static void fetch(int buffer, const T* source, RowSpan<T, kPacks, kAligned> span) {
        if (!span.lines_up_with(source)) {
            span.for_each_pack(0, [&](int p, int at) {
                *slot(buffer, p) = bit_cast<uint4>(load_misaligned(source + at));
            });
        } else {
            span.for_each_pack(0, [&](int p, int at) {
                copy_to_shared<false>(source + at, reinterpret_cast<T*>(slot(buffer, p)));
            });
        }
    }

    __device__ static Pack<T> read(int buffer, int p) {
        return load_aligned(reinterpret_cast<const T*>(slot(buffer, p)));
    }
};

// One element of each input. h is x plus the residual.
struct Element {
    float h, d_out, weight;
};

template <typename T>
struct Inputs {
    const T *x, *d_out, *residual, *weight;
    int64 x_stride, d_out_stride, residual_stride;
};

// Buffer 0 holds the weights, and each of the kStages stages after it holds a row of every other
// input. A row that waits here takes no registers, which leaves those to the column sums.
template <typename T, int kPacks, int kStages, bool kResidual, bool kAligned>
struct Ring {
    using Memory = Buffers<T, kPacks, 1 + kStages * (2 + kResidual)>;

    // An edge is too small for an asynchronous copy, so it is loaded one row ahead instead.
    struct Edge {
        T x, d_out, residual;
    };

    Inputs<T> in;  // at the team's first column
    RowSpan<T, kPacks, kAligned> span;
    int64 rows, step, row;
    int stage = 0;
    Edge edge, next_edge;
    T edge_weight;

    __device__ Ring(Inputs<T> in, decltype(span) span, int64 rows, int64 step, int64 first_row)
        : in(in), span(span), rows(rows), step(step), row(first_row) {
        Memory::fetch(0, in.weight, span);
#pragma unroll
        for (int s = 0; s < kStages; ++s) fetch_row(row + s * step, s);
        edge_weight = span.load_edge(in.weight, 0.0f);
        next_edge = load_edge(row);
    }

    __device__ bool has_row() const { return row < rows; }

    __device__ void await_row() {
        edge = next_edge;
        next_edge = load_edge(row + step);
        await_copy_groups<kStages - 1>();
    }

    // Gives the present row's stage to the row that comes kStages later.
    __device__ void advance() {
        fetch_row(row + kStages * step, stage);
        stage = (stage + 1) % kStages;
        row += step;
    }

    // Calls on_pack(p, column, elements) for each of this thread's packs, and on_edge(element).
    template <typename OnPack, typename OnEdge>
    __device__ void walk(OnPack on_pack, OnEdge on_edge) const {
        if (!has_row()) return;
        span.for_each_pack(0, [&](int p, int at) {
            const int first = buffer_of(stage);
            const Pack<T> x = Memory::read(first, p), d_out = Memory::read(first + 1, p),
                          weight = Memory::read(0, p);
            const Pack<T> residual = kResidual ? Memory::read(first + 2, p) : x;
            on_pack(p, at, [&](int i) {
                return Element{kResidual ? x[i] + residual[i] : x[i], d_out[i], weight[i]};
            });
        });
        if (span.has_edge()) {
            const float x = to_float(edge.x), h = kResidual ? x + to_float(edge.residual) : x;
            on_edge(Element{h, to_float(edge.d_out), to_float(edge_weight)});
        }
    }

    template <typename Visit>
    __device__ void for_each(Visit visit) const {
        const auto on_pack = [&](int, int, auto elements) {
#pragma unroll
            for (int i = 0; i < kPackSize<T>; ++i) visit(elements(i));
        };
        walk(on_pack, visit);
    }

    __device__ static int buffer_of(int stage) { return 1 + stage * (2 + kResidual); }

    __device__ void fetch_row(int64 r, int to_stage) const {
        if (r < rows) {
            const int first = buffer_of(to_stage);
            Memory::fetch(first, in.x + r * in.x_stride, span);
            Memory::fetch(first + 1, in.d_out + r * in.d_out_stride, span);
            if (kResidual) Memory::fetch(first + 2, in.residual + r * in.residual_stride, span);
        }
        commit_copies();  // even an empty group, since await_row counts them
    }

    __device__ Edge load_edge(int64 r) const {
        if (r >= rows || !span.has_edge()) return {};
        const int at = span.edge();
        return {in.x[r * in.x_stride + at], in.d_out[r * in.d_out_stride + at],
                kResidual ? in.residual[r * in.residual_stride + at] : T{}};
    }
};

}  // namespace norm_backward
