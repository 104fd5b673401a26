"""The tuned launcher, which puts the ladder's kernels together for each class of product."""

import torch

from ..common.bound_kernel import BoundKernel
from ..common.device import Card, can_overlap, current_card
from ..common.sizes import ceil_div
from .matrices import Matrices
from .multiples import common_unit
from .operands import Reading, choose_reading
from .persistent import matmul_persistent, matmul_tail
from .repack import copier, repacker
from .schedule import Problem
from .split import Launch, matmul_pointers, summing
from .tiles import Tile
from .tma import describer
from .vector import by_vector

# Columns that are stored at once. A wide tile would take a stage's shared memory, and a row that
# is stored an element at a time takes registers for each address.
_ALIGNED_STORE, _UNALIGNED_STORE = 128, 32
_FEW_ROWS = 32


def _by_pointers(reading: Reading, problem: Problem) -> Launch:
    (a, b, _, schedule), (batch, m, n, k, itemsize, _) = reading, problem
    tile = schedule.tile
    adjacent = [n, k, m] if a.is_column_major else [n, k]
    unit = common_unit(adjacent, (*a.strides, *b.strides), itemsize)
    part_k = ceil_div(k, tile.k * schedule.splits) * tile.k
    return BoundKernel(
        matmul_pointers,
        schedule.splits * problem.tiles(tile),
        *(a.strides, b.strides, m, n, k, batch, part_k, a.is_column_major, unit, *tile.sides),
        num_warps=tile.warps,
        num_stages=tile.stages,
        launch_pdl=can_overlap(),
    )


def _by_tma(reading: Reading, problem: Problem, card: Card) -> Launch:
    (left, right, _, schedule), (batch, m, n, k, itemsize, _) = reading, problem
    main, splits, is_persistent, tail = schedule
    result = Matrices.row_major(batch, m, n, n, itemsize)
    # With nothing left to overlap, pointers are as fast, if Triton sees that rows are aligned.
    stores_by_tma = splits == 1 and result.is_aligned() and (is_persistent or n % 16 != 0)
    store_n = _ALIGNED_STORE if stores_by_tma or n % 16 == 0 else _UNALIGNED_STORE

    def bind(kernel: object, tile: Tile, programs: int, tiles: int, *settings: int) -> Launch:
        launch = BoundKernel(
            kernel,
            programs,
            *(m, n, batch, ceil_div(k, tile.k * splits), tiles),
            *(left.is_column_major, right.is_column_major, *tile.sides, store_n, *settings),
            num_warps=tile.warps,
            num_stages=tile.stages,
            launch_pdl=can_overlap(),
        )
        of_a, of_b = describer(left, tile.m, tile.k), describer(right, tile.k, tile.n)
        of_out = describer(result, tile.m, min(tile.n, store_n))
        return lambda a, b, out: launch(of_a(a), of_b(b), of_out(out) if stores_by_tma else out)

    tiles = splits * problem.tiles(main)
    left_over = tiles % card.multiprocessors if tail else 0
    tiles -= left_over
    programs = min(tiles, card.multiprocessors) if is_persistent else tiles
    first = bind(matmul_persistent, main, programs, tiles, is_persistent, tail is not None)
    if tail is None:
        return first
    second = bind(
        matmul_tail, tail, left_over * tail.covering(main.m, main.n), tiles, main.m, main.n
    )

    def both(a: torch.Tensor, b: torch.Tensor, out: torch.Tensor) -> None:
        first(a, b, out)
        second(a, b, out)

    return both


def _by_tiles(left: Matrices, right: Matrices, problem: Problem, card: Card) -> Launch:
    reading = choose_reading(left, right, problem, card)
    repack_a = repacker(left, reading.a)
    repack_b = repacker(right, reading.b, is_second=reading.a != left)
    multiply = summing(
        _by_tma(reading, problem, card) if reading.by_tma else _by_pointers(reading, problem),
        reading.schedule.splits,
        problem.batch * problem.m * problem.n,
    )
    return lambda a, b, out: multiply(repack_a(a), repack_b(b), out)


def _as_its_transpose(left: Matrices, right: Matrices, card: Card) -> Launch:
    """Multiplies the operands' transposes in the other order, and turns the result round."""
    batch, m, n, itemsize = left.batch, left.rows, right.columns, left.itemsize
    multiply = _choose_launch(right.transposed(), left.transposed(), card)
    if m == 1:
        return lambda a, b, out: multiply(b, a, out)
    turn = copier(
        Matrices.row_major(batch, n, m, m, itemsize).transposed(),
        Matrices.row_major(batch, m, n, n, itemsize),
    )

    def both(a: torch.Tensor, b: torch.Tensor, out: torch.Tensor) -> None:
        turned = torch.empty_like(out)
        multiply(b, a, turned)
        turn(turned, out)

    return both


def _choose_launch(left: Matrices, right: Matrices, card: Card) -> Launch:
    problem = Problem(left.batch, left.rows, right.columns, left.columns, left.itemsize)
    _, m, n, k, itemsize, _ = problem
    matrix = right if m < n else left
    wants_vector_kernel = min(m, n) == 1 and k > 0 and (itemsize == 4 or not matrix.is_aligned())
    # A column-major b in float32 would need a copy, which takes longer than a few rows' product.
    spares_a_copy = itemsize == 4 and right.is_column_major and m <= _FEW_ROWS < n
    if m < n and (wants_vector_kernel or spares_a_copy):
        return _as_its_transpose(left, right, card)
    if wants_vector_kernel:
        return by_vector(left, right, card)
    return _by_tiles(left, right, problem, card)


class Tuned:
    """Decides everything once, for inputs that are laid out like these."""

    def __init__(self, a: torch.Tensor, b: torch.Tensor) -> None:
        self._launch = _choose_launch(Matrices.of(a), Matrices.of(b), current_card())

    def __call__(self, a: torch.Tensor, b: torch.Tensor, out: torch.Tensor) -> None:
        self._launch(a, b, out)
