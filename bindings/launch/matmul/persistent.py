"""The plan of the tuned kernel on Hopper, which takes the tiling with the least estimated time."""

import itertools
from collections.abc import Iterator
from typing import NamedTuple

from ....triton_impl.common.sizes import ceil_div, overlapped, round_up
from ...architectures import ARCHITECTURES
from ..config import LaunchConfig
from ..plan import KernelLaunch, Plan
from ..problem import ProblemShape
from .ladder import MBARRIER_BYTES
from .operands import (
    LINE,
    LINE_BYTES,
    PACK,
    Operand,
    Product,
    Sizes,
    after_repacking,
    swizzled_map,
)
from .split_k import Split

# A last wave that is nearly empty takes as long as a full one, so there are tiles to fit any shape.
TILES = (
    *((64, columns) for columns in (64, 96, 128, 192)),
    *((128, columns) for columns in (64, 96, 128, 160, 192, 224, 256)),
    *((192, columns) for columns in (64, 96, 128, 192)),
)
# Clusters of four would leave some multiprocessors out, since they lie in groups of 16 or 18.
CLUSTERS = (1, 1), (2, 1), (1, 2)

_SHARED_BYTES = ARCHITECTURES["sm_90"].max_shared_bytes
_WARP_ROWS = 16
_SECTOR = 16  # elements
_SHORTEST_STEP = 0.07  # microseconds, for four wgmmas that each need the one before
_NEARLY_ALL, _MUCH_TO_READ = 0.92, 40_000_000  # of the multiprocessors, and bytes
_BAND_ROWS = 2048  # a wave of the largest tiles covers about 2048x2048 of the result


class Tiling(NamedTuple):
    tile: tuple[int, int]
    cluster: tuple[int, int]  # in tiles, down and across
    split: Split

    def blocks(self, sizes: Sizes) -> int:
        """As many as there would be if each took only one tile."""
        (rows, columns), (down, across), split = self
        return sizes.tiles(rows * down, columns * across) * down * across * split.parts

    @property
    def stage_bytes(self) -> int:
        rows, columns = self.tile
        return (rows + round_up(columns, LINE)) * LINE_BYTES + 2 * MBARRIER_BYTES

    @property
    def epilogue_bytes(self) -> int:
        """Each warp has two buffers, unless it stores partial sums."""
        return 0 if self.split.partials else 2 * self.tile[0] * LINE_BYTES

    @property
    def stages(self) -> int:
        return (_SHARED_BYTES - self.epilogue_bytes) // self.stage_bytes


def plan(problem: ProblemShape, splits: int | None) -> Plan:
    product, multiprocessors = Product.of(problem).aligned(), problem.multiprocessors
    choices = tilings(product.sizes, multiprocessors, splits)
    best = min(choices, key=lambda tiling: microseconds(product, tiling, multiprocessors))
    return plan_tiling(problem, best)


