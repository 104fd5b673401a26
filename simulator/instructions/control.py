"""Branches, exits and barriers."""

import math

import numpy as np

from ..decoder import Action, Decoder, Jump, Rendezvous, Step, defines, each_lane
from ..program import Symbol
from ..state import State
from ..types import PRED, Array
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


def _pass_barrier(state: State) -> None:
    threads = state.threads
    state.hazards.ordering.passed_barrier()
    arrivals = np.bincount(threads.slot[threads.lanes], minlength=threads.block_count)
    if state.recorder is not None:
        state.recorder.on_barrier(int(np.count_nonzero(arrivals)))
    exists = threads.thread < math.prod(threads.block_dim)
    if (skipped := exists & ~threads.alive & (arrivals > 0)[threads.slot]).any():
        what = "exits without reaching a barrier that others of its block wait at"
        warning = state.fault("divergent-barrier", what, int(np.argmax(skipped)))
        state.hazards.warnings.setdefault(warning.kind, warning)


def _counting_barrier(d: Decoder) -> Action:
    """__syncthreads_count, __syncthreads_and and __syncthreads_or."""
    mode, type_ = d.require("popc", "and", "or"), d.type()
    d.expect_operands(3)
    write, read_vote = d.writer(d.operands[0], type_), d.reader(d.operands[2], PRED)

    def execute(state: State) -> None:
        _pass_barrier(state)
        slots = state.threads.slot[state.threads.lanes]
        ayes = np.bincount(slots, each_lane(state, read_vote(state)))[slots]
        write(state, ayes == np.bincount(slots)[slots] if mode == "and" else ayes)

    return execute


@defines("bar", "barrier")
def barrier(d: Decoder) -> Step:
    d.ignore("cta", "aligned")
    if d.require("sync", "red") == "red":
        return Rendezvous(_whole_blocks, _counting_barrier(d))
    d.expect_operands(1)
    if d.take("warp"):
        return among_members(d, d.operands[0], lambda state: None)
    return Rendezvous(_whole_blocks, _pass_barrier)


def _stopping(what: str) -> Action:
    def stop(state: State) -> None:
        raise state.fault("wrong-result", what, state.threads.lanes[0])

    return stop


@defines("trap")
def trap(d: Decoder) -> Action:
    return _stopping("aborts the kernel")


@defines("call")
def call(d: Decoder) -> Action:
    d.ignore("uni")
    function = next((o.name for o in d.operands if isinstance(o, Symbol)), "a pointer")
    if function == "vprintf":
        return lambda state: None
    if function == "__assertfail":
        return _stopping("fails an assertion")
    raise d.unsupported(f"function {function}, which is not inlined, of")
