// Every CUDA kernel of abreast. Each operation has a plain kernel, to be read first, and tuned
// ones. Which kernel serves a shape, and with what grid, is decided in bindings/ops/.
//
// T is float, __half or __nv_bfloat16. Indices into a tensor are 64 bits wide, because
// blockIdx.x * blockDim.x alone wraps round at 2^32. A row of x starts `stride` elements after
// the one before; rows of `out` lie back to back.

#include "board.cuh"
#include "elementwise.cuh"
#include "normalizer.cuh"
#include "overlap.cuh"
#include "reduce.cuh"
#include "rows.cuh"
#include "weights.cuh"

// ------------------------------------------------------------------------------------------ add

// A thread per element. 257 elements take two blocks of 256; in the second, only thread 0 works.
template <typename T>
__global__ void add_plain(const T* x, const T* y, T* out, int64 n) {
    const int64 i = int64(blockIdx.x) * blockDim.x + threadIdx.x;
    if (i < n) out[i] = round_to<T>(to_float(x[i]) + to_float(y[i]));
}

// 16 bytes per thread, which keeps enough loads in flight to saturate memory. Serves every shape.
template <typename T>
__global__ void add_packed(const T* x, const T* y, T* out, int64 n) {
    map_elements([](float x, float y) { return x + y; }, out, n, x, y);
}

// ----------------------------------------------------------------------------------------- relu

// Not fmaxf(x, 0), which would turn NaN into 0.
__device__ inline float relu(float x) { return x < 0.0f ? 0.0f : x; }

template <typename T>
__global__ void relu_plain(const T* x, T* out, int64 n) {
    const int64 i = int64(blockIdx.x) * blockDim.x + threadIdx.x;
    if (i < n) out[i] = round_to<T>(relu(to_float(x[i])));
}

template <typename T>
__global__ void relu_packed(const T* x, T* out, int64 n) {
    map_elements([](float x) { return relu(x); }, out, n, x);
}

// ------------------------------------------------------------------------------------------ fma

template <typename T>
__global__ void fma_plain(const T* x, const T* y, T* out, float a, float b, int64 n) {
    const int64 i = int64(blockIdx.x) * blockDim.x + threadIdx.x;
    if (i < n) out[i] = round_to<T>(a * to_float(x[i]) + b * to_float(y[i]));
}

template <typename T>
__global__ void fma_packed(const T* x, const T* y, T* out, float a, float b, int64 n) {
    map_elements([=](float x, float y) { return a * x + b * y; }, out, n, x, y);
}

// -------------------------------------------------------------------------------------- row_sum

constexpr int kPlainThreads = 256;
constexpr int kPlainWarps = kPlainThreads / kWarpSize;

// A block per row. Thread 3 adds columns 3, 259, 515, ...; shuffles turn the 256 threads' sums
// into eight, one per warp; and shared memory turns those into one.
template <typename T>
__global__ void row_sum_plain(const T* x, float* out, int64 width, int64 stride) {
    __shared__ float partial_sums[kPlainWarps];
    const T* row = x + blockIdx.x * stride;

    float sum = 0.0f;
    for (int64 column = threadIdx.x; column < width; column += kPlainThreads) {
        sum += to_float(row[column]);
    }
    sum = block_reduce<Sum>(sum, partial_sums);
    if (threadIdx.x == 0) out[blockIdx.x] = sum;
}

template <int kPacks, typename T>
__device__ float sum_across_team(const T* x, int length) {
    const Span<T, kPacks> span(x, length);
    const T edge = span.load_edge(x, 0.0f);
    float sum = 0.0f;
    span.for_each_round(
        [&](int first) { span.load_once(x, first).for_each([&](float value) { sum += value; }); });
    return team_reduce<Sum>(sum + to_float(edge));
}

// A thread per row, fed through shared memory. Serves narrow, ragged rows with no gaps, where a
// team would spend more on edges and shuffles than on the row.
template <typename T>
__global__ void row_sum_staged(const T* x, float* out, int64 rows, int width, int rows_per_block) {
    const StagedRows<T> staged(x, rows, width, rows_per_block);
    for (int row = threadIdx.x; row < staged.rows; row += blockDim.x) {
        const T* values = staged.values + row * width;
        float sum = 0.0f;
#pragma unroll 8
        for (int column = 0; column < width; ++column) sum += to_float(values[column]);
        out[staged.first_row + row] = sum;
    }
}

