// Reads and writes consecutive elements with 16-byte accesses, wherever they start and end.
#pragma once

#include "pack.cuh"
#include "reduce.cuh"

// How a span's packs are assigned to threads. Either way, a warp's 32 accesses are adjacent. The
// examples are for a team of 64 threads that take two packs each.
enum class Arrangement {
    kStriped,      // thread 0 takes packs 0 and 64
    kWarpStriped,  // thread 0 takes packs 0 and 32, so each warp's packs are consecutive
};

// The packs that one thread has loaded from a span.
template <typename T, int kPacks>
struct ThreadPacks {
    Pack<T> packs[kPacks];

    __device__ static ThreadPacks filled(float value) {
        ThreadPacks data;
#pragma unroll
        for (Pack<T>& pack : data.packs) pack = Pack<T>::from([=](int) { return value; });
        return data;
    }

    // Visits the last pack first. Otherwise the compiler, to save a register, uses the first pack
    // before it has issued the last load, and so stalls with fewer loads in flight.
    template <typename Visit>
    __device__ void for_each(Visit visit) const {
#pragma unroll
        for (int p = kPacks - 1; p >= 0; --p) {
#pragma unroll
            for (int i = 0; i < kPackSize<T>; ++i) visit(packs[p][i]);
        }
    }

    // Compares halves two at a time, without widening them. It ignores NaN, as fmaxf does.
    __device__ float max() const {
        unsigned largest = packs[0].words[0];
#pragma unroll
        for (int w = 1; w < 4 * kPacks; ++w) {
            largest = Word<T>::max(largest, packs[w / 4].words[w % 4]);
        }
        return fmaxf(Word<T>::widen(largest, 0), Word<T>::widen(largest, 1));
    }
};

// A span is a range of consecutive elements, cut at 16-byte boundaries. Row 1 of a float tensor
// that is 4097 wide starts 4 bytes past a boundary, so it has a head of 3 elements, 1023 packs and
// a tail of 2 elements:
//
//     . h h h | p p p p | p p p p | ... | t t . .
//
// The head and the tail together are the edges. There are at most 6 floats or 14 halves in them,
// and the first threads take one each. The packs are taken in rounds, with kPacks for each thread.
//
// kAligned promises that the span has no edges, and that every source is aligned too. The code for
// anything else is then left out, which matters to a kernel that does much with each element.
template <typename T, int kPacks = 4, Arrangement kArrangement = Arrangement::kStriped,
          bool kAligned = false>
struct Span {
    int head, packs, edges;

    // Cuts the span where `anchor` meets a boundary. Stores must go to memory that is aligned like
    // `anchor`, while `load` takes any source.
    __device__ Span(const T* anchor, int length) {
        head = kAligned ? 0 : min(length, (16 - misalignment(anchor)) % 16 / int(sizeof(T)));
        packs = (length - head) / kPackSize<T>;
        edges = kAligned ? 0 : length - packs * kPackSize<T>;
    }

    __device__ bool lines_up_with(const T* source) const {
        return kAligned || !misalignment(source + head);
    }

    __device__ bool has_edge() const { return threadIdx.x < edges; }
    __device__ int edge() const {
        return threadIdx.x < head ? threadIdx.x : threadIdx.x + packs * kPackSize<T>;
    }

    // Returns a T and not a float. Widening it here would wait for this load before the loads of
    // the packs had even been issued.
    __device__ T load_edge(const T* source, float padding) const {
        return has_edge() ? source[edge()] : round_to<T>(padding);
    }

    __device__ void store_edge(T* target, float value) const {
        if (has_edge()) target[edge()] = round_to<T>(value);
    }

    // Calls visit(p, column) for each of this thread's packs that lies inside the span, in the
    // round that begins at pack `first`.
    template <typename Visit>
    __device__ void for_each_pack(int first, Visit visit) const {
        const bool is_warp_striped = kArrangement == Arrangement::kWarpStriped;
        const int step = is_warp_striped ? min(blockDim.x, kWarpSize) : blockDim.x;
        if (is_warp_striped) first += threadIdx.x / kWarpSize * kWarpSize * (kPacks - 1);
#pragma unroll
        for (int p = 0; p < kPacks; ++p) {
            const int pack = first + p * step + threadIdx.x;
            if (pack < packs) visit(p, head + pack * kPackSize<T>);
        }
    }

    // All the loads are issued before any is used, so their latencies overlap.
    __device__ ThreadPacks<T, kPacks> load(const T* source, int first, float padding) const {
        auto data = ThreadPacks<T, kPacks>::filled(padding);
        if (!lines_up_with(source)) {
            for_each_pack(first, [&](int p, int column) {
                data.packs[p] = load_misaligned(source + column);
            });
        } else {
            for_each_pack(
                first, [&](int p, int column) { data.packs[p] = load_aligned(source + column); });
        }
        return data;
    }

    // A streaming load, for data that will not be read again. `source` must be the anchor.
    __device__ ThreadPacks<T, kPacks> load_once(const T* source, int first, float padding) const {
        auto data = ThreadPacks<T, kPacks>::filled(padding);
        for_each_pack(first,
                      [&](int p, int column) { data.packs[p] = load_streaming(source + column); });
        return data;
    }

    __device__ void store(T* target, int first, const ThreadPacks<T, kPacks>& data) const {
        for_each_pack(first,
                      [&](int p, int column) { store_aligned(target + column, data.packs[p]); });
    }

    // Stores element(p, i) as element i of this thread's pack p. The calls come in order.
    template <typename Element>
    __device__ void store(T* target, int first, Element element) const {
        for_each_pack(first, [&](int p, int column) {
            store_aligned(target + column, Pack<T>::from([&](int i) { return element(p, i); }));
        });
    }

    // Walks a span of any length in rounds, and calls visit(first) with each round's first pack.
    template <typename Visit>
    __device__ void for_each_round(Visit visit) const {
#pragma unroll 1
        for (int first = 0; first < packs; first += kPacks * blockDim.x) visit(first);
    }
};
