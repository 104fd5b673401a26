"""Follows values that cannot be trusted: read from unwritten memory, or in a race.

Such a read is not yet a fault, because compilers load values that they then discard. It becomes
one when the value, or anything computed from it, reaches global memory or decides a branch.
"""

from collections.abc import Callable

import numpy as np

from .errors import Fault
from .types import Array

TRUSTED = 0


class Doubts:
    """A doubt is a number that stands for the read it came from; the newest wins a merge."""

    def __init__(self, lane_count: int) -> None:
        self._lane_count = lane_count
        self._origins: list[Callable[[int], Fault]] = []
        self._testable: set[int] = set()
        self._dropped: set[int] = set()
        self.registers: dict[str, Array] = {}
        # Of the sources that the current instruction has read, for each active lane.
        self.current: Array | None = None

    def raise_for(
        self, doubted: Array, describe: Callable[[int], Fault], unless_tested: bool = False
    ) -> Array:
        """New doubts where `doubted` is set. `describe` explains one, given its flat position.

        Doubts raised `unless_tested` are dropped once such a value decides a branch.
        """
        self._origins.append(describe)
        if unless_tested:
            self._testable.add(len(self._origins))
        positions = np.arange(doubted.size).reshape(doubted.shape)
        return np.where(doubted, len(self._origins) << 32 | positions, TRUSTED)

    def explain(self, doubts: Array, tested: bool) -> Fault | None:
        """The first of these that stands."""
        if not doubts.any():
            return None
        if tested:
            self._dropped |= self._testable.intersection(np.unique(doubts >> 32).tolist())
        standing = doubts[~np.isin(doubts >> 32, [TRUSTED, *self._dropped])]
        if not len(standing):
            return None
        doubt = int(standing[0])
        return self._origins[(doubt >> 32) - 1](doubt & 0xFFFFFFFF)

    def add(self, doubts: Array | None) -> None:
        if doubts is not None:
            self.current = doubts if self.current is None else np.maximum(self.current, doubts)

    def take(self) -> Array | None:
        """The current doubts, which are then forgotten."""
        doubts, self.current = self.current, None
        return doubts

    def on_read(self, register: str, active: slice | Array) -> None:
        if register in self.registers:
            self.add(self.registers[register][active].copy())

    def on_write(self, register: str, active: slice | Array) -> None:
        if self.current is not None and register not in self.registers:
            self.registers[register] = np.zeros(self._lane_count, np.int64)
        if register in self.registers:
            self.registers[register][active] = TRUSTED if self.current is None else self.current
