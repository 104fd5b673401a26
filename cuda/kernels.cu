// Every CUDA kernel of abreast. Where an operation has a plain kernel, read that one first: the
// tuned kernels after it do the same work faster. docs/kernels.md compares their strategies, and
// bindings/ops/ decides which kernel serves a shape and with what grid.
//
// T is float, __half or __nv_bfloat16. Indices into a tensor are 64 bits wide, because
// blockIdx.x * blockDim.x would wrap round at 2^32. Each row of x starts `stride` elements after
// the one before it, while the rows of `out` lie back to back.

#include "attention.cuh"
#include "common/dependent_launch.cuh"
#include "common/elementwise.cuh"
#include "common/philox.cuh"
#include "cross_entropy.cuh"
#include "cumsum.cuh"
#include "flash_attention/mma.cuh"
#include "flash_attention/pingpong.cuh"
#include "flash_attention/plain.cuh"
#include "flash_attention/repack.cuh"
#include "layernorm.cuh"
#include "matmul/matvec.cuh"
#include "matmul/mma.cuh"
#include "matmul/persistent.cuh"
#include "matmul/pipelined.cuh"
#include "matmul/plain.cuh"
#include "matmul/repack.cuh"
#include "matmul/split_k.cuh"
#include "matmul/thin.cuh"
#include "matmul/tiled.cuh"
#include "matmul/wgmma.cuh"
#include "norm_backward/rows.cuh"
#include "rmsnorm.cuh"
#include "rows/cluster_row.cuh"
#include "rows/map_rows.cuh"
#include "rows/wide_rows.cuh"
#include "softmax.cuh"
#include "softmax_backward.cuh"
#include "textbook/attention.cuh"
#include "textbook/steps.cuh"
#include "transpose/packed.cuh"
#include "transpose/steps.cuh"

// ------------------------------------------------------------------------------------------ add

// One thread adds one element. 257 elements take two blocks of 256 threads. In the second block
// only thread 0 has an element, so the others must do nothing.
template <typename T>
__global__ void add_plain(const T* x, const T* y, T* out, int64 n) {
    const int64 i = int64(blockIdx.x) * blockDim.x + threadIdx.x;
    if (i < n) out[i] = round_to<T>(to_float(x[i]) + to_float(y[i]));
}

// One thread adds a pack of 16 bytes: 4 floats or 8 halves. With one element each, the threads
// cannot keep enough bytes in flight to saturate memory. This kernel serves every shape.
template <typename T>
__global__ void add_packed(const T* x, const T* y, T* out, int64 n) {
    map_elements([](float x, float y) { return x + y; }, out, n, x, y);
}

// ----------------------------------------------------------------------------------------- relu

// fmaxf(x, 0) would be shorter, but it turns NaN into 0.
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

// -------------------------------------------------------------------------------------- dropout

// One thread takes one element. Philox makes four random words from a counter, and element 9 gets
// word 1 of counter 2, so three quarters of this kernel's words are thrown away.
template <typename T>
__global__ void dropout_plain(const T* x, T* out, int64 threshold, float scale, int64 seed,
                              int64 n) {
    const int64 i = int64(blockIdx.x) * blockDim.x + threadIdx.x;
    const unsigned word = philox(unsigned(i >> 2), i >> 34, seed).words[i % 4];
    if (i < n) out[i] = round_to<T>(to_float(x[i]) * (word >= threshold ? scale : 0.0f));
}

// This kernel serves every shape, and hides the cost of its random numbers behind its loads. A
// thread issues the loads of all its packs first, and Philox's ten rounds run while they are in
// flight. One counter gives the random words of four elements: element 9 gets word 1 of counter 2.
template <typename T, int kPacks>
__global__ void dropout_packed(const T* x, T* out, int64 threshold, float scale, int64 seed,
                               int64 n) {
    const auto factor = [=](unsigned word) { return word >= unsigned(threshold) ? scale : 0.0f; };
    const int per_block = blockDim.x * kPacks * kPackSize<T>;
    const int64 start = int64(blockIdx.x) * per_block;
    // `out` is freshly allocated and so is aligned. Only the last block can have edge elements.
    const Span<T, kPacks> span(out + start, min(n - start, int64(per_block)));
    const auto data = span.load(x + start, 0, 0.0f);

    // A block's size is a power of two, so its counters differ only in their low word.
    const auto draw = [=](unsigned column) {
        return philox(unsigned(start >> 2) + column / 4, start >> 34, seed);
    };
    ThreadPacks<T, kPacks> results;
#pragma unroll
    for (int p = 0; p < kPacks; ++p) {
        const unsigned column = (p * blockDim.x + threadIdx.x) * kPackSize<T>;
        results.packs[p] = Pack<T>::from([&](int i) {
            return data.packs[p][i] * factor(draw(column + i / 4 * 4).words[i % 4]);
        });
    }
    span.store(out + start, 0, results);

    if (span.has_edge()) {
        const int64 i = start + span.edge();
        const auto [a, b, c, d] = draw(span.edge()).words;
        out[i] = round_to<T>(to_float(x[i]) * factor(i & 2 ? (i & 1 ? d : c) : (i & 1 ? b : a)));
    }
}

// -------------------------------------------------------------------------------------- row_sum

constexpr int kPlainThreads = 256;
constexpr int kPlainWarps = kPlainThreads / kWarpSize;

// One block sums one row. Thread 3 adds columns 3, 259, 515 and so on. Shuffles then reduce the 256
// threads' sums to eight, one for each warp, and those eight meet in shared memory.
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

// Three steps lead from there to the tuned kernels. textbook/steps.cuh explains each.

template <typename T>
__global__ void row_sum_tree(const T* x, float* out, int64 rows, int64 width, int64 stride) {
    using namespace textbook;
    const int64 r = team_index();
    const float sum = row_sum<ByElements, tree_reduce<Sum>>(x + r * stride, r < rows ? width : 0);
    if (r < rows && threadIdx.x == 0) out[r] = sum;
}

template <typename T>
__global__ void row_sum_shuffle(const T* x, float* out, int64 rows, int64 width, int64 stride) {
    using namespace textbook;
    const int64 r = team_index();
    const float sum =
        row_sum<ByElements, shuffle_reduce<Sum>>(x + r * stride, r < rows ? width : 0);
    if (r < rows && threadIdx.x == 0) out[r] = sum;
}

template <typename T>
__global__ void row_sum_vector(const T* x, float* out, int64 rows, int64 width, int64 stride) {
    using namespace textbook;
    const int64 r = team_index();
    const float sum = row_sum<ByPacks, shuffle_reduce<Sum>>(x + r * stride, r < rows ? width : 0);
    if (r < rows && threadIdx.x == 0) out[r] = sum;
}

