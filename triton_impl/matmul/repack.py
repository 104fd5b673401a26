"""Copies an operand to scratch memory in which it can be read faster.

A row of 50257 halves starts at any multiple of 2 bytes, so it must be loaded an element at a time.
A product loads each element many times, and the copy only once.
"""

from collections.abc import Callable
from typing import NamedTuple, Self

import torch
import triton
import triton.language as tl

from ..common.bound_kernel import BoundKernel
from ..common.dependent_launch import await_previous_kernel
from ..common.device import can_overlap
from ..common.sizes import ceil_div, next_power_of_2
from .matrices import Matrices
from .multiples import as_multiple, as_multiples, common_unit
from .plain import count_tiles, tile_indices

Repacker = Callable[[torch.Tensor, torch.Tensor], tuple[torch.Tensor, torch.Tensor]]

_TILE_ELEMENTS = 4096
_WIDEST_TILE, _WIDEST_TURNED_TILE = 256, 64


@triton.jit
def copy_tile(x_ptr, packed_ptr, tile, layout, SHAPE: tl.constexpr):
    """`Copy` says what `layout` and `SHAPE` hold."""
    UNIT: tl.constexpr = SHAPE[0]
    BLOCK_M: tl.constexpr = SHAPE[1]
    BLOCK_N: tl.constexpr = SHAPE[2]
    strides, n = as_multiples(layout[:3], UNIT), as_multiple(layout[4], UNIT)
    m, pitch = layout[3], layout[5]
    tiles_m, tiles_n = count_tiles(m, BLOCK_M), count_tiles(pitch, BLOCK_N)
    batch = (tile // (tiles_m * tiles_n)).to(tl.int64)
    rows = tile_indices(tile // tiles_n % tiles_m, BLOCK_M)[:, None]
    columns = tile_indices(tile % tiles_n, BLOCK_N)
    offsets = batch * strides[0] + rows * strides[1] + columns * strides[2]
    await_previous_kernel()
    x = tl.load(x_ptr + offsets, mask=(rows < m) & (columns < n), other=0.0)
    # The padding is written too, so that every store can be 16 bytes wide.
    offsets = (batch * m + rows) * pitch + columns
    tl.store(packed_ptr + offsets, x, mask=(rows < m) & (columns < pitch))


@triton.jit
def matmul_repack(x_ptr, packed_ptr, layout, SHAPE: tl.constexpr):
    copy_tile(x_ptr, packed_ptr, tl.program_id(0), layout, SHAPE)


@triton.jit(do_not_specialize=["a_tiles"])
def matmul_repack_both(
    a_ptr,
    packed_a_ptr,
    b_ptr,
    packed_b_ptr,
    a_layout,
    b_layout,
    a_tiles,
    A_SHAPE: tl.constexpr,
    B_SHAPE: tl.constexpr,
):
    """A second launch would take about as long as a copy of 4 MB."""
    if tl.program_id(0) < a_tiles:
        copy_tile(a_ptr, packed_a_ptr, tl.program_id(0), a_layout, A_SHAPE)
    else:
        copy_tile(b_ptr, packed_b_ptr, tl.program_id(0) - a_tiles, b_layout, B_SHAPE)


class Copy(NamedTuple):
    tiles: int
    layout: tuple[int, ...]  # the source's three strides, m, n and the target's pitch
    shape: tuple[int, ...]  # UNIT, BLOCK_M and BLOCK_N
    elements: int  # of the target

    @classmethod
    def between(cls, source: Matrices, target: Matrices) -> Self:
        if target.is_column_major:
            source, target = source.transposed(), target.transposed()
        batch, m, n, pitch = target.batch, target.rows, target.columns, target.row_stride
        widest = _WIDEST_TURNED_TILE if source.is_column_major else _WIDEST_TILE
        block_n = min(next_power_of_2(pitch), widest)
        block_m = _TILE_ELEMENTS // block_n
        unit = common_unit([n], source.strides, source.itemsize)
        tiles = batch * ceil_div(m, block_m) * ceil_div(pitch, block_n)
        layout = *source.strides, m, n, pitch
        return cls(tiles, layout, (unit, block_m, block_n), batch * m * pitch)

    def bind(self) -> BoundKernel:
        """It takes a tensor of each layout."""
        return BoundKernel(
            matmul_repack, self.tiles, self.layout, self.shape, launch_pdl=can_overlap()
        )


def _repacking_one(source: Matrices, target: Matrices) -> Callable[[torch.Tensor], torch.Tensor]:
    if source == target:
        return lambda x: x
    copy = Copy.between(source, target)
    launch = copy.bind()

    def repack(x: torch.Tensor) -> torch.Tensor:
        launch(x, packed := x.new_empty(copy.elements))
        return packed

    return repack


def repacker(a: Matrices, b: Matrices, left: Matrices, right: Matrices) -> Repacker:
    """Takes tensors that lie like a and b, and gives ones that lie like left and right."""
    if a == left or b == right:
        of_a, of_b = _repacking_one(a, left), _repacking_one(b, right)
        return lambda x, y: (of_a(x), of_b(y))
    first, second = Copy.between(a, left), Copy.between(b, right)
    copy = BoundKernel(
        matmul_repack_both,
        first.tiles + second.tiles,
        *(first.layout, second.layout, first.tiles, first.shape, second.shape),
        launch_pdl=can_overlap(),
    )

    def repack(x: torch.Tensor, y: torch.Tensor) -> tuple[torch.Tensor, torch.Tensor]:
        packed_x, packed_y = x.new_empty(first.elements), y.new_empty(second.elements)
        copy(x, packed_x, y, packed_y)
        return packed_x, packed_y

    return repack
