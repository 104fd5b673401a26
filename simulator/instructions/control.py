"""Branches, exits and barriers."""

import numpy as np

from ..decoder import Decoder, Jump, Rendezvous, Step, defines
from ..program import Symbol
from ..state import State
from ..types import Array
from .warp import among_members


@defines("bra")
def branch(d: Decoder) -> Jump:
    d.ignore("uni")
    for label in d.operands:
        if isinstance(label, Symbol) and label.name in d.kernel.labels:
            return Jump(d.kernel.labels[label.name])
    raise d.unsupported("target of")


@defines("ret", "exit")
def leave(d: Decoder) -> Jump:
    d.ignore("uni")
    return Jump(None)


def _whole_blocks(state: State) -> Array:
    """The active lanes of the blocks in which every thread has arrived or exited."""
    threads = state.threads
    missing = (threads.alive & ~threads.mask).reshape(threads.block_count, -1).any(axis=1)
    return np.asarray(threads.mask & ~np.take(missing, threads.slot))


def _count_barrier(state: State) -> None:
    if state.trace is not None:
        state.trace.barriers += len(np.unique(state.threads.slot[state.threads.lanes]))


@defines("bar", "barrier")
def barrier(d: Decoder) -> Step:
    d.require("sync")
    d.expect_operands(1)
    if d.take("warp"):
        return among_members(d, d.operands[0], lambda state: None)
    d.ignore("cta", "aligned")
    return Rendezvous(_whole_blocks, _count_barrier)