// One thread sums one row, after the block has copied many rows to shared memory. This serves
// narrow, ragged rows with no gaps, on which a team would spend more on edges and shuffles than on
// the sum.
template <typename T>
__global__ void row_sum_staged(const T* x, float* out, int64 rows, int width, int rows_per_block) {
    const StagedRows<T, true> staged(x, rows, width, rows_per_block);
    staged.await();
    for (int row = threadIdx.x; row < staged.rows; row += blockDim.x) {
        float sum = 0.0f;
        staged[row].for_each([&](int, float value) { sum += value; });
        out[staged.first_row + row] = sum;
    }
}

// A team of threads sums one row. Its size follows the width, from one thread to a whole block.
// This serves rows of up to 64 KiB.
template <typename T, int kPacks>
__global__ void row_sum_team(const T* x, float* out, int64 rows, int width, int64 stride) {
    overlap_launches();
    const int64 row = team_index();
    // A team past the last row cannot return, since a real team in its warp needs it to shuffle.
    const SumState total = reduce_span<SumState, kPacks>(x + row * stride, row < rows ? width : 0);
    if (row < rows && threadIdx.x == 0) out[row] = total.sum;
}

// Several blocks share each row, so that even a few wide rows fill the GPU. This serves all wider
// rows, in two launches. In the first, each block sums its chunk of the row.
template <typename T, int kPacks>
__global__ void row_sum_chunks(const T* x, SumState* partials, int64 width, int64 stride,
                               int chunk_width, int chunks) {
    await_previous_kernel();
    let_next_kernel_start();
    const Chunk chunk(width, chunk_width, chunks);
    const SumState total =
        reduce_span<SumState, kPacks>(x + chunk.row * stride + chunk.column, chunk.length);
    if (threadIdx.x == 0) partials[blockIdx.x] = total;
}

// In the second launch, one team adds up the partial sums of one row.
__global__ void row_sum_partials(const SumState* partials, float* out, int64 rows, int chunks) {
    const int64 row = team_index();
    if (row >= rows) return;  // these teams are whole warps, so no shuffle loses a lane
    overlap_launches();
    const SumState total = merge_partials(partials + row * chunks, chunks);
    if (threadIdx.x == 0) out[row] = total.sum;
}

// -------------------------------------------------------------------------------------- softmax

// One block takes one row, in three passes: find the maximum, sum the exponentials, and write the
// result. Subtracting the maximum does not change the result, but it keeps every exponential at or
// below 1, so none overflows.
template <typename T>
__global__ void softmax_plain(const T* x, T* out, int64 width, int64 stride) {
    __shared__ float partial_maxima[kPlainWarps];
    __shared__ float partial_sums[kPlainWarps];
    const T* row = x + blockIdx.x * stride;
    T* out_row = out + blockIdx.x * width;

    float maximum = negative_infinity();
    for (int64 column = threadIdx.x; column < width; column += kPlainThreads) {
        maximum = fmaxf(maximum, to_float(row[column]));
    }
    maximum = block_reduce<Max>(maximum, partial_maxima);

    float sum = 0.0f;
    for (int64 column = threadIdx.x; column < width; column += kPlainThreads) {
        sum += expf(to_float(row[column]) - maximum);
    }
    sum = block_reduce<Sum>(sum, partial_sums);

    for (int64 column = threadIdx.x; column < width; column += kPlainThreads) {
        out_row[column] = round_to<T>(expf(to_float(row[column]) - maximum) / sum);
    }
}

// Four steps lead from there to the tuned kernels. textbook/steps.cuh explains each.

template <typename T>
__global__ void softmax_tree(const T* x, T* out, int64 rows, int64 width, int64 stride) {
    using namespace textbook;
    const int64 r = team_index();
    softmax<ByElements, tree_reduce<Max>, tree_reduce<Sum>>(x + r * stride, out + r * width,
                                                            r < rows ? width : 0);
}

template <typename T>
__global__ void softmax_shuffle(const T* x, T* out, int64 rows, int64 width, int64 stride) {
    using namespace textbook;
    const int64 r = team_index();
    softmax<ByElements, shuffle_reduce<Max>, shuffle_reduce<Sum>>(x + r * stride, out + r * width,
                                                                  r < rows ? width : 0);
}

template <typename T>
__global__ void softmax_vector(const T* x, T* out, int64 rows, int64 width, int64 stride) {
    using namespace textbook;
    const int64 r = team_index();
    softmax<ByPacks, shuffle_reduce<Max>, shuffle_reduce<Sum>>(x + r * stride, out + r * width,
                                                               r < rows ? width : 0);
}

template <typename T>
__global__ void softmax_online(const T* x, T* out, int64 rows, int64 width, int64 stride) {
    using namespace textbook;
    const int64 r = team_index();
    online_softmax(x + r * stride, out + r * width, r < rows ? width : 0);
}

// A warp holds a narrow row in registers, an element at a time. With only a few such rows the time
// is all latency, and this is the shortest chain of steps: no packs, no edges and no barrier.
template <typename T>
__global__ void softmax_warp(const T* x, T* out, int width) {
    overlap_launches();
    constexpr int kEach = (kStagedMaxBytes / sizeof(T) + kWarpSize - 1) / kWarpSize;
    const int start = blockIdx.x * width;
    float values[kEach];
    SoftmaxState state;
#pragma unroll
    for (int j = 0; j < kEach; ++j) {
        const int column = threadIdx.x + j * kWarpSize;
        values[j] = column < width ? to_float(x[start + column]) : negative_infinity();
        state.maximum = fmaxf(state.maximum, values[j]);
    }
#pragma unroll
    for (float value : values) state.sum += fast_exp(value - state.maximum);
    const Probability probability(state.merged_across(kWarpSize));
#pragma unroll
    for (int j = 0; j < kEach; ++j) {
        const int column = threadIdx.x + j * kWarpSize;
        if (column < width) out[start + column] = round_to<T>(probability(values[j]));
    }
}

// The block copies many rows to shared memory as one flat array. Each thread replaces a row with
// its softmax, and the block copies the array back out. This serves narrow, ragged rows with no
// gaps.
template <typename T>
__global__ void softmax_staged(const T* x, T* out, int64 rows, int width, int rows_per_block) {
    const StagedRows<T> staged(x, rows, width, rows_per_block);
    staged.await();
    for (int row = threadIdx.x; row < staged.rows; row += blockDim.x) {
        const Probability probability(softmax_state_of(staged[row], -negative_infinity()));
        staged[row].replace_each([&](int, float value) { return probability(value); });
    }
    __syncthreads();
    staged.store(out);
}

