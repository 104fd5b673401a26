// The part of a tensor that a block takes when rows are too narrow, or too wide, for a team each.
#pragma once

#include "span.cuh"

// Narrow rows that lie back to back are one long run: the block copies `rows_per_block` of them
// to shared memory with 16-byte loads, where one thread can then walk a whole row.
template <typename T>
struct StagedRows {
    T* values;
    int64 first_row;
    int rows, width;

    // A second tensor goes to `place` 1.
    __device__ StagedRows(const T* x, int64 all_rows, int width, int rows_per_block, int place = 0)
        : first_row(int64(blockIdx.x) * rows_per_block), width(width) {
        rows = min(int64(rows_per_block), all_rows - first_row);
        x += first_row * width;
        // The copy lies as far past a 16-byte boundary as x does, so that packs stay whole.
        extern __shared__ uint4 staging[];
        values = reinterpret_cast<T*>(staging) + misalignment(x) / sizeof(T);
        values += place * (rows_per_block * width + kPackSize<T>);

        const Span<T> span(x, rows * width);
        span.for_each_round([&](int first) {
            span.for_each_pack(first, [&](int, int i) { copy_to_shared(x + i, values + i); });
        });
        if (span.has_edge()) values[span.edge()] = x[span.edge()];
        await_copies();
        __syncthreads();
    }

    __device__ void store(T* out) const {
        out += first_row * width;
        const Span<T> span(out, rows * width);
        span.for_each_round(
            [&](int first) { span.store(out, first, span.load(values, first, 0.0f)); });
        if (span.has_edge()) out[span.edge()] = values[span.edge()];
    }
};

// Wide rows are cut into `per_row` pieces of `width`; block b takes piece b % per_row of row
// b / per_row.
struct Chunk {
    int64 row_width, row, column;
    int width, per_row, piece, length;

    __device__ Chunk(int64 row_width, int width, int per_row)
        : row_width(row_width), width(width), per_row(per_row) {
        row = blockIdx.x / per_row;
        piece = blockIdx.x % per_row;
        column = int64(piece) * width;
        length = min(int64(width), row_width - column);
    }
};
