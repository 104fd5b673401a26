"""Loads and stores, and conversions between a state space's addresses and generic ones."""

from ..program import Address, Operand, Symbol
from ..types import PRED, U64, Type
from .access import (
    EVICTIONS,
    ORDERINGS,
    SPACES,
    Access,
    AccessKind,
    Space,
    checked_size,
    drop_cache_hints,
    take_scope,
    take_space,
)
from .decoder import Decoder, Step, defines, items


def _access(d: Decoder, address: int, vector: int) -> tuple[Access, Type]:
    """Given the positions of those two operands."""
    drop_cache_hints(d)
    d.ignore("nc", "ca", "cg", "cs", "lu", "cv", "wb", "wt", "weak", "mmio")
    d.ignore("v2", "v4", "v8")  # the operand shows a vector's length
    d.expect_operands(2)
    space, scope, type_ = take_space(d), take_scope(d), d.type()
    if space == Space.PARAM and d.names.is_argument(_symbol_in(d.operands[address])):
        space = Space.LOCAL
    size = checked_size(d, type_.size * len(items(d.operands[vector])))
    ordering = d.take(*ORDERINGS, "volatile")
    if ordering == "volatile":
        spins = d.names.is_loop_invariant(d.operands[address])
        return Access(space, size, AccessKind.VOLATILE, observes=spins), type_
    if ordering:
        releases = ordering == "release"
        return Access(space, size, AccessKind.ATOMIC, scope, releases, observes=True), type_
    return Access(space, size), type_


def _symbol_in(address: Operand) -> str:
    base = address.base if isinstance(address, Address) else None
    return base.name if isinstance(base, Symbol) else ""


@defines("ld", "ldu")
def load(d: Decoder) -> Step:
    access, type_ = _access(d, address=1, vector=0)
    outputs, address = d.outputs(d.operands[0], type_), d.operands[1]
    form = type_.size, type_.is_signed_integer
    if access.space == Space.PARAM and isinstance(address, Address) and type_.size <= 8:
        offset = d.names.parameter_offset(_symbol_in(address), address.offset, access.size)
        if offset is not None:
            return Step("ld.param", outputs, (), (offset, *form))
    return Step("ld", outputs, d.address(address), (*access, *form))


@defines("st")
def store(d: Decoder) -> Step:
    access, type_ = _access(d, address=0, vector=1)
    inputs = d.address(d.operands[0]) + d.inputs(d.operands[1], type_)
    return Step("st", (), inputs, (*access, type_.size, False))


@defines("cvta")
def convert_address(d: Decoder) -> Step:
    handler, space, type_ = "cvta.to" if d.take("to") else "cvta", d.require(*SPACES), d.type()
    return d.compute(handler, type_, type_, options=[SPACES[space]])


@defines("isspacep")
def is_in_space(d: Decoder) -> Step:
    space = d.require(*SPACES.keys() - {"const"})
    return d.compute("isspacep", PRED, U64, options=[SPACES[space]])


@defines("prefetch", "prefetchu", "applypriority")
def prefetch(d: Decoder) -> Step:
    """There are no caches here."""
    drop_cache_hints(d)
    d.ignore(*SPACES, "L1", "L2", "tensormap")
    return Step("nothing")


@defines("discard")
def discard(d: Decoder) -> Step:
    d.ignore("L2")
    return Step("discard", (), d.address(d.operands[0]), (take_space(d),))


@defines("createpolicy")
def create_policy(d: Decoder) -> Step:
    d.ignore("fractional", "range", "global", *(f"L2::{hint}" for hint in EVICTIONS))
    return Step("mov.b64", [d.output(d.operands[0], d.type())], [d.names.constant(0)])
