// The tuned kernel on Hopper: step 5, arranged so that the tensor cores never wait.
//
// - Warps specialise. Producers only start loads, and consumers only multiply (ring.cuh).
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

// A consumer warpgroup for every 64 rows, and then the producers'.
template <int kRows>
constexpr int kThreads = (kRows / kWarpgroupRows + 1) * kWarpgroupSize;

template <typename T, int kRows, int kColumns>
struct Block {
    using Tiles = Stage<kRows, kColumns>;
    using Result = Epilogue<T, kColumns>;
    static constexpr int kConsumerWarps = kRows / kFragmentRows;

    // Threads start with equal shares of the registers, which are too few for a large tile's sums.
    // The producers need hardly any, so they hand most of theirs to the consumers.
    static constexpr bool kMovesRegisters = kRows * kColumns > 128 * 128;
    static constexpr int kProducerRegisters = kRows == 128 ? 40 : 32;
    static constexpr int kConsumerRegisters = kRows == 128 ? 232 : 160;
    static constexpr bool kHasSpareRegisters = kRows * kColumns <= 192 * 128;

    // The smallest tile's products take less time than the instructions around them.
    static constexpr bool kHasShortSteps = kRows * kColumns == 64 * 64;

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
        new_ring().init(kConsumerWarps * schedule.cluster_size(), 2);
        schedule.cluster_size() > 1 ? meet_cluster() : __syncthreads();

        // The shuffle shows the compiler that a warp's lanes agree, which keeps addresses uniform.
        const int warp = __shfl_sync(0xffffffff, threadIdx.x / 32, 0);
        if (warp >= kConsumerWarps) {
            if constexpr (kMovesRegisters) shrink_registers<kProducerRegisters>();
            if (warp > kConsumerWarps + 1 || !is_elected()) return;
            // Tiles side by side need the same rows of a, and those above each other the same of b.
            if (warp == kConsumerWarps) {
                produce<kRows>({a_map, a_box, schedule.cluster_columns > 1}, true);
            } else {
                produce<kColumns>({b_map, b_box, schedule.cluster_rows > 1}, false);
            }
        } else {
            if constexpr (kMovesRegisters) grow_registers<kConsumerRegisters>();
            consume(warp);
        }
    }

    // A step of a small tile takes some 200 cycles, in which a warp gets through few instructions.
    // So each operand has its own producer, whose loop is compiled without branches.
    template <int kExtent>
    __device__ void produce(TileLoader<kExtent> given, bool is_a) const {
        prefetch(given.map);
        Ring ring = new_ring();
        for (unsigned i = schedule.first_job(); i < schedule.jobs; i += schedule.clusters) {
            const Job job = schedule.job(i, sizes, kRows, kColumns);
            const int first = is_a ? job.corner.row : job.corner.column;
            await_previous_kernel();  // as late as can be
            with_constants(given.box.is_k_major, given.is_shared, [&](auto major, auto shared) {
                const TileLoader<kExtent> loader{
                    given.map, {major.value, given.box.lines}, shared.value};
#pragma unroll 1
                for (int step = 0; step < job.steps; ++step, ring.advance()) {
                    const Tiles tiles = stage(ring.index);
                    ring.await_empty();
                    loader.load(is_a ? tiles.start : tiles.b_tile(), job.corner.batch, first,
                                job.first_step + step, ring.full());
                }
            });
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
                const auto take_step = [&](bool is_later) {
                    ring.await_full();
                    const Tiles tiles = stage(ring.index);
                    tiles.template multiply<T>(sums, a_major, b_major, warp / 4, is_later);
                    // This step's products stay in flight, so that the tensor cores have work.
                    await_wgmmas<1>();
                    previous.release_to(is_later ? schedule.cluster_size() : 0);
                    previous = ring;
                    ring.advance();
                };
                int step = 0;
#pragma unroll 1
                do {
                    take_step(step > 0);
                    if (!epilogue.is_done()) epilogue.store_part();
                } while (++step < job.steps && !(kHasShortSteps && epilogue.is_done()));
                if constexpr (kHasShortSteps) {
#pragma unroll 2
                    for (; step < job.steps; ++step) take_step(true);
                }
                await_wgmmas<0>();
                pin_registers(sums);
                previous.release_to(schedule.cluster_size());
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
