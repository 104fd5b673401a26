"""Comparisons and selection."""

from collections.abc import Callable

import numpy as np

from ..decoder import Action, Decoder, defines, items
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

    def choose(a: Array, b: Array, takes_a: Array) -> Array:
        return np.where(takes_a, a, b)

    return d.compute(choose, type_, type_, type_, PRED)
