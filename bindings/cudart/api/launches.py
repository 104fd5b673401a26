"""The calls that launch kernels, and that ask or set what their launches may be."""

import ctypes
from collections.abc import Sequence

from ...compiler import sass
from ...errors import InvalidLaunch
from ...launch.config import PORTABLE_CLUSTER_BLOCKS, LaunchConfig, resolve
from .. import kernel_heap, nested
from ..device import Device
from ..kernels import Kernel
from ..launching import run_kernel
from ..table import (
    INVALID_CONFIGURATION,
    MISSING_CONFIGURATION,
    Dim3,
    Misuse,
    Pointer,
    Size,
    accept,
    put_int,
    put_word,
    read,
    serves,
)

_DIM3 = ctypes.c_uint32 * 3
_MOST_DYNAMIC_SHARED, _LARGE_CLUSTERS = 8, 14  # of cudaFuncAttribute
_COOPERATIVE, _CLUSTER, _PROGRAMMATIC = 2, 4, 6  # of cudaLaunchAttributeID

accept("cudaFuncSetCacheConfig", "cudaFuncSetSharedMemConfig")


class _Attribute(ctypes.Structure):
    """cudaLaunchAttribute."""

    _fields_ = (("id", ctypes.c_int), ("_", ctypes.c_int), ("value", ctypes.c_uint32 * 16))


class _Configuration(ctypes.Structure):
    """cudaLaunchConfig_t."""

    _fields_ = (
        *(("grid", _DIM3), ("block", _DIM3), ("shared_bytes", ctypes.c_size_t)),
        *(("stream", ctypes.c_uint64), ("attributes", ctypes.POINTER(_Attribute))),
        ("count", ctypes.c_uint),
    )


class _KernelAttributes(ctypes.Structure):
    """cudaFuncAttributes."""

    _fields_ = (("sizes", ctypes.c_size_t * 3), ("numbers", ctypes.c_int * 13))


def _kernel(device: Device, stub: int) -> Kernel:
    if found := device.kernels.get(stub):
        return found
    raise Misuse("is given a function that is no kernel")


def _resident_blocks(device: Device, kernel: Kernel, threads: int, shared_bytes: int) -> int:
    """On one multiprocessor."""
    if threads > kernel.requirements(device.arch).max_threads or threads < 1:
        return 0
    registers = sass.registers(kernel.compiled.cubin, kernel.symbol)
    shared = kernel.code.static_shared_bytes + shared_bytes
    return device.arch.resident_blocks(threads, registers, shared)


def _check(device: Device, kernel: Kernel, config: LaunchConfig, together: bool) -> LaunchConfig:
    """Beyond the card's limits, host C++ has to ask for what `cuda_kernel` grants unasked."""
    config = resolve(kernel.name, config, kernel.requirements(device.arch), device.arch)
    if config.shared_bytes > kernel.most_dynamic_shared_bytes:
        raise InvalidLaunch(
            f"{kernel.name} asks for {config.shared_bytes} bytes of dynamic shared memory, and may "
            f"have {kernel.most_dynamic_shared_bytes}; raise that with cudaFuncSetAttribute and "
            "cudaFuncAttributeMaxDynamicSharedMemorySize"
        )
    if config.cluster_blocks > PORTABLE_CLUSTER_BLOCKS and not kernel.allows_large_clusters:
        raise InvalidLaunch(
            f"{kernel.name}: the cluster {config.cluster} needs "
            "cudaFuncAttributeNonPortableClusterSizeAllowed"
        )
    each = _resident_blocks(device, kernel, config.threads, config.shared_bytes)
    if together and config.blocks > (most := each * device.arch.multiprocessors):
        raise InvalidLaunch(
            f"{kernel.name}: the cooperative grid has {config.blocks} blocks, and only {most} fit"
        )
    return config


def _launch(
    device: Device, stub: int, config: LaunchConfig, values: int, stream: int, together: bool
) -> None:
    kernel, thread = _kernel(device, stub), device.thread
    # The launch itself comes from code that nvcc credits to the kernel's first line.
    thread.stack, thread.launch_stack = thread.launch_stack or thread.stack, ()
    try:
        config = _check(device, kernel, config, together)
    except InvalidLaunch as error:
        raise Misuse(str(error), "launch-limit", INVALID_CONFIGURATION) from None
    sizes = [each.size for each in kernel.code.parameters]
    places: Sequence[int] = read(ctypes.c_uint64 * len(sizes), values) if sizes else ()
    arguments = list(map(ctypes.string_at, places, sizes))
    device.perform(
        stream, lambda: _run(device, nested.Pending(kernel, config, arguments), together)
    )


