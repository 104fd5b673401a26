"""The plan of the tuned kernel for float32, with the tiling of the least estimated time."""

from collections.abc import Iterator
from typing import NamedTuple

from ....triton_impl.common.sizes import ceil_div, overlapped
from ..config import LaunchConfig
from ..plan import KernelLaunch, Plan
from ..problem import ProblemShape
from .operands import Product, Sizes
from .split_k import Split


class Tile(NamedTuple):
    """The template arguments of matmul_pipelined."""

    rows: int
    columns: int
    depth: int
    thread_rows: int
    thread_columns: int
    resident: int  # blocks on a multiprocessor

    @property
    def threads(self) -> int:
        return self.rows // self.thread_rows * self.columns // self.thread_columns


# With the GFLOP/s that each reaches on one multiprocessor of an H200. Small tiles load more for
# each multiplication, but waste less on a small or narrow result.
TILES = {
    Tile(256, 128, 8, 16, 8, 1): 385,
    Tile(64, 128, 16, 8, 8, 3): 371,
    Tile(64, 64, 16, 8, 4, 4): 309,
    Tile(32, 128, 16, 4, 8, 4): 310,
    Tile(32, 32, 32, 4, 4, 6): 208,
    Tile(16, 128, 32, 4, 4, 4): 186,
    Tile(128, 16, 32, 4, 4, 4): 154,
}


class Tiling(NamedTuple):
    tile: Tile
    split: Split


def plan(problem: ProblemShape, splits: int | None) -> Plan:
    sizes = Product.of(problem).sizes
    choices = tilings(sizes, problem.multiprocessors, splits)
    best = min(choices, key=lambda tiling: microseconds(sizes, tiling, problem.multiprocessors))
    return plan_tiling(problem, best)


def tilings(sizes: Sizes, multiprocessors: int, splits: int | None = None) -> Iterator[Tiling]:
    slots = [blocks * multiprocessors for blocks in range(1, 13)]
    for tile in TILES:
        steps, tiles = ceil_div(sizes.k, tile.depth), sizes.tiles(tile.rows, tile.columns)
        ways = [Split.into(splits, steps)] if splits else Split.worth_trying(tiles, steps, slots)
        yield from (Tiling(tile, split) for split in ways)


def microseconds(sizes: Sizes, tiling: Tiling, multiprocessors: int) -> float:
    """An estimate for the busiest multiprocessor, fitted to timings on an H200."""
    tile, split = tiling
    blocks = ceil_div(sizes.tiles(tile.rows, tile.columns) * split.parts, multiprocessors)
    depth = split.steps * tile.depth + 12  # storing a tile takes as long as 12 of k
    arithmetic = blocks * 2 * tile.rows * tile.columns * depth / (1000 * TILES[tile])
    latency = ceil_div(blocks, tile.resident) * split.steps * 0.8  # each step awaits a load
    return overlapped(arithmetic, latency) + split.microseconds(sizes)


def plan_tiling(problem: ProblemShape, tiling: Tiling) -> Plan:
    product, (tile, split) = Product.of(problem), tiling
    grid = product.sizes.tiles(tile.rows, tile.columns), split.parts
    # Blocks that start early crowd onto whichever multiprocessors have room, and leave others idle.
    config = LaunchConfig(grid, tile.threads, programmatic=tile.resident == 1)
    arguments = *product.arguments(split.partials or "out"), split.steps * tile.depth
    launch = KernelLaunch(problem.kernel("matmul_pipelined", *tile), config, arguments)
    return split.plan(problem, product.sizes, launch)
