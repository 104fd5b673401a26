"""What the tuned elementwise kernels share."""

import torch
import triton
import triton.language as tl

from .sizes import ceil_div, vector_size


@triton.jit
def program_offsets(n, BLOCK: tl.constexpr):
    """This program's elements, and whether all of them exist.

    Triton widens an access to 16 bytes only if it can prove that the mask is the same for all
    16, which it cannot for `offsets < n` unless n is a multiple of 16. Leaving the mask out of
    every block but the last keeps the accesses wide for any n.
    """
    start = tl.program_id(0).to(tl.int64) * BLOCK
    return start + tl.arange(0, BLOCK), start + BLOCK <= n


def launch(
    kernel: triton.JITFunction,
    tensors: tuple[torch.Tensor, ...],
    scalars: tuple[float, ...],
    block: int | None,
    warps: int,
) -> None:
    """By default one 16-byte access per thread and tensor, which streams fastest."""
    n = tensors[0].numel()
    block = block or 32 * warps * vector_size(tensors[0].element_size())
    kernel[(ceil_div(n, block),)](*tensors, *scalars, n, block, num_warps=warps)
