"""The part of cuBLAS that programs compare their own kernels with. NumPy does the arithmetic."""

import ctypes
from functools import partial
from typing import NamedTuple

import numpy as np

from ....reference.dtypes import FLOAT16, FLOAT32, Array, DType, dtype_named
from ...errors import Unavailable
from ...tensors import POISON
from ..device import Device
from ..heap import bytes_at
from ..table import Misuse, Pointer, lasting, put_word, read, serves, serves_as
from .copies import TO_DEVICE, TO_HOST, Rows, copy_rows

_FLOAT64, _INT32 = dtype_named("float64"), dtype_named("int32")
_BY_LETTER = {"S": FLOAT32, "D": _FLOAT64, "H": FLOAT16}
# By cudaDataType.
_DATA = {0: "float32", 1: "float64", 2: "float16", 3: "int8", 10: "int32", 14: "bfloat16"}
# The type of alpha and beta, by cublasComputeType_t. For any other, it is float32.
_SCALES = {64: FLOAT16, 65: FLOAT16, 70: _FLOAT64, 71: _FLOAT64, 72: _INT32, 73: _INT32}
_STATUSES = {0: b"CUBLAS_STATUS_SUCCESS", 7: b"CUBLAS_STATUS_INVALID_VALUE"}


class Handle:
    stream = 0


class Matrix(NamedTuple):
    """Column-major, as all of cuBLAS's are."""

    name: str
    address: int
    dtype: DType
    leading: int
    is_transposed: bool = False
    batch_stride: int = 0
    is_listed: bool = False  # then `address` is that of a list of pointers
    on_device: bool | None = True  # with None, it may be the host's

    def view(self, device: Device, rows: int, columns: int, item: int = 0) -> Array:
        """Of this size once it has been transposed."""
        size = self.dtype.itemsize
        rows, columns = (columns, rows) if self.is_transposed else (rows, columns)
        if self.leading < max(rows, 1):
            raise Misuse(f"is given ld{self.name.lower()} = {self.leading}, below its {rows} rows")
        address = self.address + item * self.batch_stride * size
        if self.is_listed:
            Rows(self.address + 8 * item, 8).check(device, f"reads {self.name}'s pointer from")
            address = read(ctypes.c_uint64, self.address + 8 * item).value
        stored = Rows(address, rows * size, columns, self.leading * size)
        if rows and columns:
            stored.check(device, f"takes {self.name} from", self.on_device)
        array = stored.array.view(self.dtype.numpy)
        return array if self.is_transposed else array.T


def vector(device: Device, name: str, dtype: DType, length: int, address: int, step: int) -> Array:
    """As one column. With a negative step, it starts from its far end."""
    column = Matrix(name, address, dtype, abs(step), True).view(device, max(length, 0), 1)
    return column[::-1] if step < 0 else column


def scalar(device: Device, address: int, dtype: DType) -> float:
    """It may be the host's or the device's."""
    Rows(address, dtype.itemsize).check(device, "reads a scalar", on_device=None)
    return float(bytes_at(address, dtype.itemsize).view(dtype.numpy)[0])


def warn_of_unwritten(device: Device, **factors: Array) -> None:
    """It is no fault, since the program may ignore the rows or columns that it spoils."""
    for name, each in factors.items():
        if (
            each.itemsize in POISON
            and (each.view(f"u{each.itemsize}") == POISON[each.itemsize]).any()
        ):
            place = f" at {line}" if (line := device.site.line) else ""
            device.warnings[name, line] = (
                f"uninitialized-read: cuBLAS{place} multiplies elements of {name} that nothing has "
                "written. They are NaN here, though a card's fresh memory often holds zeros"
            )


def multiply(a: Array, b: Array, c: Array, alpha: float, beta: float) -> Array:
    """With no TF32 and no 16-bit sums, so it is at least as accurate as the real one."""
    working = np.float64 if c.dtype in (np.float64, np.int32) else np.float32
    with np.errstate(all="ignore"):
        result: Array = a.astype(working, copy=False) @ b.astype(working, copy=False)
        result *= alpha
        if beta:  # without it, C may hold anything, NaNs too
            result += np.multiply(c.astype(working), beta)
        return result


def _gemm(own: DType | None, batching: str, device: Device, handle: int, *values: int) -> None:
    """Takes the arguments of any of the GEMMs, in the order that `_serve_gemm` declares them."""
    flip_a, flip_b, m, n, k, *rest = values
    given = iter(rest)

    def matrix(name: str, flip: int) -> Matrix:
        address, dtype = next(given), own or data_type(next(given))
        leading, stride = next(given), next(given) if batching == "StridedBatched" else 0
        return Matrix(name, address, dtype, leading, bool(flip), stride, batching == "Batched")

    scales = [next(given)]
    a, b = matrix("A", flip_a), matrix("B", flip_b)
    scales.append(next(given))
    c, count = matrix("C", 0), next(given) if batching else 1
    alpha, beta = (scalar(device, x, own or scale_type(values[-1])) for x in scales)
    if min(m, n, k, count) < 0:
        raise Misuse("is given a negative size")

    def work(is_repeat: bool) -> None:
        for item in range(count if m and n else 0):
            left, right = a.view(device, m, k, item), b.view(device, k, n, item)
            result = c.view(device, m, n, item)
            warn_of_unwritten(device, A=left, B=right)
            result[...] = multiply(left, right, result, alpha, beta)

    call = a, b, c, m, n, k, count, alpha, beta
    device.perform(device.resource(handle, Handle).stream, lambda: device.unless_idle(call, work))


