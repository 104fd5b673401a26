"""The shapes of tile that the kernels are compiled for."""

from typing import NamedTuple, Self

from ..common.sizes import ceil_div, next_power_of_2

_SMALLEST_SIDE = 16  # of a product on the tensor cores
_BARRIER_BYTES = 1024  # of shared memory, with room for alignment


class Tile(NamedTuple):
    m: int
    n: int
    k: int  # of one step
    warps: int
    stages: int  # the steps that have room in shared memory, so that loads can run ahead

    @property
    def sides(self) -> tuple[int, int, int]:
        return self.m, self.n, self.k

    @property
    def core(self) -> Self:
        """Its largest part whose sides are powers of two, which is all of it unless composite."""
        m, n = (next_power_of_2(side + 1) // 2 for side in (self.m, self.n))
        return self._replace(m=m, n=n)

    @property
    def is_composite(self) -> bool:
        return self != self.core

    def covering(self, m: int, n: int) -> int:
        """How many cover a result of that size."""
        return ceil_div(m, self.m) * ceil_div(n, self.n)

    def clipped(self, m: int, n: int, k: int, least: int = _SMALLEST_SIDE) -> Self:
        """No larger than the problem needs. The TMA is slow to make up rows that do not exist."""
        m, n = (max(next_power_of_2(size), least) for size in (m, n))
        k = max(next_power_of_2(k), _SMALLEST_SIDE)
        return self._replace(m=min(self.m, m), n=min(self.n, n), k=min(self.k, k))

    def stage_bytes(self, itemsize: int) -> int:
        return (self.m + self.n) * self.k * itemsize

    def within(self, shared_bytes: int, itemsize: int) -> Self:
        """With fewer stages if it must, and with shorter steps rather than fewer than 3 stages."""
        stages = (shared_bytes - _BARRIER_BYTES) // self.stage_bytes(itemsize)
        if stages < min(self.stages, 3) and self.k > _SMALLEST_SIDE:
            return self._replace(k=self.k // 2).within(shared_bytes, itemsize)
        return self._replace(stages=max(min(stages, self.stages), 1))


# For tensor cores. A step has a fixed cost in barriers, so a smaller tile takes longer steps.
WIDE = Tile(128, 256, 64, warps=8, stages=4)
SQUARE = Tile(128, 128, 64, warps=4, stages=5)
HALF = Tile(64, 128, 128, warps=4, stages=4)
TALL = Tile(128, 64, 128, warps=4, stages=4)
QUARTER = Tile(64, 64, 128, warps=4, stages=6)
EIGHTH = Tile(64, 32, 256, warps=4, stages=4)
THIN = Tile(32, 64, 256, warps=4, stages=4)  # for a few rows
WIDE_THIN = Tile(32, 128, 128, warps=4, stages=4)  # for a few rows of a large matrix
RIM = Tile(32, 256, 64, warps=4, stages=4)  # for a few rows, on a few multiprocessors

# See composite.py. A strip of under 64 rows would not use wgmma, and Triton would then refill a
# stage that the core's wgmma is still reading.
COMPOSITE = (
    Tile(128, 384, 64, warps=8, stages=3),
    Tile(128, 320, 64, warps=8, stages=4),
    Tile(192, 128, 64, warps=4, stages=5),
    Tile(128, 192, 64, warps=4, stages=5),
    Tile(64, 192, 64, warps=4, stages=7),
)

# Without the TMA, a thread keeps a pointer for each of its loads, so steps must be short.
FOR_POINTERS = (
    Tile(128, 128, 32, warps=4, stages=4),
    Tile(64, 64, 64, warps=4, stages=3),
    Tile(32, 32, 128, warps=4, stages=3),
)

# For fma instructions. With many more sums to a thread, too few warps fit to keep them busy.
LARGE_FMA = Tile(64, 128, 64, warps=8, stages=3)
MEDIUM_FMA = Tile(32, 64, 32, warps=2, stages=3)
SMALL_FMA = Tile(32, 32, 32, warps=2, stages=3)
THIN_FMA = Tile(64, 64, 32, warps=2, stages=3)  # for a few rows or columns, to which it is clipped
