"""Floating-point arithmetic: exact, but for `.approx` and `.full`, which come out too precise."""

from collections.abc import Callable

import numpy as np

from ..decoder import Action, Decoder, defines
from ..rounding import MODES, flush_subnormals, round_to, saturate, sticky_sum
from ..types import Array, Type


def _compute(d: Decoder, function: Callable[..., Array], type_: Type, arity: int) -> Action:
    """Add the modifiers that any floating-point instruction may have."""
    flushes, saturates, rectifies = d.take("ftz"), d.take("sat"), d.take("relu")

    def modified(*sources: Array) -> Array:
        result = function(*(map(flush_subnormals, sources) if flushes else sources))
        result = result.astype(type_.element, copy=False)
        result = flush_subnormals(result) if flushes else result
        result = np.where(result <= 0, np.zeros_like(result), result) if rectifies else result
        return saturate(result) if saturates else result

    return d.compute(modified, type_, *[type_] * arity)


def _widened(function: Callable[..., Array], type_: Type, mode: str) -> Callable[..., Array]:
    """Compute in float64, and round that."""
    return lambda *sources: round_to(
        function(*(source.astype(np.float64) for source in sources)), type_.element, mode
    )


def _sum(a: Array, b: Array, mode: str) -> Array:
    """The sum of two exact float64 values. Rounding down, x + -x is -0."""
    return -sticky_sum(-a, -b) if mode == "rm" else sticky_sum(a, b)


def _rounding_mode(d: Decoder, type_: Type) -> str:
    # Directed rounding is worked out in float64, which leaves no room for float64's own.
    return d.take(*(("rn",) if type_.name == "f64" else MODES)) or "rn"


@defines("add", "sub", "mul", only="float")
def arithmetic(d: Decoder) -> Action:
    type_ = d.type()
    mode = _rounding_mode(d, type_)
    if mode == "rn":
        nearest = {"add": np.add, "sub": np.subtract, "mul": np.multiply}[d.opcode]
        return _compute(d, nearest, type_, 2)
    exact: dict[str, Callable[..., Array]] = {
        "add": lambda a, b: _sum(a, b, mode),
        "sub": lambda a, b: _sum(a, -b, mode),
        "mul": np.multiply,
    }
    return _compute(d, _widened(exact[d.opcode], type_, mode), type_, 2)


@defines("fma", "mad", only="float")
def fused_multiply_add(d: Decoder) -> Action:
    type_ = d.type()
    mode = _rounding_mode(d, type_)
    if type_.name == "f64":  # the product is not exact, so the last bit may differ from a GPU's
        return _compute(d, lambda a, b, c: a.astype(np.longdouble) * b + c, type_, 3)
    return _compute(d, _widened(lambda a, b, c: _sum(a * b, c, mode), type_, mode), type_, 3)


_FUNCTIONS: dict[str, Callable[..., Array]] = {
    "div": np.divide,
    "rcp": np.reciprocal,
    "sqrt": np.sqrt,
    "rsqrt": lambda a: 1 / np.sqrt(a),
    "ex2": np.exp2,
    "lg2": np.log2,
    "sin": np.sin,
    "cos": np.cos,
    "tanh": np.tanh,
}


@defines(*_FUNCTIONS, only="float")
def special_function(d: Decoder) -> Action:
    type_ = d.type()
    d.ignore("approx", "full")
    function = _widened(_FUNCTIONS[d.opcode], type_, _rounding_mode(d, type_))
    return _compute(d, function, type_, 2 if d.opcode == "div" else 1)


@defines("abs", "neg", only="float")
def sign(d: Decoder) -> Action:
    return _compute(d, np.abs if d.opcode == "abs" else np.negative, d.type(), 1)


@defines("copysign", only="float")
def copy_sign(d: Decoder) -> Action:
    return _compute(d, lambda sign, magnitude: np.copysign(magnitude, sign), d.type(), 2)


@defines("min", "max", only="float")
def extremum(d: Decoder) -> Action:
    type_, keeps_nan, wants_larger = d.type(), d.take("NaN"), d.opcode == "max"

    def choose(a: Array, b: Array) -> Array:
        better = a > b if wants_larger else a < b
        better |= (a == b) & (np.signbit(a) != wants_larger)  # +0 is above -0
        better |= np.isnan(a if keeps_nan else b)
        return np.where(better, a, b)

    if len(d.operands) == 4:  # Blackwell takes three at once
        return _compute(d, lambda a, b, c: choose(choose(a, b), c), type_, 3)
    return _compute(d, choose, type_, 2)