// A team holds the row in registers, kPacks packs in each thread, so it reads memory once where the
// plain kernel reads it three times. This serves rows of up to 16384 elements.
template <typename T, int kPacks>
__global__ void __launch_bounds__(512)
    softmax_team(const T* x, T* out, int64 rows, int width, int64 stride) {
    overlap_launches();
    const int64 row = team_index();
    const ExpFragment<T, kPacks> fragment(x + row * stride, out + row * width,
                                          row < rows ? width : 0);
    fragment.store(merge_across_team(fragment.state));
}

// Several blocks each hold a chunk of the row in registers, and exchange their maxima and sums
// through global memory. The row is still read only once. This serves rows of up to a few million
// elements.
template <typename T, int kPacks>
__global__ void __launch_bounds__(128, sizeof(T) == 2 ? 8 : 5)
    softmax_partners(const T* x, Slot* slots, T* out, int64 width, int64 stride, int chunk_width,
                     int chunks) {
    overlap_launches();
    const Chunk chunk(width, chunk_width, chunks);
    x += chunk.row * stride;
    out += chunk.row * width;
    hold_with_partners(chunk, slots, [=](int column, int length) {
        return LogitFragment<T, kPacks>(x + column, out + column, length);
    });
}

// From sm_90 on, each of a few rows of up to 131072 elements is held by one cluster.
template <typename T>
__global__ void __launch_bounds__(1024)
    softmax_cluster(const T* x, T* out, int width, int64 stride, int chunk_width) {
    overlap_launches();
    x += blockIdx.y * stride;
    out += blockIdx.y * int64(width);
    hold_in_cluster(width, chunk_width, [=](int column, int length) {
        return ExpFragment<T, kClusterPacks>(x + column, out + column, length);
    });
}

constexpr int kTwiceThreads = 256;
constexpr int kTwicePacks = 4;
template <typename T>
constexpr int kTwiceWidth = kTwiceThreads * kTwicePacks * kPackSize<T>;

// The last resort, for a row too wide for the registers of the whole GPU. The first launch reads it
// to find its maximum and sum, and the second reads it again to write the result.
template <typename T>
__global__ void softmax_twice(const T* x, SoftmaxState* partials, T* out, int64 width, int64 stride,
                              int chunk_width, int chunks, int is_second) {
    const Chunk chunk(width, chunk_width, chunks);
    x += chunk.row * stride;
    out += chunk.row * width;
    hold_twice<kTwiceWidth<T>>(is_second, chunk, partials, [=](int64 column, int length) {
        return ExpFragment<T, kTwicePacks>(x + column, out + column, length);
    });
}

// ------------------------------------------------------------------------------------ logsumexp

template <typename T>
__global__ void logsumexp_plain(const T* x, float* out, int64 width, int64 stride) {
    const SoftmaxState row = textbook::softmax_state(x + blockIdx.x * stride, width);
    if (threadIdx.x == 0) out[blockIdx.x] = row.maximum + logf(row.sum);
}

// The tuned kernels mirror those of row_sum. They reduce to a SoftmaxState instead of a SumState.

// One thread takes one row, in shared memory. This serves narrow, ragged rows with no gaps.
template <typename T>
__global__ void logsumexp_staged(const T* x, float* out, int64 rows, int width,
                                 int rows_per_block) {
    const StagedRows<T, true> staged(x, rows, width, rows_per_block);
    staged.await();
    for (int row = threadIdx.x; row < staged.rows; row += blockDim.x) {
        out[staged.first_row + row] = softmax_state_of(staged[row], kLargestFloat).logarithm();
    }
}

// A team takes one row. Each thread keeps its own running maximum, so the row is read once and no
// thread waits for another until the end. This serves rows of up to 64 KiB.
template <typename T, int kPacks>
__global__ void logsumexp_team(const T* x, float* out, int64 rows, int width, int64 stride) {
    overlap_launches();
    const int64 row = team_index();
    const auto whole = reduce_span<SoftmaxState, kPacks>(x + row * stride, row < rows ? width : 0);
    if (row < rows && threadIdx.x == 0) out[row] = whole.logarithm();
}

// Wider rows take two launches. In the first, each block reduces its chunk of the row to a state.
template <typename T, int kPacks>
__global__ void logsumexp_chunks(const T* x, SoftmaxState* partials, int64 width, int64 stride,
                                 int chunk_width, int chunks) {
    await_previous_kernel();
    let_next_kernel_start();
    const Chunk chunk(width, chunk_width, chunks);
    const auto part =
        reduce_span<SoftmaxState, kPacks>(x + chunk.row * stride + chunk.column, chunk.length);
    if (threadIdx.x == 0) partials[blockIdx.x] = part;
}

// In the second launch, one team merges the states of one row.
__global__ void logsumexp_partials(const SoftmaxState* partials, float* out, int64 rows,
                                   int chunks) {
    const int64 row = team_index();
    if (row >= rows) return;
    overlap_launches();
    const SoftmaxState whole = merge_partials(partials + row * chunks, chunks);
    if (threadIdx.x == 0) out[row] = whole.logarithm();
}

// --------------------------------------------------------------------------------------- cumsum

template <typename T>
__global__ void cumsum_plain(const T* x, T* out, int64 width, int64 stride) {
    textbook::cumsum(x + blockIdx.x * stride, out + blockIdx.x * width, width);
}

// One thread scans one row from left to right, in shared memory. This serves narrow, ragged rows
// with no gaps.
template <typename T>
__global__ void cumsum_staged(const T* x, T* out, int64 rows, int width, int rows_per_block) {
    const StagedRows<T> staged(x, rows, width, rows_per_block);
    staged.await();
    for (int row = threadIdx.x; row < staged.rows; row += blockDim.x) {
        float sum = 0.0f;
        staged[row].replace_each([&](int, float value) { return sum += value; });
    }
    __syncthreads();
    staged.store(out);
}

// A team scans the row in registers, at three levels: within each pack, across the lanes of a warp,
// and across the warps. This serves rows of up to 16384 elements.
template <typename T, int kPacks>
__global__ void __launch_bounds__(512)
    cumsum_team(const T* x, T* out, int64 rows, int width, int64 stride) {
    overlap_launches();
    const int64 row = team_index();
    const ScanFragment<T, kPacks> fragment(x + row * stride, out + row * width,
                                           row < rows ? width : 0);
    fragment.store(SumState{});
}

// Several blocks share the row, and each waits only for the totals of the blocks before it. A block
// always adds all of those totals, in a fixed order. Taking the running sum of a neighbour that has
// finished, as decoupled look-back does, would make the rounding depend on timing. This serves rows
// of up to a few million elements.
template <typename T, int kPacks>
__global__ void __launch_bounds__(5 * 128, 1)  // room for five blocks; six spill in 16 bits
    cumsum_partners(const T* x, Slot* slots, T* out, int64 width, int64 stride, int chunk_width,
                    int chunks) {
    overlap_launches();
    const Chunk chunk(width, chunk_width, chunks);
    x += chunk.row * stride;
    out += chunk.row * width;
    hold_with_partners(chunk, slots, [=](int column, int length) {
        return ScanFragment<T, kPacks>(x + column, out + column, length);
    });
}

