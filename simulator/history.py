"""Who last read and wrote each place in a region of memory, and when."""

import numpy as np

from .memory import Region
from .ordering import Ordering
from .types import Array


class Accesses:
    """For each cell: the latest access's time, and the range of threads not ordered before it."""

    def __init__(self, cells: int) -> None:
        self.time, self.first, self.last = (np.zeros(cells, np.int64) for _ in range(3))

    def record(self, cells: Array, who: Array, time: int, superseded: Array) -> None:
        kept = cells[~superseded]
        first, last = self.first[kept], self.last[kept]
        # `who` ascends, and where NumPy assigns a cell twice the later value stays.
        self.first[cells[::-1]], self.last[cells], self.time[cells] = who[::-1], who, time
        self.first[kept] = np.minimum(first, self.first[kept])
        self.last[kept] = np.maximum(last, self.last[kept])

    def precede(self, cells: Array, lanes: Array, ordering: Ordering) -> Array:
        time = self.time[cells]
        if not time.any():
            return np.ones(len(cells), np.bool_)
        ends = self.first[cells], self.last[cells]
        return np.logical_and(*(ordering.precedes(end, time, lanes) for end in ends))


class History:
    """A region's past, in cells no larger than the smallest access so far."""

    def __init__(self, region: Region) -> None:
        self.cell_size = 4 if region.space == "shared" else region.itemsize
        cells = -(-len(region.data) // self.cell_size)
        self.writes, self.reads = Accesses(cells), Accesses(cells)
        self.strong_writes = Accesses(cells)  # to global memory; these never race with each other
        self.doubts = np.zeros(cells, np.int64)  # of the values stored in shared memory

    def cells(self, positions: Array, size: int) -> tuple[Array, int]:
        """Every cell that the accesses cover, and how many there are to an access."""
        if size < self.cell_size:
            parts, self.cell_size = self.cell_size // size, size
            self.doubts = np.repeat(self.doubts, parts)
            for accesses in (self.writes, self.reads, self.strong_writes):
                vars(accesses).update({k: np.repeat(v, parts) for k, v in vars(accesses).items()})
        each = size // self.cell_size
        return ((positions // self.cell_size)[:, None] + np.arange(each)).ravel(), each
