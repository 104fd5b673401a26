"""Atomics, fences, asynchronous copies and cache policies."""

from collections.abc import Callable

import numpy as np

from ..decoder import Action, Decoder, defines, each_lane, items
from ..ordering import Manner
from ..program import Number
from ..rounding import flush_subnormals
from ..state import State
from ..types import U32, Array, raw
from .transfer import ORDERINGS, SCOPES, drop_cache_policy, releases, state_space
from .warp import REDUCTIONS


def _compare_and_swap(old: Array, expected: Array, new: Array) -> Array:
    return np.where(old == expected, new, old)


_UPDATES: dict[str, Callable[..., Array]] = {
    **REDUCTIONS,
    "exch": lambda old, new: new,
    "cas": _compare_and_swap,
    "inc": lambda old, limit: np.where(old >= limit, 0, old + 1),
    "dec": lambda old, limit: np.where((old == 0) | (old > limit), limit, old - 1),
}


def _turns(places: Array) -> list[Array]:
    """Splits lanes into turns, so that no two in a turn have the same place."""
    order = np.argsort(places, kind="stable")
    rank = np.arange(len(places)) - np.searchsorted(places[order], places[order])
    by_rank = np.argsort(rank, kind="stable")
    return np.split(order[by_rank], np.flatnonzero(np.diff(rank[by_rank])) + 1)


@defines("atom", "red")
def atomic(d: Decoder) -> Action:
    has_fence = releases(d)
    d.ignore(*ORDERINGS, *SCOPES, "noftz", "v2", "v4", "v8")
    drop_cache_policy(d)
    space, name, type_ = state_space(d), d.require(*_UPDATES), d.type()
    results, (place, *sources) = (
        (items(d.operands[0]), d.operands[1:]) if d.opcode == "atom" else ((), d.operands)
    )
    address, writers = d.address(place), [d.writer(result, type_) for result in results]
    vectors = [[d.reader(part, type_) for part in items(source)] for source in sources]
    size = type_.size * len(vectors[0])
    flushes = type_.name == "f32" and space != "shared"

    def update(*values: Array) -> Array:
        if flushes:
            return flush_subnormals(_UPDATES[name](*map(flush_subnormals, values)))
        return _UPDATES[name](*values)

    def execute(state: State) -> None:
        lanes, addresses = state.threads.lanes, address(state)
        operands = [
            np.stack([each_lane(state, read(state)) for read in vector], 1).reshape(len(lanes), -1)
            for vector in vectors
        ]
        if has_fence:
            state.hazards.ordering.fenced(lanes)
        data, doubts = state.load(space, lanes, addresses, size, Manner.UPDATE)
        state.threads.doubts.add(None if doubts is None else doubts.max(axis=1))
        seen = data.view(type_.element).reshape(len(lanes), -1)

        # Threads with one address take turns, in lane order, each seeing the last one's result.
        places = state.memory.places(space, lanes, addresses, size)
        _, firsts, slots = np.unique(places, return_index=True, return_inverse=True)
        memory = seen[firsts]
        for turn in _turns(places):
            seen[turn] = memory[slots[turn]]
            memory[slots[turn]] = update(seen[turn], *(operand[turn] for operand in operands))
        state.store(space, lanes, addresses, memory[slots].view(f"V{size}").ravel(), Manner.UPDATE)
        for column, write in enumerate(writers):
            write(state, seen[:, column * type_.count : (column + 1) * type_.count].copy().ravel())

    return execute


@defines("fence", "membar")
def fence(d: Decoder) -> Action:
    """Every access here completes at once, so a fence matters only to the search for races."""
    d.ignore(*ORDERINGS, "sc", "gl", "gpu", "sys")
    if d.take("cta"):
        return lambda state: None
    return lambda state: state.hazards.ordering.fenced(state.threads.lanes)


@defines("nanosleep", "prefetch")
def no_effect(d: Decoder) -> Action:
    """There are no caches here, and time does not pass."""
    d.ignore("u32", "global", "L1", "L2")
    return lambda state: None


@defines("griddepcontrol")
def order_launches(d: Decoder) -> Action:
    """A launch here starts only once the one before has finished."""
    d.require("launch_dependents", "wait")
    return lambda state: None


@defines("createpolicy")
def create_policy(d: Decoder) -> Action:
    d.ignore("fractional", *(f"L2::evict_{when}" for when in ("first", "last", "normal")))
    write = d.writer(d.operands[0], d.type())
    return lambda state: write(state, np.zeros(1, np.uint64))


@defines("cp")
def copy_async(d: Decoder) -> Action:
    """The copy is done on the spot, so a missing wait for it goes unnoticed."""
    d.require("async")
    if d.take("commit_group", "wait_group", "wait_all"):
        return lambda state: None
    d.require("ca", "cg")
    d.ignore("L2::64B", "L2::128B", "L2::256B")
    drop_cache_policy(d)
    target_space, source_space = state_space(d), state_space(d)
    target, source = map(d.address, d.operands[:2])
    if not isinstance(d.operands[2], Number) or getattr(d.operands[-1], "bits", 32) == 1:
        raise d.unsupported("operands of")
    size, read_filled = int(d.operands[2].value), d.reader(d.operands[-1], U32)

    def execute(state: State) -> None:
        lanes, addresses = state.threads.lanes, source(state)
        filled = each_lane(state, read_filled(state))
        data = np.zeros((len(lanes), size), raw(8).element)  # the bytes past `filled` are zeros
        for count in map(int, np.unique(filled[filled > 0])):
            chosen, piece = filled == count, count & -count
            for start in range(0, count, piece):
                loaded, _ = state.load(
                    source_space, lanes[chosen], addresses[chosen] + start, piece
                )
                data[chosen, start : start + piece] = loaded.view(np.uint8).reshape(-1, piece)
        state.store(target_space, lanes, target(state), data.view(f"V{size}").ravel())

    return execute
