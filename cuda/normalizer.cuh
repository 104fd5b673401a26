// Softmax's denominator, gathered in one pass over the values.
#pragma once

#include "reduce.cuh"
#include "span.cuh"

// Stands for sum * e^peak, where `peak` is the largest value seen and `sum` adds e^(value - peak).
// When a larger value turns up, the sum so far is rescaled to it, so no exponential overflows.
struct Normalizer {
    // Not -inf: after a run of masked entries, value - peak would be -inf + inf, which is NaN.
    float peak = kLowestFloat;
    float sum = 0.0f;

    __device__ void raise_peak(float candidate) {
        const float raised = fmaxf(peak, candidate);
        sum *= fast_exp(peak - raised);
        peak = raised;
    }

    __device__ void merge(Normalizer other) {
        raise_peak(other.peak);
        sum += other.sum * fast_exp(other.peak - peak);
    }

    __device__ void add(float value) { merge({value, 1.0f}); }

    // The maximum passes over a NaN, but its exponential reaches the sum and so the whole row.
    template <typename T, int kPacks>
    __device__ void add(const Share<T, kPacks>& share) {
        raise_peak(share.max());
        share.for_each([&](float value) { sum += fast_exp(value - peak); });
    }

    __device__ Normalizer merged_across_team() const {
        const float highest = team_reduce<Max>(peak);
        return {highest, team_reduce<Sum>(sum * fast_exp(peak - highest))};
    }
};

// Maps a row's value to its softmax. A wholly masked row gives 0 * (1 / 0): NaN, as in torch.
struct Probability {
    float peak, scale;

    __device__ explicit Probability(Normalizer row) : peak(row.peak), scale(1.0f / row.sum) {}
    __device__ float operator()(float value) const { return fast_exp(value - peak) * scale; }
};
