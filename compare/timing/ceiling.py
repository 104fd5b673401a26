"""The most that this GPU's memory can deliver: as measured now, and on paper."""

import statistics
from dataclasses import dataclass
from functools import cache
from itertools import pairwise
from typing import Any

import torch

from ...bindings.cuda_kernel import CudaKernel, cuda_kernel
from ...bindings.files import KERNELS_CU

_THREADS = 512
_BLOCK_BYTES = 16 * _THREADS
_BUFFER_BYTES = 2**30  # so that starting and finishing are a small part of the time
_RUNS = 15


@dataclass(frozen=True)
class Ceiling:
    """In GB/s, counting bytes read and bytes written."""

    copy: float
    read: float
    peak: float | None  # from the memory's clock and bus width, where those are known

    def of(self, reads_only: bool) -> float:
        return self.read if reads_only else self.copy


def properties() -> Any:
    return torch.cuda.get_device_properties(torch.cuda.current_device())


@cache
def _kernel(name: str) -> CudaKernel:
    return cuda_kernel(KERNELS_CU, name)


def random_buffer(size: int) -> torch.Tensor:
    """Values from 0 to 1. Zeros would use less power than real data, and could run faster."""
    return torch.rand(size // _BLOCK_BYTES * _BLOCK_BYTES // 4, device="cuda")


def read(source: torch.Tensor) -> None:
    _kernel("stream_read")[source.nbytes // _BLOCK_BYTES, _THREADS](source)


def _copy(source: torch.Tensor, target: torch.Tensor) -> None:
    _kernel("stream_copy")[source.nbytes // _BLOCK_BYTES, _THREADS](source, target)


def measure_ceiling() -> Ceiling:
    torch.cuda.empty_cache()
    source = random_buffer(min(_BUFFER_BYTES, torch.cuda.mem_get_info()[0] // 3))
    target = torch.empty_like(source)

    def gigabytes_per_second(moved: int, launch: Any, *operands: torch.Tensor) -> float:
        events = [torch.Event("cuda", enable_timing=True) for _ in range(_RUNS + 1)]
        for _ in range(3):  # these keep the GPU busy while the timed ones are queued
            launch(*operands)
        for event in events:
            launch(*operands)
            event.record()
        events[-1].synchronize()
        return moved / statistics.median(a.elapsed_time(b) for a, b in pairwise(events)) / 1e6

    copied = gigabytes_per_second(2 * source.nbytes, _copy, source, target)
    only_read = gigabytes_per_second(source.nbytes, read, source)
    kilohertz = getattr(properties(), "memory_clock_rate", 0)
    peak = 2 * kilohertz * getattr(properties(), "memory_bus_width", 0) / 8e6
    # A GPU that shares the CPU's memory may report figures that its own kernels beat.
    return Ceiling(copied, only_read, peak if peak > max(copied, only_read) else None)
