"""Moving data: between registers, and to and from memory."""

import numpy as np

from ..decoder import Action, Decoder, defines, items
from ..memory import WINDOWS
from ..state import State
from ..types import Array, Type, raw

# Hints to caches and orderings, which mean nothing where every access completes at once.
_HINTS = (
    *("nc", "ca", "cg", "cs", "lu", "cv", "wb", "wt", "weak", "volatile"),
    *(f"L1::{hint}" for hint in ("evict_normal", "evict_first", "evict_last", "no_allocate")),
    *(f"L2::{hint}" for hint in ("64B", "128B", "256B")),
)


@defines("mov")
def move(d: Decoder) -> Action:
    type_ = d.type()
    d.expect_operands(2)
    targets, sources = map(items, d.operands)
    if len(targets) == len(sources) == 1:
        return d.compute(lambda values: values, type_, type_)
    # Packs several registers into one, or unpacks one into several, lowest bits first.
    source_part, target_part = raw(type_.bits // len(sources)), raw(type_.bits // len(targets))
    gather, scatter = _Gather(d, 1, source_part), _Scatter(d, 0, target_part)
    return lambda state: scatter(state, gather(state))


class _Gather:
    """Reads a vector operand as one run of raw bytes per lane."""

    def __init__(self, d: Decoder, position: int, type_: Type) -> None:
        self.readers = [d.reader(operand, type_) for operand in items(d.operands[position])]
        self.type = type_

    def __call__(self, state: State) -> Array:
        values = np.empty((len(state.threads.lanes), len(self.readers)), self.type.element)
        for column, read in enumerate(self.readers):
            values[:, column] = read(state)
        return values.view(f"V{len(self.readers) * self.type.size}").reshape(-1)


class _Scatter:
    """Writes one run of raw bytes per lane to a vector operand."""

    def __init__(self, d: Decoder, position: int, type_: Type) -> None:
        self.writers = [d.writer(operand, type_) for operand in items(d.operands[position])]
        self.type = type_
        self.size = len(self.writers) * type_.size

    def __call__(self, state: State, data: Array) -> None:
        values = data.view(self.type.element).reshape(-1, len(self.writers))
        for column, write in enumerate(self.writers):
            write(state, values[:, column])


def state_space(d: Decoder) -> str | None:
    """The state space that an instruction names; None if its addresses are generic."""
    name = d.take(*WINDOWS, "shared::cta", "param::entry")
    return name.partition("::")[0] if name else None


def _access(d: Decoder) -> tuple[str | None, Type]:
    d.ignore(*_HINTS, "v2", "v4", "v8")  # the operand shows a vector's length
    space, type_ = state_space(d), d.type()
    d.expect_operands(2)
    return space, type_ if type_.count == 1 else raw(type_.bits)


@defines("ld")
def load(d: Decoder) -> Action:
    space, type_ = _access(d)
    scatter, address = _Scatter(d, 0, type_), d.address(d.operands[1])

    def execute(state: State) -> None:
        lanes, addresses = state.threads.lanes, address(state)
        if space == "param" and (addresses == addresses[0]).all():
            lanes, addresses = lanes[:1], addresses[:1]
        scatter(state, state.load(space, lanes, addresses, scatter.size))

    return execute


@defines("st")
def store(d: Decoder) -> Action:
    space, type_ = _access(d)
    if space == "param":
        raise d.unsupported("function call that begins with")
    address, gather = d.address(d.operands[0]), _Gather(d, 1, type_)
    return lambda state: state.store(space, state.threads.lanes, address(state), gather(state))
