"""The tuned launcher, which puts the ladder's kernels together for each class of product."""

import torch

from ..common.bound_kernel import BoundKernel
from ..common.device import Card, can_overlap, current_card
from .by_tma import by_tma
from .matrices import Matrices
from .multiples import common_unit
from .operands import Reading, choose_reading
from .problem import Problem
from .repack import Copy, repacker
from .split import Launch, matmul_pointers, summing
from .vector import by_vector


def _by_pointers(reading: Reading, problem: Problem) -> Launch:
    (a, b, _, schedule, _), (batch, m, n, k, itemsize, _) = reading, problem
    tile = schedule.tile
    adjacent = [n, k, m] if a.is_column_major else [n, k]
    unit = common_unit(adjacent, (*a.strides, *b.strides), itemsize)
    part_k = problem.steps(tile, schedule.splits) * tile.k
    return BoundKernel(
        matmul_pointers,
        schedule.splits * problem.tiles(tile),
        *(a.strides, b.strides, m, n, k, batch, part_k, a.is_column_major, unit, *tile.sides),
        num_warps=tile.warps,
        num_stages=tile.stages,
        launch_pdl=can_overlap(),
    )


def _by_tiles(a: Matrices, b: Matrices, problem: Problem, card: Card) -> Launch:
    reading = choose_reading(a, b, problem, card)
    repack = repacker(a, b, reading.a, reading.b)
    if reading.by_tma:
        left, right = (
            x if x == given else x.with_padding() for x, given in ((reading.a, a), (reading.b, b))
        )
        launch = by_tma(reading._replace(a=left, b=right), problem, card)
    else:
        launch = _by_pointers(reading, problem)
    multiply = summing(launch, reading.schedule.splits, problem.results)
    return lambda a, b, out: multiply(*repack(a, b), out)


def _as_its_transpose(left: Matrices, right: Matrices, card: Card) -> Launch:
    """Multiplies the operands' transposes in the other order, and turns the result round."""
    batch, m, n, itemsize = left.batch, left.rows, right.columns, left.itemsize
    multiply = _choose_launch(right.transposed(), left.transposed(), card)
    if m == 1:
        return lambda a, b, out: multiply(b, a, out)
    turn = Copy.between(
        Matrices.row_major(batch, n, m, m, itemsize).transposed(),
        Matrices.row_major(batch, m, n, n, itemsize),
    ).bind()

    def both(a: torch.Tensor, b: torch.Tensor, out: torch.Tensor) -> None:
        turned = torch.empty_like(out)
        multiply(b, a, turned)
        turn(turned, out)

    return both


def _choose_launch(left: Matrices, right: Matrices, card: Card) -> Launch:
    problem = Problem(left.batch, left.rows, right.columns, left.columns, left.itemsize)
    _, m, n, k, itemsize, _ = problem
    matrix = right if m < n else left
    if min(m, n) == 1 and k > 0 and (itemsize == 4 or not matrix.is_aligned()):
        return (_as_its_transpose if m < n else by_vector)(left, right, card)
    # A column-major b in float32 needs a copy. In the transpose, the result and a row-major a do.
    copied_instead = m * n + (0 if left.is_column_major else m * k)
    if itemsize == 4 and right.is_column_major and 2 * copied_instead <= k * n:
        return _as_its_transpose(left, right, card)
    return _by_tiles(left, right, problem, card)


class Tuned:
    """Decides everything once, for inputs that are laid out like these."""

    def __init__(self, a: torch.Tensor, b: torch.Tensor) -> None:
        self._launch = _choose_launch(Matrices.of(a), Matrices.of(b), current_card())

    def __call__(self, a: torch.Tensor, b: torch.Tensor, out: torch.Tensor) -> None:
        self._launch(a, b, out)
