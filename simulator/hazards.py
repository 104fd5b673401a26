"""Races and reads of unwritten memory, found from the history of every location."""

from dataclasses import dataclass

import numpy as np

from .doubts import TRUSTED
from .errors import Fault
from .history import Accesses, History
from .memory import Touch
from .ordering import Manner, Ordering, block_of, identify, thread_of
from .program import SourceLine
from .threads import WARP_SIZE, Threads
from .types import Array

# What this thread does, and what the other did.
_RACES = {
    "read-after-write": ("reads", "wrote"),
    "write-after-read": ("writes", "read"),
    "write-after-write": ("writes", "also wrote"),
}


@dataclass(frozen=True)
class _Event:
    """One instruction's accesses to one region, spread out to an entry per cell."""

    touch: Touch
    threads: Threads
    history: History
    cells: Array
    each: int
    lanes: Array
    source: SourceLine | None

    def fault(self, kind: str, entry: int, verb: str, complaint: str) -> Fault:
        region, lane = self.touch.region, self.lanes[entry]
        offset = int(self.touch.offsets[entry // self.each])
        element = (offset + entry % self.each * self.touch.size // self.each) // region.itemsize
        block, thread = int(self.threads.block[lane]), int(self.threads.thread[lane])
        what = f"{verb} {region.name}[{element}]{complaint}"
        fault = Fault(kind, what, block=block, thread=thread, tensor=region.name, element=element)
        fault.source = self.source
        return fault


class Hazards:
    """Watches one launch. What it finds does not stop the kernel, since it would not on a GPU."""

    def __init__(self, blocks: int, compiler_managed: bool, watches_global: bool) -> None:
        self.ordering = Ordering(blocks)
        self.found: dict[str, Fault] = {}  # the first of each kind
        self.warnings: dict[str, Fault] = {}
        self._compiler_managed = compiler_managed
        self._watches_global = watches_global
        self._global: dict[object, History] = {}
        self._sources: dict[int, SourceLine | None] = {}  # by time

    def start_batch(self, threads: Threads) -> None:
        self._threads = threads
        self._shared: dict[object, History] = {}
        self.ordering.start_batch(threads)

    def report(self, fault: Fault) -> None:
        self.found.setdefault(fault.kind, fault)

    def report_doubts(self, doubts: Array | None, tested: bool = False) -> None:
        if doubts is not None and (fault := self._threads.doubts.explain(doubts, tested)):
            self.report(fault)

    def _event(self, touch: Touch, source: SourceLine | None, writing: bool) -> _Event | None:
        region = touch.region
        if region.buffer:
            histories, key = self._global, id(region.buffer)
            if not self._watches_global:
                return None
            if not (writing or key in histories or region.buffer.has_unwritten):
                return None
        elif region.space == "shared" and not self._compiler_managed:
            histories, key = self._shared, id(region)
        else:
            return None
        history = histories.get(key) or histories.setdefault(key, History(region))
        cells, each = history.cells(touch.positions, touch.size)
        lanes = np.repeat(touch.lanes, each)
        return _Event(touch, self._threads, history, cells, each, lanes, source)

    def _now(self, source: SourceLine | None) -> int:
        self._sources[self.ordering.tick()] = source
        return self.ordering.now

    def _race(self, event: _Event, entry: int, hazard: str, other: Array, time: int) -> Fault:
        verb, did = _RACES[hazard]
        same_block = block_of(other) == event.threads.block[event.lanes[entry]]
        who = f"thread {thread_of(other)}{'' if same_block else f' of block {block_of(other)}'}"
        place = f" at {source}" if (source := self._sources.get(time)) else ""
        between = "no barrier" if same_block else "nothing to order them"
        if self.ordering.lacks_a_fence(other, np.asarray(time), event.lanes[entry]):
            between = "an atomic after it but no fence before that"
        fault = event.fault("race", entry, verb, f", which {who} {did}{place}, with {between}")
        fault.hazard, fault.between_blocks = hazard, not same_block
        return fault

    def _report_first(self, event: _Event, racing: Array, earlier: Accesses, hazard: str) -> None:
        if racing.any():
            entry = int(np.argmax(racing))
            cell, who = event.cells[entry], identify(self._threads, event.lanes[entry])
            other = earlier.last[cell] if earlier.last[cell] != who else earlier.first[cell]
            self.report(self._race(event, entry, hazard, other, earlier.time[cell]))

    def on_load(self, touch: Touch, source: SourceLine | None, manner: Manner) -> Array | None:
        """The doubts about each byte loaded, if there are any."""
        event = self._event(touch, source, writing=False)
        if event is None:
            return None
        history, cells, raise_for = event.history, event.cells, self._threads.doubts.raise_for
        time, first, last = (
            getattr(history.writes, name)[cells] for name in ("time", "first", "last")
        )
        doubts = history.doubts[cells]

        unwritten = time == 0
        if buffer := touch.region.buffer:
            unwritten &= buffer.is_unwritten(cells * history.cell_size)
        if unwritten.any():
            complaint = ", which nothing has written"
            doubts = doubts | raise_for(
                unwritten,
                lambda entry: event.fault("uninitialized-read", entry, "reads", complaint),
            )

        who = identify(self._threads, event.lanes)
        if manner is Manner.UPDATE and buffer:
            self._check_update(event)
        elif manner is Manner.STRONG and buffer:
            doubts = np.maximum(doubts, self._doubt_unfenced(event))
        elif manner is Manner.PLAIN:
            # Where several threads stored the same value, it is enough to be among them.
            warp = who // WARP_SIZE
            among = (first != last) & (first // WARP_SIZE <= warp) & (warp <= last // WARP_SIZE)
            racing = ~among & ~self.ordering.precedes(first, time, event.lanes)
            if racing.any():
                races = raise_for(
                    racing, lambda e: self._race(event, e, "read-after-write", first[e], time[e])
                )
                doubts = np.maximum(doubts, races)
            if touch.region.space == "shared":
                superseded = history.reads.precede(cells, event.lanes, self.ordering)
                history.reads.record(cells, who, self._now(source), superseded)
        if not doubts.any():
            return None
        return np.repeat(doubts.reshape(-1, event.each), history.cell_size, axis=1)

    def _check_update(self, event: _Event) -> None:
        """An ordinary store, such as one that zeroes a sum, could land later and undo it."""
        writes = event.history.writes
        racing = ~writes.precede(event.cells, event.lanes, self.ordering)
        self._report_first(event, racing, writes, "write-after-write")

    def _doubt_unfenced(self, event: _Event) -> Array:
        """Volatile is enough for a flag that its reader tests, but not for data behind a ticket."""
        writes = event.history.strong_writes
        writer, time = writes.first[event.cells], writes.time[event.cells]
        stale = self.ordering.lacks_a_fence(writer, time, event.lanes)
        if not stale.any():
            return np.asarray(TRUSTED)
        return self._threads.doubts.raise_for(
            stale,
            lambda e: self._race(event, e, "read-after-write", writer[e], time[e]),
            unless_tested=True,
        )

    def on_store(
        self,
        touch: Touch,
        source: SourceLine | None,
        before: Array,
        values: Array,
        doubts: Array | None,
        manner: Manner,
    ) -> None:
        """Called once memory has changed. Storing what was there `before` is harmless."""
        if touch.region.space == "global":
            self.report_doubts(doubts)
        event = self._event(touch, source, writing=True)
        if event is None:
            return
        history, cells, lanes = event.history, event.cells, event.lanes
        who, now = identify(self._threads, lanes), self._now(source)
        in_cells = f"u{history.cell_size}"
        changes = before.view(in_cells) != values.view(in_cells)
        if touch.region.space == "shared":
            history.doubts[cells] = TRUSTED if doubts is None else np.repeat(doubts, event.each)
        atomic = manner is not Manner.PLAIN
        if atomic and touch.region.space == "global":
            if manner is Manner.STRONG:
                history.strong_writes.record(cells, who, now, np.ones(len(cells), np.bool_))
                history.writes.time[cells] = 0
            return

        follows_writes = history.writes.precede(cells, lanes, self.ordering)
        follows_reads = history.reads.precede(cells, lanes, self.ordering)
        for accesses, follows, hazard in (
            (history.writes, follows_writes | atomic, "write-after-write"),
            (history.reads, follows_reads, "write-after-read"),
        ):
            self._report_first(event, changes & ~follows, accesses, hazard)
        history.writes.record(cells, who, now, follows_writes | changes & (not atomic))

        # Of threads that store different values to one place in one instruction, some lose.
        stored = touch.region.window(touch.size)[touch.positions]
        lost = (stored.view(in_cells) != values.view(in_cells)) & (not atomic)
        winner = history.writes.last[cells]
        if self._compiler_managed:  # its threads may hold copies of a value, rounded differently
            lost &= block_of(winner) != block_of(who)
        if lost.any():
            entry = int(np.argmax(lost))
            self.report(self._race(event, entry, "write-after-write", winner[entry], now))
