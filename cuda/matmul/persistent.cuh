// The tuned kernel on Hopper: step 5, arranged so that the tensor cores never wait.
//
// - Warps specialise. A producer only starts loads, and consumers only multiply (ring.cuh).
// - Blocks persist. Each takes tile after tile, so loading runs on into the next (schedule.cuh).
// - The blocks of a cluster take neighbouring tiles, and load what they share once (stage.cuh).
// - A tile is stored while the next is multiplied (epilogue.cuh).
#pragma once

#include "../common/dependent_launch.cuh"
#include "epilogue.cuh"
#include "ring.cuh"
#include "schedule.cuh"
#include "split_k.cuh"

namespace persistent {

// A consumer warpgroup for every 64 rows, and then the producer's.
template <int kRows>
constexpr int kThreads = (kRows / kWarpgroupRows + 1) * kWarpgroupSize;

template <typename T, int kRows, int kColumns>
struct Block {
    using Tiles = Stage<kRows, kColumns>;
    using Result = Epilogue<T, kColumns>;
    static constexpr int kConsumerWarps = kRows / kFragmentRows;

    // Threads start with equal shares of the registers, which are too few for a large tile's sums.
    // The producer needs hardly any, so it hands most of its own to the consumers.
    static constexpr bool kMovesRegisters = kRows * kColumns > 128 * 128;
    static constexpr int kProducerRegisters = kRows == 128 ? 40 : 32;
    static constexpr int kConsumerRegisters = kRows == 128 ? 232 : 160;
    static constexpr bool kHasSpareRegisters = kRows * kColumns <= 192 * 128;

    const TensorMap &a_map, &b_map, &out_map;
    T* out;
    float* partials;  // where the sums go instead if k is split, as in split_k.cuh
    const Sizes& sizes;
    Box a_box, b_box;
    const Schedule& schedule;

    // Shared memory holds the stages, each warp's buffer for the epilogue, and the barriers.
    // Partial sums need no buffers, which leaves room for another stage.
    __device__ Tiles stage(int index) const { return {dynamic_shared() + index * Tiles::kBytes}; }
    __device__ SharedAddress buffer(int warp) const {
        return stage(schedule.stages).start + warp * Result::kBytes;
    }
    __device__ Ring new_ring() const {
        return {buffer(partials ? 0 : kConsumerWarps), int(schedule.stages)};
    }

    __device__ void multiply() const {
        if (schedule.signals) let_next_kernel_start();
        new_ring().init(kConsumerWarps * schedule.cluster_size());
        schedule.cluster_size() > 1 ? meet_cluster() : __syncthreads();

        // The shuffle shows the compiler that a warp's lanes agree, which keeps addresses uniform.
        const int warp = __shfl_sync(0xffffffff, threadIdx.x / 32, 0);
        if (warp >= kConsumerWarps) {
            if constexpr (kMovesRegisters) shrink_registers<kProducerRegisters>();
            if (warp == kConsumerWarps && is_elected()) produce();
        } else {
            if constexpr (kMovesRegisters) grow_registers<kConsumerRegisters>();
            consume(warp);
        }
    }

    __device__ void produce() const {
        // Tiles side by side need the same rows of a, and tiles one above the other the same of b.
        const TileLoader<kRows> a{a_map, a_box, schedule.cluster_columns > 1};
        const TileLoader<kColumns> b{b_map, b_box, schedule.cluster_rows > 1};
        prefetch(a_map);
        prefetch(b_map);
        Ring ring = new_ring();
        for (unsigned i = schedule.first_job(); i < schedule.jobs; i += schedule.clusters) {
            const Job job = schedule.job(i, sizes, kRows, kColumns);
            await_previous_kernel();  // as late as can be
#pragma unroll 1
            for (int step = 0; step < job.steps; ++step, ring.advance()) {
                ring.await_empty();
                stage(ring.index).fill(a, b, job.corner, job.first_step + step, ring.full());
            }
        }
        if (schedule.cluster_size() > 1) ring.await_all_empty();
    }

    __device__ void consume(int warp) const {
        Ring ring = new_ring();
        Result epilogue{buffer(warp), out, out_map, sizes};
        float sums[kColumns / 2] = {};
        if (threadIdx.x == 0) prefetch(out_map);
        await_previous_kernel();
        for (unsigned i = schedule.first_job(); i < schedule.jobs; i += schedule.clusters) {
            const Job job = schedule.job(i, sizes, kRows, kColumns);
            with_constants(a_box.is_k_major, b_box.is_k_major, [&](auto a_major, auto b_major) {
                Ring previous = ring;
#pragma unroll 1
                for (int step = 0; step < job.steps; ++step, previous = ring, ring.advance()) {
                    ring.await_full();
                    const Tiles tiles = stage(ring.index);
                    tiles.template multiply<T>(sums, a_major, b_major, warp / 4, step > 0);
                    // This step's products stay in flight, so that the tensor cores have work.
                    await_wgmmas<1>();
                    if (step > 0) previous.release(schedule.cluster_size());
                    if (!epilogue.is_done()) epilogue.store_part();
                }
                await_wgmmas<0>();
                pin_registers(sums);
                previous.release(schedule.cluster_size());
            });

            Corner own = job.corner;
            own.row += warp * kFragmentRows;
            if (warp * kFragmentRows < job.spare_rows || own.row >= sizes.m) continue;
            if (partials) {
                own.batch += job.split * sizes.batches;
                const Matrix<float> target = result_from(own, partials, sizes);
                if (kHasSpareRegisters && sizes.n % 4 == 0) {
                    split_k::store_lines(target, sums, job.spare_columns);
                } else {
                    store_fragments(target, sums, job.spare_columns);
                }
            } else {
                epilogue.take(sums, own, job.spare_columns);
            }
        }
        epilogue.finish();
        await_box_reads<0>();  // shared memory must outlast them
    }
};

}  // namespace persistent
