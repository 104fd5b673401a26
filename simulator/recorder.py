"""Fills in a trace while a batch of blocks runs."""

import numpy as np

from . import banks
from .memory import Touch
from .program import Instruction, SourceLine
from .threads import WARP_SIZE, Threads, warp_bits
from .trace import Access, Direction, Executed, SharedAccess, Touched, Trace
from .types import Array


class Recorder:
    def __init__(self, trace: Trace, threads: Threads) -> None:
        self._trace, self._threads = trace, threads
        self._kept = None if trace.blocks is None else np.isin(threads.block, trace.blocks)
        is_watched = threads.block == (-1 if trace.watched is None else trace.watched)
        self._watched = is_watched if is_watched.any() else None
        self._touches: list[Touched] = []
        self._distance: int | None = None

    def on_issue(self, lanes: Array) -> None:
        counted = lanes if self._kept is None else lanes & self._kept
        self._trace.instructions += int(np.count_nonzero(warp_bits(counted)))

    def on_barrier(self, blocks: int) -> None:
        self._trace.barriers += blocks

    def on_shuffle(self, distances: Array) -> None:
        self._distance = int(distances[0]) if (distances == distances[0]).all() else None

    def on_access(self, kind: Direction, touch: Touch, source: SourceLine | None) -> None:
        region, lanes, offsets = touch.region, touch.lanes, touch.offsets
        if region.buffer is None and region.space != "shared":
            return
        if self._kept is not None:
            lanes, offsets = lanes[self._kept[lanes]], offsets[self._kept[lanes]]
        if not len(lanes):
            return
        blocks, threads = self._threads.block[lanes], self._threads.thread[lanes]
        if region.buffer:
            access = Access(kind, region.buffer, touch.size, source, offsets, blocks, threads)
            self._trace.accesses.append(access)
        else:
            requests = 1 + int(np.count_nonzero(np.diff(lanes // WARP_SIZE)))
            cost = requests, banks.conflicts(lanes, offsets, touch.size)
            self._trace.shared.append(SharedAccess(kind, region.name, touch.size, source, *cost))
        if self._watched is not None and (own := self._watched[lanes]).any():
            what = kind, region.name, region.buffer, region.itemsize, touch.size
            self._touches.append(Touched(*what, offsets[own], threads[own]))

    def on_finish(self, instruction: Instruction) -> None:
        """Called while the lanes that ran it are still the active ones."""
        if self._watched is not None and (own := self._watched & self._threads.mask).any():
            executed = Executed(
                instruction, self._threads.thread[own], self._touches, self._distance
            )
            self._trace.executed.append(executed)
            self._touches = []
