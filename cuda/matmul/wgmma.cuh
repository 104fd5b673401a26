// Step 5, wgmma: loads and products both run by themselves, and threads only start and await them.
//
// One thread asks TMA for whole tiles, and an mbarrier counts their bytes as they land. The tensor
// cores then read the tiles where they lie. No thread computes an address or touches an operand.
#pragma once

#include "stage.cuh"

namespace warpgroup_mma {

// Two warpgroups, one above the other. Two such blocks fit on a multiprocessor, so that one can
// multiply while the other waits.
constexpr int kSide = 128, kThreads = 2 * kWarpgroupSize, kStages = 3;
using Tiles = Stage<kSide, kSide>;

template <typename T>
__device__ void multiply(const TensorMap& a, const TensorMap& b, T* out, Sizes sizes, Box a_box,
                         Box b_box) {
    const Corner corner = Corner::of_tile(blockIdx.x, sizes, kSide, kSide);
    const int steps = ceil_div(sizes.k, kTileDepth);
    const SharedAddress stages = dynamic_shared(), barriers = stages + kStages * Tiles::kBytes;
    const auto stage = [=](int step) { return Tiles{stages + step % kStages * Tiles::kBytes}; };
    const auto full = [=](int step) {
        return Mbarrier{barriers + step % kStages * Mbarrier::kBytes};
    };
    const auto start_loads = [&](int step) {
        if (threadIdx.x != 0 || step >= steps) return;
        const Tiles tiles = stage(step);
        TileLoader<kSide>{a, a_box}.load(tiles.start, corner.batch, corner.row, step, full(step));
        TileLoader<kSide>{b, b_box}.load(tiles.b_tile(), corner.batch, corner.column, step,
                                         full(step));
    };

    if (threadIdx.x == 0) {
        for (int step = 0; step < kStages; ++step) full(step).init(2);  // a tile of each
        publish_mbarriers();
    }
    __syncthreads();
    for (int step = 0; step < kStages; ++step) start_loads(step);

    const int warpgroup = threadIdx.x / kWarpgroupSize;
    float sums[kSide / 2] = {};
    for (int step = 0; step < steps; ++step) {
        full(step).wait(step / kStages % 2);
        with_constants(a_box.is_k_major, b_box.is_k_major, [&](auto a_major, auto b_major) {
            stage(step).template multiply<T>(sums, a_major, b_major, warpgroup, true);
        });
        await_wgmmas<0>();
        __syncthreads();  // both warpgroups are done with the stage
        start_loads(step + kStages);
    }
    pin_registers(sums);
    store_fragments(result_from(corner, out, sizes).from(threadIdx.x / 32 * 16, 0), sums);
}

}  // namespace warpgroup_mma
