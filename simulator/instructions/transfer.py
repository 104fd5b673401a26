"""Moving data: between registers, and to and from memory."""

import numpy as np

from ..decoder import Action, Decoder, defines, items
from ..memory import WINDOWS
from ..ordering import Manner
from ..program import Address, Operand, Symbol
from ..state import State
from ..types import Array, Type, raw

ORDERINGS = ("relaxed", "acquire", "release", "acq_rel")
SCOPES = ("cta", "gpu", "sys")

# Hints to caches, which the simulator does not have.
_HINTS = (
    *("nc", "ca", "cg", "cs", "lu", "cv", "wb", "wt", "weak"),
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

    def __call__(self, state: State, data: Array, doubts: Array | None = None) -> None:
        values = data.view(self.type.element).reshape(-1, len(self.writers))
        about_address = state.threads.doubts.current
        for column, write in enumerate(self.writers):
            if doubts is not None:
                state.threads.doubts.current = about_address
                state.threads.doubts.add(np.split(doubts, len(self.writers), axis=1)[column].max(1))
            write(state, values[:, column])


def state_space(d: Decoder) -> str | None:
    """The state space that an instruction names; None if its addresses are generic."""
    name = d.take(*WINDOWS, "shared::cta", "param::entry")
    return name.partition("::")[0] if name else None


def drop_cache_policy(d: Decoder) -> None:
    if d.take("L2::cache_hint"):
        d.operands = d.operands[:-1]


def releases(d: Decoder) -> bool:
    """Whether it has a fence built in, for the whole GPU, ahead of its write."""
    return "cta" not in d.modifiers and not {"release", "acq_rel"}.isdisjoint(d.modifiers)


def _access(d: Decoder) -> tuple[str | None, Type, Manner]:
    d.ignore(*_HINTS, *SCOPES, "v2", "v4", "v8")  # the operand shows a vector's length
    drop_cache_policy(d)
    space, type_, ordering = state_space(d), d.type(), d.take(*ORDERINGS, "volatile")
    d.expect_operands(2)
    # In shared memory, volatile is how old code did without __syncwarp, and no longer enough.
    is_strong = ordering is not None and (ordering, space) != ("volatile", "shared")
    manner = Manner.STRONG if is_strong else Manner.PLAIN
    return space, type_ if type_.count == 1 else raw(type_.bits), manner


@defines("ld")
def load(d: Decoder) -> Action:
    space, type_, manner = _access(d)
    scatter, address = _Scatter(d, 0, type_), d.address(d.operands[1])
    if space == "param" and _belongs_to_a_call(d.operands[1]):
        return lambda state: scatter(state, np.zeros(1, f"V{scatter.size}"))

    def execute(state: State) -> None:
        lanes, addresses = state.threads.lanes, address(state)
        if space == "param" and (addresses == addresses[0]).all():
            lanes, addresses = lanes[:1], addresses[:1]
        scatter(state, *state.load(space, lanes, addresses, scatter.size, manner))

    return execute


def _belongs_to_a_call(address: Operand) -> bool:
    """A call's result. Only printf returns here, and nothing needs its count."""
    base = address.base if isinstance(address, Address) else None
    return isinstance(base, Symbol) and base.name.startswith("retval")


@defines("st")
def store(d: Decoder) -> Action:
    has_fence = releases(d)
    space, type_, manner = _access(d)
    if space == "param":
        return lambda state: None  # an argument of the call that follows
    address, gather = d.address(d.operands[0]), _Gather(d, 1, type_)

    def execute(state: State) -> None:
        if has_fence:
            state.hazards.ordering.fenced(state.threads.lanes)
        state.store(space, state.threads.lanes, address(state), gather(state), manner)

    return execute
