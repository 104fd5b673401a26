"""Conversions between types, and between a state space's addresses and generic ones."""

from collections.abc import Callable

import numpy as np

from ..decoder import Action, Decoder, defines
from ..memory import WINDOWS
from ..rounding import MODES, flush_subnormals, round_to, saturate
from ..types import Array, Type

Conversion = Callable[[Array], Array]

_TO_WHOLE: dict[str, Conversion] = {
    "rni": np.rint,
    "rzi": np.trunc,
    "rmi": np.floor,
    "rpi": np.ceil,
}


def _integer_to_integer(d: Decoder, target: Type, source: Type) -> Conversion:
    if not d.take("sat"):
        return lambda values: values
    have, want = np.iinfo(source.element), np.iinfo(target.element)
    return lambda values: values.clip(max(have.min, want.min), min(have.max, want.max))


def _float_to_integer(d: Decoder, target: Type) -> Conversion:
    to_whole, limits = _TO_WHOLE[d.require(*_TO_WHOLE)], np.iinfo(target.element)
    d.ignore("sat")  # it saturates either way

    def convert(values: Array) -> Array:
        whole = to_whole(values.astype(np.float64))
        inside = np.nan_to_num(whole).clip(limits.min, None).astype(target.element)
        result = np.where(whole >= limits.max, limits.max, inside)
        if 64 in (target.bits, 8 * values.itemsize):  # where NaN gives the top bit rather than 0
            top_bit = np.array(1 << target.bits - 1, np.uint64).astype(target.element)
            result = np.where(np.isnan(whole), top_bit, result)
        return result

    return convert


def _to_float(d: Decoder, target: Type, source: Type) -> Conversion:
    to_whole = _TO_WHOLE.get(d.take(*_TO_WHOLE) or "")
    mode, saturates = d.take(*MODES) or "rn", d.take("sat")
    # The type that holds every value of the source exactly.
    exact = {8: np.longdouble, 4: np.float64}.get(source.size, np.float32)
    if source.is_float:
        exact = np.float64 if source.size == 8 else np.float32

    def convert(values: Array) -> Array:
        values = values.astype(exact, copy=False)
        result = round_to(to_whole(values) if to_whole else values, target.element, mode)
        return saturate(result) if saturates else result

    return convert


@defines("cvt")
def convert(d: Decoder) -> Action:
    target, source = d.type(), d.type()
    if target.is_float:
        function = _to_float(d, target, source)
    elif source.is_float:
        function = _float_to_integer(d, target)
    else:
        function = _integer_to_integer(d, target, source)

    if target.count == 2:  # the first source goes to the upper half

        def pair(high: Array, low: Array) -> Array:
            return np.stack(np.broadcast_arrays(function(low), function(high)), axis=1)

        return d.compute(pair, target, source, source)

    if d.take("ftz"):

        def flush(values: Array) -> Array:
            return flush_subnormals(values) if values.dtype == np.float32 else values

        return d.compute(lambda values: flush(function(flush(values))), target, source)
    return d.compute(function, target, source)


@defines("cvta")
def convert_address(d: Decoder) -> Action:
    to_space, window, type_ = d.take("to"), WINDOWS[d.require(*WINDOWS)], d.type()
    return d.compute(lambda a: a - window if to_space else a + window, type_, type_)
