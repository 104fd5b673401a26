"""Launches that kernels make. A child starts only when its parent has finished.

That is one of the orders that a card may pick, since a kernel cannot wait for its children.
"""

from functools import cache
from typing import NamedTuple

import numpy as np
import torch

from ..errors import Unavailable
from ..launch.config import LaunchConfig
from .device import Device
from .heap import Allocation
from .kernels import Kernel

_VARIABLE, _CAPACITY = "abreast_queue", 1 << 14  # as in include/nested_launches.h
_LAUNCH = [("kernel", "u8"), ("stream", "u8"), ("grid", "3u4"), ("block", "3u4"), ("shared", "u4")]
_QUEUE = np.dtype(
    [
        ("parameters", "u1", (_CAPACITY, 4096)),
        ("launches", np.dtype(_LAUNCH, align=True), _CAPACITY),
        ("count", "u4"),
    ]
)
_TAIL = 3  # cudaStreamTailLaunch


class Pending(NamedTuple):
    kernel: Kernel
    config: LaunchConfig
    values: list[bytes]


@cache
def _queue() -> torch.Tensor:
    return torch.from_numpy(np.zeros(_QUEUE.itemsize, np.uint8))


def can_launch(kernel: Kernel) -> bool:
    return kernel.uses(_VARIABLE)


def open_queue(device: Device, parent: Kernel) -> None:
    address, pointer = _queue().data_ptr(), parent.binary.module.variables[_VARIABLE].data
    assert pointer is not None
    pointer.view("u8")[0] = address
    _queue().numpy().view(_QUEUE)["count"] = 0
    if not device.heap.find(address):
        name = "the queue of launches"
        device.heap.add(Allocation("symbol", address, _QUEUE.itemsize, _queue(), given_name=name))


def children_of(device: Device, parent: Kernel) -> list[Pending]:
    """In the order in which they are to run, each with all that it launches in turn."""
    (queue,) = _queue().numpy().view(_QUEUE)
    if queue["count"] > _CAPACITY:
        raise Unavailable(f"{parent.name} launches more than {_CAPACITY:,} kernels")
    launches, children = queue["launches"][: queue["count"]], []
    kernels = {x.symbol: x for x in device.kernels.values() if x.binary is parent.binary}
    for place in np.argsort(launches["stream"] == _TAIL, kind="stable"):
        number, _, grid, block, shared_bytes = launches[place].item()
        kernel, values, end = kernels[parent.binary.symbols[number - 1]], [], 0
        for parameter in kernel.code.parameters:
            start = -(-end // parameter.alignment) * parameter.alignment
            values.append(
                queue["parameters"][place][start : (end := start + parameter.size)].tobytes()
            )
        config = LaunchConfig(tuple(grid.tolist()), tuple(block.tolist()), shared_bytes)
        children.append(Pending(kernel, config, values))
        device.warnings["nested"] = (
            "races between a kernel and those that it launches were not looked for"
        )
    return children
