"""Lays a case's inputs out in memory, and poisons the memory that outputs come from."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

import torch
from torch.overrides import TorchFunctionMode

from ..bindings.tensors import TORCH_DTYPES, as_bits, to_torch
from ..reference.cases import Case
from ..reference.dtypes import Array, DType

# All bits set: a NaN in every float format, and not the one that arithmetic produces.
POISON = -1


@dataclass(frozen=True)
class Input:
    tensor: torch.Tensor
    storage: torch.Tensor  # the tensor with its offset and gaps, which hold NaN


def allocate(case: Case, position: int, dtype: DType, device: torch.device) -> Input:
    """Room for the input at this position of the operation's arguments."""
    offset, width = case.offset_of(position), case.shape[-1]
    rows, stride = math.prod(case.shape[:-1]), case.row_stride or width
    size = offset + rows * stride
    storage = torch.full((size,), math.nan, dtype=TORCH_DTYPES[dtype], device=device)
    return Input(storage.as_strided((rows, width), (stride, 1), offset).view(case.shape), storage)


def place(case: Case, arrays: Sequence[Array], dtype: DType, device: torch.device) -> list[Input]:
    inputs = [allocate(case, position, dtype, device) for position in range(len(arrays))]
    for placed, array in zip(inputs, arrays, strict=True):
        placed.tensor.copy_(to_torch(array))
    return inputs


class PoisonedAllocations(TorchFunctionMode):
    """Fills what `torch.empty` and its kin return.

    Otherwise an output that a kernel never writes may get the memory, and so the right values,
    of the previous implementation's.
    """

    _ALLOCATORS = frozenset(
        {
            torch.empty,
            torch.empty_like,
            torch.empty_strided,
            torch.Tensor.new_empty,
            torch.Tensor.new_empty_strided,
        }
    )

    def __torch_function__(
        self,
        func: Callable[..., Any],
        types: object,
        args: Sequence[object] = (),
        kwargs: dict[str, object] | None = None,
    ) -> Any:
        result = func(*args, **(kwargs or {}))
        if func in self._ALLOCATORS and result.is_floating_point():
            as_bits(result).fill_(POISON)
        return result
