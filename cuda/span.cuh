// Reading and writing a run of elements with 16-byte accesses, wherever it starts and ends.
#pragma once

#include "pack.cuh"

// A thread's share of a span: kPacks packs, blockDim.x packs apart so that a warp's accesses are
// adjacent.
template <typename T, int kPacks>
struct Share {
    Pack<T> packs[kPacks];

    template <typename Visit>
    __device__ void for_each(Visit visit) const {
#pragma unroll
        for (const Pack<T>& pack : packs) {
#pragma unroll
            for (int i = 0; i < kPackSize<T>; ++i) visit(pack[i]);
        }
    }

    // Compares halves two at a time, without widening them. Passes over NaN, as fmaxf does.
    __device__ float max() const {
        unsigned largest = packs[0].words[0];
#pragma unroll
        for (int w = 1; w < 4 * kPacks; ++w) {
            largest = Word<T>::max(largest, packs[w / 4].words[w % 4]);
        }
        return fmaxf(Word<T>::widen(largest, 0), Word<T>::widen(largest, 1));
    }

    // Makes the compiler widen the halves again at their next use. Left alone, it would keep the
    // floats from the last pass, which need twice the registers and spill.
    __device__ void forget_widened() {
#pragma unroll
        for (int w = 0; w < 4 * kPacks; ++w) asm volatile("" : "+r"(packs[w / 4].words[w % 4]));
    }
};

// A run of elements, cut at 16-byte boundaries. Row 1 of a float tensor 4097 wide starts 4 bytes
// past a boundary, so it is 3 elements of head, 1023 packs and 2 elements of tail:
//
//     . h h h | p p p p | p p p p | ... | t t . .
//
// Head and tail are the edges: at most 6 floats or 14 halves, taken by one thread each.
template <typename T>
struct Span {
    int head, packs, edges;

    // Cut where `anchor` meets a boundary. Stores must go to memory aligned like `anchor`.
    __device__ Span(const T* anchor, int length) {
        head = min(length, (16 - misalignment(anchor)) % 16 / int(sizeof(T)));
        packs = (length - head) / kPackSize<T>;
        edges = length - packs * kPackSize<T>;
    }

    __device__ bool has_edge() const { return threadIdx.x < edges; }
    __device__ int edge() const {
        return threadIdx.x < head ? threadIdx.x : threadIdx.x + packs * kPackSize<T>;
    }

    __device__ float load_edge(const T* source, float padding) const {
        return has_edge() ? to_float(source[edge()]) : padding;
    }

    __device__ void store_edge(T* target, float value) const {
        if (has_edge()) target[edge()] = round_to<T>(value);
    }

    // Calls visit(p, column) for each of this thread's packs that lies inside the span, in the
    // round that begins at pack `first`.
    template <int kPacks, typename Visit>
    __device__ void for_each_pack(int first, Visit visit) const {
#pragma unroll
        for (int p = 0; p < kPacks; ++p) {
            const int pack = first + p * blockDim.x + threadIdx.x;
            if (pack < packs) visit(p, head + pack * kPackSize<T>);
        }
    }

    // All the loads are issued before any is used, so their latencies overlap.
    template <int kPacks>
    __device__ Share<T, kPacks> load(const T* source, int first, float padding) const {
        Share<T, kPacks> share;
#pragma unroll
        for (Pack<T>& pack : share.packs) pack = Pack<T>::from([=](int) { return padding; });
        if (misalignment(source + head)) {
            for_each_pack<kPacks>(first, [&](int p, int column) {
                share.packs[p] = load_misaligned(source + column);
            });
        } else {
            for_each_pack<kPacks>(
                first, [&](int p, int column) { share.packs[p] = load_aligned(source + column); });
        }
        return share;
    }

    // Stores formula(value) for each value of the share.
    template <int kPacks, typename Formula>
    __device__ void store(T* target, int first, const Share<T, kPacks>& share,
                          Formula formula) const {
        for_each_pack<kPacks>(first, [&](int p, int column) {
            store_aligned(target + column,
                          Pack<T>::from([&](int i) { return formula(share.packs[p][i]); }));
        });
    }

    // Walks a span of any length in rounds, calling visit(first, share) for each.
    template <typename Visit>
    __device__ void stream(const T* source, float padding, Visit visit) const {
        constexpr int kPacks = 4;
#pragma unroll 1
        for (int first = 0; first < packs; first += kPacks * blockDim.x) {
            visit(first, load<kPacks>(source, first, padding));
        }
    }
};

// The whole block copies `length` elements between global and shared memory.
template <typename T>
__device__ void copy_span(const T* source, T* target, int length) {
    const Span<T> span(target, length);
    if (span.has_edge()) target[span.edge()] = source[span.edge()];
    span.stream(source, 0.0f, [&](int first, const Share<T, 4>& share) {
        span.template for_each_pack<4>(
            first, [&](int p, int column) { store_aligned(target + column, share.packs[p]); });
    });
}
