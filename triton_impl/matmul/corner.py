"""Where a tile's loads start, and where its sums go, for the kernels that the TMA feeds.

`sizes` is (m, n, batch, steps, last_top, last_left, skew, period). The last two are for phases.py.
With K split, `out` has a batch of partial sums for each part.
"""

import triton
import triton.language as tl

from .multiples import as_multiple


@triton.jit
def first_loads(matrix, top, left, sizes, BLOCK_K: tl.constexpr):
    """Which of the operands' matrices a tile reads, and from which row, column and depth.

    The TMA is slow to make up lines past an edge, so a tile that would stick out moves back. Of 72
    rows, the second tile of 64 loads 8-71, and leaves the 56 that it shares to the first.
    """
    _, _, batch, steps, last_top, last_left, skew, period = sizes
    source = matrix % batch
    depth = matrix // batch * steps * BLOCK_K - (source * skew & period - 1)
    return source, tl.minimum(top, last_top), tl.minimum(left, last_left), depth


@triton.jit
def store_in_pieces(out, sums, top, left, own, sizes, UNIT: tl.constexpr, STORE_N: tl.constexpr):
    """`out` is a pointer, or a descriptor, whose stores finish while the program goes on.

    `own` has the tile's matrix, and the first row and column that are not another tile's.
    """
    height: tl.constexpr = sums.shape[0]
    width: tl.constexpr = sums.shape[1]
    matrix, own_top, own_left = own
    if width > STORE_N:
        first, second = sums.reshape(height, 2, width // 2).permute(0, 2, 1).split()
        store_in_pieces(out, first, top, left, own, sizes, UNIT, STORE_N)
        store_in_pieces(out, second, top, left + width // 2, own, sizes, UNIT, STORE_N)
    elif isinstance(out, tl.tensor_descriptor):
        out.store([matrix, top, left], sums.to(out.dtype).reshape(1, height, width))
    else:
        m, n, batch, _, _, _, _, period = sizes
        n = as_multiple(n, UNIT)
        rows = top + tl.arange(0, height)[:, None]
        columns = as_multiple(left, UNIT) + tl.arange(0, width)
        mask = (rows >= own_top) & (rows < m) & (columns >= own_left) & (columns < n)
        # The rows of a batch's matrices follow one another, and those of phases take turns.
        phases = tl.where(period > 1, batch, 1)
        phase = matrix % phases
        rows = (matrix - phase).to(tl.int64) * m + phase + rows.to(tl.int64) * phases
        tl.store(out + rows * n + columns, sums, mask=mask)
