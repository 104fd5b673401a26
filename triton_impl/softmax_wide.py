"""softmax(x) for rows that are too wide for one program's registers."""

import torch
import triton
import triton.language as tl

from .device import multiprocessors
from .normalizer import LOWEST, fast_exp, load_padded, merge, pack, store_run, weigh_run
from .rows import chunk_extent, cut_body, cut_edges, own_chunk
from .sizes import Chunking, next_power_of_2, vector_size

PARTNER_WARP_ELEMENTS = 32 * 64
PARTNER_REGISTERS = 96  # so that five programs of four warps share a multiprocessor, not four
ONE_WARP_MAX_WIDTH = 32 * PARTNER_WARP_ELEMENTS  # a slot per lane; one warp needs no barriers
TWO_PASS_BLOCK = 4096
TWO_PASS_WARPS = 8

# Each look at the board takes about a microsecond. Partners that are running post within a few.
PATIENCE = tl.constexpr(256)

_SIZES = ["width", "gap_units", "chunk_width", "chunks"]


@triton.jit
def collect(board_ptr, chunks, SLOTS: tl.constexpr):
    """The board's words, and whether they were all posted within PATIENCE looks.

    SLOTS is at least the number of threads. In a smaller tensor, several threads would each load
    their own copy of a slot, and could disagree about whether it has been posted.
    """
    slots = tl.arange(0, SLOTS)
    words = tl.zeros([SLOTS], tl.int64)
    posted, looks = 0, 0
    while (posted < chunks) & (looks < PATIENCE):
        words = tl.load(board_ptr + slots, mask=slots < chunks, other=0, volatile=True)
        posted = tl.sum((words != 0).to(tl.int32))
        looks += 1
    return words, posted == chunks


@triton.jit(do_not_specialize=_SIZES)
def softmax_partners(
    x_ptr,
    boards_ptr,
    out_ptr,
    width,
    gap_units,
    chunk_width,
    chunks,
    GAP_UNIT: tl.constexpr,
    BLOCK: tl.constexpr,
    VECTOR: tl.constexpr,
    SLOTS: tl.constexpr,
    RAGGED: tl.constexpr,
):
    """Several programs hold the row between them, so memory is still read only once.

    Each posts its chunk's peak and total on a board that starts as zeros, and waits for its
    partners'. Serves rows of up to some millions.

    A GPU does not promise to run the partners at the same time, so no program waits for ever. One
    that gives up goes round the row's other chunks, posts what their programs would have, and
    comes back to its own.
    """
    row, own = own_chunk(chunks)
    x_ptr += row * gap_units * GAP_UNIT
    board_ptr = boards_ptr + row * chunks

    piece, done = own, False
    while not done:
        column, length = chunk_extent(piece, width, chunk_width)
        start = row * width + column
        peak, total, weights = weigh_run(x_ptr, start, length, BLOCK, VECTOR, RAGGED)
        tl.atomic_xchg(board_ptr + piece, pack(peak, total), sem="relaxed")
        if piece == own:
            words, done = collect(board_ptr, chunks, SLOTS)
            if done:
                row_peak, row_total = merge(words)
                scale = fast_exp(peak - row_peak) / row_total
                store_run(out_ptr, start, length, weights, scale, BLOCK, VECTOR, RAGGED)
        piece = (piece + 1) % chunks


@triton.jit
def gather(peak, total, x):
    """Adds a block to a running sum of exp(x - peak), rescaling the sum if the peak rises."""
    raised = tl.maximum(peak, tl.max(x))
    return raised, total * fast_exp(peak - raised) + tl.sum(fast_exp(x - raised))


