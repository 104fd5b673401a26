// Which tiles each block of the persistent kernel computes, and in what order.
//
// A cluster takes a patch: one tile, or two neighbours if it has two blocks. A job is one patch,
// for one split of k. Of C clusters, cluster c does jobs c, c + C, c + 2C and so on.
#pragma once

#include "stage.cuh"

struct Job {
    Corner corner;                  // of this block's tile
    int spare_rows, spare_columns;  // at its start, which are another tile's to store
    int split;
    int first_step, steps;  // in tiles along k
};

// TMA takes several times as long over a line past the edge as over a real one. So a tile that
// sticks out is moved back over its neighbour by this much, in the units that the epilogue can
// skip.
__device__ inline int retreat(int start, int extent, int size, int unit) {
    return min(max(start + extent - size, 0), start) / unit * unit;
}

// Worked out by the plan.
struct Schedule {
    int64 jobs, clusters;
    int64 cluster_rows, cluster_columns;  // the tiles of a patch: 1x1, 2x1 or 1x2
    int64 down, across;                   // the patches of a matrix
    int64 band;                           // see job()
    int64 split_steps;                    // the tiles along k of each split but the last
    int64 stages;
    int64 signals;  // whether to let the next kernel start early

    __device__ int cluster_size() const { return int(cluster_rows) * int(cluster_columns); }

    __device__ unsigned first_job() const { return blockIdx.x >> (cluster_size() - 1); }

    // Patches are counted down a band of `band` rows before moving right. The jobs that run at one
    // time then cover a near square, whose rows of a and columns of b are few enough for the L2.
    __device__ Job job(unsigned index, Sizes sizes, int rows, int columns) const {
        const unsigned per_matrix = down * across, per_band = band * across;
        const unsigned matrix = index / per_matrix, patch = index % per_matrix;
        const unsigned top = patch / per_band * band, in_band = patch % per_band;
        const unsigned height = min(unsigned(band), unsigned(down) - top);
        const int patch_row = top + in_band % height, patch_column = in_band / height;
        const int below = cluster_rank() * (cluster_rows - 1), beside = cluster_rank() - below;
        const int row = (patch_row * int(cluster_rows) + below) * rows;
        const int column = (patch_column * int(cluster_columns) + beside) * columns;

        Job job;
        job.spare_rows = retreat(row, rows, sizes.m, kFragmentRows);
        job.spare_columns = retreat(column, columns, sizes.n, kLineLength);
        job.corner = {matrix % unsigned(sizes.batches), row - job.spare_rows,
                      column - job.spare_columns};
        job.split = matrix / unsigned(sizes.batches);
        job.first_step = job.split * split_steps;
        job.steps = min(int(split_steps), ceil_div(int(sizes.k), kTileDepth) - job.first_step);
        return job;
    }
};
