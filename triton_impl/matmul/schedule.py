"""The tiles that could serve a product, and how they could be dealt to the multiprocessors.

A large tile is the fastest for its size, but a product may have too few of them to fill the GPU,
or so many that the last round is almost empty.
"""

import math
from collections.abc import Iterator

from ..common.device import Card
from .problem import FEW_ROWS, Problem, Schedule
from .tiles import (
    COMPOSITE,
    EIGHTH,
    FOR_POINTERS,
    HALF,
    QUARTER,
    RIM,
    SQUARE,
    TALL,
    THIN,
    WIDE,
    WIDE_THIN,
    Tile,
)

_SMALL_PROGRAMS = 4  # to a multiprocessor, where each is too small to keep it busy
_WELL_FILLED = 0.9
_ENOUGH_FOR_MEMORY = 0.62  # of the multiprocessors can draw all its bandwidth
_LONG_K = 2048  # with less, a split rarely earns its second launch
_STORE_BYTES = 32 * 1024  # of shared memory, through which a tile is stored while the next loads


def _whole_tiles(problem: Problem, tile: Tile, card: Card) -> Schedule:
    clipped, shared, itemsize = problem.clip(tile), card.shared_bytes, problem.itemsize
    if problem.tiles(tile) <= card.multiprocessors or tile.is_composite:
        return Schedule(clipped.within(shared, itemsize))
    if tile in (WIDE, SQUARE, HALF, TALL):
        return Schedule(clipped.within(shared - _STORE_BYTES, itemsize), is_persistent=True)
    # Several small programs share a multiprocessor, and one loads while another stores.
    stages = min(clipped.stages, problem.steps(clipped) + 1)
    return Schedule(clipped._replace(stages=stages).within(shared // 2, itemsize))


def _with_tails(problem: Problem, tile: Tile, card: Card) -> Iterator[Schedule]:
    rounds, left_over = divmod(problem.tiles(tile), card.multiprocessors)
    if not (rounds and left_over and tile in (WIDE, SQUARE)):
        return
    main, room, itemsize = _whole_tiles(problem, tile, card), card.shared_bytes, problem.itemsize
    # A single round of the smaller tile leaves enough shared memory for the tail to run beside it.
    if rounds == 1 and tile == SQUARE:
        main = Schedule(main.tile._replace(stages=min(main.tile.stages, 4)))
        room -= main.tile.stages * main.tile.stage_bytes(itemsize)
    for tail in (SQUARE, HALF, QUARTER, EIGHTH):
        if left_over < left_over * tail.covering(tile.m, tile.n) <= card.multiprocessors:
            yield main._replace(tail=problem.clip(tail).within(room, itemsize))


def _with_rim(problem: Problem, tile: Tile, card: Card) -> Iterator[Schedule]:
    """1800 rows are 14 tiles of 128 and 8 rows over, which need not cost a fifteenth."""
    whole_rows, rim_rows = divmod(problem.m, tile.m)
    tiles = whole_rows * tile.covering(1, problem.n)
    saves_a_round = 0 < tiles < card.multiprocessors < problem.tiles(tile)
    if saves_a_round and problem.batch == 1 and rim_rows <= RIM.m and tile in (WIDE, SQUARE):
        main, rim = problem.clip(tile), RIM.clipped(rim_rows, problem.n, problem.k)
        room = card.shared_bytes, problem.itemsize
        yield Schedule(main.within(*room), rim=rim.within(*room))


def for_tensor_cores(problem: Problem, card: Card) -> Iterator[Schedule]:
    """Each way to feed them through the TMA that is worth an estimate of its time."""
    for tile in (WIDE, SQUARE, HALF, TALL, QUARTER, EIGHTH, *COMPOSITE):
        core = tile.core
        least_m = core.m if core.m < tile.m else tile.m // 2
        least_n = core.n if core.n < tile.n else tile.n // 2
        if tile != EIGHTH and (problem.m <= least_m or problem.n <= least_n):
            continue  # a smaller tile covers as much
        yield (whole := _whole_tiles(problem, tile, card))
        yield from _with_tails(problem, tile, card)
        yield from _with_rim(problem, tile, card)
        if (splits := problem.splits_to_fill(whole.tile, card.multiprocessors)) > 1:
            yield whole._replace(splits=splits)


def _keeps_memory_busy(programs: int, card: Card) -> bool:
    """A last round with few programs takes as long as one that draws all the bandwidth."""
    missing = _ENOUGH_FOR_MEMORY * card.multiprocessors - (programs - 1) % card.multiprocessors
    return missing <= programs / 20  # it loses at most 5%


def for_few_rows(problem: Problem, card: Card) -> Schedule:
    """Every multiprocessor must have loads in flight, so there should be a program for each."""
    tile, wide = problem.clip_closely(THIN), problem.clip_closely(WIDE_THIN)
    is_long = problem.k >= _LONG_K
    if is_long and wide.n > tile.n and _keeps_memory_busy(problem.tiles(wide), card):
        return Schedule(wide.within(card.shared_bytes, problem.itemsize))
    if problem.tiles(tile) > card.multiprocessors:
        return Schedule(tile.within(card.shared_bytes // 2, problem.itemsize))
    if 2 * problem.tiles(tile) <= card.multiprocessors:
        tile = tile._replace(n=min(tile.n, THIN.n // 2))
    tile = tile.within(card.shared_bytes, problem.itemsize)
    return Schedule(tile, problem.splits_to_fill(tile, card.multiprocessors) if is_long else 1)


def is_short(problem: Problem, schedule: Schedule, card: Card) -> bool:
    """Whether it is one round of small tiles, which gains if the next launch overlaps its end.

    The next one fills idle multiprocessors first. If two of its programs fit on one, they would
    share it, and take twice as long.
    """
    tile, itemsize = schedule.tile, problem.itemsize
    uses_wgmma = itemsize == 2 and tile.m >= HALF.m  # otherwise Triton keeps a stage less
    is_alone = uses_wgmma and 2 * tile.stages * tile.stage_bytes(itemsize) > card.shared_bytes
    is_one_round = schedule.splits == 1 and problem.tiles(tile) <= card.multiprocessors
    return is_alone and is_one_round and tile.m * tile.n <= HALF.m * HALF.n


def for_pointers(problem: Problem, card: Card) -> Schedule:
    """The largest tile that gives enough programs, counting those that a split would add."""
    wanted = _SMALL_PROGRAMS * card.multiprocessors
    long_k = _LONG_K // 4 if min(problem.m, problem.n) <= FEW_ROWS else _LONG_K
    for choice in FOR_POINTERS:
        tile = problem.clip(choice).within(card.shared_bytes, problem.itemsize)
        splits = problem.splits_to_fill(tile, wanted) if problem.k >= long_k else 1
        if choice is not FOR_POINTERS[0]:
            is_enough = problem.tiles(tile) * splits >= wanted // 3
        else:  # the largest gains little, so it must fill its rounds well without a split
            rounds = problem.tiles(tile) / card.multiprocessors
            is_enough = tile[:2] == choice[:2] and rounds / math.ceil(rounds) >= _WELL_FILLED
            splits = 1
        if is_enough:
            break
    return Schedule(tile, splits)
