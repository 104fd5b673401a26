"""Estimates how long a schedule takes on the tensor cores, so that the least can be chosen.

The constants are nanoseconds, fitted by least squares to timings of random shapes on an H200.
"""

from ..common.device import Card
from ..common.sizes import ceil_div, overlapped
from .problem import Problem, Schedule
from .tiles import QUARTER, Tile

_PER_64_OF_K = {
    (128, 384): 908,
    (128, 320): 770,
    (128, 256): 603,
    (128, 192): 473,
    (192, 128): 460,
    (128, 128): 306,
    (64, 192): 281,
    (128, 64): 215,
    (64, 128): 172,
    (64, 64): 121,
}
_SHORTEST_STEP = 90  # of any smaller tile
_PER_LINE = {128: 0.85, 64: 1.07, 32: 1.19, 16: 2.04}  # for the TMA to load, by its alignment
_GAIN_WHEN_IDLE = 0.25  # the fewer multiprocessors are at work, the faster each runs
_PER_RESULT = 0.065  # to store a tile
_NEXT_PROGRAM = 1990  # to take the place of one that has finished
_TAIL_LAUNCH = 1410
_BESIDE = 0.83  # of its own time, is what a tail of small tiles adds beside the main launch
_SUMMING_LAUNCH, _PER_PARTIAL_SUM = 865, 0.0014
_COPYING_LAUNCH, _PER_COPIED_BYTE = 1120, 0.0005
_PER_INPUT_BYTE = 0.00025


def _of_tile(problem: Problem, tile: Tile, splits: int = 1, busy: float = 1) -> float:
    of_a, of_b = (_PER_LINE[alignment] for alignment in problem.alignments)
    multiplying = _PER_64_OF_K.get((tile.m, tile.n), _SHORTEST_STEP)
    step = overlapped(multiplying, tile.m * of_a + tile.n * of_b)
    step *= 1 - _GAIN_WHEN_IDLE * (1 - busy)
    return step * problem.steps(tile, splits) * tile.k / 64 + _PER_RESULT * tile.m * tile.n


def of_copying(size: int) -> float:
    return _COPYING_LAUNCH + _PER_COPIED_BYTE * size if size else 0


def of_product(problem: Problem, schedule: Schedule, input_bytes: int, card: Card) -> float:
    tile, splits, is_persistent, tail, rim = schedule
    tiles = splits * problem.without_rim(schedule).tiles(tile)
    rounds = tiles // card.multiprocessors if tail else ceil_div(tiles, card.multiprocessors)
    busy = min(tiles / (rounds * card.multiprocessors), 1)
    time = rounds * _of_tile(problem, tile, splits, busy)
    if tile.is_composite:
        time += (rounds - 1) * _NEXT_PROGRAM
    elif tail and is_persistent:
        time += _of_tile(problem, tail) + _TAIL_LAUNCH
    elif tail:
        time += _of_tile(problem, tail) * (_BESIDE if tail.n <= QUARTER.n else 1)
    elif rim:
        turns = ceil_div(rim.covering(1, problem.n), card.multiprocessors - tiles)
        time = max(time, turns * (_of_tile(problem, rim) + _NEXT_PROGRAM))
    summing = _SUMMING_LAUNCH + _PER_PARTIAL_SUM * splits * problem.results if splits > 1 else 0
    return overlapped(time, _PER_INPUT_BYTE * input_bytes) + summing
