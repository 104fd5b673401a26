"""Patterns of input values. Each one exposes a mistake that random numbers hide."""

from collections.abc import Callable

import numpy as np
from numpy.random import Generator

from .dtypes import Array, DType

Shape = tuple[int, ...]
Fill = Callable[[Generator, Shape, DType], Array]

# 3 * 2**12 is exact in every format, and so is any float32 sum of up to five million copies.
# Its exponential overflows every format; a float16 sum of six copies does too.
LARGE = 12288.0


def random(rng: Generator, shape: Shape, dtype: DType) -> Array:
    return rng.standard_normal(shape)


def integers(rng: Generator, shape: Shape, dtype: DType) -> Array:
    """Sums of these are exact, so one element lost or counted twice shows at any width."""
    return rng.integers(1, 8, shape).astype(np.float64)


def large_positive(rng: Generator, shape: Shape, dtype: DType) -> Array:
    return np.full(shape, LARGE)


def large_negative(rng: Generator, shape: Shape, dtype: DType) -> Array:
    """Padding a maximum with 0 rather than -inf goes unnoticed until the whole row is below 0."""
    return np.full(shape, -LARGE)


def spread(rng: Generator, shape: Shape, dtype: DType) -> Array:
    """Values far enough apart that each part of a row has its own maximum and exp underflows."""
    return 30 * rng.standard_normal(shape)


def heavy_ends(rng: Generator, shape: Shape, dtype: DType) -> Array:
    """A row's first and last elements outweigh the rest, so losing either shows at any width."""
    values = rng.standard_normal(shape)
    values[..., [0, -1]] = 12
    return values


def tiny(rng: Generator, shape: Shape, dtype: DType) -> Array:
    """So small that an epsilon matters, and that their squares are lost in float16."""
    return rng.standard_normal(shape) / 2**10


def extremes(rng: Generator, shape: Shape, dtype: DType) -> Array:
    """Every magnitude: in float16, from subnormal inputs to results that overflow."""
    # The other formats stop short of where float32 arithmetic itself overflows or underflows.
    lowest = max(np.log2(dtype.smallest_normal) - dtype.precision, -100)
    highest = min(np.log2(dtype.largest), 100)
    return np.asarray(rng.choice([-1, 1], shape) * np.exp2(rng.uniform(lowest, highest, shape)))


def masked(rng: Generator, shape: Shape, dtype: DType) -> Array:
    """A third of the entries are -inf, and every other row opens with a long run of them."""
    values = rng.standard_normal(shape)
    rows = values.reshape(-1, shape[-1])
    opening_run = shape[-1] * 3 // 4
    hidden = rng.random(rows.shape) < 1 / 3
    hidden[::2, :opening_run] = True
    hidden[:, opening_run] = False  # so that no row is wholly masked
    rows[hidden] = -np.inf
    return values


def special(rng: Generator, shape: Shape, dtype: DType) -> Array:
    """NaN, both infinities and both zeros, scattered through ordinary values."""
    scattered = rng.choice([np.nan, np.inf, -np.inf, 0.0, -0.0], shape)
    return np.where(rng.random(shape) < 1 / 2, scattered, rng.standard_normal(shape))


def special_rows(rng: Generator, shape: Shape, dtype: DType) -> Array:
    """Rows take turns at each way to hold NaN or infinity; every sixth is ordinary."""
    values = rng.standard_normal(shape)
    rows = values.reshape(-1, shape[-1])
    middle = shape[-1] // 2
    rows[0::6, -1] = np.nan
    rows[1::6, middle] = np.inf
    rows[2::6] = -np.inf
    rows[3::6] = -np.inf
    rows[3::6, middle] = np.nan  # a maximum that drops NaN takes this row for a masked one
    rows[4::6, 0] = np.inf
    rows[4::6, -1] = -np.inf
    return values


