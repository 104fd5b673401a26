"""One address space for every kind of memory, with each access checked.

Every argument and variable gets a region of its own, far from all others. An index that is too
large or negative therefore lands in nobody's memory, next to the region that it was meant for.
"""

import bisect
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np

from .buffers import Buffer
from .errors import Fault
from .program import Kernel, Variable
from .threads import Threads
from .types import Array

# An address in a state space, plus the space's window, is a generic address.
WINDOWS = {"global": 0, "const": 0, "shared": 1 << 60, "local": 2 << 60, "param": 3 << 60}
_SPACING = {"global": 1 << 44, "shared": 1 << 24, "local": 1 << 24, "param": 1 << 24}

# A buffer keeps its host alignment up to this, since a compiler may have specialised on it.
_KEPT_ALIGNMENT = 64
_UNWRITTEN = 0xFF  # reads as NaN in every float format

Argument = Buffer | bytes


@dataclass(eq=False)
class Region:
    name: str
    space: str
    base: int  # generic address
    size: int
    itemsize: int
    data: Array  # bytes; for shared and local memory, one copy after another
    buffer: Buffer | None = None
    is_dynamic: bool = False  # shared memory whose size the launch gave

    def window(self, size: int) -> Array:
        """A view whose item i is the `size` bytes from byte i on."""
        return np.ndarray(len(self.data) - size + 1, f"V{size}", self.data, strides=(1,))


@dataclass(frozen=True)
class Touch:
    """The part of one instruction's accesses that falls in one region."""

    region: Region
    lanes: Array
    offsets: Array  # bytes from the region's base
    positions: Array  # in the region's data, where each block or thread has its own copy
    size: int


