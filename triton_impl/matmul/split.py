"""Splits K between programs, for a result too small to give each multiprocessor a tile.

Each part's sums go to float32 scratch memory, and a second launch adds the parts in a fixed order.
Atomic additions would need no second launch, but their order, and so the result, would vary.
"""

from collections.abc import Callable

import torch
import triton
import triton.language as tl
from triton.language.target_info import cuda_capability_geq

from ..common.bound_kernel import BoundKernel
from ..common.dependent_launch import await_previous_kernel
from ..common.device import can_overlap
from ..common.sizes import ceil_div, next_power_of_2
from .grouped import locate_tile
from .multiples import as_multiple, as_multiples
from .plain import count_tiles, multiply_tiles, store_tile, tile_indices

Launch = Callable[[torch.Tensor, torch.Tensor, torch.Tensor], None]  # takes a, b and the result

_SUMMED_ELEMENTS = 4096  # by one program
LINE = tl.constexpr(32)  # partial sums in a cache line


@triton.jit(do_not_specialize=["batch"])
def matmul_pointers(
    a_ptr,
    b_ptr,
    out_ptr,
    a_strides,
    b_strides,
    m,
    n,
    k,
    batch,
    part_k,
    A_COLUMN_MAJOR: tl.constexpr,
    UNIT: tl.constexpr,
    BLOCK_M: tl.constexpr,
    BLOCK_N: tl.constexpr,
    BLOCK_K: tl.constexpr,
):
    """`matmul_grouped` on `part_k` of K, for wherever the TMA cannot serve."""
    a_strides, b_strides = as_multiples(a_strides, UNIT), as_multiples(b_strides, UNIT)
    n, k = as_multiple(n, UNIT), as_multiple(k, UNIT)
    if A_COLUMN_MAJOR:
        m = as_multiple(m, UNIT)
    tiles_m, tiles_n = count_tiles(m, BLOCK_M), count_tiles(n, BLOCK_N)
    matrix, tile_m, tile_n = locate_tile(tl.program_id(0), tiles_m, tiles_n)
    rows, columns = tile_indices(tile_m, BLOCK_M), tile_indices(tile_n, BLOCK_N)
    first = (matrix // batch).to(tl.int64) * part_k
    a_ptr += first * a_strides[2]
    b_ptr += first * b_strides[1]
    own_k = tl.minimum(k - first, part_k)
    await_previous_kernel()
    product = multiply_tiles(
        a_ptr, b_ptr, a_strides, b_strides, matrix % batch, rows, columns, m, n, own_k, BLOCK_K
    )
    store_tile(out_ptr, product, matrix, rows, columns, m, n)


@triton.jit
def discard(pointers, mask):
    """Tells the L2 that these cache lines are dead, so that it never writes them to memory."""
    code: tl.constexpr = "{ .reg .pred p; setp.ne.s32 p, $2, 0; @p discard.global.L2 [$1], 128; }"
    tl.inline_asm_elementwise(code, "=r,l,r", [pointers, mask.to(tl.int32)], tl.int32, False, 1)


@triton.jit(do_not_specialize=["splits"])
def matmul_partials(
    partials_ptr,
    out_ptr,
    size,
    splits,
    SLOTS: tl.constexpr,
    BLOCK: tl.constexpr,
    HAS_WHOLE_LINES: tl.constexpr,
):
    offsets, slots = tile_indices(tl.program_id(0), BLOCK), tile_indices(0, SLOTS)[:, None]
    await_previous_kernel()
    mask = (slots < splits) & (offsets < size)
    parts = tl.load(partials_ptr + slots * size + offsets, mask=mask, other=0.0)
    tl.store(out_ptr + offsets, tl.sum(parts, 0), mask=offsets < size)
    if HAS_WHOLE_LINES and cuda_capability_geq(8):
        tl.debug_barrier()  # other threads read them
        lines = tile_indices(tl.program_id(0), BLOCK // LINE) * LINE
        discard(partials_ptr + slots * size + lines, (slots < splits) & (lines < size))


def summing(multiply: Launch, splits: int, size: int) -> Launch:
    """Follows a launch that writes each split's `size` partial sums with one that adds them."""
    if splits == 1:
        return multiply
    slots = next_power_of_2(splits)
    block = _SUMMED_ELEMENTS // slots
    settings = size, splits, slots, block, size % LINE.value == 0
    add = BoundKernel(matmul_partials, ceil_div(size, block), *settings, launch_pdl=can_overlap())

    def both(a: torch.Tensor, b: torch.Tensor, out: torch.Tensor) -> None:
        partials = out.new_empty((splits, size), dtype=torch.float32)
        multiply(a, b, partials)
        add(partials, out)

    return both
