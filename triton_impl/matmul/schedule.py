"""Chooses the tuned kernel's tile, and how its tiles are dealt to the multiprocessors.

The largest tile is the fastest for its size, but a product may have too few of them to fill the
GPU, or so many that the last round is almost empty. Each way out is given an estimated time.
"""

import math
from collections.abc import Iterator
from typing import NamedTuple

from ..common.device import Card
from ..common.sizes import ceil_div
from .tiles import EIGHTH, FOR_FMA, FOR_POINTERS, HALF, QUARTER, SQUARE, THIN, WIDE, Tile

_MAX_SPLITS = 128

# Nanoseconds on an H200. Only their proportions matter.
_PER_64_OF_K = {WIDE: 640, SQUARE: 335, HALF: 195, QUARTER: 135, EIGHTH: 110}
_PER_LINE, _PER_SPLIT_LINE = 1.2, 2.1  # for the TMA to load 64 values, on whole sectors or not
_PER_RESULT = 0.03  # to store a tile
_SECOND_LAUNCH = 1500
_BESIDE = 0.6  # of its own time, is what small tiles add when they run beside the main launch
_PER_PARTIAL_SUM = 0.0012  # to write it and read it again, with the whole GPU at work
_PER_INPUT_BYTE = 0.00025  # from memory, likewise

_FEW_ROWS = 32  # then memory sets the time, whatever the tile
_SMALL_PROGRAMS = 4  # to a multiprocessor, where each is too small to keep it busy
_WELL_FILLED = 0.9
_LEAST_SPLIT_STEPS = 2
_LONG_K = 2048  # with less, a split rarely earns its second launch
_STORE_BYTES = 32 * 1024  # of shared memory, through which a tile is stored while the next loads