// Still wider rows take two launches. The first sums each chunk, and the second scans it.
template <typename T>
__global__ void cumsum_twice(const T* x, SumState* partials, T* out, int64 width, int64 stride,
                             int chunk_width, int chunks, int is_second) {
    const Chunk chunk(width, chunk_width, chunks);
    x += chunk.row * stride;
    out += chunk.row * width;
    hold_twice<kTwiceWidth<T>>(is_second, chunk, partials, [=](int64 column, int length) {
        return ScanFragment<T, kTwicePacks>(x + column, out + column, length);
    });
}

// -------------------------------------------------------------------------------------- rmsnorm

// If there is no residual, its pointer is null and its stride is 0.
template <typename T>
__global__ void rmsnorm_plain(const T* x, T* out, int64 width, int64 stride, const T* weight,
                              float eps, const T* residual, int64 residual_stride) {
    const int64 r = blockIdx.x;
    textbook::rmsnorm(x + r * stride, residual + r * residual_stride, weight, out + r * width,
                      width, eps);
}

// The tuned kernels mirror those of softmax. kResidual says whether there is a residual.

// One thread takes one row, in shared memory. This serves narrow, ragged rows with no gaps.
template <typename T, bool kResidual>
__global__ void rmsnorm_staged(const T* x, T* out, int64 rows, int width, int rows_per_block,
                               const T* weight, float eps, const T* residual, int64) {
    const StagedRows<T> staged(x, rows, width, rows_per_block);
    if (kResidual) residual = StagedRows<T>(residual, rows, width, rows_per_block, 1).values;
    const float* weights = stage_widened(weight, width);
    staged.await();
    for (int row = threadIdx.x; row < staged.rows; row += blockDim.x) {
        const auto h = [&](int column, float value) {
            return kResidual ? value + to_float(residual[row * width + column]) : value;
        };
        SumState squares;
        staged[row].for_each([&](int i, float value) { squares.add(h(i, value) * h(i, value)); });
        const float scale = inverse_rms(squares, width, eps);
        staged[row].replace_each(
            [&](int i, float value) { return h(i, value) * scale * weights[i]; });
    }
    __syncthreads();
    staged.store(out);
}

// A team holds the row in registers. This serves rows of up to 16384 elements.
template <typename T, int kPacks, bool kResidual>
__global__ void __launch_bounds__(512)
    rmsnorm_team(const T* x, T* out, int64 rows, int width, int64 stride, const T* weight,
                 float eps, const T* residual, int64 residual_stride) {
    overlap_launches();
    const int64 r = team_index();
    const NormRow<T> row{
        x + r * stride, residual + r * residual_stride, weight, out + r * width, width, eps};
    const NormFragment<T, kPacks, kResidual, true> fragment(row, 0, r < rows ? width : 0);
    fragment.store(merge_across_team(fragment.state));
}

// Several blocks each hold a chunk of the row. This serves rows of up to a few million elements.
template <typename T, int kPacks, bool kResidual>
__global__ void __launch_bounds__(256, 4)
    rmsnorm_partners(const T* x, Slot* slots, T* out, int64 width, int64 stride, int chunk_width,
                     int chunks, const T* weight, float eps, const T* residual,
                     int64 residual_stride) {
    overlap_launches();
    const Chunk chunk(width, chunk_width, chunks);
    const int64 r = chunk.row;
    const NormRow<T> row{
        x + r * stride, residual + r * residual_stride, weight, out + r * width, width, eps};
    hold_with_partners(chunk, slots, [=](int column, int length) {
        return NormFragment<T, kPacks, kResidual, false>(row, column, length);
    });
}

// A cluster holds each of a few wide rows that have no residual.
template <typename T>
__global__ void __launch_bounds__(1024)
    rmsnorm_cluster(const T* x, T* out, int width, int64 stride, int chunk_width, const T* weight,
                    float eps, const T*, int64) {
    overlap_launches();
    const int64 r = blockIdx.y;
    const NormRow<T> row{x + r * stride, nullptr, weight, out + r * width, width, eps};
    hold_in_cluster(width, chunk_width, [=](int column, int length) {
        return NormFragment<T, kClusterPacks, false, true>(row, column, length);
    });
}

// Rows too wide for partners take two launches, and are read twice.
template <typename T, bool kResidual>
__global__ void rmsnorm_twice(const T* x, SumState* partials, T* out, int64 width, int64 stride,
                              int chunk_width, int chunks, int is_second, const T* weight,
                              float eps, const T* residual, int64 residual_stride) {
    const Chunk chunk(width, chunk_width, chunks);
    const int64 r = chunk.row;
    const NormRow<T> row{
        x + r * stride, residual + r * residual_stride, weight, out + r * width, width, eps};
    hold_twice<kTwiceWidth<T>>(is_second, chunk, partials, [=](int64 column, int length) {
        return NormFragment<T, kTwicePacks, kResidual, false>(row, column, length);
    });
}

// ------------------------------------------------------------------------------------ layernorm

template <typename T>
__global__ void layernorm_plain(const T* x, T* out, int64 width, int64 stride, const T* weight,
                                const T* bias, float eps) {
    textbook::layernorm(x + blockIdx.x * stride, weight, bias, out + blockIdx.x * width, width,
                        eps);
}

// The tuned kernels mirror those of rmsnorm, and serve the same rows.

template <typename T>
__global__ void layernorm_staged(const T* x, T* out, int64 rows, int width, int rows_per_block,
                                 const T* weight, const T* bias, float eps, float inverse_width) {
    const StagedRows<T> staged(x, rows, width, rows_per_block);
    const float *weights = stage_widened(weight, width), *biases = stage_widened<1>(bias, width);
    staged.await();
    for (int row = threadIdx.x; row < staged.rows; row += blockDim.x) {
        layernorm_in_place(staged[row], weights, biases, inverse_width, eps);
    }
    __syncthreads();
    staged.store(out);
}

template <typename T, int kPacks, bool kAligned>
__global__ void __launch_bounds__(512, 2)
    layernorm_team(const T* x, T* out, int64 rows, int width, int64 stride, const T* weight,
                   const T* bias, float eps, float inverse_width) {
    overlap_launches();
    const int64 r = team_index();
    const LayerNormRow<T> row{x + r * stride, weight, bias, out + r * width, inverse_width, eps};
    const LayerNormFragment<T, kPacks, true, kAligned> fragment(row, 0, r < rows ? width : 0);
    fragment.store(merge_across_team(fragment.state));
}