// A team per row, sized to the row: from one thread to a block. Serves rows of up to 64 KiB.
template <typename T, int kPacks>
__global__ void row_sum_team(const T* x, float* out, int64 rows, int width, int64 stride) {
    const int64 row = team_index();
    // A team past the last row may share a warp with a real one, so it stays for the shuffles.
    const float sum = sum_across_team<kPacks>(x + row * stride, row < rows ? width : 0);
    if (row < rows && threadIdx.x == 0) out[row] = sum;
}

// Several blocks per row, so that even a few wide rows fill the GPU. Serves the rest.
// First, each block adds up its chunk...
template <typename T>
__global__ void row_sum_chunks(const T* x, float* partials, int64 width, int64 stride,
                               int chunk_width, int chunks) {
    let_next_kernel_start();
    const Chunk chunk(width, chunk_width, chunks);
    const float sum = sum_across_team<4>(x + chunk.row * stride + chunk.column, chunk.length);
    if (threadIdx.x == 0) partials[blockIdx.x] = sum;
}

// ...then a team adds up each row's partial sums. Atomics would save this launch, but would make
// the result vary from run to run.
__global__ void row_sum_partials(const float* partials, float* out, int64 rows, int chunks) {
    const int64 row = team_index();
    await_previous_kernel();
    if (row >= rows) return;  // a team here is at least a warp
    partials += row * chunks;
    float sum = 0.0f;
#pragma unroll 1
    for (int first = threadIdx.x; first < chunks; first += 4 * blockDim.x) {
        // Four loads at once: this kernel is all latency.
        const auto at = [&](int i) { return i < chunks ? partials[i] : 0.0f; };
        const int step = blockDim.x;
        sum += (at(first) + at(first + step)) + (at(first + 2 * step) + at(first + 3 * step));
    }
    sum = team_reduce<Sum>(sum);
    if (threadIdx.x == 0) out[row] = sum;
}

// -------------------------------------------------------------------------------------- softmax

// A block per row, and three passes over it. Subtracting the row's maximum changes no result,
// but keeps every exponential at or below 1.
template <typename T>
__global__ void softmax_plain(const T* x, T* out, int64 width, int64 stride) {
    __shared__ float partial_peaks[kPlainWarps];
    __shared__ float partial_sums[kPlainWarps];
    const T* row = x + blockIdx.x * stride;
    T* out_row = out + blockIdx.x * width;

    float peak = negative_infinity();
    for (int64 column = threadIdx.x; column < width; column += kPlainThreads) {
        peak = fmaxf(peak, to_float(row[column]));
    }
    peak = block_reduce<Max>(peak, partial_peaks);

    float sum = 0.0f;
    for (int64 column = threadIdx.x; column < width; column += kPlainThreads) {
        sum += expf(to_float(row[column]) - peak);
    }
    sum = block_reduce<Sum>(sum, partial_sums);

    for (int64 column = threadIdx.x; column < width; column += kPlainThreads) {
        out_row[column] = round_to<T>(expf(to_float(row[column]) - peak) / sum);
    }
}

// A thread per row, in shared memory, between one flat load and one flat store. Serves narrow,
// ragged rows with no gaps.
template <typename T>
__global__ void softmax_staged(const T* x, T* out, int64 rows, int width, int rows_per_block) {
    const StagedRows<T> staged(x, rows, width, rows_per_block);
    for (int row = threadIdx.x; row < staged.rows; row += blockDim.x) {
        T* values = staged.values + row * width;
        Normalizer normalizer;
#pragma unroll 8
        for (int column = 0; column < width; ++column) {
            normalizer.peak = fmaxf(normalizer.peak, to_float(values[column]));
        }
#pragma unroll 8
        for (int column = 0; column < width; ++column) {
            normalizer.sum += fast_exp(to_float(values[column]) - normalizer.peak);
        }
        const Probability probability(normalizer);
#pragma unroll 8
        for (int column = 0; column < width; ++column) {
            values[column] = round_to<T>(probability(to_float(values[column])));
        }
    }
    __syncthreads();
    staged.store(out);
}

