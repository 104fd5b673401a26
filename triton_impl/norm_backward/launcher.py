"""Fits the backward of a norm to the rows and to the GPU."""

from functools import lru_cache
from typing import NamedTuple

import torch

from ..common.device import Card, can_overlap, current_card
from ..common.sizes import Chunking, ceil_div, count_walkers, next_power_of_2, vector_size
from ..rows.tiles import Tile
from .kernels import norm_backward_partials, norm_backward_rows

MAX_ROW_BYTES = 32 * 1024  # of a row that is read once: with its sums, it fills the registers
CHUNK_WIDTH = 4096  # of a wider one
MIN_WARPS = 4
RESIDENT_WARPS = 8  # on a multiprocessor, if each thread may have 255 registers
STAGES = 3
MAX_THIN_WIDTH = 96  # a narrower row that is no whole number of vectors is given no edges
THIN_ELEMENTS = 2048  # in a tile of such rows
ADDING_TILE = 256, 16  # rows and columns of partial sums
_SPARE_SHARED_BYTES = 16 * 1024  # for the reductions


class Walk(NamedTuple):
    cut: Chunking
    tile: Tile
    warps: int
    stages: int
    groups: int  # of programs, with one for each chunk in each


def switch_widths(itemsize: int) -> tuple[int, ...]:
    return MAX_THIN_WIDTH, MAX_ROW_BYTES // itemsize


def _count_lanes(vectors: int) -> int:
    """A lane takes up to four of a row's vectors, which it can hold as float32.

    It takes six if two programs then fit on a multiprocessor, where one can work while the other
    reduces, and up to eight of the widest rows.
    """
    if vectors > 4 * 32 * MIN_WARPS:
        return 32 * (MIN_WARPS if vectors <= 6 * 32 * MIN_WARPS else RESIDENT_WARPS)
    return next_power_of_2(max(ceil_div(vectors, 4), min(vectors, 4)))


@lru_cache(maxsize=1024)
def choose_walk(
    rows: int, width: int, itemsize: int, tensors: int, card: Card, warps: int | None
) -> Walk:
    is_whole = width * itemsize <= MAX_ROW_BYTES
    cut = Chunking(1, width) if is_whole else Chunking.of(width, CHUNK_WIDTH)
    vector = vector_size(itemsize)
    if width <= MAX_THIN_WIDTH and width % vector:
        tile = Tile(THIN_ELEMENTS // (block := next_power_of_2(max(width, 32))), block, 1, 1, False)
        most_groups = 2 * RESIDENT_WARPS // MIN_WARPS * card.multiprocessors
        groups = count_walkers(rows, width, itemsize, tile.rows, most_groups)
        return Walk(cut, tile, warps or MIN_WARPS, 1, groups)

    ragged, vectors = width % vector != 0, cut.width // vector
    lanes = max(_count_lanes(vectors), 32 * ragged)
    # Ragged rows are cut differently from their neighbours, so they cannot share a tile.
    warps = warps or max(lanes // 32, 1 if ragged else MIN_WARPS)
    height = 1 if ragged else max(32 * warps // lanes, 1)
    tile = Tile(height, lanes * vector, ceil_div(vectors, lanes), vector, ragged)

    resident = max(RESIDENT_WARPS // warps, 1)
    stage_bytes = tensors * tile.rows * tile.block * tile.strips * itemsize
    stages = min(STAGES, 1 + (card.shared_bytes - _SPARE_SHARED_BYTES) // resident // stage_bytes)
    most_groups = max(resident * card.multiprocessors // cut.per_row, 1)
    return Walk(cut, tile, warps, stages, count_walkers(rows, width, itemsize, height, most_groups))


def _add_up(*pairs: tuple[torch.Tensor, torch.Tensor]) -> None:
    """Adds up the rows of one or two tensors of partial sums, each into its result."""
    count, width = pairs[0][0].shape
    norm_backward_partials[ceil_div(width, ADDING_TILE[1]), len(pairs)](
        *pairs[0], *pairs[-1], count, width, *ADDING_TILE, launch_pdl=can_overlap()
    )


def launch(
    inputs: tuple[torch.Tensor, torch.Tensor, torch.Tensor, torch.Tensor | None],
    gradients: tuple[torch.Tensor | None, torch.Tensor | None, torch.Tensor | None],
    eps: float,
    is_centred: bool,
    warps: int | None,
) -> None:
    """`inputs` are x, weight, d_out and the residual. `gradients` are d_x, d_weight and d_bias."""
    (x, _, d_out, residual), (d_x, *shared) = inputs, gradients
    (rows, width), tensors = x.shape, 2 if residual is None else 3
    cut, tile, warps, stages, groups = choose_walk(
        rows, width, x.element_size(), tensors, current_card(), warps
    )
    gaps = [0 if each is None else each.stride(0) - width for each in (x, d_out, residual)]
    gap_unit = 1 if any(gap % tile.vector for gap in gaps) else tile.vector
    wanted = [int(each is not None) for each in gradients]
    sizes = *(gap // gap_unit for gap in gaps), rows, width, cut.width, cut.per_row, 1 / width
    constants = is_centred, gap_unit, tile, stages
    known: list[torch.Tensor | None] = [None, None]  # each row's total, and its moments

    def walk(*outputs: torch.Tensor | None) -> None:
        norm_backward_rows[(groups * cut.per_row,)](
            *(*inputs, *outputs, *known, *wanted, *sizes, eps, *constants),
            num_warps=warps,
            launch_pdl=can_overlap(),
        )

    def scratch(*shape: int) -> torch.Tensor:
        return x.new_empty(shape, dtype=torch.float32)

    if cut.per_row > 1:  # each round of a row's sums then takes a pass of its own
        for number, count in ((0, 1), (1, 4)) if is_centred else ((1, 2),):
            posted, totals = scratch(cut.per_row, rows * count), scratch(rows * count)
            walk(None, None, None, *((None, posted) if number else (posted, None)))
            _add_up((posted, totals))
            known[number] = totals

    sums = [scratch(0 if each is None else groups, width) for each in shared]
    walk(x.new_empty(0) if d_x is None else d_x, *sums, None, None)
    if pairs := [(a, b) for a, b in zip(sums, shared, strict=True) if b is not None]:
        _add_up(*pairs)
