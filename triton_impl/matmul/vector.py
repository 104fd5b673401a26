"""A matrix times one vector, where the TMA and the tensor cores cannot serve.

`tl.dot` would pad the vector to 16 of them, and pass the matrix through shared memory. Here each
element goes straight from its load into a sum.
"""

import triton
import triton.language as tl

from ..common.bound_kernel import BoundKernel
from ..common.dependent_launch import await_previous_kernel
from ..common.device import Card, can_overlap
from .matrices import Matrices
from .multiples import as_multiple, as_multiples, common_unit
from .plain import count_tiles, tile_indices
from .problem import Problem
from .split import Launch, summing
from .tiles import Tile

# Each is long along the contiguous axis.
FOR_ROW_MAJOR = {2: Tile(8, 1, 256, warps=4, stages=1), 4: Tile(4, 1, 1024, warps=4, stages=1)}
FOR_COLUMN_MAJOR = Tile(256, 1, 16, warps=4, stages=1)
PROGRAMS = 8  # to a multiprocessor


@triton.jit(do_not_specialize=["batch"])
def matmul_vector(
    x_ptr,
    v_ptr,
    out_ptr,
    x_strides,
    v_strides,
    m,
    k,
    batch,
    part_k,
    COLUMN_MAJOR: tl.constexpr,
    UNIT: tl.constexpr,
    BLOCK_M: tl.constexpr,
    BLOCK_K: tl.constexpr,
):
    """With K split, `out` has a batch of partial sums for each part."""
    x_strides = as_multiples(x_strides, UNIT)
    if COLUMN_MAJOR:
        m = as_multiple(m, UNIT)
    else:
        k = as_multiple(k, UNIT)
    tiles = count_tiles(m, BLOCK_M)
    result = (tl.program_id(0) // tiles).to(tl.int64)
    rows, first = tile_indices(tl.program_id(0) % tiles, BLOCK_M), result // batch * part_k
    x_ptr += result % batch * x_strides[0] + rows[:, None] * x_strides[1]
    v_ptr += result % batch * v_strides[0]

    await_previous_kernel()
    sums = tl.zeros([BLOCK_M, BLOCK_K], tl.float32)
    for step in range(count_tiles(tl.minimum(k - first, part_k), BLOCK_K)):
        depths = tile_indices(first // BLOCK_K + step, BLOCK_K)[None, :]
        x = tl.load(x_ptr + depths * x_strides[2], mask=(rows[:, None] < m) & (depths < k), other=0)
        v = tl.load(v_ptr + depths * v_strides[1], mask=depths < k, other=0)
        sums += x.to(tl.float32) * v.to(tl.float32)
    tl.store(out_ptr + result * m + rows, tl.sum(sums, 1), mask=rows < m)


def by_vector(x: Matrices, v: Matrices, card: Card) -> Launch:
    problem = Problem(x.batch, x.rows, 1, x.columns, x.itemsize)
    tile = problem.clip(FOR_COLUMN_MAJOR if x.is_column_major else FOR_ROW_MAJOR[x.itemsize])
    splits = problem.splits_to_fill(tile, PROGRAMS * card.multiprocessors)
    part_k = problem.steps(tile, splits) * tile.k
    unit = common_unit([x.rows if x.is_column_major else x.columns], x.strides, x.itemsize)
    launch = BoundKernel(
        matmul_vector,
        splits * problem.tiles(tile),
        *(x.strides, v.strides, x.rows, x.columns, x.batch, part_k),
        *(x.is_column_major, unit, tile.m, tile.k),
        num_warps=tile.warps,
        launch_pdl=can_overlap(),
    )
    return summing(launch, splits, x.batch * x.rows)