def _padded(size: int) -> int:
    """The distance between copies, which keeps each as aligned as the first."""
    return -(-size // 16) * 16


class Memory:
    def __init__(
        self, kernel: Kernel, arguments: Sequence[Argument], shared_bytes: int, threads: Threads
    ) -> None:
        self._threads = threads
        self._regions: list[Region] = []
        self._symbols: dict[str, Region] = {}
        for parameter, argument in zip(kernel.parameters, arguments, strict=True):
            if isinstance(argument, Buffer):
                pointer = self._add_buffer(argument).base + argument.start
                argument = pointer.to_bytes(8, "little")
            data = np.frombuffer(argument, np.uint8)
            self._symbols[parameter.name] = self._add(parameter.name, "param", len(data), 1, data)
        self._add_variables(kernel.variables, shared_bytes)
        self._regions.sort(key=lambda region: region.base)
        self._catchments = [region.base - _SPACING[region.space] // 2 for region in self._regions]

    def _add(self, name: str, space: str, size: int, itemsize: int, data: Array) -> Region:
        base = WINDOWS[space] + (len(self._regions) + 1) * _SPACING[space]
        self._regions.append(Region(name, space, base, size, itemsize, data))
        return self._regions[-1]

    def _add_buffer(self, buffer: Buffer) -> Region:
        region = self._add(buffer.name, "global", buffer.span, buffer.array.itemsize, buffer.bytes)
        region.base += buffer.host_address % _KEPT_ALIGNMENT
        region.buffer = buffer
        return region

    def _add_variables(self, variables: list[Variable], shared_bytes: int) -> None:
        copies = {"shared": self._threads.block_count, "local": self._threads.count}
        dynamic = None  # every `extern __shared__` array names the same memory
        for variable in variables:
            size, itemsize = variable.size or shared_bytes, variable.itemsize
            if variable.size == 0 and dynamic:
                region = dynamic
            elif variable.space in copies:
                data = np.full(_padded(size) * copies[variable.space], _UNWRITTEN, np.uint8)
                region = self._add(variable.source_name, variable.space, size, itemsize, data)
                region.is_dynamic = not variable.size
                dynamic = dynamic if variable.size else region
            elif variable.data is not None:
                region = self._add(variable.source_name, "global", size, itemsize, variable.data)
            else:
                continue
            self._symbols[variable.name] = region

    def address_of(self, symbol: str) -> int | None:
        """A variable's address within its own state space."""
        region = self._symbols.get(symbol)
        return region.base - WINDOWS[region.space] if region else None

    def places(self, space: str | None, lanes: Array, addresses: Array, size: int) -> Array:
        """Numbers that are equal where two lanes' addresses mean the same memory."""
        places = np.empty(len(lanes), np.int64)
        for chosen, touch in self.resolve(space, lanes, addresses, size, "updates"):
            places[chosen] = self._regions.index(touch.region) << 48 | touch.positions
        return places

    def _positions(self, region: Region, lanes: Array, offsets: Array) -> Array:
        if region.space not in ("shared", "local"):
            return offsets
        copy = self._threads.slot[lanes] if region.space == "shared" else lanes
        return np.asarray(offsets + copy * _padded(region.size))

    def resolve(
        self, space: str | None, lanes: Array, addresses: Array, size: int, verb: str
    ) -> Iterator[tuple[slice | Array, Touch]]:
        """Split an instruction's accesses by region, and check each part."""
        generic = addresses.astype(np.int64) + WINDOWS[space or "global"]
        lowest, highest = int(generic.min()), int(generic.max())
        index = bisect.bisect(self._catchments, lowest)
        parts: list[tuple[int, slice | Array]] = [(index, slice(None))]
        if index != bisect.bisect(self._catchments, highest):
            indices = np.searchsorted(self._catchments, generic, side="right")
            parts = [(int(index), indices == index) for index in np.unique(indices)]
        for index, chosen in parts:
            region = self._regions[index - 1] if index else None
            offsets = generic[chosen] - (region.base if region else 0)
            wild = region is None or int(offsets[0]) >= _SPACING[region.space] // 2
            if region is None or wild or (space and WINDOWS[space] != WINDOWS[region.space]):
                what = f"{verb} at {int(addresses[chosen][0]):#x}, which belongs to no tensor"
                raise self._fault("out-of-bounds", what, int(lanes[chosen][0]))
            positions = self._positions(region, lanes[chosen], offsets)
            touch = Touch(region, lanes[chosen], offsets, positions, size)
            self._check(touch, size, verb)
            yield chosen, touch

    def _check(self, touch: Touch, size: int, verb: str) -> None:
        region, offsets = touch.region, touch.offsets
        count = region.size // region.itemsize

        def fault(kind: str, which: int, element: int, complaint: str) -> Fault:
            what = f"{verb} {region.name}[{element}]{complaint}"
            return self._fault(kind, what, int(touch.lanes[which]), region.name, element)

        if offsets.min() < 0 or offsets.max() + size > region.size:
            which = int(np.argmax((offsets < 0) | (offsets + size > region.size)))
            first = int(offsets[which]) // region.itemsize
            element = first if first < 0 else max(first, count)
            extent = f"0-{count - 1}" if count else "no elements"
            if region.is_dynamic:
                extent += f": the launch asks for {region.size} bytes of shared memory"
            raise fault("out-of-bounds", which, element, f", but {region.name} spans {extent}")

        misaligned = (offsets + region.base) & (size - 1)
        if misaligned.any():
            which = int(np.argmax(misaligned != 0))
            complaint = f" as {size} bytes, at an address that is no multiple of {size}"
            element = int(offsets[which]) // region.itemsize
            raise fault("misaligned-access", which, element, complaint)

        if region.buffer and region.buffer.gaps is not None:
            elements = (offsets // region.itemsize)[:, None] + np.arange(
                -(-size // region.itemsize)
            )
            in_gap = region.buffer.gaps[elements]
            if in_gap.any():
                which, part = np.argwhere(in_gap)[0]
                element = int(elements[which, part])
                raise fault("out-of-bounds", which, element, ", which is in a gap between rows")

    def _fault(
        self, kind: str, what: str, lane: int, tensor: str | None = None, element: int | None = None
    ) -> Fault:
        block, thread = int(self._threads.block[lane]), int(self._threads.thread[lane])
        return Fault(kind, what, block=block, thread=thread, tensor=tensor, element=element)