@triton.jit(do_not_specialize=_SIZES)
def softmax_chunks_gather(
    x_ptr,
    partials_ptr,
    width,
    gap_units,
    chunk_width,
    chunks,
    GAP_UNIT: tl.constexpr,
    BLOCK: tl.constexpr,
    VECTOR: tl.constexpr,
):
    """Several programs per row, in two launches. Serves rows too wide for the GPU's registers.

    First, each program boils its chunk down to a peak and a total...
    """
    row, piece = own_chunk(chunks)
    column, length = chunk_extent(piece, width, chunk_width)
    x_ptr += row * gap_units * GAP_UNIT
    edges, edge_mask = cut_edges(row * width + column, length, VECTOR)
    edge_x = load_padded(x_ptr + edges, edge_mask)
    first, body = cut_body(row * width + column, length, VECTOR)

    peak, total = tl.full([], LOWEST, tl.float32), 0.0
    for step in range(0, body, BLOCK):
        columns = step + tl.arange(0, BLOCK)
        peak, total = gather(peak, total, load_padded(x_ptr + first + columns, columns < body))
    peak, total = gather(peak, total, edge_x)
    tl.store(partials_ptr + tl.program_id(0), pack(peak, total))


@triton.jit(do_not_specialize=_SIZES)
def softmax_chunks_apply(
    x_ptr,
    partials_ptr,
    out_ptr,
    width,
    gap_units,
    chunk_width,
    chunks,
    GAP_UNIT: tl.constexpr,
    BLOCK: tl.constexpr,
    VECTOR: tl.constexpr,
    SLOTS: tl.constexpr,
):
    """...then each merges its row's pairs, reads its chunk again and writes the result."""
    row, piece = own_chunk(chunks)
    column, length = chunk_extent(piece, width, chunk_width)
    x_ptr += row * gap_units * GAP_UNIT

    slots = tl.arange(0, SLOTS)
    peak, total = merge(tl.load(partials_ptr + row * chunks + slots, mask=slots < chunks, other=0))
    scale = 1 / total

    first, body = cut_body(row * width + column, length, VECTOR)
    for step in range(0, body, BLOCK):
        columns = step + tl.arange(0, BLOCK)
        x = load_padded(x_ptr + first + columns, columns < body)
        tl.store(out_ptr + first + columns, fast_exp(x - peak) * scale, mask=columns < body)
    edges, edge_mask = cut_edges(row * width + column, length, VECTOR)
    edge_x = load_padded(x_ptr + edges, edge_mask)
    tl.store(out_ptr + edges, fast_exp(edge_x - peak) * scale, mask=edge_mask)


def launch(
    x: torch.Tensor, out: torch.Tensor, gap_units: int, gap_unit: int, warps: int | None
) -> None:
    (height, width), vector = x.shape, vector_size(x.element_size())
    partner_warps = warps or (1 if width <= ONE_WARP_MAX_WIDTH else 4)
    block = partner_warps * PARTNER_WARP_ELEMENTS
    cut = Chunking.of(width, block)
    if cut.can_be_partners(multiprocessors()):
        boards = torch.zeros(height * cut.per_row, dtype=torch.int64, device=x.device)
        softmax_partners[(len(boards),)](
            *(x, boards, out, width, gap_units, cut.width, cut.per_row),
            GAP_UNIT=gap_unit,
            BLOCK=block,
            VECTOR=vector,
            SLOTS=max(next_power_of_2(cut.per_row), 32 * partner_warps),
            RAGGED=bool(width % vector),
            num_warps=partner_warps,
            maxnreg=PARTNER_REGISTERS if partner_warps == 4 else None,
        )
        return
    cut, warps = Chunking.for_two_passes(width), warps or TWO_PASS_WARPS
    partials = torch.empty(height * cut.per_row, dtype=torch.int64, device=x.device)
    grid, slots = (len(partials),), next_power_of_2(cut.per_row)
    sizes = (width, gap_units, cut.width, cut.per_row, gap_unit, TWO_PASS_BLOCK, vector)
    softmax_chunks_gather[grid](x, partials, *sizes, num_warps=warps)
    softmax_chunks_apply[grid](x, partials, out, *sizes, slots, num_warps=warps)
