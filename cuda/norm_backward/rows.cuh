// The backward of rmsnorm and, with kCentred, of layernorm. With g = d_out * weight:
//
//     d_x      = scale * (g - mean(g) - normal * mean(g * normal))      mean(g) only if centred
//     d_weight = the sum over all rows of d_out * normal
//     d_bias   = the sum over all rows of d_out
//
// d_x needs sums along a row, and the others need sums down a column. To get both from one read, a
// team takes row after row, and each thread keeps the same columns, with their sums in registers.
// The forward saves no statistics, since finding them again costs no memory traffic.
#pragma once

#include "sums.cuh"

namespace norm_backward {

struct Shape {
    int64 rows, width, chunk_width, chunks, x_stride, d_out_stride, residual_stride;
};

// A row that is too wide for one block is cut into chunks, and each of its two rounds of sums takes
// a launch of its own. That launch leaves each chunk's sums in `posted`, and stops. Later ones find
// their totals in `known`. All these are null if the row is whole.
struct Rounds {
    float* posted;
    const float* known[2];
};

// kRegular promises whole rows, aligned in every tensor, which take a third fewer instructions.
template <typename T, int kPacks, int kStages, bool kCentred, bool kResidual, bool kRegular>
__device__ void differentiate(const T* x, const T* weight, const T* d_out, const T* residual,
                              T* d_x, float* weight_sums, float* bias_sums, Rounds rounds,
                              Shape shape, float eps) {
    overlap_launches();
    if (kRegular) rounds = {}, shape.chunks = 1;
    const unsigned chunks = shape.chunks, chunk = blockIdx.x % chunks, group = blockIdx.x / chunks;
    const int64 column = chunk * shape.chunk_width;
    const int length = min(shape.chunk_width, shape.width - column);
    const int64 first_row = int64(group) * blockDim.y + threadIdx.y;

    // The plan picks a step between a team's rows that starts them all equally far past a 16-byte
    // boundary, so one span fits them all. d_x is aligned, so an offset can stand for its address.
    const int64 step = int64(gridDim.x / chunks) * blockDim.y;
    const RowSpan<T, kPacks, kRegular> span(
        reinterpret_cast<const T*>((first_row * shape.width + column) * sizeof(T)), length);
    const Inputs<T> in{x + column,     d_out + column,     residual + column,    weight + column,
                       shape.x_stride, shape.d_out_stride, shape.residual_stride};
    Ring<T, kPacks, kStages, kResidual, kRegular> ring(in, span, shape.rows, step, first_row);

    // Finds the row's sums of what `add` adds. Returns false if that is all for this launch.
    TeamSums sum_across_team;
    const auto reduce = [&](const float* known, auto& sums, auto add) {
        constexpr int kCount = sizeof sums / sizeof(float);
        if (known) {
#pragma unroll
            for (int i = 0; i < kCount; ++i)
                sums[i] = ring.has_row() ? known[ring.row * kCount + i] : 0;
            return true;
        }
        ring.for_each(add);
        sum_across_team(sums);
        if (rounds.posted && ring.has_row() && threadIdx.x == 0) {
            memcpy(rounds.posted + (chunk * shape.rows + ring.row) * kCount, sums, sizeof sums);
        }
        return !rounds.posted;
    };

    const float inverse_width = 1.0f / shape.width;
    ColumnSums<T, kPacks> d_weight, d_bias;
    // A team that has run out of rows goes on with the others, which need it at their barriers.
#pragma unroll 1
    for (; ring.row - threadIdx.y < shape.rows; ring.advance()) {
        ring.await_row();

        float total[1] = {};
        if (kCentred && !reduce(rounds.known[0], total, [&](Element e) { total[0] += e.h; }))
            continue;
        const float centre = total[0] * inverse_width;

        // The centre is rounded, which matters if it dwarfs the spread. What is left of the mean,
        // the drift, is small, so it can be taken out of these sums without cancellation.
        float sums[kCentred ? 4 : 2] = {};
        const auto add = [&](Element e) {
            const float d = kCentred ? e.h - centre : e.h, g = e.d_out * e.weight;
            sums[0] += d * d, sums[1] += g * d;
            if constexpr (kCentred) sums[2] += d, sums[3] += g;
        };
        if (!reduce(rounds.known[1], sums, add)) continue;
        float variance = sums[0] * inverse_width, covariance = sums[1] * inverse_width;
        float drift = 0.0f, mean_g = 0.0f;
        if constexpr (kCentred) {
            drift = sums[2] * inverse_width, mean_g = sums[3] * inverse_width;
            variance = fmaxf(variance - drift * drift, 0.0f);
            covariance -= drift * mean_g;
        }
        const float scale = rsqrtf(variance + eps), projection = covariance * scale;
        const float shift = -drift * scale;

        const auto gradient = [&](Element e, float& weight_sum, float& bias_sum) {
            const float normal = kCentred ? (e.h - centre) * scale + shift : e.h * scale;
            weight_sum += e.d_out * normal;
            if (kCentred) bias_sum += e.d_out;
            return scale * (e.d_out * e.weight - mean_g - normal * projection);
        };
        const int64 start = ring.row * shape.width + column;
        ring.walk(
            [&](int p, int at, auto elements) {
                const auto pack = Pack<T>::from([&](int i) {
                    return gradient(elements(i), d_weight.packs[p][i], d_bias.packs[p][i]);
                });
                if (d_x) store_aligned(d_x + start + at, pack);
            },
            [&](Element e) {
                const float value = gradient(e, d_weight.edge, d_bias.edge);
                if (d_x) span.store_edge(d_x + start, value);
            });
    }

    const int64 own = group * shape.width + column;
    if (weight_sums) d_weight.store(weight_sums + own, span, length);
    if (kCentred && bias_sums) d_bias.store(bias_sums + own, span, length);
}

}  // namespace norm_backward
