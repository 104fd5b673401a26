// The tuned kernel's shared memory, and the producer that fills it.
//
// Queries, keys and values each have a ring of stages (matmul/ring.cuh). The producer runs ahead as
// far as they allow, from one job into the next.
#pragma once

#include "../common/dependent_launch.cuh"
#include "../matmul/ring.cuh"
#include "../ptx/tma.cuh"
#include "softmax.cuh"
#include "tile.cuh"

namespace flash {

// A ring whose stages are tiles.
template <int kRows, int kDepth>
struct TileRing : Ring {
    using Stage = Tile<kRows, kDepth>;

    SharedAddress start;

    __device__ Stage tile() const { return {start + index * Stage::kBytes}; }

    // A ring whose barriers lie after this one's, and its tiles too.
    template <int kOtherRows>
    __device__ TileRing<kOtherRows, kDepth> followed_by(int count) const {
        return {{barriers + 2 * stages * Mbarrier::kBytes, count}, start + stages * Stage::kBytes};
    }

    // For the producer, once the stage is empty. What lies outside the tensor arrives as zeros.
    __device__ void fill(const TensorMap& map, int batch, int head, int first_row) {
        full().arrive_expecting(Stage::kBytes);
#pragma unroll
        for (int column = 0; column < kDepth; column += kLineLength) {
            const SharedAddress panel = tile().start + Stage::offset(0, column);
            load_box(panel, map, {column, first_row, head, batch}, full());
        }
        advance();
    }

    // For a consumer warp, once it has finished with the stage.
    __device__ void pop() {
        release();
        advance();
    }
};

struct Stages {
    int64 queries, keys;  // the values have as many as the keys
};

// A job reaches the consumers together with its queries, which spares them the divisions.
struct alignas(16) Order {
    Job job;
    int is_last;
};

template <int kDepth, int kQueries, int kKeys>
struct Pipeline {
    using WarpResult = Tile<kWarpQueries, kDepth>;
    static constexpr int kConsumerWarps = kQueries / kWarpQueries;

    TileRing<kQueries, kDepth> queries;
    TileRing<kKeys, kDepth> keys, values;

    // The orders and the barriers come first. Then each warp has a buffer for its result.
    __device__ explicit Pipeline(Stages stages) {
        const SharedAddress barriers = dynamic_shared() + stages.queries * sizeof(Order);
        queries = {{barriers, int(stages.queries)}, result(kConsumerWarps).start};
        keys = queries.template followed_by<kKeys>(stages.keys);
        values = keys.template followed_by<kKeys>(stages.keys);
    }

    __device__ Order& order() const {
        return shared_pointer<Order>(dynamic_shared())[queries.index];
    }

    __device__ static WarpResult result(int warp) {
        constexpr int kHeaderBytes = 8 * kLineBytes;  // so that the swizzle starts afresh
        return {dynamic_shared() + kHeaderBytes + warp * WarpResult::kBytes};
    }

    // For the whole block to call.
    __device__ void init() const {
        queries.init(kConsumerWarps);
        keys.init(kConsumerWarps);
        values.init(kConsumerWarps);
        __syncthreads();
    }

    // For a consumer warp.
    __device__ Order await_order() const {
        queries.await_full();
        const Order copy = order();
        __syncwarp();  // one lane will release the stage for all
        return copy;
    }

    // Jobs are dealt to the blocks forward and then backward, so that the block with the longest
    // job of one round gets the shortest of the next.
    __device__ static unsigned own_job(unsigned round) {
        return round * gridDim.x + (round % 2 ? gridDim.x - 1 - blockIdx.x : blockIdx.x);
    }

    // For one thread to call.
    __device__ void produce(const TensorMap& q, const TensorMap& k, const TensorMap& v,
                            const Schedule& schedule) {
        prefetch(q);
        prefetch(k);
        prefetch(v);
        for (unsigned round = 0; own_job(round) < schedule.jobs; ++round) {
            const Job job = schedule.job(own_job(round), kQueries, kKeys);
            await_previous_kernel();  // as late as can be
            queries.await_empty();
            order() = {job, own_job(round + 1) >= schedule.jobs};
            queries.fill(q, job.batch, job.head, job.first_query);
            // A split may have no keys. It then takes one tile, which is wholly masked.
            int first = job.first_key;
#pragma unroll 1
            do {
                keys.await_empty();
                keys.fill(k, job.batch, job.group, first);
                values.await_empty();
                values.fill(v, job.batch, job.group, first);
                first += kKeys;
            } while (first < job.end_key);
        }
    }
};

}  // namespace flash