template <typename T, int kPacks>
__global__ void __launch_bounds__(256, 4)
    layernorm_partners(const T* x, Slot* slots, T* out, int64 width, int64 stride, int chunk_width,
                       int chunks, const T* weight, const T* bias, float eps, float inverse_width) {
    overlap_launches();
    const Chunk chunk(width, chunk_width, chunks);
    const int64 r = chunk.row;
    const LayerNormRow<T> row{x + r * stride, weight, bias, out + r * width, inverse_width, eps};
    hold_with_partners(chunk, slots, [=](int column, int length) {
        return LayerNormFragment<T, kPacks, false>(row, column, length);
    });
}

template <typename T>
__global__ void layernorm_twice(const T* x, Deviations* partials, T* out, int64 width, int64 stride,
                                int chunk_width, int chunks, int is_second, const T* weight,
                                const T* bias, float eps, float inverse_width) {
    const Chunk chunk(width, chunk_width, chunks);
    const int64 r = chunk.row;
    const LayerNormRow<T> row{x + r * stride, weight, bias, out + r * width, inverse_width, eps};
    hold_twice<kTwiceWidth<T>>(is_second, chunk, partials, [=](int64 column, int length) {
        return LayerNormFragment<T, kTwicePacks, false>(row, column, length);
    });
}

// -------------------------------------------------------------------------------- cross_entropy

template <typename T>
__global__ void cross_entropy_plain(const T* logits, float* out, int64 width, int64 stride,
                                    const int64* targets, int64 ignore_index) {
    const Target target(targets[blockIdx.x], width, ignore_index);
    const float loss = textbook::cross_entropy(logits + blockIdx.x * stride, target, width);
    if (threadIdx.x == 0) out[blockIdx.x] = loss;
}

// The tuned kernels mirror those of logsumexp, and serve the same rows. Unless it is staged with
// its neighbours, a row whose target is no class is given a length of 0, and so is not read.

template <typename T>
__global__ void cross_entropy_staged(const T* logits, float* out, int64 rows, int width,
                                     int rows_per_block, const int64* targets, int64 ignore_index) {
    const StagedRows<T, true> staged(logits, rows, width, rows_per_block);
    staged.await();
    for (int row = threadIdx.x; row < staged.rows; row += blockDim.x) {
        const Target target(targets[staged.first_row + row], width, ignore_index);
        const SoftmaxState state = softmax_state_of(staged[row], kLargestFloat);
        out[staged.first_row + row] = target.loss(state, target.logit_in(staged[row].values));
    }
}

template <typename T, int kPacks>
__global__ void cross_entropy_team(const T* logits, float* out, int64 rows, int width, int64 stride,
                                   const int64* targets, int64 ignore_index) {
    overlap_launches();
    const int64 row = team_index();
    const Target target(row < rows ? targets[row] : ignore_index, width, ignore_index);
    logits += row * stride;
    const T logit = target.logit_in(logits);
    const auto whole = reduce_span<SoftmaxState, kPacks>(logits, target.is_class ? width : 0);
    if (row < rows && threadIdx.x == 0) out[row] = target.loss(whole, logit);
}

template <typename T, int kPacks>
__global__ void cross_entropy_chunks(const T* logits, SoftmaxState* partials, int64 width,
                                     int64 stride, int chunk_width, int chunks,
                                     const int64* targets, int64 ignore_index) {
    await_previous_kernel();
    let_next_kernel_start();
    const Chunk chunk(width, chunk_width, chunks);
    const int length = Target(targets[chunk.row], width, ignore_index).is_class ? chunk.length : 0;
    const auto part =
        reduce_span<SoftmaxState, kPacks>(logits + chunk.row * stride + chunk.column, length);
    if (threadIdx.x == 0) partials[blockIdx.x] = part;
}

template <typename T>
__global__ void cross_entropy_partials(const SoftmaxState* partials, float* out, int64 rows,
                                       int chunks, const int64* targets, int64 ignore_index,
                                       const T* logits, int64 width, int64 stride) {
    const int64 row = team_index();
    if (row >= rows) return;
    const Target target(targets[row], width, ignore_index);
    const T logit = target.logit_in(logits + row * stride);  // while the first launch finishes
    overlap_launches();
    const SoftmaxState whole = merge_partials(partials + row * chunks, chunks);
    if (threadIdx.x == 0) out[row] = target.loss(whole, logit);
}

// The backward's kernels mirror those of softmax, and serve the same rows.

template <typename T>
__global__ void cross_entropy_backward_staged(const T* logits, T* d_logits, int64 rows, int width,
                                              int rows_per_block, const int64* targets,
                                              int64 ignore_index, const float* d_out) {
    const StagedRows<T> staged(logits, rows, width, rows_per_block);
    staged.await();
    for (int row = threadIdx.x; row < staged.rows; row += blockDim.x) {
        const Target target(targets[staged.first_row + row], width, ignore_index);
        const float d_loss = d_out[staged.first_row + row];
        const LogitGradient gradient(softmax_state_of(staged[row], -negative_infinity()), d_loss);
        staged[row].replace_each([&](int i, float logit) {
            return target.is_class ? gradient(logit, i == int(target.column)) : 0.0f;
        });
    }
    __syncthreads();
    staged.store(d_logits);
}

template <typename T, int kPacks>
__global__ void __launch_bounds__(512, 2)
    cross_entropy_backward_team(const T* logits, T* d_logits, int64 rows, int width, int64 stride,
                                const int64* targets, int64 ignore_index, const float* d_out) {
    overlap_launches();
    const int64 r = min(team_index(), rows - 1);  // a team past the last row gets a length of 0
    const LossGradientFragment<T, kPacks> fragment(logits + r * stride, d_logits + r * width, 0,
                                                   r == team_index() ? width : 0,
                                                   {targets[r], width, ignore_index}, d_out[r]);
    fragment.store(merge_across_team(fragment.state));
}

template <typename T, int kPacks>
__global__ void __launch_bounds__(128, sizeof(T) == 2 ? 8 : 5)
    cross_entropy_backward_partners(const T* logits, Slot* slots, T* d_logits, int64 width,
                                    int64 stride, int chunk_width, int chunks, const int64* targets,
                                    int64 ignore_index, const float* d_out) {
    overlap_launches();
    const Chunk chunk(width, chunk_width, chunks);
    const int64 r = chunk.row;
    hold_with_partners(chunk, slots, [=](int column, int length) {
        return LossGradientFragment<T, kPacks>(logits + r * stride, d_logits + r * width, column,
                                               length, {targets[r], width, ignore_index}, d_out[r]);
    });
}

