"""Sharing k among blocks, and adding up their results. See cuda/matmul/split_k.cuh."""

from typing import NamedTuple, Self

from ....triton_impl.common.sizes import ceil_div
from ..config import LaunchConfig
from ..plan import KernelLaunch, Plan, Scratch, single
from ..problem import ProblemShape
from .operands import Sizes

PARTIALS = "partials"

_THREADS = 256
_QUAD = 4
_FULL_MULTIPROCESSOR = 1024  # threads


class Split(NamedTuple):
    parts: int
    steps: int  # along k, of each split but the last

    @classmethod
    def into(cls, count: int, steps: int) -> Self:
        """At most `count` splits, of which none is empty."""
        each = ceil_div(steps, count)
        return cls(ceil_div(steps, each), each)

    @classmethod
    def worth_trying(cls, tiles: int, steps: int, slots: list[int]) -> list[Self]:
        """None at all, and those that just fill each of these numbers of blocks."""
        counts = {1, *(blocks // tiles for blocks in slots)} - {0}
        return sorted({cls.into(count, steps) for count in counts})

    @property
    def partials(self) -> str | None:
        return PARTIALS if self.parts > 1 else None

    def microseconds(self, sizes: Sizes) -> float:
        """What it costs to write the partial results, and to launch the kernel that adds them."""
        return 1.1 + 4 * self.parts * sizes.results / 2.0e6 if self.parts > 1 else 0.0

    def plan(self, problem: ProblemShape, sizes: Sizes, first: KernelLaunch) -> Plan:
        if self.parts == 1:
            return single(first)
        # Threads share the splits of a quad until each has only a few, or the GPU is full.
        quads, sharers = ceil_div(sizes.results, _QUAD), 1
        full = problem.multiprocessors * _FULL_MULTIPROCESSOR
        while sharers < 32 and 4 * sharers < self.parts and quads * sharers < full:
            sharers *= 2
        block = _THREADS // sharers, sharers
        config = LaunchConfig(ceil_div(quads, block[0]), block, programmatic=True)
        arguments = PARTIALS, "out", sizes.results, self.parts
        second = KernelLaunch(problem.kernel("matmul_add_splits"), config, arguments)
        return Plan((first, second), (Scratch(PARTIALS, self.parts * sizes.results),))
