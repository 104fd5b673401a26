"""Two strategies for a transform on rows that are too wide for one program.

Each chunk of the row is reduced to a state, and the states are merged before any result is written.
A state is two floats: for softmax, the maximum and the total.
"""

from typing import Any, NamedTuple

import torch
import triton
import triton.language as tl

from ..common.dependent_launch import overlap_launches
from ..common.device import can_overlap, multiprocessors
from ..common.sizes import Chunking, next_power_of_2, vector_size
from .spans import chunk_extent, cut_span, own_chunk
from .tiles import Tile

# This limit lets a multiprocessor run twenty programs of one warp, five of four or two of eight.
PARTNER_REGISTERS = 96
TWICE_BLOCK = 4096
TWICE_WARPS = 8

# A poll of the slots takes about a microsecond, and a partner that is running posts within a few.
MAX_POLLS = tl.constexpr(256)

_SIZES = ["width", "gap_units", "chunk_width", "chunks"]


class Steps(NamedTuple):
    """What an operation supplies. The first three are @triton.jit functions.

    - `load(x_ptr, span, extras)` returns the span's state, and the values to hold for `finish`.
    - `merge(firsts, seconds)` merges a block of states, in which (-inf, 0) is an empty one.
    - `finish(out_ptr, span, held, state, extras)` stores the span's result.

    The state that `finish` gets is that of the whole row or, with `needs_prefix`, that of the
    columns before the span, as a scan needs. With `from_the_end`, chunk 0 is the row's last, so
    that the prefix is the columns after the span.
    """

    load: Any
    merge: Any
    finish: Any
    needs_prefix: bool = False
    from_the_end: bool = False


@triton.jit
def merge_sum_states(marks, totals):
    """Merges states that are only a sum. Their first float is 1, so that they never pack to 0."""
    return tl.full([], 1, tl.float32), tl.sum(totals)


@triton.jit
def pack(state):
    """Packs a state into one 64-bit word, which is stored and loaded whole and is never 0."""
    high = state[0].to(tl.uint32, bitcast=True).to(tl.int64)
    return high << 32 | state[1].to(tl.uint32, bitcast=True).to(tl.int64)


@triton.jit
def merge_words(words, MERGE: tl.constexpr):
    """Merges packed states. A word of 0 is an empty slot, and changes nothing."""
    firsts = (words >> 32).to(tl.int32).to(tl.float32, bitcast=True)
    seconds = words.to(tl.int32).to(tl.float32, bitcast=True)
    return MERGE(tl.where(words != 0, firsts, float("-inf")), seconds)


@triton.jit
def collect(row_slots_ptr, needed, SLOTS: tl.constexpr):
    """Polls the first `needed` slots. Returns their words, and whether all were posted in time.

    SLOTS is at least the number of threads. In a smaller tensor, several threads would each load
    their own copy of a slot, and could disagree about whether it has been posted.
    """
    slots = tl.arange(0, SLOTS)
    words = tl.zeros([SLOTS], tl.int64)
    posted, polls = 0, 0
    while (posted < needed) & (polls < MAX_POLLS):
        words = tl.load(row_slots_ptr + slots, mask=slots < needed, other=0, volatile=True)
        posted = tl.sum((words != 0).to(tl.int32))
        polls += 1
    return words, posted == needed


@triton.jit(do_not_specialize=_SIZES)
def hold_with_partners(
    x_ptr,
    slots_ptr,
    out_ptr,
    extras,
    width,
    gap_units,
    chunk_width,
    chunks,
    GAP_UNIT: tl.constexpr,
    TILE: tl.constexpr,
    SLOTS: tl.constexpr,
    LOAD: tl.constexpr,
    MERGE: tl.constexpr,
    FINISH: tl.constexpr,
    NEEDS_PREFIX: tl.constexpr,
    FROM_THE_END: tl.constexpr,
):
    """Several programs each hold a chunk of the row in registers, so it is still read only once.

    These programs are partners. Each posts its chunk's state in a slot that starts as zero, and
    waits for the states of the others. This serves rows of up to a few million elements.

    A GPU does not promise to run all the partners at the same time, so the wait is bounded. A
    program that gives up loads each of the other chunks in turn and posts its state, just as that
    chunk's program would have. It then comes back to its own chunk, and finds every slot filled.
    """
    overlap_launches()
    row, own = own_chunk(chunks)
    x_ptr += row * gap_units * GAP_UNIT
    row_slots_ptr = slots_ptr + row * chunks

    chunk, done = own, False
    while not done:
        column, length = chunk_extent(chunk, width, chunk_width)
        span = cut_span(
            row, width, width - column - length if FROM_THE_END else column, length, TILE
        )
        state, held = LOAD(x_ptr, span, extras)
        tl.atomic_xchg(row_slots_ptr + chunk, pack(state), sem="relaxed")
        if chunk == own:
            words, done = collect(row_slots_ptr, own if NEEDS_PREFIX else chunks, SLOTS)
            if done:
                FINISH(out_ptr, span, held, merge_words(words, MERGE), extras)
        chunk = (chunk + 1) % chunks


