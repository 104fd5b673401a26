"""cuFFT's plans and transforms in float32 and float64. NumPy does the arithmetic."""

import ctypes
import math
from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from ....reference.dtypes import Array
from ...errors import Unavailable
from ..device import Device
from ..heap import bytes_at
from ..table import Misuse, Pointer, put_int, put_word, read, serves, serves_as
from .copies import Rows

_TYPES = {0x29: "C2C", 0x2A: "R2C", 0x2C: "C2R", 0x69: "Z2Z", 0x6A: "D2Z", 0x6C: "Z2D"}  # cufftType
_DTYPES = {"R": "float32", "D": "float64", "C": "complex64", "Z": "complex128"}
_LETTERS = {0: "R", 1: "D", 4: "C", 5: "Z"}  # by cudaDataType
_FORWARD, _INVERSE = -1, 1


class Layout(NamedTuple):
    """In elements."""

    storage: Sequence[int]  # the extents of the array that one signal lies in
    stride: int
    distance: int  # from one signal to the next


@dataclass
class Plan:
    type: str = ""
    sizes: Sequence[int] = ()
    batch: int = 1
    layouts: Sequence[Layout | None] = (None, None)  # of the input and the output; None is dense
    stream: int = 0

    def view(self, device: Device, side: int, address: int, is_in_place: bool) -> Array:
        """A real signal has half a spectrum. In place, its rows are padded to hold that."""
        letters, (*outer, last) = self.type[::2], self.sizes
        dtype, half = np.dtype(_DTYPES[letters[side]]), last // 2 + 1
        is_real = dtype.kind == "f"
        shape = [*outer, last if is_real or letters[0] == letters[1] else half]
        dense = [*outer, 2 * half] if is_real and is_in_place else shape
        storage, stride, distance = self.layouts[side] or (dense, 1, math.prod(dense))
        steps = [distance, *(stride * math.prod(storage[axis + 1 :]) for axis in range(len(shape)))]
        shape, strides = [self.batch, *shape], [dtype.itemsize * step for step in steps]
        span = dtype.itemsize + sum((n - 1) * step for n, step in zip(shape, strides, strict=True))
        Rows(address, span).check(device, ("reads", "writes")[side])
        return np.ndarray(shape, dtype, bytes_at(address, span), strides=strides)


def _regular(rank: int, *values: int) -> Plan:
    """Only a plan for one dimension has a batch."""
    return Plan(_TYPES.get(values[rank], ""), values[:rank], values[2] if rank == 1 else 1)


def _many(rank: int, sizes: int, *values: int, integer: Any = ctypes.c_int) -> Plan:
    def ints(address: int) -> list[int]:
        return list(read(integer * max(rank, 0), address))

    sides, (type_, batch) = (values[:3], values[3:6]), values[6:]
    layouts = [Layout(ints(storage), *rest) if storage else None for storage, *rest in sides]
    return Plan(_TYPES.get(type_, ""), ints(sizes), batch, layouts)


def _checked(plan: Plan) -> Plan:
    if not (plan.type and 1 <= len(plan.sizes) <= 3 and min(plan.batch, *plan.sizes) > 0):
        raise Misuse("needs a type of transform, a batch, and one to three positive sizes")
    return plan


def _plan(describe: Any, device: Device, result: int, *values: int) -> None:
    put_int(result, device.create(_checked(describe(*values))))


def _make_plan(describe: Any, device: Device, handle: int, *values: int) -> None:
    plan, (*described, workspace) = device.resource(handle, Plan), values
    vars(plan).update(vars(_checked(describe(*described))), stream=plan.stream)
    if workspace:
        put_word(workspace, 0)


def _make_typed_plan(device: Device, handle: int, rank: int, sizes: int, *values: int) -> None:
    """Each side brings its own cudaDataType, and sizes have 64 bits."""
    (*source, given), (*result, wanted), (batch, workspace) = values[:4], values[4:8], values[8:]
    name = f"{_LETTERS.get(given)}2{_LETTERS.get(wanted)}"
    if name not in _TYPES.values():
        raise Unavailable(f"the simulator's cuFFT has no transform of cudaDataType {given}")
    type_ = next(code for code, each in _TYPES.items() if each == name)
    described = rank, sizes, *source, *result, type_, batch
    _make_plan(partial(_many, integer=ctypes.c_int64), device, handle, *described, workspace)


def _execute(type_: str, device: Device, handle: int, source: int, to: int, *rest: int) -> None:
    if (plan := device.resource(handle, Plan)).type != type_:
        raise Misuse(f"is given a plan for {plan.type or 'nothing yet'}")
    if rest not in ((), (_FORWARD,), (_INVERSE,)):
        raise Misuse(f"is given {rest[0]} as its direction")
    transform: Any
    if rest:
        transform = np.fft.fftn if rest == (_FORWARD,) else partial(np.fft.ifftn, norm="forward")
    else:
        transform = np.fft.rfftn if type_[0] in "RD" else partial(np.fft.irfftn, norm="forward")

    def work() -> None:
        given, result = (plan.view(device, *side, source == to) for side in enumerate((source, to)))
        with np.errstate(all="ignore"):
            result[...] = transform(given, plan.sizes, range(1, given.ndim))

    device.perform(plan.stream, work)


@serves("cufftCreate")
def create(device: Device, result: Pointer) -> None:
    put_int(result, device.create(Plan()))


@serves("cufftDestroy")
def destroy(device: Device, handle: int) -> None:
    device.destroy(handle, Plan)


@serves("cufftSetStream")
def set_stream(device: Device, handle: int, stream: Pointer) -> None:
    device.resource(handle, Plan).stream = stream


for _name, _describe, _letters in (
    ("1d", partial(_regular, 1), "iii"),
    ("2d", partial(_regular, 2), "iii"),
    ("3d", partial(_regular, 3), "iiii"),
    ("Many", _many, "ippiipiiii"),
):
    serves_as(f"cufftPlan{_name}", partial(_plan, _describe), f"p{_letters}")
    serves_as(f"cufftMakePlan{_name}", partial(_make_plan, _describe), f"i{_letters}p")
serves_as("cufftXtMakePlanMany", _make_typed_plan, "iippllipllilp")
for _type in _TYPES.values():
    _letters = "ippi" if _type[0] == _type[2] else "ipp"
    serves_as(f"cufftExec{_type}", partial(_execute, _type), _letters)
