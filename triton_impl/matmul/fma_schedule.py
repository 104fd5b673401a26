"""The schedule for fma instructions, which serve float32, and every dtype on sm_75.

Several programs share a multiprocessor and its arithmetic. So the time depends on how many the
busiest one gets, and small tiles or a split of K even that out. The constants are nanoseconds,
fitted to timings of random shapes on an H200.
"""

from collections.abc import Iterator

from ..common.device import Card
from ..common.sizes import ceil_div, overlapped, round_up
from .problem import FEW_ROWS, Problem, Schedule
from .tiles import LARGE_FMA, MEDIUM_FMA, SMALL_FMA, THIN_FMA, Tile

# For each term, and for storing each result.
_COSTS = {
    LARGE_FMA: (0.00555, 0.19),
    MEDIUM_FMA: (0.0057, 0.07),
    SMALL_FMA: (0.007, 0.07),
    THIN_FMA: (0.0057, 0.07),
}
_SCHEDULERS = 4  # of a multiprocessor, each with its own warps
_LEAST_WARPS = 5.2  # fewer take as long, since each waits for its own instructions
_SHORTEST_STEP = 350  # which is half the wait for memory, with two loads under way
_SUMMING_LAUNCH, _PER_PARTIAL_SUM = 1410, 0.001


def _estimated(problem: Problem, choice: Tile, card: Card) -> Iterator[tuple[float, Schedule]]:
    tile = problem.clip_closely(choice).within(card.shared_bytes, problem.itemsize)
    per_term, per_result = _COSTS[choice]
    for wanted_warps in 0, 8, 16, 32:  # on a multiprocessor
        splits = problem.splits_to_fill(tile, card.multiprocessors * wanted_warps // tile.warps)
        programs = ceil_div(splits * problem.tiles(tile), card.multiprocessors)
        warps = overlapped(round_up(programs * tile.warps, _SCHEDULERS), _LEAST_WARPS)
        steps = problem.steps(tile, splits)
        per_warp = tile.m * tile.n / tile.warps * (per_term * steps * tile.k + per_result)
        summing = _SUMMING_LAUNCH + _PER_PARTIAL_SUM * splits * problem.results if splits > 1 else 0
        yield max(warps * per_warp, steps * _SHORTEST_STEP) + summing, Schedule(tile, splits)


def for_fma(problem: Problem, card: Card) -> Schedule:
    is_thin = min(problem.m, problem.n) <= FEW_ROWS
    choices = (THIN_FMA,) if is_thin else (LARGE_FMA, MEDIUM_FMA, SMALL_FMA)
    timed = (each for choice in choices for each in _estimated(problem, choice, card))
    return min(timed, key=lambda each: each[0])[1]
