"""Lays a case's inputs out in memory."""

import math
from collections.abc import Sequence

import torch

from ..bindings.tensors import TORCH_DTYPES, to_torch
from ..reference.cases import Case
from ..reference.dtypes import Array, DType
from ..reference.operation import Operation
from .allocations import Guarded


def layout_of(case: Case, dtype: DType) -> torch.Tensor:
    """A tensor with an input's shape and strides, and no memory."""
    rows, width = math.prod(case.shape[:-1]), case.shape[-1]
    strides = (case.row_stride or width, 1)
    matrix = torch.empty_strided((rows, width), strides, dtype=TORCH_DTYPES[dtype], device="meta")
    return matrix.view(case.shape)


def allocate(op: Operation, case: Case, dtype: DType, device: torch.device) -> list[Guarded]:
    """Room for each input. Their gaps and guards hold NaN."""
    inputs = [
        Guarded.allocate(layout_of(own, dtype), device, own.offsets[0])
        for own in op.inputs_of(case).values()
    ]
    for placed in inputs:
        placed.storage.fill_(math.nan)
    return inputs


def refill(inputs: Sequence[Guarded], arrays: Sequence[Array]) -> None:
    """Through `.data`, which like a kernel leaves torch's version counter alone."""
    for placed, array in zip(inputs, arrays, strict=True):
        placed.tensor.data.copy_(to_torch(array))


def tensors_of(inputs: Sequence[Guarded]) -> list[torch.Tensor]:
    return [placed.tensor for placed in inputs]