template <typename T>
__global__ void cross_entropy_backward_twice(const T* logits, SoftmaxState* partials, T* d_logits,
                                             int64 width, int64 stride, int chunk_width, int chunks,
                                             int is_second, const int64* targets,
                                             int64 ignore_index, const float* d_out) {
    const Chunk chunk(width, chunk_width, chunks);
    const int64 r = chunk.row;
    hold_twice<kTwiceWidth<T>>(is_second, chunk, partials, [=](int64 column, int length) {
        return LossGradientFragment<T, kTwicePacks>(logits + r * stride, d_logits + r * width,
                                                    column, length,
                                                    {targets[r], width, ignore_index}, d_out[r]);
    });
}

// ------------------------------------------------------------------------------------ transpose

// A ladder of four steps. The first three are in transpose/steps.cuh.

template <typename T>
__global__ void transpose_plain(const T* x, T* out, int64 rows, int64 width, int64 stride) {
    transposition::plain<T>({x, out, rows, width, stride, transposition::kSide});
}

template <typename T>
__global__ void transpose_tiled(const T* x, T* out, int64 rows, int64 width, int64 stride) {
    transposition::through_shared<0, T>({x, out, rows, width, stride, transposition::kSide});
}

template <typename T>
__global__ void transpose_padded(const T* x, T* out, int64 rows, int64 width, int64 stride) {
    transposition::through_shared<1, T>({x, out, rows, width, stride, transposition::kSide});
}

template <typename T>
__global__ void __launch_bounds__(transposition::kLanes* transposition::kTeams, 4)
    transpose_packed(const T* x, T* out, int64 rows, int64 width, int64 stride) {
    using namespace transposition;
    packed<T>({x, out, rows, width, stride, kPackedSide<T>, Order::kDown});
}

// ------------------------------------------------------------------------------------ attention

template <typename T>
__global__ void attention_plain(const T* q, const T* k, const T* v, T* out, int64 length, int depth,
                                int64 k_stride, int64 v_stride) {
    const int64 head = blockIdx.x;
    textbook::attention(q + head * depth, k + head * k_stride, v + head * v_stride,
                        out + head * depth, length, depth);
}

// A block computes attention over a chunk of one head's positions, reading each key and value once.
// If there are enough heads to fill the GPU, each head is one chunk and this kernel writes the
// result. Otherwise the block leaves its softmax state and its weighted sums in `partials`, for a
// second launch. All the states come first, and then the sums, laid out as [head][column][chunk].
template <typename T, bool kPacked>
__global__ void __launch_bounds__(kMaxHeadThreads, 3)
    attention_chunks(const T* q, const T* k, const T* v, SoftmaxState* partials, T* out,
                     int64 length, int depth, int64 k_stride, int64 v_stride, int chunk_length,
                     int chunks) {
    let_next_kernel_start();
    const Chunk chunk(length, chunk_length, chunks);
    const int64 head = chunk.row;
    k += head * k_stride + chunk.column * depth;
    v += head * v_stride + chunk.column * depth;
    AttentionAccumulator<T, kPacked> accumulator(q + head * depth, k, v, chunk.length, depth);

    accumulator.merge_across_block(depth, [&](int column, SoftmaxState state, float sum) {
        const int64 i = head * depth + column;
        if (chunks == 1) {
            out[i] = round_to<T>(sum / state.sum);
        } else {
            if (column == 0) partials[blockIdx.x] = state;
            reinterpret_cast<float*>(partials + gridDim.x)[i * chunks + chunk.index] = sum;
        }
    });
}

// The second launch has a team for each element of the result, and a thread for each chunk. Each
// chunk's sum is relative to that chunk's maximum, so it is rescaled before the sums are added.
template <typename T>
__global__ void attention_partials(const SoftmaxState* partials, T* out, int64 heads, int depth,
                                   int chunks) {
    const int64 i = team_index();
    const bool has_chunk = i < heads * depth && threadIdx.x < chunks;
    const SoftmaxState* states = partials + i / depth * chunks;
    const float* sums = reinterpret_cast<const float*>(partials + heads * chunks) + i * chunks;
    await_previous_kernel();
    const SoftmaxState state = has_chunk ? states[threadIdx.x] : SoftmaxState{};
    const float sum = has_chunk ? sums[threadIdx.x] : 0.0f;

    const Probability probability(merge_across_team(state));
    const SumState result = merge_across_team(SumState{sum * probability(state.maximum)});
    if (has_chunk && threadIdx.x == 0) out[i] = round_to<T>(result.sum);
}

// ------------------------------------------------------------------------------------------ matmul

// A ladder of five steps, each in its own file of matmul/. Read them in this order.

template <typename T>
__global__ void matmul_plain(const T* a, const T* b, T* out, Sizes sizes, Strides a_strides,
                             Strides b_strides) {
    plain::multiply<T>({a, b, out, sizes, a_strides, b_strides});
}

template <typename T>
__global__ void __launch_bounds__(tiled::kThreads)
    matmul_tiled(const T* a, const T* b, T* out, Sizes sizes, Strides a_strides,
                 Strides b_strides) {
    tiled::multiply<T>({a, b, out, sizes, a_strides, b_strides});
}

template <typename T>
__global__ void __launch_bounds__(registers::Sums::kThreads, 2)
    matmul_registers(const T* a, const T* b, T* out, Sizes sizes, Strides a_strides,
                     Strides b_strides) {
    registers::multiply<T>({a, b, out, sizes, a_strides, b_strides});
}

template <typename T>
__global__ void __launch_bounds__(warp_mma::kThreads, 2)
    matmul_mma(const T* a, const T* b, T* out, Sizes sizes, Strides a_strides, Strides b_strides) {
    warp_mma::multiply<T>({a, b, out, sizes, a_strides, b_strides});
}

template <typename T>
__global__ void __launch_bounds__(warpgroup_mma::kThreads, 2)
    matmul_wgmma(const __grid_constant__ TensorMap a, const __grid_constant__ TensorMap b, T* out,
                 Sizes sizes, Box a_box, Box b_box) {
#ifdef __CUDA_ARCH_FEAT_SM90_ALL
    warpgroup_mma::multiply(a, b, out, sizes, a_box, b_box);
#endif
}

// The tuned kernel for 16-bit dtypes on Hopper. Other cards take matmul_mma.
template <typename T, int kRows, int kColumns>
__global__ void __launch_bounds__(persistent::kThreads<kRows>, 1)
    matmul_persistent(const __grid_constant__ TensorMap a, const __grid_constant__ TensorMap b,
                      const __grid_constant__ TensorMap out_map, T* out, float* partials,
                      Sizes sizes, Box a_box, Box b_box, Schedule schedule) {
#ifdef __CUDA_ARCH_FEAT_SM90_ALL
    using Block = persistent::Block<T, kRows, kColumns>;
    Block{a, b, out_map, out, partials, sizes, a_box, b_box, schedule}.multiply();
#endif
}

