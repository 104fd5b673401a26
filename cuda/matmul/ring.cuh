// A ring of stages in shared memory, between the warps that fill them and those that consume them.
//
// Each stage has two mbarriers. `full` ends a phase when the stage's tiles have landed, and `empty`
// when every warp has finished with them. In a cluster, a producer also writes to the other blocks'
// stages, so it waits for their warps too. Each thread keeps its own place in the ring.
#pragma once

#include "../ptx/mbarrier.cuh"

struct Ring {
    SharedAddress barriers;  // two for each stage
    int stages;
    int index = 0;
    int lap = 0;  // its parity, which is also that of the barriers' phase

    __device__ Mbarrier full() const { return {barriers + 2 * index * Mbarrier::kBytes}; }
    __device__ Mbarrier empty() const { return {full().address + Mbarrier::kBytes}; }

    // For the whole block to call, before a barrier. `warps` counts the cluster's consumers.
    __device__ void init(int warps, int producers = 1) const {
        if (threadIdx.x >= stages) return;
        const Ring own{barriers, stages, int(threadIdx.x)};
        own.full().init(producers);
        own.empty().init(warps);
        publish_mbarriers();
    }

    __device__ void advance() {
        if (++index == stages) index = 0, lap ^= 1;
    }

    __device__ void await_full() const { full().wait(lap); }

    // Waits for the lap before. In the first lap there is none, and this passes at once.
    __device__ void await_empty() const { empty().wait(lap ^ 1); }

    // A warp says that it has finished with the stage.
    __device__ void release() const {
        if (threadIdx.x % 32 == 0) empty().arrive();
    }

    // The same to the first `blocks` blocks of its cluster.
    __device__ void release_to(int blocks) const {
        const int lane = threadIdx.x % 32;
        if (lane < blocks) empty().arrive_in_block(lane);
    }

    // A block must not exit while others may still arrive at its barriers.
    __device__ void await_all_empty() {
        for (int stage = 0; stage < stages; ++stage, advance()) await_empty();
    }
};
