"""Launches an operation that holds each row on chip between reading it and writing its result."""

from dataclasses import dataclass
from typing import Any

import torch

from . import wide_rows
from .sizes import ceil_div, vector_size
from .tiles import choose_strips, choose_tile
from .wide_rows import Steps

STRIPS_MAX_WIDTH = 95
TILE_MAX_WIDTH = 8192

# Runs are cut where `out` meets a 16-byte boundary, and count offsets in `out`. Row r of x lies
# r * gap elements further on. The gap comes as `gap_units` of GAP_UNIT elements, which tells the
# compiler when x is aligned wherever `out` is.
SIZES = ["rows", "width", "gap_units"]


def switch_widths(itemsize: int) -> tuple[int, ...]:
    """The widest row of each strategy that does not depend on the GPU's size."""
    return STRIPS_MAX_WIDTH, TILE_MAX_WIDTH


@dataclass(frozen=True)
class Holding:
    tile_kernel: Any
    steps: Steps  # for wider rows
    partner_elements: int = 64  # to a thread

    def launch(
        self,
        x: torch.Tensor,
        out: torch.Tensor,
        *extras: object,
        rows: int | None = None,
        warps: int | None = None,
    ) -> None:
        """The extras reach the tile kernel as its last arguments, and the steps as a tuple."""
        (height, width), stride, itemsize = x.shape, x.stride(0), x.element_size()
        vector, gap = vector_size(itemsize), stride - width
        ragged, gap_unit = width % vector != 0, 1 if gap % vector else vector
        if width > TILE_MAX_WIDTH:
            wide_rows.launch(self.steps, x, out, extras, gap_unit, self.partner_elements, warps)
            return
        tile, warps = (
            choose_strips(width, 4, rows, warps)
            if width <= STRIPS_MAX_WIDTH and ragged
            else choose_tile(width, itemsize, ragged, 2, rows, warps)
        )
        self.tile_kernel[(ceil_div(height, tile.rows),)](
            x, out, height, width, gap // gap_unit, gap_unit, tile, *extras, num_warps=warps
        )
