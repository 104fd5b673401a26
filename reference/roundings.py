"""The errors of sums and exponentials, which several operations' bounds are made of."""

import numpy as np

from .dtypes import Array


def of_summation(count: int | Array) -> Array:
    """How many roundings' worth of error a sum of `count` terms may gather.

    The worst case, count - 1, is so loose for a wide row that it would hide real faults. This
    covers the worst case of any order whose longest chain of additions has 2 * sqrt(count) + 8
    links. Longer chains stay inside it too, unless their errors keep falling the same way.
    """
    return np.asarray(np.minimum(count - 1, 2 * np.sqrt(count) + 8))


def of_weights(x: Array) -> Array:
    """The roundings' worth of relative error in exp(x - its row's maximum).

    exp turns an absolute error in its argument into a relative one in its result. The argument
    rounds as the maximum is subtracted and as it is scaled to base 2; the hardware's exp2 adds
    2 ULP. A kernel that rescales a running sum pays both twice.
    """
    distance = np.where(np.isfinite(x), x.max(axis=-1, keepdims=True) - x, 0.0)
    return np.asarray(4 * distance + 8)


def of_total(probabilities: Array, weight_roundings: Array) -> Array:
    """Likewise in the sum of a row's weights, each of which counts by its share."""
    inherited = (probabilities * weight_roundings).sum(axis=-1, keepdims=True)
    return np.asarray(inherited + of_summation(probabilities.shape[-1]))


def sum_error(unit: float, count: int | Array, magnitude: Array, is_whole: Array) -> Array:
    """Each addition errs by at most `unit` of a partial sum, and none exceeds sum |x|.

    Whole numbers whose partial sums all fit the significand add exactly, in any order.
    """
    never_rounds = is_whole & (magnitude <= 1 / unit)
    return np.where(never_rounds, 0.0, of_summation(count) * unit * magnitude)
