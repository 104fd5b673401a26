"""Everything that an instruction can read or change."""

from dataclasses import dataclass

from .memory import Memory, Touch
from .program import SourceLine
from .threads import Threads
from .trace import Access, Direction, Trace
from .types import Array


@dataclass
class State:
    threads: Threads
    memory: Memory
    trace: Trace | None
    source: SourceLine | None = None  # of the instruction being executed

    def load(self, space: str | None, lanes: Array, addresses: Array, size: int) -> Array:
        """`size` raw bytes for each lane. With no `space`, the addresses are generic."""
        values, touches = self.memory.load(space, lanes, addresses, size)
        self._record("load", touches, size)
        return values

    def store(self, space: str | None, lanes: Array, addresses: Array, values: Array) -> None:
        self._record("store", self.memory.store(space, lanes, addresses, values), values.itemsize)

    def _record(self, kind: Direction, touches: list[Touch], size: int) -> None:
        if self.trace is None:
            return
        for touch in touches:
            if buffer := touch.region.buffer:
                owners = self.threads.block[touch.lanes], self.threads.thread[touch.lanes]
                access = Access(kind, buffer, size, self.source, touch.offsets, *owners)
                self.trace.accesses.append(access)
