"""Lays a case's inputs out in memory."""

import math
from collections.abc import Sequence

import torch

from ..bindings.tensors import TORCH_DTYPES, to_torch
from ..reference.cases import Case
from ..reference.dtypes import Array, DType
from .allocations import Guarded


def layout_of(case: Case, dtype: DType) -> torch.Tensor:
    """A tensor with an input's shape and strides, and no memory."""
    rows, width = math.prod(case.shape[:-1]), case.shape[-1]
    strides = (case.row_stride or width, 1)
    matrix = torch.empty_strided((rows, width), strides, dtype=TORCH_DTYPES[dtype], device="meta")
    return matrix.view(case.shape)


def allocate(case: Case, position: int, dtype: DType, device: torch.device) -> Guarded:
    """Room for the input at this position of the arguments. Its gaps and guards hold NaN."""
    placed = Guarded.allocate(layout_of(case, dtype), device, case.offset_of(position))
    placed.storage.fill_(math.nan)
    return placed


def refill(inputs: Sequence[Guarded], arrays: Sequence[Array]) -> None:
    """Through `.data`, which like a kernel leaves torch's version counter alone."""
    for placed, array in zip(inputs, arrays, strict=True):
        placed.tensor.data.copy_(to_torch(array))


def place(case: Case, arrays: Sequence[Array], dtype: DType, device: torch.device) -> list[Guarded]:
    inputs = [allocate(case, position, dtype, device) for position in range(len(arrays))]
    refill(inputs, arrays)
    return inputs
