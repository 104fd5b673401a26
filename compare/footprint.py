"""A launch's geometry, and what it takes of a multiprocessor."""

import math
from dataclasses import dataclass

from .. import simulator
from ..bindings import machine_code
from ..bindings.architectures import Architecture
from ..bindings.errors import Unavailable
from ..bindings.launch import Launch


@dataclass(frozen=True)
class Footprint:
    kernel: str
    grid: simulator.Dim3
    block: simulator.Dim3
    shared_bytes: int  # per block, static and dynamic
    local_bytes: int  # per thread, in arrays that are indexed at run time
    # These need the machine code, and are None if no tool here can read it.
    registers: int | None = None
    spill_bytes: int | None = None  # per thread
    occupancy: float | None = None  # the share of a multiprocessor's warps that can be resident

    @staticmethod
    def of(launch: Launch, arch: Architecture) -> "Footprint":
        def declared(space: str) -> int:
            return sum(each.size for each in launch.kernel.used_variables if each.space == space)

        shared, local = launch.shared_bytes + declared("shared"), declared("local")
        known = launch.name, launch.grid, launch.block, shared, local
        try:
            used = machine_code.resources(launch.artifacts().cubin, launch.kernel.name)
        except Unavailable:
            return Footprint(*known)
        occupancy = arch.occupancy(math.prod(launch.block), used.registers, shared)
        return Footprint(*known, used.registers, max(used.stack_bytes - local, 0), occupancy)
