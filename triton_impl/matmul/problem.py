"""A product's sizes, and the ways to deal its tiles to the multiprocessors."""

from typing import NamedTuple, Self

from ..common.sizes import ceil_div
from .matrices import CACHE_LINE, TMA_ALIGNMENT
from .tiles import Tile

FEW_ROWS = 32  # then memory sets the time, whatever the tile

_MAX_SPLITS = 128
_LEAST_SPLIT_STEPS = 2


class Schedule(NamedTuple):
    tile: Tile
    splits: int = 1  # of K, each with programs of its own
    is_persistent: bool = False  # a program for each multiprocessor, which takes many tiles
    tail: Tile | None = None  # a second launch cuts the tiles of the last round into these
    rim: Tile | None = None  # or gives these the last few rows, on the idle multiprocessors


class Problem(NamedTuple):
    batch: int
    m: int
    n: int
    k: int
    itemsize: int
    alignments: tuple[int, int] = CACHE_LINE, CACHE_LINE  # in bytes, of the lines of a and of b

    @property
    def results(self) -> int:
        return self.batch * self.m * self.n

    def tiles(self, tile: Tile) -> int:
        return self.batch * tile.covering(self.m, self.n)

    def without_rim(self, schedule: Schedule) -> Self:
        return self._replace(m=self.m - self.m % schedule.tile.m) if schedule.rim else self

    def clip(self, tile: Tile) -> Tile:
        return tile.clipped(self.m, self.n, self.k)

    def clip_closely(self, tile: Tile) -> Tile:
        """Down to the shortest line that the TMA copies, for tiles that do not use wgmma."""
        return tile.clipped(self.m, self.n, self.k, least=TMA_ALIGNMENT // self.itemsize)

    def steps(self, tile: Tile, splits: int = 1) -> int:
        return ceil_div(self.k, tile.k * splits)

    def splits_to_fill(self, tile: Tile, programs: int) -> int:
        """How many parts of K give at most that many programs, and none an empty part."""
        steps = max(self.steps(tile), 1)
        wanted = min(programs // self.tiles(tile), steps // _LEAST_SPLIT_STEPS, _MAX_SPLITS)
        return ceil_div(steps, ceil_div(steps, max(wanted, 1)))
