"""Rounding exactly once, in any of IEEE 754's directions, with NumPy's round-to-nearest."""

from typing import Any

import numpy as np

from .types import Array

MODES = ("rn", "rz", "rm", "rp")  # to nearest even, toward zero, down, up


def _bits(values: Array) -> Array:
    return values.view(f"u{values.itemsize}")


def _step(values: Array, outward: Array, inward: Array) -> Array:
    """Move the chosen values to their neighbour further from zero, or nearer to it."""
    return np.asarray(_bits(values) + outward - inward).view(values.dtype)


def _make_odd(rounded: Array, error: Array) -> Array:
    """Of the two neighbours of an inexact result, take the one whose last bit is 1.

    That bit then stands for everything lost, so a second rounding to a narrower format gives
    what a single rounding would have.
    """
    moves = (error != 0) & np.isfinite(error) & (_bits(rounded) & 1 == 0)
    outward = np.signbit(error) == np.signbit(rounded)
    return _step(rounded, moves & outward, moves & ~outward)


def sticky_sum(a: Array, b: Array) -> Array:
    """a + b in float64, safe to round again to any narrower format."""
    total = a + b
    from_b = total - a
    return _make_odd(total, (a - (total - from_b)) + (b - from_b))


def round_to(values: Array, dtype: np.dtype[Any], mode: str = "rn") -> Array:
    source = values
    if values.itemsize == 8 and dtype.itemsize == 2:  # these casts may go through float32
        single = values.astype(np.float32)
        source = _make_odd(single, values - single)
    nearest = source.astype(dtype)
    if mode == "rn":
        return nearest
    overshot = np.abs(nearest.astype(values.dtype)) > np.abs(values)
    undershot = np.abs(nearest.astype(values.dtype)) < np.abs(values)
    away = (values < 0) & (mode == "rm") | (values > 0) & (mode == "rp")
    return _step(nearest, undershot & away, overshot & ~away)


def flush_subnormals(values: Array) -> Array:
    smallest = np.finfo(np.float16 if values.dtype == np.float16 else np.float32).smallest_normal
    return np.where(np.abs(values) < smallest, np.copysign(np.zeros_like(values), values), values)


def saturate(values: Array) -> Array:
    """Clamp to [0, 1], with NaN going to 0."""
    return np.where(values > 0, np.minimum(values, np.ones_like(values)), np.zeros_like(values))
