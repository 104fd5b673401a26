"""Instructions that a warp executes together."""

from dataclasses import replace

import numpy as np

from ..decoder import Action, Decoder, Rendezvous, defines, each_lane, items
from ..errors import Fault
from ..program import Number, Operand
from ..state import State
from ..threads import WARP_SIZE, warp_bits
from ..types import B32, PRED, U32, Array
from .transfer import state_space

_WHOLE_WARP = Number(0xFFFFFFFF)


def among_members(d: Decoder, member_mask: Operand, action: Action) -> Rendezvous:
    """Run `action` in each thread once all those in its member mask have arrived or exited."""
    members = d.reader(member_mask, U32)

    def ready(state: State) -> Array:
        threads = state.threads
        missing = warp_bits(threads.alive & ~threads.mask)[threads.lanes // WARP_SIZE]
        result = threads.mask.copy()
        result[threads.lanes] = missing & members(state) == 0
        return result

    def execute(state: State) -> None:
        state.hazards.ordering.met_in_warp(members(state))
        action(state)

    return Rendezvous(ready, execute)


def _across_batch(state: State, values: Array) -> Array:
    """The active lanes' values in an array over every lane, with zeros elsewhere."""
    everyone = np.zeros(state.threads.count, values.dtype)
    everyone[state.threads.lanes] = values
    return everyone


@defines("shfl")
def shuffle(d: Decoder) -> Rendezvous:
    d.require("sync")
    mode, type_ = d.require("up", "down", "bfly", "idx"), d.type()
    d.expect_operands(5)
    target, *valid_flag = items(d.operands[0])
    write, flag_writers = d.writer(target, type_), [d.writer(flag, PRED) for flag in valid_flag]
    read_value, read_step, read_bounds = (d.reader(operand, U32) for operand in d.operands[1:4])

    def execute(state: State) -> None:
        lanes = state.threads.lanes
        lane = lanes % WARP_SIZE
        step, bounds = read_step(state) & 31, read_bounds(state).astype(np.int64)
        if state.recorder is not None:
            state.recorder.on_shuffle(step)
        # The bits set in `segment` split the warp into independent parts.
        segment = bounds >> 8 & 31
        limit = lane & segment | bounds & 31 & ~segment
        if mode == "idx":
            partner = lane & segment | step & ~segment
        else:
            partner = {"up": np.subtract, "down": np.add, "bfly": np.bitwise_xor}[mode](lane, step)
        valid = partner >= limit if mode == "up" else partner <= limit
        source = np.where(valid, lanes - lane + partner, lanes)
        values, doubts = _across_batch(state, read_value(state)), state.threads.doubts
        if (own := doubts.take()) is not None:
            doubts.add(_across_batch(state, own)[source])
        if (absent := ~state.threads.mask[source]).any():
            at = replace(state)  # the line that it has reached now

            def describe(entry: int) -> Fault:
                what = f"shuffles a value from lane {partner[entry]}, which takes no part"
                return at.fault("uninitialized-read", what, lanes[entry])

            doubts.add(doubts.raise_for(absent, describe))
        write(state, values[source])
        for write_flag in flag_writers:
            write_flag(state, valid)

    return among_members(d, d.operands[4], execute)


@defines("vote")
def vote(d: Decoder) -> Rendezvous:
    d.require("sync")
    mode, type_ = d.require("all", "any", "uni", "ballot"), d.type()
    d.expect_operands(3)
    write = d.writer(d.operands[0], type_)
    read_vote, read_members = d.reader(d.operands[1], PRED), d.reader(d.operands[2], U32)

    def execute(state: State) -> None:
        warp = state.threads.lanes // WARP_SIZE
        voters = warp_bits(state.threads.mask)[warp] & read_members(state)
        ayes = warp_bits(_across_batch(state, read_vote(state)))[warp] & voters
        results = {"ballot": ayes, "any": ayes != 0, "all": ayes == voters}
        write(state, results["all"] | ~results["any"] if mode == "uni" else results[mode])

    return among_members(d, d.operands[2], execute)


REDUCTIONS: dict[str, np.ufunc] = {
    "add": np.add,
    "min": np.minimum,
    "max": np.maximum,
    "and": np.bitwise_and,
    "or": np.bitwise_or,
    "xor": np.bitwise_xor,
}


@defines("redux", only="integer")
def reduce_across_warp(d: Decoder) -> Rendezvous:
    d.require("sync")
    combine, type_ = REDUCTIONS[d.require(*REDUCTIONS)], d.type()
    d.expect_operands(3)
    write, read = d.writer(d.operands[0], type_), d.reader(d.operands[1], type_)
    read_members = d.reader(d.operands[2], U32)

    def execute(state: State) -> None:
        # The lanes of one warp that name the same members form a team.
        team = state.threads.lanes // WARP_SIZE << 32 | read_members(state)
        order = np.argsort(team, kind="stable")
        teams, starts = np.unique(team[order], return_index=True)
        own_team = np.searchsorted(teams, team)
        totals = combine.reduceat(each_lane(state, read(state))[order], starts)
        if (doubts := state.threads.doubts.take()) is not None:
            state.threads.doubts.add(np.maximum.reduceat(doubts[order], starts)[own_team])
        write(state, totals[own_team])

    return among_members(d, d.operands[2], execute)


@defines("activemask")
def active_mask(d: Decoder) -> Action:
    write = d.writer(d.operands[0], d.type())
    return lambda state: write(
        state, warp_bits(state.threads.mask)[state.threads.lanes // WARP_SIZE]
    )


def _matrix_form(d: Decoder) -> tuple[str | None, int, bool]:
    """The state space, the number of 8x8 matrices, and whether they are transposed."""
    for modifier in ("sync", "aligned", "m8n8", "b16"):
        d.require(modifier)
    return state_space(d), int(d.require("x1", "x2", "x4")[1]), bool(d.take("trans"))


def _row_owners(d: Decoder, state: State, matrices: int) -> Array:
    """Lanes 8m to 8m + 7 give the addresses of matrix m's rows."""
    if len(state.threads.lanes) != WARP_SIZE * np.count_nonzero(warp_bits(state.threads.mask)):
        raise d.unsupported("partial-warp form of")
    return np.asarray(state.threads.lanes % WARP_SIZE < 8 * matrices)


# In registers, lane l holds the l-th pair of each matrix's 64 elements.


@defines("ldmatrix")
def load_matrices(d: Decoder) -> Rendezvous:
    space, count, transposed = _matrix_form(d)
    writers = [d.writer(operand, B32) for operand in items(d.operands[0])]
    address = d.address(d.operands[1])

    def execute(state: State) -> None:
        owners = _row_owners(d, state, count)
        rows, _ = state.load(space, state.threads.lanes[owners], address(state)[owners], 16)
        matrices = rows.view(np.uint16).reshape(-1, count, 8, 8)
        matrices = matrices.swapaxes(2, 3) if transposed else matrices
        for index, write in enumerate(writers):
            write(state, matrices[:, index].flatten().view(np.uint32))

    return among_members(d, _WHOLE_WARP, execute)


@defines("stmatrix")
def store_matrices(d: Decoder) -> Rendezvous:
    space, count, transposed = _matrix_form(d)
    address = d.address(d.operands[0])
    readers = [d.reader(operand, B32) for operand in items(d.operands[1])]

    def execute(state: State) -> None:
        owners = _row_owners(d, state, count)
        pairs = [each_lane(state, read(state)).view(np.uint16) for read in readers]
        matrices = np.stack([pair.reshape(-1, 8, 8) for pair in pairs], axis=1)
        matrices = matrices.swapaxes(2, 3) if transposed else matrices
        rows = matrices.flatten().view("V16")
        state.store(space, state.threads.lanes[owners], address(state)[owners], rows)

    return among_members(d, _WHOLE_WARP, execute)