// The tuned kernel for float32. kResident blocks are to fit on a multiprocessor.
template <typename T, int kRows, int kColumns, int kDepth, int kHeight, int kWidth, int kResident>
__global__ void __launch_bounds__(kRows / kHeight * kColumns / kWidth, kResident)
    matmul_pipelined(const T* a, const T* b, T* out, Sizes sizes, Strides a_strides,
                     Strides b_strides, int64 split_depth) {
    pipelined::multiply<T, kRows, kColumns, kDepth, kHeight, kWidth>(
        {a, b, out, sizes, a_strides, b_strides}, split_depth);
}

// Serves a matrix times a few vectors, unless TMA can read them as they lie.
template <typename T, bool kKMajor, int kVectors>
__global__ void __launch_bounds__(matvec::kThreads, 3)
    matmul_matvec(const T* a, const T* b, T* out, Sizes sizes, Strides a_strides, Strides b_strides,
                  int transposes, float* partials, int64 split_depth) {
    matvec::multiply<T, kKMajor, kVectors>({a, b, out, sizes, a_strides, b_strides}, transposes,
                                           partials, split_depth);
}

// Serves a 16-bit matrix that TMA cannot read, times up to 32 vectors.
template <typename T>
__global__ void __launch_bounds__(thin::kThreads, thin::kResidentBlocks)
    matmul_thin(const T* a, const T* b, T* out, Sizes sizes, Strides a_strides, Strides b_strides,
                int transposes, float* partials, int64 split_depth) {
    thin::multiply<T>({a, b, out, sizes, a_strides, b_strides}, transposes, partials, split_depth);
}

// Follows a tuned kernel that has split k.
template <typename T>
__global__ void matmul_add_splits(const float* partials, T* out, int64 count, int splits) {
    split_k::add_splits(partials, out, count, splits);
}

// Precedes a tensor-core kernel, for an operand whose lines are not aligned.
template <typename T>
__global__ void matmul_repack(const T* source, T* target, repack::Lines lines) {
    repack::copy(source, target, lines);
}

// ------------------------------------------------------------------------------ flash attention

// A ladder of three steps, each in its own file of flash_attention/. Read them in this order. T is
// __half or __nv_bfloat16, and kDepth is the depth rounded up to a multiple of 32.

template <typename T>
__global__ void flash_attention_plain(const T* q, const T* k, const T* v, T* out,
                                      flash::Strides q_strides, flash::Strides k_strides,
                                      flash::Strides v_strides, flash::Sizes sizes, float scale,
                                      int is_causal) {
    flash::plain::attend<T>({q, q_strides}, {k, k_strides}, {v, v_strides}, out, sizes, scale,
                            is_causal);
}

template <typename T, int kDepth>
__global__ void __launch_bounds__(flash::warp_mma::kThreads, 3)
    flash_attention_mma(const T* q, const T* k, const T* v, T* out, flash::Strides q_strides,
                        flash::Strides k_strides, flash::Strides v_strides, SoftmaxState* states,
                        float* sums, flash::Schedule schedule, float scale) {
    flash::warp_mma::attend<T, kDepth>({q, q_strides}, {k, k_strides}, {v, v_strides}, out,
                                       {states, sums}, schedule, scale);
}

// The tuned kernel on Hopper. Other cards take flash_attention_mma.
template <typename T, int kDepth, int kQueries, int kKeys>
__global__ void __launch_bounds__(flash::pingpong::kThreads<kQueries>, 1)
    flash_attention_pingpong(const __grid_constant__ TensorMap q,
                             const __grid_constant__ TensorMap k,
                             const __grid_constant__ TensorMap v,
                             const __grid_constant__ TensorMap out, SoftmaxState* states,
                             float* sums, flash::Schedule schedule, float scale,
                             flash::Stages stages) {
#ifdef __CUDA_ARCH_FEAT_SM90_ALL
    flash::pingpong::attend<T, kDepth, kQueries, kKeys>(q, k, v, out, {states, sums}, schedule,
                                                        scale, stages);
#endif
}

// Follows a tensor-core kernel that has split the keys.
template <typename T>
__global__ void flash_attention_merge(SoftmaxState* states, float* sums, T* out, int64 count,
                                      int depth, int splits) {
    flash::Partials{states, sums}.merge(out, count, depth, splits);
}

// Precedes a tensor-core kernel, for an input whose rows are not aligned.
template <typename T>
__global__ void flash_attention_repack(const T* source, flash::Strides strides, T* target,
                                       int64 batches, int64 heads, int64 rows, int depth) {
    flash::repack<T>({source, strides}, target, batches, heads, rows, depth);
}

// ------------------------------------------------------------------------------ backward passes

// d_x is the gradient of the loss with respect to x. The pointer to a gradient that nobody needs is
// null. add passes d_out on as it is, and dropout and matmul run their forward kernels again.

// The gradient passes wherever the forward did not give 0.
template <typename T>
__global__ void relu_backward_packed(const T* out, const T* d_out, T* d_x, int64 n) {
    map_elements([](float y, float d_y) { return y <= 0.0f ? 0.0f : d_y; }, d_x, n, out, d_out);
}

// One launch makes both gradients, so the second finds its pack of d_out in the cache.
template <typename T>
__global__ void fma_backward_packed(const T* d_out, T* d_x, T* d_y, float a, float b, int64 n) {
    if (d_x) map_elements([=](float d) { return a * d; }, d_x, n, d_out);
    if (d_y) map_elements([=](float d) { return b * d; }, d_y, n, d_out);
}

// Every element counted once in its row's sum, so each gets the row's gradient.
template <typename T, int kPacks>
__global__ void row_sum_backward_map(const float* d_out, T* d_x, RowCut cut) {
    const RowMap<T, kPacks> map(cut, d_x);
    if (map.row < cut.rows) map.fill(d_out[map.row]);
}

// The gradient is the softmax of x. The forward's result turns that into one exponential, with no
// reduction.
template <typename T, int kPacks>
__global__ void logsumexp_backward_map(const T* x, const float* out, const float* d_out, T* d_x,
                                       int64 stride, RowCut cut) {
    const RowMap<T, kPacks> map(cut, d_x);
    if (map.row >= cut.rows) return;
    const float shift = out[map.row], scale = d_out[map.row];
    map.write(x, stride, [=](float value, int) { return scale * fast_exp(value - shift); });
}

// softmax's backward reduces a row to a dot product and then writes a row, so it has the forward's
// four strategies. In the first, one thread takes a narrow row in shared memory.
template <typename T>
__global__ void softmax_backward_staged(const T* out, T* d_x, int64 rows, int width,
                                        int rows_per_block, const T* d_out, int64) {
    const StagedRows<T> y(out, rows, width, rows_per_block);
    const StagedRows<T> d_y(d_out, rows, width, rows_per_block, 1);
    y.await();
    for (int r = threadIdx.x; r < y.rows; r += blockDim.x) softmax_gradient(y[r], d_y[r].values);
    __syncthreads();
    y.store(d_x);
}

