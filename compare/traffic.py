"""How well each source line uses memory, counted from a trace."""

from dataclasses import dataclass

from .. import simulator


@dataclass
class LineTraffic:
    launch: int
    source: str | None
    code: str  # the line itself
    kind: str  # "load" or "store"
    space: str  # "global" or "shared"
    tensor: str
    bytes_per_lane: int
    requests: int = 0  # one for each warp that executes an instruction
    sectors: int = 0  # of global memory
    used_bytes: int = 0  # of those sectors; lanes that ask for the same bytes count once
    bank_conflicts: int = 0  # of shared memory

    @property
    def fetched_bytes(self) -> int:
        return self.sectors * simulator.SECTOR_BYTES

    def add(self, access: simulator.Access | simulator.SharedAccess) -> None:
        self.requests += access.requests
        if isinstance(access, simulator.Access):
            self.sectors += access.sectors
            self.used_bytes += access.used_bytes
        else:
            self.bank_conflicts += access.conflicts
