// How the blocks that share a row learn each other's normalizers, within one launch.
#pragma once

#include "normalizer.cuh"

// A slot in global memory for each block of a row, zeroed before the launch. A normalizer is never
// all zero bits and is stored as one word, so a slot is its own flag and needs no fence.
struct Board {
    // Each look takes about a microsecond. Partners that are running post within a few.
    static constexpr int kPatience = 256;

    using Slot = unsigned long long;
    Slot* slots;
    int count;

    // An ordinary store would be as right, but reaches the partners later: the kernel loses 5-25%.
    __device__ void post(int slot, Normalizer normalizer) const {
        if (threadIdx.x == 0) atomicExch(slots + slot, bit_cast<Slot>(normalizer));
    }

    // Merges every slot into `row`. Returns false if some are still empty after kPatience looks.
    __device__ bool collect(Normalizer& row) const {
#pragma unroll 1
        for (int look = 0; look < kPatience; ++look) {
            row = {};
            bool posted = true;
#pragma unroll 1
            for (int slot = threadIdx.x; slot < count; slot += blockDim.x) {
                // Volatile, or a look could be answered from a register or the L1.
                const Slot word = static_cast<volatile Slot*>(slots)[slot];
                posted &= word != 0;
                row.merge(bit_cast<Normalizer>(word));
            }
            if (__syncthreads_and(posted)) {
                row = row.merged_across_team();
                return true;
            }
        }
        return false;
    }
};