def special_heads(rng: Generator, shape: Shape, dtype: DType) -> Array:
    """Heads take turns: a long opening run of infinite keys, one NaN, and nothing special.

    The query's sign makes the run score -inf, which masks it, or +inf.
    """
    values = rng.standard_normal(shape)
    heads = values.reshape(-1, *shape[-2:])
    heads[0::4, : shape[-2] * 3 // 4, 0] = np.inf
    heads[1::4, : shape[-2] * 3 // 4, 0] = -np.inf
    heads[2::4, -1, -1] = np.nan
    return values


def shared_by_heads(rng: Generator, shape: Shape, dtype: DType) -> Array:
    """Every head has the same keys and values, so one call with many queries can serve them all."""
    return np.broadcast_to(rng.standard_normal(shape[-2:]), shape).copy()


def small_integers(rng: Generator, shape: Shape, dtype: DType) -> Array:
    """Sums of their products are exact, and mostly small enough for bfloat16 to hold."""
    return rng.integers(-1, 2, shape).astype(np.float64)


def positive(rng: Generator, shape: Shape, dtype: DType) -> Array:
    """Nothing cancels, so a sum outgrows its terms, and a narrow accumulator drops them."""
    return rng.random(shape)


def special_corners(rng: Generator, shape: Shape, dtype: DType) -> Array:
    """An infinity and a NaN, which must spoil their own row or column of a product and no other."""
    values = rng.standard_normal(shape)
    values[..., 0, 0] = -np.inf
    values[..., -1, -1] = np.nan
    return values


def heavy_column(rng: Generator, shape: Shape, dtype: DType) -> Array:
    """Keys like these move all of a query's scores far up or down, by the sign of its first column.

    Far below 0, a padded key outweighs every real one. As values, their weighted mean is known.
    """
    values = rng.standard_normal(shape)
    values[..., 0] = 768
    return values


def negative(rng: Generator, shape: Shape, dtype: DType) -> Array:
    """No value is near 0, so a maximum that starts from 0, or is padded with it, is wrong."""
    return -1 - np.abs(rng.standard_normal(shape))


def zero_rows(rng: Generator, shape: Shape, dtype: DType) -> Array:
    """Rows take turns at 0, -0 and random values. A norm or a scale of 0 must not be divided by."""
    values = rng.standard_normal(shape)
    rows = values.reshape(-1, shape[-1])
    rows[0::3], rows[1::3] = 0.0, -0.0
    return values


def large_mean(rng: Generator, shape: Shape, dtype: DType) -> Array:
    """The mean dwarfs the spread, so a variance taken as E[x²] - E[x]² cancels."""
    return np.asarray(rng.standard_normal(shape) + 2.0 ** min(dtype.precision - 3, 10))


def ignored_targets(rng: Generator, shape: Shape, dtype: DType) -> Array:
    """The values are ordinary, but a loss is told to ignore every other row."""
    return random(rng, shape, dtype)


def stray_targets(rng: Generator, shape: Shape, dtype: DType) -> Array:
    """The values are ordinary, but every other row's target lies outside the row."""
    return random(rng, shape, dtype)


def huge(rng: Generator, shape: Shape, dtype: DType) -> Array:
    """Far enough out to overflow the exponential inside a soft cap, or a square in float16."""
    return 2**11 * rng.standard_normal(shape)


def halves(rng: Generator, shape: Shape, dtype: DType) -> Array:
    """Short binary fractions, many of which lie halfway between two steps of a quantiser."""
    steps = 2.0 ** rng.integers(1, 9, shape)
    return np.asarray(np.rint(rng.standard_normal(shape) * steps) / steps)


def ties(rng: Generator, shape: Shape, dtype: DType) -> Array:
    """A sixth of the values equal the maximum, and as many equal the minimum."""
    return np.asarray(rng.standard_normal(shape).clip(-1, 1))


def other_scalars(rng: Generator, shape: Shape, dtype: DType) -> Array:
    """The values are ordinary, but the numbers beside them are not those that a file chose."""
    return random(rng, shape, dtype)


def rare_draws(rng: Generator, shape: Shape, dtype: DType) -> Array:
    """The values are ordinary, but the random indices and masks beside them reach their limits."""
    return random(rng, shape, dtype)


def trained_weights(rng: Generator, shape: Shape, dtype: DType) -> Array:
    """The values are ordinary, but a module's parameters are inputs too, and not all 1 or 0."""
    return random(rng, shape, dtype)
