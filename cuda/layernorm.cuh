// Holds layernorm's row in registers until its mean and variance are known.
//
// The variance E[x²] - E[x]² needs only two sums, but it cancels if the mean dwarfs the spread:
// floats near 10⁴ have squares that are 8 apart. So the sums are taken of d = x - pivot, where the
// pivot is an estimate of the mean. E[d] is then small, and corrects the estimate.
#pragma once

#include "rows/partials.cuh"
#include "rows/rows.cuh"

// The state of a row's deviations from the pivot.
struct alignas(8) Deviations {
    float sum = 0.0f;
    // Negated, so that its sign bit is always set. A BlockExchange takes all zeros for no state.
    float minus_squares = -0.0f;

    __device__ void add(float deviation) {
        sum += deviation;
        minus_squares -= deviation * deviation;
    }
    __device__ void merge(Deviations other) {
        sum += other.sum;
        minus_squares += other.minus_squares;
    }
    template <int kCount>
    __device__ void merge(const Deviations (&others)[kCount]) {
#pragma unroll
        for (Deviations other : others) merge(other);
    }
    __device__ Deviations merged_across(int lanes) const {
        return {warp_reduce<Sum>(sum, lanes), warp_reduce<Sum>(minus_squares, lanes)};
    }
};

// Maps a value to (value - mean) / sqrt(variance + eps).
struct Standardizer {
    float pivot, scale, shift;

    __device__ Standardizer(float pivot, Deviations row, float inverse_width, float eps)
        : pivot(pivot) {
        const float correction = row.sum * inverse_width;
        // Rounding may leave the variance of a constant row just below 0. fmaxf would drop a NaN.
        scale = rsqrtf(fabsf(row.minus_squares * inverse_width + correction * correction) + eps);
        shift = -correction * scale;
    }
    __device__ float operator()(float value) const { return (value - pivot) * scale + shift; }
};

// The pivot of a row that several blocks share. Every warp averages the same 256 values, and gets
// the same bits. They are 16 runs of 16 along the whole row, since its start may be unlike the
// rest.
template <typename T>
__device__ float mean_of_sample(const T* row, float inverse_width) {
    constexpr int kRuns = 16, kRun = 16, kRunsAtOnce = kWarpSize / kRun;
    const int64 step = __fdividef(1.0f / kRuns, inverse_width);
    row += threadIdx.x % kWarpSize / kRun * step + threadIdx.x % kRun;
    float sum = 0.0f;
#pragma unroll 4  // all eight addresses at once would spill
    for (int run = 0; run < kRuns; run += kRunsAtOnce) sum += to_float(row[run * step]);
    return warp_reduce<Sum>(sum) / (kRuns * kRun);
}

// Points to the start of one row in each tensor.
template <typename T>
struct LayerNormRow {
    const T *x, *weight, *bias;
    T* out;
    float inverse_width, eps;
};

// One thread's part of a row. If its team holds the whole row (kIsWhole), the pivot is the row's
// mean as a first reduction gives it.
template <typename T, int kPacks, bool kIsWhole, bool kAligned = false>
struct LayerNormFragment {
    using State = Deviations;
    static constexpr bool kNeedsPrefix = false;
    // As in rmsnorm, loading early hides the caches' latency and costs registers.
    static constexpr bool kEarlyWeights = kIsWhole && kPacks <= 4;
    static constexpr bool kEarlyBiases = kIsWhole && kPacks <= 2;

    LayerNormRow<T> row;
    int64 column;
    Span<T, kPacks, Arrangement::kStriped, kAligned> span;
    ThreadPacks<T, kPacks> x, early_weights, early_biases;
    T edge;
    float pivot;
    Deviations state;

    __device__ LayerNormFragment(LayerNormRow<T> row, int64 column, int length)
        : row(row), column(column), span(row.out + column, length) {
        x = span.load(row.x + column, 0, 0.0f);
        if (kEarlyWeights) early_weights = span.load(row.weight + column, 0, 0.0f);
        if (kEarlyBiases) early_biases = span.load(row.bias + column, 0, 0.0f);
        edge = span.load_edge(row.x + column, 0.0f);

        if constexpr (kIsWhole) {
            SumState own{to_float(edge)};
            own.add(x);
            pivot = merge_across_team(own).sum * row.inverse_width;
        } else {
            pivot = mean_of_sample(row.x, row.inverse_width);
        }
        // Padding would count as a deviation of -pivot, so only the real values are visited.
        if (span.has_edge()) state.add(to_float(edge) - pivot);
        span.for_each_pack(0, [&](int p, int) {
#pragma unroll
            for (int i = 0; i < kPackSize<T>; ++i) state.add(x.packs[p][i] - pivot);
        });
    }

    __device__ void store(Deviations whole) const {
        const Standardizer standardized(pivot, whole, row.inverse_width, row.eps);
        if (span.has_edge()) {  // first, which frees its register
            const int64 i = column + span.edge();
            const float weight = to_float(row.weight[i]), bias = to_float(row.bias[i]);
            row.out[i] = round_to<T>(standardized(to_float(edge)) * weight + bias);
        }
        span.for_each_pack(0, [&](int p, int at) {
            const auto load = [=](const T* vector) {
                return kAligned ? load_aligned(vector + column + at)
                                : load_pack(vector + column + at);
            };
            const Pack<T> weights = kEarlyWeights ? early_weights.packs[p] : load(row.weight);
            const Pack<T> biases = kEarlyBiases ? early_biases.packs[p] : load(row.bias);
            store_aligned(row.out + column + at, Pack<T>::from([&](int i) {
                              return standardized(x.packs[p][i]) * weights[i] + biases[i];
                          }));
        });
    }
};

// One thread normalizes a short row in shared memory.
template <typename T>
__device__ void layernorm_in_place(StagedRow<T> row, const float* weights, const float* biases,
                                   float inverse_width, float eps) {
    float sum = 0.0f;
    row.for_each([&](int, float value) { sum += value; });
    const float pivot = sum * inverse_width;
    Deviations state;
    row.for_each([&](int, float value) { state.add(value - pivot); });
    const Standardizer standardized(pivot, state, inverse_width, eps);
    row.replace_each(
        [&](int i, float value) { return standardized(value) * weights[i] + biases[i]; });
}
