"""From the bytes that host C++ passes to a kernel, to a launch that the simulator can check."""

from collections.abc import Sequence
from dataclasses import replace
from functools import partial

import numpy as np
import torch

from ... import simulator
from ..launch.arguments import Argument
from ..launch.config import LaunchConfig
from ..launch.describe import Launch
from ..launch.tensor_map import TensorMap
from .device import Device
from .heap import Allocation
from .kernels import GRID_BARRIER, Kernel
from .repeats import Effects
from .symbols import element_type

_LOWEST_ADDRESS = 1 << 16  # a smaller number is null, or points to a function


def run_kernel(
    device: Device, kernel: Kernel, config: LaunchConfig, values: Sequence[bytes], together: bool
) -> None:
    run = partial(_simulate, device, kernel, config, values, together)
    device.unless_idle((kernel, config, *values), run, kernel.code)


def _simulate(
    device: Device,
    kernel: Kernel,
    config: LaunchConfig,
    values: Sequence[bytes],
    together: bool,
    is_repeat: bool,
) -> Effects | None:
    arguments: dict[str, Argument] = {}
    offsets: dict[str, int] = {}
    pointers: dict[int, Allocation] = {}  # by their places among the parameters
    remarks = []  # on pointers that lead nowhere, which is harmless unless the kernel follows them
    for (name, type_), value in zip(kernel.parameters.items(), values, strict=True):
        is_pointer = len(value) == 8 and "*" in type_.rpartition(">")[2]
        address, layout = device.tensor_maps.get(value, (0, None))
        address = int.from_bytes(value, "little") if is_pointer else address
        found = device.memory_at(address) if address >= _LOWEST_ADDRESS else None
        if found and not found.fate:
            pointers[len(arguments)] = found
            name, tensor = found.as_tensor(name, layout.dtype if layout else element_type(type_))
            arguments[name] = TensorMap(tensor, layout) if layout else tensor
            offsets[name] = address - found.address
            continue
        arguments[name] = value
        if found:
            remarks.append(f"{name} is {found.description}, which {found.fate}")
        elif address >= _LOWEST_ADDRESS:
            remarks.append(f"{name} is a host pointer, and a kernel needs one from cudaMalloc")
        elif is_pointer and not address:
            remarks.append(f"{name} is a null pointer")

    passed = {name: value for name, value in arguments.items() if isinstance(value, bytes)}
    find = partial(_find_tensor, device, kernel, passed, remarks, together)
    GRID_BARRIER.zero_()
    described = kernel.name, kernel.code, config, arguments, kernel.artifacts
    # A map has nothing to learn from the same launch again.
    tracing = device.simulation.tracing and not is_repeat
    try:
        with device.reporter.launching(kernel.name) as watch:
            simulation = replace(device.simulation, tracing=tracing, watch=watch)
            simulation.run(Launch(*described, offsets=offsets, find_tensor=find))
    except simulator.Fault as fault:
        if fault.kind == "out-of-bounds" and fault.tensor not in offsets:
            fault.context += dict.fromkeys(remarks)
        raise
    if (uses := simulator.uses_of(kernel.code, pointers)) is None:
        return None
    return Effects(*({pointers[place] for place in places} for places in uses))


def _find_tensor(
    device: Device,
    kernel: Kernel,
    passed: dict[str, bytes],
    remarks: list[str],
    together: bool,
    address: int,
) -> tuple[str, torch.Tensor] | None:
    """For a pointer that the kernel finds in a struct, or in memory."""
    if 0 <= address - GRID_BARRIER.data_ptr() < GRID_BARRIER.nbytes:
        if together:
            return "the grid's barrier", GRID_BARRIER
        remarks[:] = ["A grid can wait for all its blocks only in a cooperative launch"]
    found = device.memory_at(address)
    if found is None:
        return _variable_at(kernel, address)
    if found.fate:
        remarks.append(f"That is in {found.description}, which {found.fate}")
        return None
    if found.kind != "tensor":
        return found.as_tensor(found.name)
    words = {name: np.frombuffer(each, "u8", len(each) // 8) for name, each in passed.items()}
    holders = (name for name, each in words.items() if any(int(x) in found.reach for x in each))
    return next(holders, "a tensor reached by pointer"), found.memory


def _variable_at(kernel: Kernel, address: int) -> tuple[str, torch.Tensor] | None:
    """The host is not told of those that the compiler makes, such as virtual tables."""
    for each in kernel.code.variables:
        if each.data is not None and 0 <= address - each.data.ctypes.data < each.size:
            return each.source_name, torch.from_numpy(each.data)
    return None
