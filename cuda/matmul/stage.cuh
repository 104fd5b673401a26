// A stage holds a tile of a and a tile of b, as panels. TMA fills it, and wgmma reads it.
#pragma once

#include "../ptx/tma.cuh"
#include "../ptx/wgmma.cuh"
#include "panels.cuh"

// The box of an operand's tensor map. It has all the lines of a k-major tile, and otherwise those
// of one panel. It has half as many if two blocks share the tile.
//
// TMA is slow to fill lines with zeros, so an operand with fewer rows than a tile has a smaller
// box. The other lines then hold anything, which reaches only sums that are never stored.
struct Box {
    int64 is_k_major, lines;
};

// Loads the tiles of an operand, for kExtent rows of a or columns of b.
template <int kExtent>
struct TileLoader {
    const TensorMap& map;
    Box box;
    // If both blocks of a cluster need the tile, each loads half of the lines for both.
    bool is_shared = false;

    // For one thread to call. It counts as one arrival at `full`.
    __device__ void load(SharedAddress tile, int batch, int first, int step, Mbarrier full) const {
        const int boxes = box.is_k_major ? 1 : kPanels<kExtent>, sharers = is_shared ? 2 : 1;
        full.arrive_expecting(boxes * sharers * int(box.lines) * kLineBytes);

        const int k = step * kTileDepth;
        const int line = is_shared ? cluster_rank() * int(box.lines) : 0;
        const auto load_lines = [&](SharedAddress lines, int along, int down) {
            const SharedAddress target = lines + line * kLineBytes;
            const int3 at{along, down + line, batch};
            is_shared ? multicast_box(target, map, at, full, 0b11)
                      : load_box(target, map, at, full);
        };
        if (box.is_k_major) return load_lines(tile, k, first);
#pragma unroll
        for (int panel = 0; panel < kPanels<kExtent>; ++panel) {
            load_lines(tile + panel * kPanelBytes, first + panel * kLineLength, k);
        }
    }
};

template <int kRows, int kColumns>
struct Stage {
    static constexpr int kBytes = kPanelBytes * (kPanels<kRows> + kPanels<kColumns>);

    SharedAddress start;

    __device__ SharedAddress b_tile() const { return start + kPanels<kRows> * kPanelBytes; }

    // Starts one group of wgmmas, which multiply a warpgroup's panel of a by all of b.
    template <typename T, bool kAKMajor, bool kBKMajor>
    __device__ void multiply(float (&sums)[kColumns / 2], Constant<kAKMajor>, Constant<kBKMajor>,
                             int warpgroup, bool adds) const {
        const int64 a = describe_operand(start + warpgroup * kPanelBytes, kPanelBytes);
        const int64 b = describe_operand(b_tile(), kPanelBytes);
        // The next k is the next element of a line, or the next line. Descriptors count packs.
        constexpr int kABytes = kAKMajor ? sizeof(T) : kLineBytes;
        constexpr int kBBytes = kBKMajor ? sizeof(T) : kLineBytes;
        begin_wgmmas();
#pragma unroll
        for (int k = 0; k < kTileDepth; k += 16) {
            wgmma<T, kAKMajor, kBKMajor>(sums, a + k * kABytes / 16, b + k * kBBytes / 16,
                                         adds || k > 0);
        }
        commit_wgmmas();
    }
};
