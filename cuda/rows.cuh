// The part of a tensor that a block takes when rows are too narrow, or too wide, for a team each.
#pragma once

#include "span.cuh"

// Narrow rows that lie back to back are one long run: the block copies `rows_per_block` of them
// to shared memory with 16-byte loads, where one thread can then walk a whole row.
template <typename T>
struct StagedRows {
    T* values;
    int64 first_row;
    int rows;

    __device__ StagedRows(const T* x, int64 all_rows, int width, int rows_per_block) {
        extern __shared__ uint4 staging[];
        values = reinterpret_cast<T*>(staging);
        first_row = int64(blockIdx.x) * rows_per_block;
        rows = min(int64(rows_per_block), all_rows - first_row);
        copy_span(x + first_row * width, values, rows * width);
        __syncthreads();
    }
};

// Wide rows are cut into `chunks` pieces of `chunk_width`; block b takes piece b % chunks of row
// b / chunks.
struct Chunk {
    int64 row, column;
    int length;

    __device__ Chunk(int64 width, int chunk_width, int chunks) {
        row = blockIdx.x / chunks;
        column = int64(blockIdx.x % chunks) * chunk_width;
        length = min(int64(chunk_width), width - column);
    }
};
