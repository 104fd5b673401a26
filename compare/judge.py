"""Holds an output against the exact result, element by element."""

import math
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from ..bindings.tensors import POISON
from ..reference.dtypes import Array, DType
from ..reference.operation import Expectation, Operation
from . import advice
from .findings import Fault, Sample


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
    unwritten = output.view(f"i{output.itemsize}") == POISON[output.itemsize]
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


def judge_draws(
    op: Operation, inputs: Sequence[Array], output: Array, scalars: Sequence[float] = ()
) -> list[Fault]:
    """Of an implementation with random numbers of its own, whose values are right."""
    assert op.chance is not None
    drawn, *arrays = (array.astype(np.float64) for array in (output, *inputs))
    objection = op.chance.objection(drawn, *op.arguments(arrays, scalars))
    return [Fault("wrong-result", objection, "out", inspect=advice.DRAWS)] if objection else []


def _describe(kind: str, where: Array, output: Array, expected: Expectation) -> Fault:
    first = int(np.argmax(where))
    actual, exact = float(output.flat[first]), float(expected.values.flat[first])
    element = f"out[{', '.join(map(str, np.unravel_index(first, output.shape or (1,))))}]"
    count = f"{np.count_nonzero(where)} of {output.size} elements"
    if kind == "unwritten-output":
        return Fault(kind, f"{count} were never written, from {element} on", "out", first, exact)
    allowed = f" \N{PLUS-MINUS SIGN} {expected.bound.flat[first]:.2g}" if np.isfinite(exact) else ""
    message = f"{count} are wrong; {element} is {actual:.9g}, not {exact:.9g}{allowed}"
    near = range(max(first - 1, 0), min(first + 3, output.size))
    sample = tuple(Sample(i, float(expected.values.flat[i]), float(output.flat[i])) for i in near)
    return Fault(kind, message, "out", first, exact, actual, sample=sample)


@dataclass(frozen=True)
class Clues:
    """How a wrong output is wrong."""

    is_slight: bool  # no error is more than a few percent of the largest value
    is_padded: bool  # stray terms of one value went into the rows' sums
    starts_right: bool  # a first block or row is right, and most of the rest is not


def _has_fractions(values: Array) -> bool:
    return bool(np.any(values != np.rint(values)))


def examine(op: Operation, inputs: Sequence[Array], output: Array, expected: Expectation) -> Clues:
    gap = distance(output, expected.values, expected.dtype)
    scale = np.abs(expected.values[np.isfinite(expected.values)]).max(initial=0.0)
    wrong = (gap > expected.bound).ravel()
    first = int(np.argmax(wrong))
    items = math.prod(op.form.split(inputs[op.lead].shape)[0])
    block = wrong.size // items if op.form.item else 32
    is_padded = False
    # Among integers, a lost element can look like padding by chance.
    if op.extra_terms and items > 1 and _has_fractions(inputs[0]):
        with np.errstate(all="ignore"):
            extra = op.extra_terms(
                *(array.astype(np.float64) for array in (output, *inputs))
            ).ravel()
            all_equal = np.allclose(extra, extra[0], rtol=0.005)
            all_whole = np.allclose(extra, np.rint(extra), rtol=0, atol=0.002)  # lanes of 0 or 1
            is_padded = bool(0.5 < np.abs(extra).max() < 2**20 and (all_equal or all_whole))
    return Clues(
        is_slight=bool(gap.max() < 0.03 * scale),
        is_padded=is_padded,
        starts_right=first > 0 and first % block == 0 and bool(wrong[first:].mean() > 0.4),
    )
