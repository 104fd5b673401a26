"""Launches a reduction: an operation that turns each row into one number.

The sum of sums is the sum, and the logsumexp of logsumexps is the logsumexp. So a row that is too
wide for one program is reduced in chunks, and the chunks' results are reduced again as a narrower
row. Atomics would save that second launch, but would make the result vary from run to run.
"""

from dataclasses import dataclass
from typing import Any

import torch
import triton
import triton.language as tl

from ..common.dependent_launch import await_previous_kernel, let_next_kernel_start
from ..common.device import can_overlap
from ..common.sizes import Chunking, ceil_div, vector_size
from .spans import chunk_extent, cut_span, own_chunk
from .tiles import Strips, Tile, choose_tile

TILE_MAX_BYTES = 32 * 1024
CHUNK_BYTES = 16 * 1024
ONE_WARP_BYTES = 4 * 1024

# By default Triton compiles anew when one of these is 1 or a multiple of 16, which gains nothing.
SIZES = ["rows", "width", "stride", "chunk_width", "chunks"]


@triton.jit
def cut_chunk(width, stride, chunk_width, chunks, TILE: tl.constexpr):
    """Returns the span of this program's chunk."""
    await_previous_kernel()
    if TILE.signals:
        let_next_kernel_start()
    row, chunk = own_chunk(chunks)
    column, length = chunk_extent(chunk, width, chunk_width)
    return cut_span(row, stride, column, length, TILE)


@dataclass(frozen=True)
class RowReduction:
    tile_kernel: Any
    chunks_kernel: Any
    strips: Strips
    chunk_warps: int
    one_warp_max_bytes: int = 0  # up to here, a chunk is one warp and needs no barriers

    def switch_widths(self, itemsize: int) -> tuple[int, ...]:
        """Returns the widest row of each strategy but the last."""
        return *self.strips.switch_widths(itemsize), TILE_MAX_BYTES // itemsize

    def launch(
        self,
        x: torch.Tensor,
        out: torch.Tensor,
        extras: tuple[object, ...] = (),
        merges: bool = False,
        *,
        rows: int | None = None,
        warps: int | None = None,
    ) -> None:
        """`extras` become the kernels' last arguments."""
        (height, width), stride, itemsize = x.shape, x.stride(0), x.element_size()
        early = can_overlap()
        if width * itemsize <= TILE_MAX_BYTES:
            tile, warps = choose_tile(self.strips, width, stride, itemsize, 1, rows, warps)
            tile = tile._replace(merges=True) if merges else tile
            self.tile_kernel[(ceil_div(height, tile.rows),)](
                x, out, height, width, stride, tile, *extras, num_warps=warps, launch_pdl=early
            )
            return

        vector = vector_size(itemsize)
        ragged = (width | stride) % vector != 0
        is_one_warp = width * itemsize <= self.one_warp_max_bytes
        size, chunk_warps = (ONE_WARP_BYTES, 1) if is_one_warp else (CHUNK_BYTES, self.chunk_warps)
        # Single-warp programs are limited by how fast the GPU can start them, so signalling the
        # next launch from each of them would cost 28%.
        tile = Tile(1, size // itemsize, 1, vector, ragged, not is_one_warp, merges)
        cut = Chunking.of(width, tile.block)
        partials = torch.empty((height, cut.per_row), dtype=torch.float32, device=x.device)
        sizes = width, stride, cut.width, cut.per_row
        self.chunks_kernel[(partials.numel(),)](
            x, partials, *sizes, tile, *extras, num_warps=warps or chunk_warps, launch_pdl=early
        )
        self.launch(partials, out, extras, merges=True)
