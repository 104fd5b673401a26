// The blocks of a cluster run at the same time and can reach each other's shared memory. From sm_90
// on, where a launch with no clusters has clusters of one block.
#pragma once

#include "shared.cuh"

// This block's place in its cluster.
__device__ inline int cluster_rank() {
    int rank;
    asm("mov.u32 %0, %%cluster_ctarank;" : "=r"(rank));
    return rank;
}

// The same place in the shared memory of another block of the cluster.
__device__ inline SharedAddress in_block(int rank, SharedAddress address) {
    asm("mapa.shared::cluster.u32 %0, %0, %1;" : "+r"(address) : "r"(rank));
    return address;
}

template <typename T>
__device__ T* in_block(int rank, T* pointer) {
    asm("mapa.u64 %0, %0, %1;" : "+l"(pointer) : "r"(rank));
    return pointer;
}

// As __syncthreads(), for every thread of the cluster.
__device__ inline void sync_cluster() {
    asm volatile("barrier.cluster.arrive.release;" ::: "memory");
    asm volatile("barrier.cluster.wait.acquire;" ::: "memory");
}

// The two halves of meet_cluster(), between which a thread can do other work.
__device__ inline void arrive_at_cluster() {
    asm volatile("barrier.cluster.arrive.relaxed;" ::: "memory");
}
__device__ inline void await_cluster() { asm volatile("barrier.cluster.wait;" ::: "memory"); }

// Waits for every thread of the cluster. Unlike __syncthreads(), it publishes no writes, which
// would cost a flush: a fence before it must publish those that matter.
__device__ inline void meet_cluster() {
    arrive_at_cluster();
    await_cluster();
}
