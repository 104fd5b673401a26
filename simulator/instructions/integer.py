"""Integer arithmetic. NumPy's fixed-width integers wrap round, as PTX's do."""

from collections.abc import Callable

import numpy as np

from ..decoder import Action, Decoder, defines
from ..types import TYPES, Array, Type


def _divide(a: Array, b: Array) -> Array:
    """Rounds toward zero, where NumPy's // rounds down."""
    return np.asarray((a - np.fmod(a, b)) // b)


_BINARY: dict[str, Callable[[Array, Array], Array]] = {
    "add": np.add,
    "sub": np.subtract,
    "div": _divide,
    "rem": np.fmod,
    "min": np.minimum,
    "max": np.maximum,
}


@defines(*_BINARY, only="integer")
def binary(d: Decoder) -> Action:
    type_ = d.type()
    return d.compute(_BINARY[d.opcode], type_, type_, type_)


@defines("abs", "neg", only="integer")
def unary(d: Decoder) -> Action:
    type_ = d.type()
    return d.compute(np.abs if d.opcode == "abs" else np.negative, type_, type_)


def _doubled(type_: Type) -> Type:
    return TYPES[f"{type_.name[0]}{2 * type_.bits}"]


def _high_half(a: Array, b: Array, type_: Type) -> Array:
    # NumPy has no 128-bit integers; Python's own serve.
    wide = np.dtype(object) if type_.bits == 64 else _doubled(type_).element
    return np.asarray((a.astype(wide) * b.astype(wide)) >> type_.bits).astype(type_.element)


@defines("mul", "mad", only="integer")
def multiply(d: Decoder) -> Action:
    part, type_ = d.require("lo", "hi", "wide"), d.type()
    result = _doubled(type_) if part == "wide" else type_

    def product(a: Array, b: Array) -> Array:
        if part == "hi":
            return _high_half(a, b, type_)
        return np.multiply(a, b, dtype=result.element)

    if d.opcode == "mul":
        return d.compute(product, result, type_, type_)
    return d.compute(lambda a, b, c: product(a, b) + c, result, type_, type_, result)
