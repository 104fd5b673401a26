"""What the public functions accept. Each refusal names the rule and the fix."""

import numbers
from collections.abc import Sequence
from typing import Any

import torch

from ..reference.operation import Operation
from .tensors import REFERENCE_DTYPES

_REAL = (float, int, numbers.Real)  # the last alone would do, but is slow to test


def check_tensors(op: Operation, tensors: Sequence[torch.Tensor]) -> None:
    first = tensors[0]
    for name, tensor in zip(op.tensors, tensors, strict=True):
        if not isinstance(tensor, torch.Tensor):
            kind = type(tensor).__name__
            raise TypeError(f"{op.name}: {name} must be a tensor, not {kind}; use torch.as_tensor")
        if tensor.dtype not in REFERENCE_DTYPES:
            raise TypeError(
                f"{op.name}: {name} must be float32, float16 or bfloat16, not {tensor.dtype}; "
                f"use {name}.float()"
            )
        if tensor.layout != torch.strided or tensor.is_nested:
            raise ValueError(f"{op.name}: {name} must be a dense tensor; use {name}.to_dense()")
        if tensor.requires_grad and torch.is_grad_enabled():
            raise ValueError(
                f"{op.name}: {name} needs gradients, which abreast does not compute; "
                f"use {name}.detach() or torch.no_grad()"
            )
        if not op.on_rows and not tensor.is_contiguous():
            raise ValueError(f"{op.name}: {name} must be contiguous; use {name}.contiguous()")
        if tensor is not first:
            _check_alike(op, name, tensor, first)
    if op.on_rows and first.dim() == 0:
        raise ValueError(f"{op.name}: x must have at least one dimension; use x.reshape(1)")


def _check_alike(op: Operation, name: str, tensor: torch.Tensor, first: torch.Tensor) -> None:
    other = op.tensors[0]
    if tensor.dtype != first.dtype:
        raise TypeError(
            f"{op.name}: {other} and {name} must have one dtype, not {first.dtype} and "
            f"{tensor.dtype}; use {name}.to({other}.dtype)"
        )
    if tensor.device != first.device:
        raise ValueError(
            f"{op.name}: {other} and {name} must be on one device, not {first.device} and "
            f"{tensor.device}; use {name}.to({other}.device)"
        )
    if tensor.shape != first.shape:
        raise ValueError(
            f"{op.name}: {other} and {name} must have one shape, not {tuple(first.shape)} and "
            f"{tuple(tensor.shape)}; to broadcast, use {name}.expand_as({other}).contiguous()"
        )


def as_floats(op: Operation, scalars: Sequence[Any]) -> list[float]:
    """An integer scalar would make Triton compile the kernel again, so all become floats."""
    for position, scalar in enumerate(scalars):
        if not isinstance(scalar, _REAL):
            name, kind = list(op.scalars)[position], type(scalar).__name__
            raise TypeError(
                f"{op.name}: {name} must be a real number, not {kind}; use float({name})"
            )
    return [*map(float, scalars)]


def as_matrix(op: Operation, x: torch.Tensor) -> torch.Tensor:
    """A view of x as [rows, width], with a column stride of 1 and a row stride of width or more."""
    width = x.shape[-1]
    if width == 0:
        raise ValueError(f"{op.name}: rows must be at least 1 wide, but x is {tuple(x.shape)}")
    if width > 1 and x.stride(-1) != 1:
        raise _layout_error(op, f"a row's elements must be adjacent, not {x.stride(-1)} apart")
    if x.dim() != 2:
        try:
            x = x.view(-1, width)
        except RuntimeError:
            raise _layout_error(op, "the leading dimensions must flatten without a copy") from None
    if x.shape[0] == 1:  # a single row's stride is arbitrary
        return x.as_strided((1, width), (width, 1))
    if x.stride(0) < width:
        raise _layout_error(
            op, f"the row stride ({x.stride(0)}) must be at least the width ({width})"
        )
    return x


def _layout_error(op: Operation, rule: str) -> ValueError:
    return ValueError(f"{op.name}: {rule}; use x.contiguous()")
