// A few wide rows are over in microseconds, so what counts is how often they wait. Partners
// need a launch that zeroes their slots, and meet through the L2 cache. The blocks of a cluster are
// sure to run together, and meet in each other's shared memory.
#pragma once

#include "../ptx/cluster.cuh"
#include "partials.cuh"

constexpr int kClusterBlocks = 8;  // the most that every card with clusters allows
constexpr int kClusterPacks = 4;   // for each thread

// A cluster holds one row. `load` is as in wide_rows.cuh.
template <typename Load>
__device__ void hold_in_cluster(int width, int chunk_width, Load load) {
#if __CUDA_ARCH__ >= 900
    using State = typename decltype(load(0, 0))::State;
    __shared__ State states[kClusterBlocks];
    arrive_at_cluster();
    const int column = blockIdx.x * chunk_width;
    const auto fragment = load(column, min(chunk_width, width - column));
    const State own = merge_across_team(fragment.state);
    await_cluster();  // a block has no shared memory until it has started
    // Each block sends its state to all, so none is read from afar and each may end when it likes.
    if (threadIdx.x < kClusterBlocks) *in_block(threadIdx.x, states + cluster_rank()) = own;
    sync_cluster();
    fragment.store(states[threadIdx.x % kClusterBlocks].merged_across(kClusterBlocks));
#endif
}
