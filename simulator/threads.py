"""The registers of a batch of blocks. Each thread is one lane of every array."""

import math
from collections.abc import Sequence

import numpy as np

from .doubts import Doubts
from .program import Register
from .types import Array, raw

WARP_SIZE = 32
Dim3 = tuple[int, int, int]


def lanes_per_block(block: Dim3) -> int:
    """Blocks are padded to whole warps, so that lane // 32 is always a warp."""
    return -(-math.prod(block) // WARP_SIZE) * WARP_SIZE


def warp_bits(mask: Array) -> Array:
    """A lane mask as one 32-bit word per warp."""
    return np.packbits(mask, bitorder="little").view(np.uint32)


class Threads:
    def __init__(self, grid: Dim3, block: Dim3, blocks: Sequence[int]) -> None:
        self.grid_dim = grid
        self.block_dim = block
        self.block_count = len(blocks)
        self.count = len(blocks) * lanes_per_block(block)
        self._all_lanes = np.arange(self.count)
        # For each lane: its block's place in the batch, and its thread's index in the block.
        self.slot, self.thread = np.divmod(self._all_lanes, lanes_per_block(block))
        self.block = np.array(blocks, np.int64)[self.slot]
        self.alive = self.thread < math.prod(block)
        self._registers: dict[str, Array] = {}
        self.doubts = Doubts(self.count)
        self.activate(self.alive)

    def activate(self, mask: Array) -> None:
        """Choose the lanes that the next instructions read and write."""
        self.mask = mask
        self.lanes = self._all_lanes[mask]
        # Indexing with a slice copies nothing, and most of the time the lanes are one run.
        first, last = (int(self.lanes[0]), int(self.lanes[-1])) if len(self.lanes) else (0, -1)
        is_run = last - first + 1 == len(self.lanes)
        self._active: slice | Array = slice(first, last + 1) if is_run else self.lanes

    def storage(self, register: Register) -> Array:
        """The register in every lane, active or not."""
        values = self._registers.get(register.name)
        if values is None:
            values = np.zeros(self.count, raw(register.bits).element)
            self._registers[register.name] = values
        return values

    def read(self, register: Register) -> Array:
        self.doubts.on_read(register.name, self._active)
        return self.storage(register)[self._active]

    def write(self, register: Register, values: Array) -> None:
        self.doubts.on_write(register.name, self._active)
        self.storage(register)[self._active] = values

    def special(self, name: str) -> Array | None:
        """A special register such as %tid.x in the active lanes; None if there is no such one."""
        base, _, axis_name = name.partition(".")
        if base in ("%tid", "%ntid", "%ctaid", "%nctaid") and axis_name in ("x", "y", "z"):
            axis = "xyz".index(axis_name)
            dim = self.block_dim if base.endswith("tid") else self.grid_dim
            if base.startswith("%n"):
                return np.array([dim[axis]])
            linear = (self.thread if base == "%tid" else self.block)[self._active]
            return np.asarray(linear // math.prod(dim[:axis]) % dim[axis])
        if name == "%laneid":
            return self.lanes % WARP_SIZE
        if name.startswith("%lanemask_"):
            own = 1 << self.lanes % WARP_SIZE
            masks = {"eq": own, "lt": own - 1, "le": 2 * own - 1, "gt": -2 * own, "ge": -own}
            return masks.get(name.removeprefix("%lanemask_"))
        if name == "%warpid":
            return np.asarray(self.thread[self._active] // WARP_SIZE)
        if name == "WARP_SZ":
            return np.array([WARP_SIZE])
        return None
