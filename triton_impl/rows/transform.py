"""Launches a transform: an operation, such as softmax, that reduces a row and then writes a row.

The row is held in registers in between, so that it is read only once.
"""

import math
from dataclasses import dataclass
from typing import Any

import torch

from ..common.device import can_overlap
from ..common.sizes import ceil_div, vector_size
from . import wide_rows
from .tiles import Strips, choose_tile
from .wide_rows import Steps

STRIPS = Strips(max_odd_width=96, max_even_bytes=3072, max_aligned_bytes=3072, max_eighths=6)
TILE_MAX_WIDTH = 8192

# Spans are cut where `out` meets a 16-byte boundary, and their offsets index `out`. The rows of x
# may have gaps, so row r of x lies r * gap elements further on. The gap is passed as `gap_units`
# times the constant GAP_UNIT, which tells the compiler when x is aligned wherever `out` is.
#
# Triton should not compile anew when one of these is 1 or a multiple of 16.
SIZES = ["rows", "width", "gap_units"]


@dataclass(frozen=True)
class RowTransform:
    tile_kernel: Any
    steps: Steps  # for rows that are too wide for a tile
    partner_elements: int = 64  # that each thread holds of such a row
    strips: Strips = STRIPS
    tile_max_width: int = TILE_MAX_WIDTH

    def switch_widths(self, itemsize: int) -> tuple[int, ...]:
        """Returns the widest row of each strategy whose limit does not depend on the GPU's size."""
        return *self.strips.switch_widths(itemsize), self.tile_max_width

    def launch(
        self,
        x: torch.Tensor,
        out: torch.Tensor,
        *extras: object,
        rows: int | None = None,
        warps: int | None = None,
    ) -> None:
        """`extras` become the tile kernel's last arguments, or reach the steps as a tuple."""
        (height, width), itemsize = x.shape, x.element_size()
        gap = x.stride(0) - width
        gap_unit = math.gcd(gap, vector_size(itemsize))
        if width > self.tile_max_width:
            wide_rows.launch(self.steps, x, out, extras, gap_unit, self.partner_elements, warps)
            return
        tile, warps = choose_tile(self.strips, width, width, itemsize, 2, rows, warps)
        self.tile_kernel[(ceil_div(height, tile.rows),)](
            *(x, out, height, width, gap // gap_unit, gap_unit, tile, *extras),
            num_warps=warps,
            launch_pdl=can_overlap(),
        )