def tilings(sizes: Sizes, multiprocessors: int, splits: int | None = None) -> Iterator[Tiling]:
    steps = ceil_div(sizes.k, LINE)
    slots = [multiprocessors // 2, multiprocessors, 2 * multiprocessors, 3 * multiprocessors]
    for tile, (down, across) in itertools.product(TILES, CLUSTERS):
        if sizes.m <= tile[0] * (down - 1) or sizes.n <= tile[1] * (across - 1):
            continue  # the second block would have nothing to do
        blocks = Tiling(tile, (down, across), Split(1, steps)).blocks(sizes)
        ways = [Split.into(splits, steps)] if splits else Split.worth_trying(blocks, steps, slots)
        yield from (Tiling(tile, (down, across), split) for split in ways)


def microseconds(product: Product, tiling: Tiling, multiprocessors: int) -> float:
    """An estimate for the busiest multiprocessor, with constants fitted to timings on an H200."""
    (rows, columns), (down, across), split = tiling
    a, b, sizes = product.a, product.b, product.sizes
    waves = ceil_div(tiling.blocks(sizes), multiprocessors)
    busy = tiling.blocks(sizes) / (waves * multiprocessors)
    area = rows * columns / (128 * 256)

    # One step along k. The busier the card, the lower the clock that it can afford.
    multiplying = area * (0.49 + 0.16 * busy)
    multiplying *= 1.07 if tiling.stages < 4 else 1  # loads cannot run far enough ahead
    loading = _loading(a, rows, across, busy) + _loading(b, columns, down, busy)
    loading += 0.04 * (down * across > 1)  # each block waits for the other
    step = overlapped(multiplying, loading, _SHORTEST_STEP)

    computing = waves * (split.steps * step + 0.67)
    streaming = (a.bytes + b.bytes + 2 * sizes.results) / 4.05e6
    last_store = 1.25 * area
    # A pair is slower to start. Sharing makes up for that if lines are misaligned or k is split.
    gains_little = a.is_aligned(LINE) and b.is_aligned(LINE) and split.parts == 1
    meeting = 0.3 * (down * across > 1 and gains_little)
    return meeting + overlapped(computing, streaming) + last_store + split.microseconds(sizes)


def _loading(operand: Operand, extent: int, sharers: int, busy: float) -> float:
    """The microseconds that TMA takes over one of the operand's tiles."""
    if operand.is_k_major:
        lines, present = operand.box_lines(extent, sharers) * sharers, operand.rows
    else:
        lines, present = round_up(extent, LINE), round_up(operand.rows, LINE)
    # In nanoseconds. A line costs more if it straddles two cache lines, or starts within a sector.
    request = (0.74 if operand.is_aligned(LINE) else 1.12) * busy
    request += 0.0 if operand.is_aligned(_SECTOR) else 0.7
    if not operand.is_k_major and operand.rows < LINE:
        # Every block asks for the same short lines, and the closer they lie, the longer the queue.
        request += busy * max(1.0, (2 * _SECTOR / operand.line_stride) ** 2)
    zeroing = 2.7 * max(lines - present, 0)
    return (0.42 * lines + (request * lines + zeroing) / sharers) / 1000


def plan_tiling(problem: ProblemShape, tiling: Tiling) -> Plan:
    given = Product.of(problem)
    product = given.aligned()
    a, b, sizes = product.a, product.b, product.sizes
    (rows, columns), (down, across), split = tiling

    cluster_blocks = down * across
    jobs = tiling.blocks(sizes) // cluster_blocks
    clusters = min(jobs, problem.multiprocessors // cluster_blocks)
    patches = ceil_div(sizes.m, rows * down), ceil_div(sizes.n, columns * across)
    band = min(patches[0], _BAND_ROWS // (rows * down))
    # A kernel that starts early crowds on to the idle multiprocessors, which spoils the spread of
    # its blocks. With much to read from memory, that loses more than the early start gains.
    leaves_idle = clusters * cluster_blocks < _NEARLY_ALL * problem.multiprocessors
    signals = int(not leaves_idle or a.bytes + b.bytes < _MUCH_TO_READ)
    schedule = jobs, clusters, down, across, *patches, band, split.steps, tiling.stages, signals

    a_lines, b_lines = a.box_lines(rows, across), b.box_lines(columns, down)
    a_map, b_map = a.tensor_map(a_lines), b.tensor_map(b_lines)
    out_map = a_map  # a stand-in, where the kernel does not store by TMA
    if sizes.n % PACK == 0:
        strides = sizes.m * sizes.n, sizes.n, 1
        out_map = swizzled_map("out", problem.dtype, sizes[:3], strides, _WARP_ROWS)
    boxes = (int(a.is_k_major), a_lines), (int(b.is_k_major), b_lines)

    config = LaunchConfig(
        grid=clusters * cluster_blocks,
        block=(rows // 64 + 1) * 128,
        shared_bytes=tiling.stages * tiling.stage_bytes + tiling.epilogue_bytes,
        cluster=cluster_blocks if cluster_blocks > 1 else None,
        programmatic=True,
    )
    arguments = a_map, b_map, out_map, "out", split.partials, sizes, *boxes, schedule
    launch = KernelLaunch(problem.kernel("matmul_persistent", rows, columns), config, arguments)
    return after_repacking(given, split.plan(problem, sizes, launch))