def _run(device: Device, first: nested.Pending, together: bool) -> None:
    """With all that it launches."""
    pending = [first]
    while pending:
        kernel, config, values = pending.pop()
        if kernel.uses(kernel_heap.VARIABLE):
            kernel_heap.open_for(kernel.binary.module, device.heap)
            device.warnings["malloc"] = kernel_heap.UNCHECKED
        if not nested.can_launch(kernel):
            run_kernel(device, kernel, config, values, together)
            continue
        nested.open_queue(device, kernel)
        run_kernel(device, kernel, config, values, together)
        for child in reversed(nested.children_of(device, kernel)):
            try:
                pending.append(child._replace(config=_check(device, *child[:2], together=False)))
            except InvalidLaunch as error:
                refusal = Misuse(f"{kernel.name} launches {error}", "launch-limit")
                refusal.source = device.site.line
                device.simulation.faults.append(refusal)


@serves("__cudaPushCallConfiguration")
def push(device: Device, grid: Dim3, block: Dim3, shared_bytes: Size, stream: Pointer) -> None:
    device.thread.configurations.append((grid, block, shared_bytes, stream, device.thread.stack))


@serves("__cudaPopCallConfiguration")
def pop(device: Device, grid: Pointer, block: Pointer, size: Pointer, stream: Pointer) -> None:
    if not device.thread.configurations:
        raise Misuse(
            "a kernel is called like a function, with no <<<...>>>", code=MISSING_CONFIGURATION
        )
    given = device.thread.configurations.pop()
    read(_DIM3, grid)[:], read(_DIM3, block)[:] = given[:2]
    put_word(size, given[2])
    put_word(stream, given[3])
    device.thread.launch_stack = given[4]


@serves("__cudaLaunchKernel", "cudaLaunchKernel")
def launch(
    device: Device,
    stub: Pointer,
    grid: Dim3,
    block: Dim3,
    values: Pointer,
    shared_bytes: Size,
    stream: Pointer,
) -> None:
    _launch(device, stub, LaunchConfig(grid, block, shared_bytes), values, stream, together=False)


@serves("cudaLaunchCooperativeKernel")
def launch_together(
    device: Device,
    stub: Pointer,
    grid: Dim3,
    block: Dim3,
    values: Pointer,
    shared_bytes: Size,
    stream: Pointer,
) -> None:
    _launch(device, stub, LaunchConfig(grid, block, shared_bytes), values, stream, together=True)


@serves("cudaLaunchKernelExC")
def launch_with(device: Device, configuration: Pointer, stub: Pointer, values: Pointer) -> None:
    given = read(_Configuration, configuration)
    chosen = {each.id: each.value[:3] for each in given.attributes[: given.count]}
    together, programmatic = (
        bool(chosen.get(key, [0])[0]) for key in (_COOPERATIVE, _PROGRAMMATIC)
    )
    geometry = given.grid[:], given.block[:], given.shared_bytes, chosen.get(_CLUSTER)
    _launch(device, stub, LaunchConfig(*geometry, programmatic), values, given.stream, together)


@serves("cudaFuncSetAttribute")
def set_attribute(device: Device, stub: Pointer, which: int, value: int) -> None:
    kernel = _kernel(device, stub)
    if which == _LARGE_CLUSTERS:
        kernel.allows_large_clusters = bool(value)
    elif which == _MOST_DYNAMIC_SHARED:
        if (
            not 0
            <= value
            <= (most := device.arch.max_shared_bytes - kernel.code.static_shared_bytes)
        ):
            raise Misuse(
                f"{kernel.name} asks for {value} bytes of dynamic shared memory, and "
                f"{device.arch.name} has {most} left for it",
                "launch-limit",
            )
        kernel.allowed_shared_bytes = value


@serves("cudaFuncGetAttributes")
def get_attributes(device: Device, result: Pointer, stub: Pointer) -> None:
    kernel, found = _kernel(device, stub), read(_KernelAttributes, result)
    variables, capability = kernel.code.used_variables, device.arch.capability
    spaces = ("shared", "const", "local")
    found.sizes[:] = [sum(each.size for each in variables if each.space == x) for x in spaces]
    found.numbers[:] = [
        kernel.requirements(device.arch).max_threads,
        sass.registers(kernel.compiled.cubin, kernel.symbol),
        *(capability, capability, 0, kernel.most_dynamic_shared_bytes, -1, 0),
        *(kernel.compiled.signature.cluster or (0, 0, 0)),
        *(0, kernel.allows_large_clusters),
    ]


@serves(
    "cudaOccupancyMaxActiveBlocksPerMultiprocessor",
    "cudaOccupancyMaxActiveBlocksPerMultiprocessorWithFlags",
)
def occupancy(device: Device, result: Pointer, stub: Pointer, threads: int, shared: Size) -> None:
    put_int(result, _resident_blocks(device, _kernel(device, stub), threads, shared))
