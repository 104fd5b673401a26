"""cudaMalloc, cudaFree and their relatives."""

import ctypes

import torch

from ...emulation.fake_device import MEMORY_BYTES
from ..device import Device
from ..heap import Allocation, Kind, bytes_at
from ..table import OUT_OF_MEMORY, Misuse, Pointer, Size, accept, put_word, read, serves

_PITCH = 512
_FREED_BY = {"device": "cudaFree", "managed": "cudaFree", "pinned": "cudaFreeHost"}
_MEMORY_TYPES = {"pinned": 1, "registered": 1, "managed": 3}  # of cudaMemoryType; 2 is the device's

accept("cudaMemAdvise", "cudaMemAdvise_v2", "cudaMemPrefetchAsync", "cudaMemPrefetchAsync_v2")
accept("cudaStreamAttachMemAsync", "cudaMemPoolSetAttribute", "cudaMemPoolTrimTo")
accept("cudaMemPoolSetAccess")


class _PointerAttributes(ctypes.Structure):
    _fields_ = (
        *(("type", ctypes.c_int), ("device", ctypes.c_int)),
        *(("on_device", ctypes.c_uint64), ("on_host", ctypes.c_uint64)),
    )


def _allocate(device: Device, kind: Kind, pointer: int, size: int) -> int | None:
    put_word(pointer, 0)
    if device.heap.bytes_in_use + size > MEMORY_BYTES:  # a program may expect this, and try less
        device.warnings["memory"] = f"an allocation of {size:,} bytes failed, for lack of memory"
        device.thread.last_error = OUT_OF_MEMORY
        return OUT_OF_MEMORY
    if size:
        put_word(pointer, device.heap.allocate(kind, size, device.site).address)
    return None


@serves("cudaMalloc", "cudaMallocAsync")
def allocate(device: Device, pointer: Pointer, size: Size) -> int | None:
    return _allocate(device, "device", pointer, size)


@serves("cudaMallocManaged")
def allocate_managed(device: Device, pointer: Pointer, size: Size) -> int | None:
    return _allocate(device, "managed", pointer, size)


@serves("cudaMallocHost", "cudaHostAlloc")
def allocate_pinned(device: Device, pointer: Pointer, size: Size) -> int | None:
    return _allocate(device, "pinned", pointer, size)


@serves("cudaMallocPitch")
def allocate_rows(
    device: Device, pointer: Pointer, pitch: Pointer, width: Size, height: Size
) -> int | None:
    padded = -(-width // _PITCH) * _PITCH
    put_word(pitch, padded)
    return _allocate(device, "device", pointer, padded * height)


def _free(device: Device, address: int, call: str) -> None:
    device.heap.wait()
    if not address:
        return
    found = device.heap.locate(address)
    if found is None or found.mapping is None:
        raise Misuse(f"is given {address:#x}, which the runtime never allocated")
    if found.fate:
        raise Misuse(f"is a double free: {found.description} {found.fate}")
    if address != found.address:
        raise Misuse(f"is given a pointer {address - found.address} bytes into {found.description}")
    if _FREED_BY[found.kind] != call:
        raise Misuse(f"is given {found.description}, which needs {_FREED_BY[found.kind]}")
    device.heap.free(found, device.site)


@serves("cudaFree")
def free(device: Device, address: Pointer) -> None:
    _free(device, address, "cudaFree")


@serves("cudaFreeAsync")
def free_in_stream(device: Device, address: Pointer, stream: Pointer) -> None:
    if not device.capture:  # a graph's memory must last for each of its launches
        _free(device, address, "cudaFree")


@serves("cudaFreeHost")
def free_pinned(device: Device, address: Pointer) -> None:
    _free(device, address, "cudaFreeHost")


@serves("cudaDeviceReset", "cudaThreadExit")
def reset(device: Device) -> None:
    device.heap.wait()
    for each in device.heap.live:
        device.heap.free(each, device.site)


@serves("cudaHostRegister")
def register(device: Device, address: Pointer, size: Size) -> None:
    if not (address and size) or device.heap.find(address):
        raise Misuse("is given memory that is empty, or that the runtime already has")
    memory = torch.from_numpy(bytes_at(address, size))
    device.heap.add(Allocation("registered", address, size, memory, device.site))


@serves("cudaHostUnregister")
def unregister(device: Device, address: Pointer) -> None:
    found = device.heap.find(address)
    if not found or found.kind != "registered":
        raise Misuse("is given memory that was not registered")
    device.heap.remove(found)


@serves("cudaHostGetDevicePointer")
def device_pointer(device: Device, pointer: Pointer, address: Pointer) -> None:
    found = device.memory_at(address)
    if not found or found.kind not in _MEMORY_TYPES:
        raise Misuse("is given memory that is not pinned")
    put_word(pointer, address)


@serves("cudaPointerGetAttributes")
def describe_pointer(device: Device, result: Pointer, address: Pointer) -> None:
    found, attributes = device.memory_at(address), read(_PointerAttributes, result)
    attributes.type = _MEMORY_TYPES.get(found.kind, 2) if found and not found.fate else 0
    attributes.device = 0 if attributes.type else -2
    attributes.on_device = address if attributes.type else 0
    attributes.on_host = 0 if attributes.type == 2 else address


@serves("cudaDeviceGetDefaultMemPool", "cudaDeviceGetMemPool")
def pool(device: Device, result: Pointer) -> None:
    put_word(result, device.create(object()))


@serves("cudaMemGetInfo")
def memory_left(device: Device, free: Pointer, total: Pointer) -> None:
    put_word(free, MEMORY_BYTES - device.heap.bytes_in_use)
    put_word(total, MEMORY_BYTES)
