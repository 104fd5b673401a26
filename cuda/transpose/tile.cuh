// Every kernel of transpose gives each block a square tile of x.
#pragma once

#include "../common/numbers.cuh"

namespace transposition {

// A tile of x, and its mirror image in `out`.
template <typename T>
struct Tile {
    const T* x;
    T* out;
    int64 x_stride, out_stride;
    int rows, columns;  // of x; a tile at the end has fewer

    // The blocks go along the rows of tiles, or down and along bands of `band` such rows. They are
    // counted on one axis, since a grid's second would end at 65535.
    __device__ Tile(const T* all_x, T* all_out, int64 all_rows, int64 width, int64 stride, int side,
                    unsigned band = 1)
        : x_stride(stride), out_stride(all_rows) {
        const unsigned across = (width + side - 1) / side, down = (all_rows + side - 1) / side;
        const unsigned top = blockIdx.x / (across * band) * band, i = blockIdx.x - top * across;
        const unsigned height = band == 1 ? 1 : min(band, down - top);
        const int64 row = int64(top + i % height) * side, column = int64(i / height) * side;
        x = all_x + row * x_stride + column;
        out = all_out + column * out_stride + row;
        rows = min(all_rows - row, int64(side));
        columns = min(width - column, int64(side));
    }

    __device__ bool has(int row, int column) const { return row < rows && column < columns; }
    __device__ const T& source(int row, int column) const { return x[row * x_stride + column]; }
    __device__ T& target(int row, int column) const { return out[column * out_stride + row]; }
};

}  // namespace transposition
