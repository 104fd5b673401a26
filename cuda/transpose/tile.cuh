// Every kernel of transpose gives each block a square tile of x.
#pragma once

#include "../common/numbers.cuh"

namespace transposition {

// Which way consecutive blocks go through x. Going down, they write the rows of `out` in order.
enum class Order { kAcross, kDown };

// A tile of x, and its mirror image in `out`.
template <typename T>
struct Tile {
    const T* x;
    T* out;
    int64 x_stride, out_stride;
    int rows, columns;  // of x; a tile at the end has fewer

    // The blocks are counted on one axis, since a grid's second would end at 65535.
    __device__ Tile(const T* all_x, T* all_out, int64 all_rows, int64 width, int64 stride, int side,
                    Order order = Order::kAcross)
        : x_stride(stride), out_stride(all_rows) {
        const bool goes_down = order == Order::kDown;
        const unsigned count = ((goes_down ? all_rows : width) + side - 1) / side;
        const int64 inner = int64(blockIdx.x % count) * side;
        const int64 outer = int64(blockIdx.x / count) * side;
        const int64 row = goes_down ? inner : outer, column = goes_down ? outer : inner;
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
