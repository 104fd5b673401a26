"""cudaMemcpy, cudaMemset and their relatives."""

from dataclasses import dataclass

import numpy as np

from ....reference.dtypes import Array
from ..device import Device
from ..heap import Allocation, bytes_at
from ..table import (
    INVALID_DEVICE,
    INVALID_SYMBOL,
    Misuse,
    OptionalStream,
    Pointer,
    Size,
    put_word,
    serves,
    serves_in_stream,
)

# Values of cudaMemcpyKind: one bit says that the destination is the device's, and one the source.
TO_DEVICE, TO_HOST, _INFERRED = 1, 2, 4
_KINDS = ("HostToHost", "HostToDevice", "DeviceToHost", "DeviceToDevice")
_ONLY_ON_DEVICE = ("device", "symbol")  # a tensor may be torch's for the CPU
_LOWEST_ADDRESS = 1 << 16  # the host maps nothing below


@dataclass(frozen=True)
class Rows:
    """The bytes that a call reads or writes."""

    address: int
    width: int
    height: int = 1
    pitch: int = 0

    @property
    def span(self) -> int:
        return (self.height - 1) * self.pitch + self.width if self.height else 0

    def check(self, device: Device, verb: str, on_device: bool | None = True) -> Allocation | None:
        """Gives the allocation that holds them. With None for `on_device`, either side will do."""
        found = device.memory_at(self.address)
        if self.height > 1 and self.pitch < self.width:
            raise Misuse(f"{verb} rows of {self.width:,} bytes that are {self.pitch:,} bytes apart")
        if self.address < _LOWEST_ADDRESS:
            raise Misuse(f"{verb} through a null pointer")
        if found is None and on_device:
            raise Misuse(f"{verb} host memory, where it needs a pointer to the device's")
        if found and found.fate:
            raise Misuse(f"{verb} {found.description}, which {found.fate}")
        if found and on_device is False and found.kind in _ONLY_ON_DEVICE:
            raise Misuse(f"{verb} {found.description} as host memory, but it is the device's")
        if found and not 0 <= (start := self.address - found.address) <= found.size - self.span:
            what = f"{verb} bytes {start:,} to {start + self.span - 1:,} of {found.description}"
            misuse = Misuse(what, "out-of-bounds")
            misuse.tensor = found.name
            raise misuse
        return found

    @property
    def array(self) -> Array:
        memory, shape = bytes_at(self.address, self.span), (self.height, self.width)
        return np.ndarray(shape, np.uint8, memory, strides=(self.pitch or self.width, 1))


def copy_rows(device: Device, to: Rows, source: Rows, kind: int, stream: int | None = None) -> None:
    if not 0 <= kind <= _INFERRED:
        raise Misuse(f"is given {kind} as its direction")
    if not source.span:
        return
    sides = (None, None) if kind == _INFERRED else (bool(kind & TO_DEVICE), bool(kind & TO_HOST))

    def work() -> None:
        try:
            written = to.check(device, "writes", sides[0])
            origin = source.check(device, "reads", sides[1])
        except Misuse as misuse:
            if "host memory" in misuse.what:
                misuse.context.append(f"Its direction is cudaMemcpy{_KINDS[kind]}")
            raise
        if origin and not (written and written.kind in _ONLY_ON_DEVICE) and source.height == 1:
            _warn_of_unwritten(device, origin, source)
        to.array[...] = source.array
        if origin:
            origin.visits -= 1  # that one changed nothing
        if stream is None or not (origin and written):  # pageable memory makes it wait
            device.heap.wait()

    device.perform(stream or 0, work)


def _warn_of_unwritten(device: Device, origin: Allocation, source: Rows) -> None:
    """It is no fault, since a program may copy more than it goes on to use."""
    start = origin.first_unwritten(source.address, source.span)
    if start is not None and origin.kind == "device" and origin.made not in device.warnings:
        line = device.site.line
        device.warnings[origin.made] = (
            f"uninitialized-read: a copy to the host{f' at {line}' if line else ''} reads byte "
            f"{start:,} of {origin.description}, which nothing has written"
        )


@serves_in_stream("cudaMemcpy")
def copy(
    device: Device, to: Pointer, source: Pointer, size: Size, kind: int, stream: OptionalStream
) -> None:
    copy_rows(device, Rows(to, size), Rows(source, size), kind, stream)


@serves_in_stream("cudaMemcpyPeer")
def copy_between_peers(
    device: Device,
    to: Pointer,
    to_index: int,
    source: Pointer,
    source_index: int,
    size: Size,
    stream: OptionalStream,
) -> None:
    if index := to_index or source_index:
        raise Misuse(f"names device {index}, but there is only device 0", code=INVALID_DEVICE)
    copy(device, to, source, size, TO_DEVICE | TO_HOST, stream)


@serves_in_stream("cudaMemcpy2D")
def copy_2d(
    device: Device,
    to: Pointer,
    to_pitch: Size,
    source: Pointer,
    pitch: Size,
    width: Size,
    height: Size,
    kind: int,
    stream: OptionalStream,
) -> None:
    rows = Rows(to, width, height, to_pitch), Rows(source, width, height, pitch)
    copy_rows(device, *rows, kind, stream)


def _symbol(device: Device, shadow: int) -> Allocation:
    if found := device.symbols.get(shadow):
        return found
    raise Misuse("is given no __device__ or __constant__ variable", code=INVALID_SYMBOL)


@serves_in_stream("cudaMemcpyToSymbol")
def copy_to_symbol(
    device: Device,
    symbol: Pointer,
    source: Pointer,
    size: Size,
    offset: Size,
    kind: int,
    stream: OptionalStream,
) -> None:
    copy(device, _symbol(device, symbol).address + offset, source, size, kind, stream)


@serves_in_stream("cudaMemcpyFromSymbol")
def copy_from_symbol(
    device: Device,
    to: Pointer,
    symbol: Pointer,
    size: Size,
    offset: Size,
    kind: int,
    stream: OptionalStream,
) -> None:
    copy(device, to, _symbol(device, symbol).address + offset, size, kind, stream)


@serves("cudaGetSymbolAddress")
def symbol_address(device: Device, address: Pointer, symbol: Pointer) -> None:
    put_word(address, _symbol(device, symbol).address)


@serves("cudaGetSymbolSize")
def symbol_size(device: Device, size: Pointer, symbol: Pointer) -> None:
    put_word(size, _symbol(device, symbol).size)


def fill_rows(device: Device, rows: Rows, element: bytes, stream: int | None) -> None:
    def work(is_repeat: bool) -> None:
        found = rows.check(device, "writes")
        rows.array.view(f"u{len(element)}").fill(int.from_bytes(element, "little"))
        if stream is None and found and found.kind != "device":
            device.heap.wait()

    if rows.span:
        device.perform(stream or 0, lambda: device.unless_idle((rows, element), work))


@serves_in_stream("cudaMemset2D")
def fill_2d(
    device: Device,
    to: Pointer,
    pitch: Size,
    value: int,
    width: Size,
    height: Size,
    stream: OptionalStream,
) -> None:
    fill_rows(device, Rows(to, width, height, pitch), bytes([value % 256]), stream)


@serves_in_stream("cudaMemset")
def fill(device: Device, to: Pointer, value: int, size: Size, stream: OptionalStream) -> None:
    fill_2d(device, to, 0, value, size, 1, stream)
