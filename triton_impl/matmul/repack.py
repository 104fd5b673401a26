"""Copies an operand to scratch memory in which it can be read faster.

A row of 50257 halves starts at any multiple of 2 bytes, so it must be loaded an element at a time.
A product loads each element many times, and the copy only once.
"""

from collections.abc import Callable

import torch
import triton
import triton.language as tl

from ..common.bound_kernel import BoundKernel
from ..common.dependent_launch import await_previous_kernel, let_next_kernel_start
from ..common.device import can_overlap
from ..common.sizes import ceil_div, next_power_of_2
from .matrices import Matrices
from .multiples import as_multiple, as_multiples, common_unit
from .plain import count_tiles, tile_indices

_TILE_ELEMENTS = 4096
_WIDEST_TILE, _WIDEST_TURNED_TILE = 256, 64


@triton.jit
def matmul_repack(
    x_ptr,
    packed_ptr,
    strides,
    m,
    n,
    pitch,
    IS_SECOND: tl.constexpr,
    UNIT: tl.constexpr,
    BLOCK_M: tl.constexpr,
    BLOCK_N: tl.constexpr,
):
    strides, n = as_multiples(strides, UNIT), as_multiple(n, UNIT)
    tiles_m, tiles_n = count_tiles(m, BLOCK_M), count_tiles(pitch, BLOCK_N)
    tile = tl.program_id(0)
    batch = (tile // (tiles_m * tiles_n)).to(tl.int64)
    rows = tile_indices(tile // tiles_n % tiles_m, BLOCK_M)[:, None]
    columns = tile_indices(tile % tiles_n, BLOCK_N)
    offsets = batch * strides[0] + rows * strides[1] + columns * strides[2]
    if not IS_SECOND:
        await_previous_kernel()
    let_next_kernel_start()
    x = tl.load(x_ptr + offsets, mask=(rows < m) & (columns < n), other=0.0)
    # The padding is written too, so that every store can be 16 bytes wide.
    offsets = (batch * m + rows) * pitch + columns
    tl.store(packed_ptr + offsets, x, mask=(rows < m) & (columns < pitch))
    if IS_SECOND:  # it ran beside the other operand's copy, and the product must wait for both
        await_previous_kernel()


def copier(source: Matrices, target: Matrices, is_second: bool = False) -> BoundKernel:
    """Takes a tensor of each layout. The target's must be row-major."""
    batch, m, n, pitch = target.batch, target.rows, target.columns, target.row_stride
    widest = _WIDEST_TURNED_TILE if source.is_column_major else _WIDEST_TILE
    block_n = min(next_power_of_2(pitch), widest)
    block_m = _TILE_ELEMENTS // block_n
    unit = common_unit([n], source.strides, source.itemsize)
    return BoundKernel(
        matmul_repack,
        batch * ceil_div(m, block_m) * ceil_div(pitch, block_n),
        *(source.strides, m, n, pitch, is_second, unit, block_m, block_n),
        launch_pdl=can_overlap(),
    )


def repacker(
    source: Matrices, target: Matrices, is_second: bool = False
) -> Callable[[torch.Tensor], torch.Tensor]:
    """Gives a tensor that lies like the target, which may be the one that it is given."""
    if source == target:
        return lambda x: x
    if target.is_column_major:
        source, target = source.transposed(), target.transposed()
    copy = copier(source, target, is_second)

    def repack(x: torch.Tensor) -> torch.Tensor:
        packed = x.new_empty(target.batch, target.rows, target.row_stride)
        copy(x, packed)
        return packed

    return repack
