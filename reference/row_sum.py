"""row_sum(x): the sum of each row, in float32."""

import numpy as np

from . import fills
from .dtypes import Array
from .operation import Operation, summation_roundings
from .suite import ROW_SHAPES


def row_sum(x: Array) -> Array:
    return np.asarray(x.sum(axis=-1))


def arithmetic_error(unit: float, exact: Array, x: Array) -> Array:
    """Each addition errs by at most `unit` of a partial sum, and none of those exceeds sum |x|.

    A row of integers whose partial sums all fit the significand is exact in any order.
    """
    magnitude = np.abs(x).sum(axis=-1)
    never_rounds = (x == np.rint(x)).all(axis=-1) & (magnitude <= 1 / unit)
    return np.where(never_rounds, 0.0, summation_roundings(x.shape[-1]) * unit * magnitude)


def extra_terms(output: Array, x: Array) -> Array:
    return np.asarray(output - row_sum(x))


OPERATION = Operation(
    name="row_sum",
    formula="sum of each row, in float32",
    tensors=("x",),
    on_rows=True,
    reduces=True,
    reference=row_sum,
    arithmetic_error=arithmetic_error,
    extra_terms=extra_terms,
    patterns=(fills.integers, fills.large_positive, fills.large_negative, fills.special_rows),
    steps=(
        "Add the row up in float32. Lanes past its end must add 0.",
        "Store the sum at out[row].",
    ),
    example_shape=(4, 33),
    timing_shape=(4096, 4096),
    standard_shapes=ROW_SHAPES,
)
