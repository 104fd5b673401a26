"""Launches the kernels that the TMA feeds, for a reading of the operands and its schedule."""

from typing import NamedTuple

import torch

from ..common.bound_kernel import BoundKernel
from ..common.device import Card, can_overlap
from ..common.sizes import round_up, vector_size
from .composite import matmul_composite
from .matrices import Matrices
from .multiples import common_unit
from .operands import Reading
from .persistent import matmul_persistent, matmul_tail
from .phases import Phases
from .problem import Problem
from .schedule import is_short
from .split import Launch
from .tiles import Tile
from .tma import describer

# Columns that are stored at once. A wide tile would take a stage's shared memory, and a row that
# is stored an element at a time takes registers for each address.
_ALIGNED_STORE, _UNALIGNED_STORE = 128, 32


def _last_start(size: int, extent: int, unit: int) -> int:
    """The first multiple of `unit` from which a tile reaches the edge."""
    return round_up(max(size - extent, 0), unit)


class _Product(NamedTuple):
    """As the kernels see it: with phases, it is a batch."""

    a: Matrices
    b: Matrices
    out: Matrices | None  # if the TMA stores it
    problem: Problem
    splits: int
    phases: Phases

    @property
    def unit(self) -> int:
        return common_unit([self.problem.n], (), self.problem.itemsize)

    @property
    def store_n(self) -> int:
        is_aligned = self.unit == vector_size(self.problem.itemsize)
        return _ALIGNED_STORE if is_aligned else _UNALIGNED_STORE

    def last_corner(self, tile: Tile) -> tuple[int, int]:
        """A tile that moves back along its lines must leave them as aligned as they were."""
        (_, m, n, _, itemsize, _), a, b = self.problem, self.a, self.b
        if self.out:
            return m, n  # none may, since the TMA's stores have no masks
        down = a.alignment // itemsize if a.is_column_major else 1
        across = self.unit if b.is_column_major else b.alignment // itemsize
        return _last_start(m, tile.m, down), _last_start(n, tile.n, across)

    def bind(self, kernel: object, tile: Tile, programs: int, *own: int) -> BoundKernel:
        """`own` has the arguments that follow those which all the kernels take."""
        problem, phases = self.problem, self.phases
        return BoundKernel(
            kernel,
            programs,
            *(problem.m, problem.n, problem.batch, problem.steps(tile, self.splits)),
            *(*self.last_corner(tile), phases.skew, phases.period),
            *(self.a.is_column_major, self.b.is_column_major, *tile.core.sides),
            *(self.unit, self.store_n, *own),
            num_warps=tile.warps,
            num_stages=tile.stages,
            launch_pdl=can_overlap(),
        )

    def launch(self, kernel: object, tile: Tile, programs: int, *own: int) -> Launch:
        bound = self.bind(kernel, tile, programs, *own)
        of_a, of_b = describer(self.a, tile.m, tile.k), describer(self.b, tile.k, tile.n)
        if not self.out:
            return lambda a, b, out: bound(of_a(a), of_b(b), out)
        of_out = describer(self.out, tile.m, min(tile.n, self.store_n))
        return lambda a, b, out: bound(of_a(a), of_b(b), of_out(out))


def _as_seen(reading: Reading, problem: Problem) -> _Product:
    a, b, _, schedule, phases = reading
    out = Matrices.row_major(problem.batch, problem.m, problem.n, problem.n, problem.itemsize)
    # With no next tile to overlap, pointers store as fast as the TMA.
    stores_by_tma = schedule.is_persistent and out.is_aligned()
    if phases.count > 1:
        a, out = a.by_phase(phases.count), out.by_phase(phases.count)
        b = b._replace(batch=phases.count, batch_stride=0)
    seen = phases.as_batch(problem)
    return _Product(a, b, out if stores_by_tma else None, seen, schedule.splits, phases)


def _composite(product: _Product, tile: Tile, programs: int) -> Launch:
    a, b, core = product.a, product.b, tile.core
    extra_m, extra_n = tile.m - core.m, tile.n - core.n
    bound = product.bind(matmul_composite, tile, programs, extra_m, extra_n)
    of_a, of_b = describer(a, core.m, tile.k), describer(b, tile.k, core.n)
    of_strip = describer(a, extra_m, tile.k) if extra_m else describer(b, tile.k, extra_n)
    return lambda a, b, out: bound(of_a(a), of_b(b), of_strip(a if extra_m else b), out)


def by_tma(reading: Reading, problem: Problem, card: Card) -> Launch:
    product, (main, splits, is_persistent, tail, rim) = _as_seen(reading, problem), reading.schedule
    bulk = product._replace(problem=product.problem.without_rim(reading.schedule))
    tiles = splits * bulk.problem.tiles(main)
    if main.is_composite:
        return _composite(product, main, tiles)

    left_over = tiles % card.multiprocessors if tail else 0
    tiles -= left_over
    programs = min(tiles, card.multiprocessors) if is_persistent else tiles
    settings = is_persistent, bool(tail or rim), is_short(bulk.problem, reading.schedule, card)
    first = bulk.launch(matmul_persistent, main, programs, tiles, *settings)
    if tail:
        pieces = left_over * tail.covering(main.m, main.n)
        second = product.launch(matmul_tail, tail, pieces, tiles, 0, main.m, main.n)
    elif rim:
        pieces = rim.covering(1, problem.n)
        second = product.launch(matmul_tail, rim, pieces, 0, bulk.problem.m, rim.m, rim.n)
    else:
        return first

    def both(a: torch.Tensor, b: torch.Tensor, out: torch.Tensor) -> None:
        first(a, b, out)
        second(a, b, out)

    return both
