"""A stand-in for Triton's CUDA driver, which hands each launch to a function.

Triton's own launch path still runs, so a kernel is specialised (on alignment, on integers that
are 1 or multiples of 16) exactly as it would be on a GPU.
"""

import math
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from functools import cache, cached_property, partial
from types import SimpleNamespace
from typing import Any
from unittest.mock import patch

import torch

from ... import simulator
from ..architectures import Architecture
from ..compiler import artifacts, sass
from ..compiler.signature import Parameter, read_signature
from ..errors import Unavailable
from ..launch.config import MAX_THREADS, LaunchConfig, Requirements, resolve
from ..launch.describe import Launch
from .fake_cuda import GPU, faked_for_users
from .fake_device import fakes
from .triton_arguments import bind_triton_arguments


@contextmanager
def routing_triton(
    arch: Callable[[], Architecture], run: Callable[[Launch], None]
) -> Iterator[None]:
    """`arch` is asked each time, since threads may simulate different cards."""
    from triton._C.libtriton import nvidia
    from triton.runtime import driver

    previous = driver._active  # the public `active` would insist on finding a GPU
    driver.set_active(_Driver(arch, run))
    try:
        with artifacts.caching_by_file(), patch.object(nvidia.cublas, "CublasLt", _CublasLt):
            yield
    finally:
        driver.set_active(previous)


def require_compiler() -> None:
    import triton

    if triton.knobs.runtime.interpret:
        reason = "TRITON_INTERPRET is set, so Triton compiles nothing"
        raise Unavailable(reason, "unset TRITON_INTERPRET")


def no_time(*_: object, quantiles: Sequence[float] | None = None, **__: object) -> object:
    """Stands in for `do_bench`."""
    return [math.nan] * len(quantiles) if quantiles else math.nan


class _CublasLt:
    """Stands in for Triton's binding of cuBLAS, which its tutorials make as they are imported."""

    def __init__(self, workspace: torch.Tensor) -> None:
        pass

    def matmul(self, a: torch.Tensor, b: torch.Tensor, c: torch.Tensor) -> None:
        c.copy_(a.float() @ b.float().T)

    def gemm(
        self,
        a: torch.Tensor,
        b: torch.Tensor,
        c: torch.Tensor,
        d: torch.Tensor,
        alpha: float,
        beta: float,
    ) -> None:
        d.copy_(torch.addmm(c.float(), a.float(), b.float().T, alpha=alpha, beta=beta))


class _Driver:
    def __init__(self, arch: Callable[[], Architecture], run: Callable[[Launch], None]) -> None:
        self._arch = arch
        self.run = run
        self.utils = self
        self.get_current_device = faked_for_users(self._cache_key, lambda: GPU.index)

    @property
    def arch(self) -> Architecture:
        return self._arch()

    def _cache_key(self) -> str:
        """Triton keys its kernel cache by this, which keeps simulated kernels from real ones."""
        return f"simulated {self.arch.name}"

    def get_current_stream(self, device: str) -> "_Driver":
        """Triton passes the stream back to the launcher, which outlives any one driver."""
        return self

    def get_current_target(self) -> Any:
        from triton.backends.compiler import GPUTarget

        return GPUTarget("cuda", self.arch.capability, 32)

    def get_device_properties(self, device: str) -> dict[str, float]:
        return {
            "max_shared_mem": self.arch.max_shared_bytes,
            "multiprocessor_count": self.arch.multiprocessors,
            "max_num_regs": 65536,
            "warpSize": 32,
            **dict.fromkeys(("sm_clock_rate", "mem_clock_rate", "mem_bus_width"), math.nan),
        }

    def get_device_interface(self) -> SimpleNamespace:
        return SimpleNamespace(**fakes(self._arch, int)[torch.cuda])

    def get_benchmarker(self) -> Callable[..., object]:
        return no_time

    def get_active_torch_device(self) -> torch.device:
        return GPU

    def get_device_capability(self, device: object = None) -> tuple[int, int]:
        return divmod(self.arch.capability, 10)

    def load_binary(self, name: str, cubin: bytes, *_: object) -> tuple[None, None, int, int, int]:
        """With no module, Triton never asks a later driver to unload one."""
        registers = sass.registers(cubin, name)
        return None, None, registers, 0, min(self.arch.max_threads(registers), MAX_THREADS)

    def launcher_cls(self, source: Any, metadata: Any) -> "_Launcher":
        return _Launcher(source, metadata)


class _Launcher:
    def __init__(self, source: Any, metadata: Any) -> None:
        self.signature: dict[str, Any] = source.signature
        self.metadata = metadata
        self.is_gluon = source.language.name == "GLUON"  # whose author manages shared memory
        files = artifacts.triton_files(metadata.hash, metadata.name)
        self.ptx = files["ptx"].decode()
        self.artifacts = cache(partial(artifacts.of_triton, source, files))

    @cached_property
    def kernel(self) -> simulator.Kernel:
        return simulator.parse(self.ptx)[self.metadata.name]

    @cached_property
    def parameters(self) -> tuple[Parameter, ...]:
        return read_signature(self.ptx, self.metadata.name).parameters

    def __call__(self, x: int, y: int, z: int, driver: _Driver, *rest: object) -> None:
        if x * y * z == 0:
            return
        name = self.metadata.name
        config = resolve(name, self._config(x, y, z), Requirements(), driver.arch)
        values = rest[len(rest) - len(self.signature) :]
        arguments = bind_triton_arguments(
            self.signature, values, self.metadata, self.parameters, config.blocks
        )
        driver.run(
            Launch(
                name,
                self.kernel,
                config,
                arguments,
                self.artifacts,
                compiler_managed=True,
                checks_shared=self.is_gluon,
            )
        )

    def _config(self, x: int, y: int, z: int) -> LaunchConfig:
        """With `num_ctas`, each of Triton's programs is a cluster of that many blocks."""
        metadata, blocks = self.metadata, self.metadata.num_ctas
        return LaunchConfig(
            (x * blocks, y, z),
            32 * metadata.num_warps,
            metadata.shared,
            cluster=blocks if blocks > 1 else None,
            programmatic=metadata.launch_pdl,
        )
