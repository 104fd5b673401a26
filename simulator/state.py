"""Everything that an instruction can read or change."""

from dataclasses import dataclass

import numpy as np

from .errors import Fault
from .hazards import Hazards
from .memory import Memory, Touch
from .ordering import Manner
from .program import SourceLine
from .recorder import Recorder
from .threads import Threads
from .trace import Direction
from .types import Array


@dataclass
class State:
    threads: Threads
    memory: Memory
    hazards: Hazards
    recorder: Recorder | None
    source: SourceLine | None = None  # of the instruction being executed
    last_address: int | None = None  # that it accessed in global memory

    def load(
        self,
        space: str | None,
        lanes: Array,
        addresses: Array,
        size: int,
        manner: Manner = Manner.PLAIN,
    ) -> tuple[Array, Array | None]:
        """`size` raw bytes for each lane, and any doubts about each of those bytes.

        With no `space`, the addresses are generic.
        """
        values, doubts = np.empty(len(lanes), f"V{size}"), None
        for chosen, touch in self.memory.resolve(space, lanes, addresses, size, "loads"):
            values[chosen] = touch.region.window(size)[touch.positions]
            if (new := self.hazards.on_load(touch, self.source, manner)) is not None:
                doubts = np.zeros((len(lanes), size), np.int64) if doubts is None else doubts
                doubts[chosen] = new
            self._note("load", touch, manner)
        return values, doubts

    def store(
        self,
        space: str | None,
        lanes: Array,
        addresses: Array,
        values: Array,
        manner: Manner = Manner.PLAIN,
    ) -> None:
        size, current = values.itemsize, self.threads.doubts.current
        if current is not None and len(current) != len(lanes):
            current = None  # stmatrix, whose lanes store each other's values
        for chosen, touch in self.memory.resolve(space, lanes, addresses, size, "stores"):
            window = touch.region.window(size)
            before = window[touch.positions]
            window[touch.positions] = values[chosen]
            doubts = None if current is None else current[chosen]
            self.hazards.on_store(touch, self.source, before, values[chosen], doubts, manner)
            self._note("store", touch, manner)

    def _note(self, kind: Direction, touch: Touch, manner: Manner) -> None:
        if touch.region.buffer is not None:
            self.last_address = touch.region.base + int(touch.offsets[0])
            if manner is not Manner.PLAIN:
                self.hazards.ordering.used_atomic(touch.lanes, manner is Manner.UPDATE)
        if self.recorder is not None:
            self.recorder.on_access(kind, touch, self.source)

    def fault(self, kind: str, what: str, lane: int) -> Fault:
        block, thread = int(self.threads.block[lane]), int(self.threads.thread[lane])
        fault = Fault(kind, what, block=block, thread=thread)
        fault.source = self.source
        return fault