// A team holds the rows of both out and d_out in registers. Without room for a second block, memory
// would sit idle while the first reduces, so this serves rows of only up to 32 KiB.
template <typename T, int kPacks>
__global__ void __launch_bounds__(512, kPacks <= 4 ? 2 : 1)
    softmax_backward_team(const T* out, T* d_x, int64 rows, int width, int64 stride, const T* d_out,
                          int64 d_stride) {
    overlap_launches();
    const int64 r = team_index();
    const DotFragment<T, kPacks> fragment(out + r * stride, d_out + r * d_stride, d_x + r * width,
                                          r < rows ? width : 0);
    fragment.store(merge_across_team(fragment.state));
}

// Several blocks each hold a chunk of the row, and exchange their parts of the dot product.
template <typename T, int kPacks>
__global__ void __launch_bounds__(256, 4)
    softmax_backward_partners(const T* out, Slot* slots, T* d_x, int64 width, int64 stride,
                              int chunk_width, int chunks, const T* d_out, int64 d_stride) {
    overlap_launches();
    const Chunk chunk(width, chunk_width, chunks);
    const int64 r = chunk.row;
    const LoadForDot<T, kPacks> load{out + r * stride, d_out + r * d_stride, d_x + r * width};
    hold_with_partners(chunk, slots, load);
}

// Still wider rows take two launches, and are read twice.
template <typename T>
__global__ void softmax_backward_twice(const T* out, SumState* partials, T* d_x, int64 width,
                                       int64 stride, int chunk_width, int chunks, int is_second,
                                       const T* d_out, int64 d_stride) {
    const Chunk chunk(width, chunk_width, chunks);
    const int64 r = chunk.row;
    const LoadForDot<T, kTwicePacks> load{out + r * stride, d_out + r * d_stride, d_x + r * width};
    hold_twice<kTwiceWidth<T>>(is_second, chunk, partials, load);
}

// cumsum's backward is the same scan, from the right. Taking each prefix from the row's total would
// be simpler, but would leave only rounding errors at the row's end. Here one thread takes a row.
template <typename T>
__global__ void cumsum_backward_staged(const T* d_out, T* d_x, int64 rows, int width,
                                       int rows_per_block) {
    const StagedRows<T> staged(d_out, rows, width, rows_per_block);
    staged.await();
    for (int row = threadIdx.x; row < staged.rows; row += blockDim.x) {
        T* values = staged[row].values;
        float sum = 0.0f;
        for (int i = width - 1; i >= 0; --i) values[i] = round_to<T>(sum += to_float(values[i]));
    }
    __syncthreads();
    staged.store(d_x);
}

// A team scans the mirror image of the row, with the forward's code.
template <typename T, int kPacks>
__global__ void __launch_bounds__(512)
    cumsum_backward_team(const T* d_out, T* d_x, int64 rows, int width, int64 stride) {
    overlap_launches();
    const int64 r = team_index();
    const LoadFromTheEnd<T, kPacks> load{d_out + r * stride, d_x + r * width, width};
    load(0, r < rows ? width : 0).store(SumState{});
}

// The first block takes the row's last chunk, so each still waits only for the blocks before it.
template <typename T, int kPacks>
__global__ void __launch_bounds__(5 * 128, 1)
    cumsum_backward_partners(const T* d_out, Slot* slots, T* d_x, int64 width, int64 stride,
                             int chunk_width, int chunks) {
    overlap_launches();
    const Chunk chunk(width, chunk_width, chunks);
    const int64 r = chunk.row;
    const LoadFromTheEnd<T, kPacks> load{d_out + r * stride, d_x + r * width, width};
    hold_with_partners(chunk, slots, load);
}

// Still wider rows take two launches, and are read twice.
template <typename T>
__global__ void cumsum_backward_twice(const T* d_out, SumState* partials, T* d_x, int64 width,
                                      int64 stride, int chunk_width, int chunks, int is_second) {
    const Chunk chunk(width, chunk_width, chunks);
    const int64 r = chunk.row;
    const LoadFromTheEnd<T, kTwicePacks> load{d_out + r * stride, d_x + r * width, width};
    hold_twice<kTwiceWidth<T>>(is_second, chunk, partials, load);
}

// One read of x and d_out gives all the gradients of rmsnorm or layernorm. A block on each
// multiprocessor takes row after row, and sums its share of the weights' gradients on the way.
template <typename T, int kPacks, int kStages, bool kCentred, bool kResidual, bool kRegular>
__global__ void __launch_bounds__(norm_backward::kMaxThreads, 1)
    norm_backward_rows(const T* x, const T* weight, const T* d_out, const T* residual, T* d_x,
                       float* weight_sums, float* bias_sums, float* posted, const float* totals,
                       const float* moments, norm_backward::Shape shape, float eps) {
    norm_backward::differentiate<T, kPacks, kStages, kCentred, kResidual, kRegular>(
        x, weight, d_out, residual, d_x, weight_sums, bias_sums, {posted, {totals, moments}}, shape,
        eps);
}

// A second launch adds the blocks' shares in a fixed order, which atomics would not keep.
template <typename T>
__global__ void norm_backward_partials(const float* weight_sums, T* d_weight,
                                       const float* bias_sums, T* d_bias, int64 count,
                                       int64 width) {
    const bool is_bias = blockIdx.y;
    norm_backward::add_partials(is_bias ? bias_sums : weight_sums, is_bias ? d_bias : d_weight,
                                count, width);
}

// -------------------------------------------------------------------------------------- ceiling

// `abreast bench` measures the ceiling with these two. Each thread only moves one pack.
__global__ void stream_copy(const float4* source, float4* target) {
    const int64 i = int64(blockIdx.x) * blockDim.x + threadIdx.x;
    target[i] = source[i];
}

// The source holds no negative number, but the compiler cannot know that, so it keeps the load.
__global__ void stream_read(float4* source) {
    const float4 pack = source[int64(blockIdx.x) * blockDim.x + threadIdx.x];
    if (pack.x + pack.y + pack.z + pack.w < 0.0f) *source = pack;
}

// The bare kernel, which moves as many packs as one case must. Its source is as stream_read's.
__global__ void stream_case(const float4* source, int64 loads, float4* target, int64 stores) {
    const int64 i = int64(blockIdx.x) * blockDim.x + threadIdx.x;
    const float4 pack = i < loads ? source[i] : float4{1.0f, 2.0f, 3.0f, 4.0f};
    if (i < stores) target[i] = pack;
    if (pack.x + pack.y + pack.z + pack.w < 0.0f) *target = pack;
}