@triton.jit(do_not_specialize=_SIZES)
def hold_twice(
    x_ptr,
    partials_ptr,
    out_ptr,
    extras,
    width,
    gap_units,
    chunk_width,
    chunks,
    GAP_UNIT: tl.constexpr,
    TILE: tl.constexpr,
    SLOTS: tl.constexpr,
    LOAD: tl.constexpr,
    MERGE: tl.constexpr,
    FINISH: tl.constexpr,
    NEEDS_PREFIX: tl.constexpr,
    FROM_THE_END: tl.constexpr,
    IS_SECOND: tl.constexpr,
):
    """The last resort, for rows too wide for the registers of the whole GPU. It reads them twice.

    There are two launches, and in each a program walks one chunk. The first leaves the chunk's
    state in `partials`. The second merges the states of the row and writes the result.
    """
    row, own = own_chunk(chunks)
    column, length = chunk_extent(own, width, chunk_width)
    x_ptr += row * gap_units * GAP_UNIT

    slots = tl.arange(0, SLOTS)
    needed = (own if NEEDS_PREFIX else chunks) if IS_SECOND else 0
    words = tl.load(partials_ptr + row * chunks + slots, mask=slots < needed, other=0)
    first, second = merge_words(words, MERGE)
    for done in range(0, length, TILE.block):
        rest = tl.minimum(length - done, TILE.block)
        start = width - column - done - rest if FROM_THE_END else column + done
        span = cut_span(row, width, start, rest, TILE)
        state, held = LOAD(x_ptr, span, extras)
        if IS_SECOND:
            FINISH(out_ptr, span, held, (first, second), extras)
        if NEEDS_PREFIX or not IS_SECOND:
            first, second = MERGE(tl.join(first, state[0]), tl.join(second, state[1]))
    if not IS_SECOND:
        tl.store(partials_ptr + tl.program_id(0), pack((first, second)))


def launch(
    steps: Steps,
    x: torch.Tensor,
    out: torch.Tensor,
    extras: tuple[object, ...],
    gap_unit: int,
    per_thread: int,
    warps: int | None,
) -> None:
    (height, width), vector = x.shape, vector_size(x.element_size())

    def arguments(words: torch.Tensor, cut: Chunking, block: int, slots: int) -> tuple[object, ...]:
        sizes = width, (x.stride(0) - width) // gap_unit, cut.width, cut.per_row, gap_unit
        tile = Tile(1, block, 1, vector, width % vector != 0)
        return x, words, out, extras, *sizes, tile, max(next_power_of_2(cut.per_row), slots), *steps

    # A single warp needs no barriers, and is enough as long as it has a lane for each slot.
    choices = [warps] if warps else [1] if width <= 32 * 32 * per_thread else [4, 8]
    for partner_warps in choices:
        block = 32 * partner_warps * per_thread
        if (cut := Chunking.of(width, block)).can_be_partners(multiprocessors()):
            slots = torch.zeros(height * cut.per_row, dtype=torch.int64, device=x.device)
            hold_with_partners[(len(slots),)](
                *arguments(slots, cut, block, 32 * partner_warps),
                num_warps=partner_warps,
                maxnreg=PARTNER_REGISTERS if partner_warps <= 8 else None,
                launch_pdl=can_overlap(),
            )
            return
    cut = Chunking.for_two_passes(width)
    partials = torch.empty(height * cut.per_row, dtype=torch.int64, device=x.device)
    for is_second in (False, True):
        hold_twice[(len(partials),)](
            *arguments(partials, cut, TWICE_BLOCK, 1), is_second, num_warps=warps or TWICE_WARPS
        )
