"""Holds an output against the exact result, element by element."""

import numpy as np

from ..reference.dtypes import Array, DType
from ..reference.operation import Expectation
from .findings import Fault
from .inputs import POISON


def distance(first: Array, second: Array, dtype: DType) -> Array:
    """|first - second|: 0 between two NaNs, and infinite between a NaN and anything else.

    Infinity counts as the value next above the largest, because that is how rounding treats it.
    """
    infinity = dtype.largest + 2 * float(dtype.half_spacing(np.array(dtype.largest)))
    with np.errstate(invalid="ignore"):
        a, b = (
            np.clip(values.astype(np.float64), -infinity, infinity) for values in (first, second)
        )
    gap = np.where(np.isnan(a) | np.isnan(b), np.inf, np.abs(a - b))
    return np.where(np.isnan(a) & np.isnan(b), 0.0, gap)


def judge(output: Array, expected: Expectation) -> tuple[float, list[Fault]]:
    """The largest error as a share of its element's bound, and the faults if that is above 1."""
    share = distance(output, expected.values, expected.dtype) / expected.bound
    unwritten = output.view(f"i{output.itemsize}") == POISON
    wrong = (share > 1) & ~unwritten
    special = wrong & ~np.isfinite(expected.values)
    kinds = {
        "unwritten-output": unwritten,
        "wrong-result": wrong & ~special,
        "special-values": special,
    }
    faults = [
        _describe(kind, where, output, expected) for kind, where in kinds.items() if where.any()
    ]
    return float(share.max(initial=0.0)), faults


def _describe(kind: str, where: Array, output: Array, expected: Expectation) -> Fault:
    first = int(np.argmax(where))
    actual, exact = float(output.flat[first]), float(expected.values.flat[first])
    element = f"out[{', '.join(map(str, np.unravel_index(first, output.shape or (1,))))}]"
    count = f"{np.count_nonzero(where)} of {output.size} elements"
    if kind == "unwritten-output":
        return Fault(kind, f"{count} were never written, from {element} on", "out", first, exact)
    allowed = f" \N{PLUS-MINUS SIGN} {expected.bound.flat[first]:.2g}" if np.isfinite(exact) else ""
    message = f"{count} are wrong; {element} is {actual:.9g}, not {exact:.9g}{allowed}"
    return Fault(kind, message, "out", first, exact, actual)
