// Two ways to keep softmax's row in registers until the denominator is known.
#pragma once

#include "normalizer.cuh"

// A thread's part of a row, as e^(value - peak). The peak is the thread's own, so nothing waits
// for the other threads, and one factor at the end turns every weight into a probability.
template <typename T, int kPacks>
struct Weights {
    using Summary = Normalizer;
    static constexpr bool kLooksBack = false;

    T* out;
    Span<T, kPacks> span;
    float packs[kPacks][kPackSize<T>];
    float edge;
    Normalizer own;

    __device__ Weights(const T* x, T* out, int length) : out(out), span(out, length) {
        const Share<T, kPacks> share = span.load(x, 0, negative_infinity());
        edge = to_float(span.load_edge(x, negative_infinity()));
        own.peak = fmaxf(own.peak, fmaxf(share.max(), edge));
        own.sum = edge = fast_exp(edge - own.peak);
#pragma unroll
        for (int p = 0; p < kPacks; ++p) {
#pragma unroll
            for (int i = 0; i < kPackSize<T>; ++i) {
                packs[p][i] = fast_exp(share.packs[p][i] - own.peak);
                own.sum += packs[p][i];
            }
        }
    }

    __device__ void store(Normalizer row) const {
        const float scale = Probability(row)(own.peak);
        span.store(out, 0, [&](int p, int i) { return packs[p][i] * scale; });
        span.store_edge(out, edge * scale);
    }
};

// The same, kept as it was loaded. That costs a second exponential, but 16-bit values take half the
// registers, so more of them are in flight while a block waits for its partners.
template <typename T, int kPacks>
struct Logits {
    using Summary = Normalizer;
    static constexpr bool kLooksBack = false;

    T* out;
    Span<T, kPacks> span;
    Share<T, kPacks> share;
    float edge;
    Normalizer own;

    __device__ Logits(const T* x, T* out, int length) : out(out), span(out, length) {
        share = span.load(x, 0, negative_infinity());
        edge = to_float(span.load_edge(x, negative_infinity()));
        own.peak = fmaxf(own.peak, fmaxf(share.max(), edge));
        own.sum = fast_exp(edge - own.peak);
        share.for_each([&](float value) { own.sum += fast_exp(value - own.peak); });
    }

    __device__ void store(Normalizer row) const {
        const Probability probability(row);
        span.store(out, 0, [&](int p, int i) { return probability(share.packs[p][i]); });
        span.store_edge(out, probability(edge));
    }
};
