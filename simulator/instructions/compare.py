"""Comparisons and selection."""

from collections.abc import Callable

import numpy as np

from ..decoder import Action, Decoder, defines, items
from ..doubts import TRUSTED
from ..rounding import flush_subnormals
from ..state import State
from ..types import PRED, Array

Test = Callable[[Array, Array], Array]

_ORDERED: dict[str, Test] = {
    "eq": np.equal,
    "ne": lambda a, b: (a < b) | (a > b),  # false for NaN, unlike !=
    "lt": np.less,
    "le": np.less_equal,
    "gt": np.greater,
    "ge": np.greater_equal,
    "num": lambda a, b: ~(np.isnan(a) | np.isnan(b)),
}
_UNSIGNED = {"lo": "lt", "ls": "le", "hi": "gt", "hs": "ge"}
# Each test that is true for NaN is the negation of an ordered one.
_UNORDERED = {
    "equ": "ne",
    "neu": "eq",
    "ltu": "ge",
    "leu": "gt",
    "gtu": "le",
    "geu": "lt",
    "nan": "num",
}
_COMBINE = {"and": np.logical_and, "or": np.logical_or, "xor": np.logical_xor}


def _test(d: Decoder) -> Test:
    name, flushes = d.require(*_ORDERED, *_UNSIGNED, *_UNORDERED), d.take("ftz")
    ordered = _ORDERED[(_UNSIGNED | _UNORDERED).get(name, name)]

    def test(a: Array, b: Array) -> Array:
        result = ordered(flush_subnormals(a), flush_subnormals(b)) if flushes else ordered(a, b)
        return ~result if name in _UNORDERED else result

    return test


@defines("setp")
def set_predicate(d: Decoder) -> Action:
    test, combine, type_ = _test(d), d.take(*_COMBINE), d.type()
    d.expect_operands(4 if combine else 3)
    writers = [d.writer(operand, PRED) for operand in items(d.operands[0])]
    read_a, read_b = (d.reader(operand, type_) for operand in d.operands[1:3])
    read_other = d.reader(d.operands[3], PRED) if combine else None

    def execute(state: State) -> None:
        result = test(read_a(state), read_b(state))
        # A second destination gets the second halves' result, or else the complement.
        results = list(result.T) if type_.count > 1 else [result, ~result][: len(writers)]
        if combine and read_other:
            results = [_COMBINE[combine](result, read_other(state)) for result in results]
        for write, result in zip(writers, results, strict=True):
            write(state, result)

    return execute


@defines("selp")
def select(d: Decoder) -> Action:
    type_ = d.type()
    d.expect_operands(4)
    write, read_choice = d.writer(d.operands[0], type_), d.reader(d.operands[3], PRED)
    readers = [d.reader(operand, type_) for operand in d.operands[1:3]]

    def execute(state: State) -> None:
        doubts = state.threads.doubts
        (a, about_a), (b, about_b) = [(read(state), doubts.take()) for read in readers]
        takes_a = read_choice(state)
        if about_a is not None or about_b is not None:  # only the chosen value's doubts pass on
            both = [TRUSTED if about is None else about for about in (about_a, about_b)]
            doubts.add(np.where(takes_a, both[0], both[1]))
        write(state, np.where(takes_a, a, b))

    return execute


_CLASSES: dict[str, Callable[[Array], Array]] = {
    "finite": np.isfinite,
    "infinite": np.isinf,
    "notanumber": np.isnan,
    "number": lambda a: ~np.isnan(a),
}


@defines("testp")
def test_class(d: Decoder) -> Action:
    return d.compute(_CLASSES[d.require(*_CLASSES)], PRED, d.type())


@defines("set")
def set_value(d: Decoder) -> Action:
    """A comparison whose result is 1.0 or all ones."""
    test, result, source = _test(d), d.type(), d.type()

    def compare(a: Array, b: Array) -> Array:
        holds = test(a, b)
        if result.is_float:
            return holds.astype(np.float32)
        return (-holds.astype(f"i{result.size // source.count}")).ravel().view(result.element)

    return d.compute(compare, result, source, source)