// A team holds the row in its registers, kPacks packs per thread, so memory is read only once.
// Serves rows of up to 16384 elements.
template <typename T, int kPacks>
__global__ void __launch_bounds__(512)
    softmax_team(const T* x, T* out, int64 rows, int width, int64 stride) {
    const int64 row = team_index();
    out += row * width;
    const Weights<T, kPacks> weights(x + row * stride, out, row < rows ? width : 0);
    weights.store(out, weights.own.merged_across_team());
}

// Several blocks hold the row between them, so memory is still read only once. Each posts its
// chunk's normalizer on a board, and waits for its partners'. Serves rows of up to some millions.
//
// A GPU does not promise to run the partners at the same time, so no block waits for ever. One
// that gives up goes round the row's other chunks, posts what their blocks would have, and comes
// back to its own.
template <typename T, int kPacks>
__global__ void __launch_bounds__(128, 5)
    softmax_partners(const T* x, Board::Slot* boards, T* out, int64 width, int64 stride,
                     int chunk_width, int chunks) {
    const Chunk own(width, chunk_width, chunks);
    const Board board{boards + own.row * chunks, chunks};
    x += own.row * stride;
    out += own.row * width;

#pragma unroll 1
    for (int piece = own.piece;; piece = (piece + 1) % chunks) {
        const int column = piece * chunk_width;
        const int length = min(chunk_width, int(width) - column);
        const Weights<T, kPacks> weights(x + column, out + column, length);
        board.post(piece, weights.own.merged_across_team());
        if (Normalizer row; piece == own.piece && board.collect(row)) {
            return weights.store(out + column, row);
        }
    }
}

// Several blocks per row, in two launches. Serves rows too wide for the whole GPU's registers.
// First, each block boils its chunk down to a normalizer...
template <typename T>
__global__ void softmax_chunks_gather(const T* x, Normalizer* partials, int64 width, int64 stride,
                                      int chunk_width, int chunks) {
    const Chunk chunk(width, chunk_width, chunks);
    x += chunk.row * stride + chunk.column;
    const Span<T> span(x, chunk.length);
    const T edge = span.load_edge(x, negative_infinity());

    Normalizer normalizer;
    span.for_each_round(
        [&](int first) { normalizer.add(span.load(x, first, negative_infinity())); });
    normalizer.add(to_float(edge));
    normalizer = normalizer.merged_across_team();
    if (threadIdx.x == 0) partials[blockIdx.x] = normalizer;
}

// ...then each block merges its row's normalizers, reads its chunk again and writes the result.
template <typename T>
__global__ void softmax_chunks_apply(const T* x, const Normalizer* partials, T* out, int64 width,
                                     int64 stride, int chunk_width, int chunks) {
    const Chunk chunk(width, chunk_width, chunks);
    x += chunk.row * stride + chunk.column;
    out += chunk.row * width + chunk.column;

    Normalizer normalizer;
    for (int i = threadIdx.x; i < chunks; i += blockDim.x) {
        normalizer.merge(partials[chunk.row * chunks + i]);
    }

    const Probability probability(normalizer.merged_across_team());
    const Span<T> span(out, chunk.length);
    span.for_each_round([&](int first) {
        const auto share = span.load(x, first, 0.0f);
        span.store(out, first, [&](int p, int i) { return probability(share.packs[p][i]); });
    });
    span.store_edge(out, probability(to_float(span.load_edge(x, 0.0f))));
}

// -------------------------------------------------------------------------------------- ceiling

// What `abreast bench` holds the others to: a pack per thread, and nothing else to do.
__global__ void stream_copy(const float4* source, float4* target) {
    const int64 i = int64(blockIdx.x) * blockDim.x + threadIdx.x;
    target[i] = source[i];
}

// The source holds no negative number, but the compiler cannot know that, so it keeps the load.
__global__ void stream_read(float4* source) {
    const float4 pack = source[int64(blockIdx.x) * blockDim.x + threadIdx.x];
    if (pack.x + pack.y + pack.z + pack.w < 0.0f) *source = pack;
}
