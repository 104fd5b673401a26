"""What a launch did: who touched which bytes of global memory, and what that cost."""

from dataclasses import dataclass, field
from typing import Literal

import numpy as np

from .buffers import Buffer
from .program import SourceLine
from .threads import WARP_SIZE
from .types import Array

SECTOR_BYTES = 32  # the unit in which a GPU's caches fetch memory

Direction = Literal["load", "store"]


@dataclass(frozen=True)
class Access:
    """One instruction's accesses to one buffer. The arrays have an entry per thread."""

    kind: Direction
    buffer: Buffer
    size: int  # bytes per thread
    source: SourceLine | None
    offsets: Array  # bytes from the buffer's first element
    blocks: Array
    threads: Array

    @property
    def sectors(self) -> int:
        """Each warp requests every sector that any of its threads touches, once."""
        sector = (self.offsets + self.buffer.host_address % SECTOR_BYTES) // SECTOR_BYTES
        new_warp = (np.diff(self.blocks) != 0) | (np.diff(self.threads // WARP_SIZE) != 0)
        warp = np.concatenate([[0], np.cumsum(new_warp)])
        return len(np.unique(warp * (int(sector.max()) + 1) + sector))


@dataclass(frozen=True)
class Cost:
    bytes_loaded: int = 0
    bytes_stored: int = 0
    sectors: int = 0
    instructions: int = 0  # PTX instructions, counted once per warp
    barriers: int = 0  # counted once per block

    def __add__(self, other: "Cost") -> "Cost":
        return Cost(**{name: count + getattr(other, name) for name, count in vars(self).items()})


@dataclass
class Trace:
    accesses: list[Access] = field(default_factory=list)
    instructions: int = 0
    barriers: int = 0

    @property
    def cost(self) -> Cost:
        def moved(kind: Direction) -> int:
            return sum(a.size * len(a.offsets) for a in self.accesses if a.kind == kind)

        sectors = sum(access.sectors for access in self.accesses)
        return Cost(moved("load"), moved("store"), sectors, self.instructions, self.barriers)
