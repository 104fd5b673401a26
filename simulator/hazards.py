"""Races and reads of unwritten memory, found by keeping a history of every location."""

from dataclasses import dataclass

import numpy as np

from .doubts import TRUSTED
from .errors import Fault
from .memory import Region, Touch
from .ordering import Ordering, block_of, identify, thread_of
from .program import SourceLine
from .threads import WARP_SIZE, Threads
from .types import Array

# What this thread does, and what the other did.
_RACES = {
    "read-after-write": ("reads", "wrote"),
    "write-after-read": ("writes", "read"),
    "write-after-write": ("writes", "also wrote"),
}


class _Accesses:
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


class _History:
    """A region's past, in cells no larger than the smallest access so far."""

    def __init__(self, region: Region) -> None:
        self.cell_size = 4 if region.space == "shared" else region.itemsize
        cells = -(-len(region.data) // self.cell_size)
        self.writes, self.reads = _Accesses(cells), _Accesses(cells)
        self.doubts = np.zeros(cells, np.int64)  # of the values stored in shared memory

    def cells(self, positions: Array, size: int) -> tuple[Array, int]:
        """Every cell that the accesses cover, and how many there are to an access."""
        if size < self.cell_size:
            parts, self.cell_size = self.cell_size // size, size
            self.doubts = np.repeat(self.doubts, parts)
            for accesses in (self.writes, self.reads):
                vars(accesses).update({k: np.repeat(v, parts) for k, v in vars(accesses).items()})
        each = size // self.cell_size
        return ((positions // self.cell_size)[:, None] + np.arange(each)).ravel(), each


@dataclass(frozen=True)
class _Event:
    """One instruction's accesses to one region, spread out to an entry per cell."""

    touch: Touch
    threads: Threads
    history: _History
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
        self._global: dict[object, _History] = {}
        self._sources: dict[int, SourceLine | None] = {}  # by time

    def start_batch(self, threads: Threads) -> None:
        self._threads = threads
        self._shared: dict[object, _History] = {}
        self.ordering.start_batch(threads)

    def report(self, fault: Fault) -> None:
        self.found.setdefault(fault.kind, fault)

    def report_doubts(self, doubts: Array | None) -> None:
        if doubts is not None and doubts.any():
            self.report(self._threads.doubts.explain(doubts))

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
        history = histories.get(key) or histories.setdefault(key, _History(region))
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
        fault = event.fault("race", entry, verb, f", which {who} {did}{place}, with {between}")
        fault.hazard = hazard
        return fault

    def on_load(self, touch: Touch, source: SourceLine | None, atomic: bool) -> Array | None:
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
        if not atomic:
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

    def on_store(
        self,
        touch: Touch,
        source: SourceLine | None,
        before: Array,
        values: Array,
        doubts: Array | None,
        atomic: bool,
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
        if atomic and touch.region.space == "global":
            history.writes.time[cells] = 0  # atomics never race with each other
            return

        follows_writes = history.writes.precede(cells, lanes, self.ordering)
        follows_reads = history.reads.precede(cells, lanes, self.ordering)
        for accesses, follows, hazard in (
            (history.writes, follows_writes | atomic, "write-after-write"),
            (history.reads, follows_reads, "write-after-read"),
        ):
            if (racing := changes & ~follows).any():
                entry = int(np.argmax(racing))
                first, last = accesses.first[cells[entry]], accesses.last[cells[entry]]
                other, time = last if last != who[entry] else first, accesses.time[cells[entry]]
                self.report(self._race(event, entry, hazard, other, time))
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