class Problem(NamedTuple):
    batch: int
    m: int
    n: int
    k: int
    itemsize: int
    splits_sectors: tuple[bool, bool] = (False, False)  # whether the lines of a, and of b, do

    def tiles(self, tile: Tile) -> int:
        return self.batch * tile.covering(self.m, self.n)

    def clip(self, tile: Tile) -> Tile:
        return tile.clipped(self.m, self.n, self.k)

    def splits_to_fill(self, tile: Tile, programs: int) -> int:
        """How many parts of K give at most that many programs, and none an empty part."""
        steps = max(ceil_div(self.k, tile.k), 1)
        wanted = min(programs // self.tiles(tile), steps // _LEAST_SPLIT_STEPS, _MAX_SPLITS)
        return ceil_div(steps, ceil_div(steps, max(wanted, 1)))


class Schedule(NamedTuple):
    tile: Tile
    splits: int = 1  # of K, each with programs of its own
    is_persistent: bool = False  # a program for each multiprocessor, which takes many tiles
    tail: Tile | None = None  # a second launch cuts the tiles of the last round into these


def _time(problem: Problem, tile: Tile, splits: int = 1) -> float:
    step: float = _PER_64_OF_K[tile]
    if any(problem.splits_sectors):
        of_a, of_b = (_PER_SPLIT_LINE if each else _PER_LINE for each in problem.splits_sectors)
        step = max(step, tile.m * of_a + tile.n * of_b)
    return step * (problem.k // splits) / 64 + _PER_RESULT * tile.m * tile.n


def _whole_tiles(problem: Problem, tile: Tile, card: Card) -> Schedule:
    clipped, shared, itemsize = problem.clip(tile), card.shared_bytes, problem.itemsize
    if problem.tiles(tile) <= card.multiprocessors:
        return Schedule(clipped.within(shared, itemsize))
    if tile in (WIDE, SQUARE, HALF):
        return Schedule(clipped.within(shared - _STORE_BYTES, itemsize), is_persistent=True)
    # Several small programs share a multiprocessor, and one loads while another stores.
    stages = min(clipped.stages, ceil_div(problem.k, clipped.k) + 1)
    return Schedule(clipped._replace(stages=stages).within(shared // 2, itemsize))


def _with_tails(problem: Problem, tile: Tile, card: Card) -> Iterator[tuple[float, Schedule]]:
    rounds, left_over = divmod(problem.tiles(tile), card.multiprocessors)
    if not (rounds and left_over and tile in (WIDE, SQUARE)):
        return
    main, room, itemsize = _whole_tiles(problem, tile, card), card.shared_bytes, problem.itemsize
    # A single round of the smaller tile leaves enough shared memory for the tail to run beside it.
    is_beside = rounds == 1 and tile == SQUARE
    if is_beside:
        main = Schedule(main.tile._replace(stages=min(main.tile.stages, 4)))
        room -= main.tile.stages * main.tile.stage_bytes(itemsize)
    for tail in (SQUARE, HALF, QUARTER, EIGHTH):
        if left_over < left_over * tail.covering(tile.m, tile.n) <= card.multiprocessors:
            own = _time(problem, tail)
            share = _BESIDE if tail in (QUARTER, EIGHTH) else 1
            extra = share * own if is_beside else own + _SECOND_LAUNCH
            schedule = main._replace(tail=problem.clip(tail).within(room, itemsize))
            yield rounds * _time(problem, tile) + extra, schedule


def estimates(problem: Problem, card: Card) -> Iterator[tuple[float, Schedule]]:
    """Each way to feed the tensor cores through the TMA, with its time."""
    batch, m, n, k, itemsize, _ = problem
    reading = _PER_INPUT_BYTE * batch * (m + n) * k * itemsize
    for tile in _PER_64_OF_K:
        if tile != EIGHTH and (2 * m <= tile.m or 2 * n <= tile.n):
            continue
        whole = _whole_tiles(problem, tile, card)
        rounds = ceil_div(problem.tiles(tile), card.multiprocessors)
        yield max(rounds * _time(problem, tile), reading), whole
        yield from _with_tails(problem, tile, card)
        if (splits := problem.splits_to_fill(whole.tile, card.multiprocessors)) > 1:
            summing = _SECOND_LAUNCH + _PER_PARTIAL_SUM * splits * batch * m * n
            yield (
                max(_time(problem, tile, splits), reading) + summing,
                whole._replace(splits=splits),
            )


def _for_few_rows(problem: Problem, card: Card) -> Schedule:
    """Every multiprocessor must have loads in flight, so there should be a program for each."""
    tile = problem.clip(THIN)
    if problem.tiles(tile) > card.multiprocessors:
        return Schedule(tile.within(card.shared_bytes // 2, problem.itemsize))
    if 2 * problem.tiles(tile) <= card.multiprocessors:
        tile = problem.clip(tile._replace(n=tile.n // 2))
    tile = tile.within(card.shared_bytes, problem.itemsize)
    is_long = problem.k >= _LONG_K
    return Schedule(tile, problem.splits_to_fill(tile, card.multiprocessors) if is_long else 1)


def by_count(problem: Problem, card: Card, choices: tuple[Tile, ...]) -> Schedule:
    """The largest tile that gives enough programs, counting those that a split would add."""
    wanted = _SMALL_PROGRAMS * card.multiprocessors
    long_k = _LONG_K // 4 if min(problem.m, problem.n) <= _FEW_ROWS else _LONG_K
    for choice in choices:
        tile = problem.clip(choice).within(card.shared_bytes, problem.itemsize)
        splits = problem.splits_to_fill(tile, wanted) if problem.k >= long_k else 1
        if choice is not choices[0]:
            is_enough = problem.tiles(tile) * splits >= wanted // 3
        else:  # the largest gains little, so it must fill its rounds well without a split
            rounds = problem.tiles(tile) / card.multiprocessors
            is_enough = tile[:2] == choice[:2] and rounds / math.ceil(rounds) >= _WELL_FILLED
            splits = 1
        if is_enough:
            break
    return Schedule(tile, splits)


def choose(problem: Problem, card: Card, by_tma: bool) -> Schedule:
    # Triton leaves the tensor cores of sm_75 unused.
    if problem.itemsize == 4 or card.capability < 80:
        return by_count(problem, card, FOR_FMA)
    if not by_tma:
        return by_count(problem, card, FOR_POINTERS)
    if problem.m <= _FEW_ROWS:
        return _for_few_rows(problem, card)
    return min(estimates(problem, card), key=lambda each: each[0])[1]
