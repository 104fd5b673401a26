"""The three floating-point formats, and how far apart their values lie."""

from dataclasses import dataclass
from typing import Any

import ml_dtypes
import numpy as np
from numpy.typing import NDArray

Array = NDArray[Any]


@dataclass(frozen=True, eq=False)
class DType:
    name: str
    numpy: np.dtype[Any]
    precision: int  # significand bits, the implicit one included
    smallest_normal: float
    largest: float

    @property
    def itemsize(self) -> int:
        return self.numpy.itemsize

    @property
    def unit_roundoff(self) -> float:
        """The largest relative error that one rounding to this format makes."""
        return 2.0**-self.precision

    def half_spacing(self, magnitude: Array) -> Array:
        """The largest absolute error that rounding a value of this magnitude makes."""
        _, exponent = np.frexp(np.clip(magnitude, self.smallest_normal, self.largest))
        return np.asarray(np.ldexp(self.unit_roundoff, exponent - 1))

    def round(self, values: Array) -> Array:
        """The nearest values of this format; infinity past the largest."""
        with np.errstate(over="ignore", invalid="ignore"):
            return values.astype(self.numpy)

    def __reduce__(self) -> str:
        """Pickled as the name of its constant below, so it stays the only one of its kind."""
        return self.name.upper()

    def __str__(self) -> str:
        return self.name


def _describe(scalar_type: type) -> DType:
    info = ml_dtypes.finfo(scalar_type)
    dtype: np.dtype[Any] = np.dtype(scalar_type)
    return DType(dtype.name, dtype, info.nmant + 1, float(info.smallest_normal), float(info.max))


FLOAT32 = _describe(np.float32)
FLOAT16 = _describe(np.float16)
BFLOAT16 = _describe(ml_dtypes.bfloat16)
DTYPES = {dtype.name: dtype for dtype in (FLOAT32, FLOAT16, BFLOAT16)}
