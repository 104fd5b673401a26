"""Which accesses happen before which, on a real GPU.

The simulator's threads run in lockstep, so a missing barrier changes none of its results. Only
asking what actually orders two accesses can find one.
"""

from enum import Enum, auto

import numpy as np

from .threads import WARP_SIZE, Threads, warp_bits
from .types import Array

_THREAD_BITS = 10


class Manner(Enum):
    """How an access expects to share its place with other threads."""

    PLAIN = auto()  # not at all
    STRONG = auto()  # volatile, or an atomic load or store
    UPDATE = auto()  # either half of an atomic read-modify-write


def identify(threads: Threads, lanes: Array) -> Array:
    """One number for each thread of the launch."""
    return np.asarray(threads.block[lanes] << _THREAD_BITS | threads.thread[lanes])


def block_of(identity: Array) -> Array:
    return identity >> _THREAD_BITS


def thread_of(identity: Array) -> Array:
    return identity & (1 << _THREAD_BITS) - 1


class Ordering:
    """The time at which each group of threads last synchronised. Time 0 is before the launch."""

    def __init__(self, blocks: int) -> None:
        self.now = 0
        self._barriers = np.zeros(blocks, np.int64)
        self._fences = np.zeros(blocks, np.int64)
        self._atomics = np.zeros(blocks, np.int64)  # of any kind, volatile accesses included
        self._updates = np.zeros(blocks, np.int64)  # those that read, modify and write
        self._published = np.zeros(blocks, np.int64)  # the latest fence that an atomic has followed

    def start_batch(self, threads: Threads) -> None:
        self._threads = threads
        self._warps = np.zeros(threads.count // WARP_SIZE, np.int64)
        self._pairs: Array | None = None  # lane by warp-mate, once part of a warp has synchronised

    def tick(self) -> int:
        self.now += 1
        return self.now

    def passed_barrier(self) -> None:
        self._barriers[self._threads.block[self._threads.lanes]] = self.tick()

    def fenced(self, lanes: Array) -> None:
        self._fences[self._threads.block[lanes]] = self.tick()

    def used_atomic(self, lanes: Array, updates: bool) -> None:
        blocks = self._threads.block[lanes]
        self._atomics[blocks] = self.tick()
        self._published[blocks] = self._fences[blocks]
        if updates:
            self._updates[blocks] = self.now

    def lacks_a_fence(self, earlier: Array, time: Array, lanes: Array) -> Array:
        """Whether two blocks have each taken a ticket since `time`, which the write may trail."""
        theirs, ours = block_of(earlier), self._threads.block[lanes]
        signalled = (time < self._updates[theirs]) & (time < self._updates[ours])
        return np.asarray(signalled & (theirs != ours) & (time > self._published[theirs]))

    def met_in_warp(self, members: Array) -> None:
        threads, now = self._threads, self.tick()
        warps = threads.lanes // WARP_SIZE
        if not (warp_bits(threads.alive)[warps] & ~members).any():
            self._warps[warps] = now
            return
        if self._pairs is None:
            self._pairs = np.zeros((threads.count, WARP_SIZE), np.int64)
        is_member = members[:, None] >> np.arange(WARP_SIZE) & 1
        self._pairs[threads.lanes] = np.maximum(self._pairs[threads.lanes], is_member * now)

    def precedes(self, earlier: Array, time: Array, lanes: Array) -> Array:
        """Whether what the threads `earlier` did at `time` is sure to be seen by `lanes` now."""
        later = identify(self._threads, lanes)
        theirs, ours = block_of(earlier), block_of(later)
        in_warp = self._warps[lanes // WARP_SIZE]
        if self._pairs is not None:
            in_warp = np.maximum(in_warp, self._pairs[lanes, earlier % WARP_SIZE])
        return np.asarray(
            (time == 0)
            | (earlier == later)
            | (theirs == ours) & (time < self._barriers[ours])
            | (earlier // WARP_SIZE == later // WARP_SIZE) & (time < in_warp)
            # A lock or a ticket: a fence and an atomic there, and an atomic here. Any is believed.
            | (theirs != ours) & (time < self._published[theirs]) & (time < self._atomics[ours])
        )