def _gemm_anywhere(dtype: DType, device: Device, handle: int, *values: int) -> None:
    """cuBLASXt's takes host memory too, and waits for its result."""
    flip_a, flip_b, m, n, k, alpha, a, lda, b, ldb, beta, c, ldc = values
    device.resource(handle, Handle)
    device.heap.wait()
    left = Matrix("A", a, dtype, lda, bool(flip_a), on_device=None).view(device, m, k)
    right = Matrix("B", b, dtype, ldb, bool(flip_b), on_device=None).view(device, k, n)
    result = Matrix("C", c, dtype, ldc, on_device=None).view(device, m, n)
    result[...] = multiply(left, right, result, *(scalar(device, x, dtype) for x in (alpha, beta)))


def data_type(code: int) -> DType:
    if code not in _DATA:
        raise Unavailable(f"the simulator's cuBLAS has no matrices of cudaDataType {code}")
    return dtype_named(_DATA[code])


def scale_type(compute_type: int) -> DType:
    return _SCALES.get(compute_type, FLOAT32)


def _serve_gemm(name: str, own: DType | None, batching: str) -> None:
    """With no dtype of its own, each matrix brings one, and a compute type comes last."""
    typed = "" if own else "i"
    matrix = f"p{typed}i{'l' if batching == 'StridedBatched' else ''}"
    letters = f"piiiiip{matrix}{matrix}p{matrix}{'i' if batching else ''}{typed}"
    serves_as(name, partial(_gemm, own, batching), letters)


def _gemv(
    dtype: DType, device: Device, handle: int, flip: int, m: int, n: int, *values: int
) -> None:
    alpha, a, leading, x, x_step, beta, y, y_step = values
    scales = scalar(device, alpha, dtype), scalar(device, beta, dtype)
    rows, columns = (n, m) if flip else (m, n)

    def work() -> None:
        matrix = Matrix("A", a, dtype, leading, bool(flip)).view(device, rows, columns)
        result = vector(device, "y", dtype, rows, y, y_step)
        given = vector(device, "x", dtype, columns, x, x_step)
        result[...] = multiply(matrix, given, result, *scales)

    device.perform(device.resource(handle, Handle).stream, work)


for _batching in "", "Batched", "StridedBatched":
    _serve_gemm(f"cublasGemm{_batching}Ex", None, _batching)
    for _letter, _dtype in _BY_LETTER.items():
        _version = "" if _batching or _letter == "H" else "_v2"
        _serve_gemm(f"cublas{_letter}gemm{_batching}{_version}", _dtype, _batching)
for _letter in "SD":
    serves_as(f"cublas{_letter}gemv_v2", partial(_gemv, _BY_LETTER[_letter]), "piiippipippi")
    _anywhere = partial(_gemm_anywhere, _BY_LETTER[_letter])
    serves_as(f"cublasXt{_letter}gemm", _anywhere, "piilllpplplppl")


@serves("cublasCreate_v2", "cublasLtCreate", "cublasXtCreate")
def create(device: Device, handle: Pointer) -> None:
    put_word(handle, device.create(Handle()))


@serves("cublasDestroy_v2", "cublasLtDestroy", "cublasXtDestroy")
def destroy(device: Device, handle: Pointer) -> None:
    device.destroy(handle, Handle)


@serves("cublasSetStream_v2")
def set_stream(device: Device, handle: Pointer, stream: Pointer) -> None:
    device.resource(handle, Handle).stream = stream


@serves(
    "cublasSetMathMode", "cublasSetPointerMode_v2", "cublasSetWorkspace_v2", "cublasXtDeviceSelect"
)
def set_mode(device: Device, handle: Pointer) -> None:
    device.resource(handle, Handle)


@serves("cublasGetStatusName", "cublasGetStatusString")
def status_name(device: Device, status: int) -> int:
    return lasting(_STATUSES.get(status, b"an unknown status"))


def _copy_matrix(kind: int, device: Device, rows: int, columns: int, size: int, *at: int) -> None:
    source, to = (Rows(at[i], rows * size, columns, at[i + 1] * size) for i in (0, 2))
    copy_rows(device, to, source, kind)


def _copy_vector(kind: int, device: Device, *values: int) -> None:
    _copy_matrix(kind, device, 1, *values)


for _verb, _kind in ("Set", TO_DEVICE), ("Get", TO_HOST):
    serves_as(f"cublas{_verb}Matrix", partial(_copy_matrix, _kind), "iiipipi")
    serves_as(f"cublas{_verb}Vector", partial(_copy_vector, _kind), "iipipi")
