"""Logic, shifts and bit fields."""

import numpy as np

from ..decoder import Action, Decoder, defines
from ..program import Number
from ..types import U32, Array, Type, raw

_LOGIC = {"and": np.bitwise_and, "or": np.bitwise_or, "xor": np.bitwise_xor}


@defines(*_LOGIC)
def logic(d: Decoder) -> Action:
    type_ = d.type()
    return d.compute(_LOGIC[d.opcode], type_, type_, type_)


@defines("not")
def invert(d: Decoder) -> Action:
    type_ = d.type()
    return d.compute(np.invert, type_, type_)


@defines("lop3")
def truth_table(d: Decoder) -> Action:
    type_ = d.type()
    if not isinstance(d.operands[-1], Number):
        raise d.unsupported("operands of")

    def look_up(a: Array, b: Array, c: Array, table: Array) -> Array:
        result = a & b & c & 0
        for row in range(8):
            if table[0] >> row & 1:
                result |= (a if row & 4 else ~a) & (b if row & 2 else ~b) & (c if row & 1 else ~c)
        return result

    return d.compute(look_up, type_, type_, type_, type_, U32)


def _distance(amount: Array, type_: Type) -> Array:
    """A shift by the whole width or more moves every bit out, in NumPy as in PTX."""
    return np.minimum(amount, type_.bits).astype(type_.element)


@defines("shl", "shr")
def shift(d: Decoder) -> Action:
    type_ = d.type()
    move = np.left_shift if d.opcode == "shl" else np.right_shift
    return d.compute(lambda a, amount: move(a, _distance(amount, type_)), type_, type_, U32)


def _joined(low: Array, high: Array) -> Array:
    return np.asarray(high.astype(np.uint64) << np.uint64(32) | low)


@defines("shf")
def funnel_shift(d: Decoder) -> Action:
    direction, mode, type_ = d.require("l", "r"), d.require("wrap", "clamp"), d.type()

    def funnel(low: Array, high: Array, amount: Array) -> Array:
        amount = amount & 31 if mode == "wrap" else np.minimum(amount, 32)
        return _joined(low, high) >> (32 - amount if direction == "l" else amount)

    return d.compute(funnel, type_, type_, type_, U32)


@defines("prmt")
def permute_bytes(d: Decoder) -> Action:
    type_ = d.type()

    def permute(a: Array, b: Array, selectors: Array) -> Array:
        eight_bytes = _joined(a, b)
        result: Array = np.zeros(1, np.uint64)
        for position in range(4):
            selector = selectors >> 4 * position
            byte = eight_bytes >> 8 * (selector & 7) & 0xFF
            sign_only = (byte >> 7) * 0xFF
            result = result | np.where(selector & 8, sign_only, byte) << 8 * position
        return result

    return d.compute(permute, type_, type_, type_, type_)


def _low_bits(count: Array, type_: Type) -> Array:
    unsigned = raw(type_.bits)
    return ~(~np.zeros(1, unsigned.element) << _distance(count, unsigned))


@defines("bfe")
def extract_field(d: Decoder) -> Action:
    type_ = d.type()

    def extract(a: Array, start: Array, length: Array) -> Array:
        start, length = start & 0xFF, length & 0xFF
        # Push the field to the top, then back down: the second shift extends a signed one.
        end = np.minimum(start + length, type_.bits)
        above = type_.bits - end
        field = a << _distance(above, type_) >> _distance(above + start, type_)
        return np.where(length == 0, 0, field)

    return d.compute(extract, type_, type_, U32, U32)


@defines("bfi")
def insert_field(d: Decoder) -> Action:
    type_ = d.type()

    def insert(field: Array, into: Array, start: Array, length: Array) -> Array:
        distance = _distance(start & 0xFF, type_)
        mask = _low_bits(length & 0xFF, type_) << distance
        return np.asarray(into & ~mask | field << distance & mask)

    return d.compute(insert, type_, type_, type_, U32, U32)


@defines("popc")
def count_ones(d: Decoder) -> Action:
    return d.compute(np.bitwise_count, U32, d.type())


def _bit_length(a: Array) -> Array:
    for distance in (1, 2, 4, 8, 16, 32):
        a = a | a >> distance  # set every bit below the highest
    return np.asarray(np.bitwise_count(a), np.int32)


@defines("clz")
def count_leading_zeros(d: Decoder) -> Action:
    type_ = d.type()
    return d.compute(lambda a: type_.bits - _bit_length(a), U32, type_)


@defines("bfind")
def find_highest_bit(d: Decoder) -> Action:
    as_shift, type_ = d.take("shiftamt"), d.type()

    def find(a: Array) -> Array:
        length = _bit_length(np.where(a < 0, ~a, a))
        return np.where(length == 0, -1, type_.bits - length if as_shift else length - 1)

    return d.compute(find, U32, type_)


@defines("brev")
def reverse_bits(d: Decoder) -> Action:
    type_ = d.type()

    def reverse(a: Array) -> Array:
        bits = np.unpackbits(a.byteswap().view(np.uint8))
        return np.packbits(bits, bitorder="little").view(type_.element)

    return d.compute(reverse, type_, type_)
