"""Watches the steps of a reference in torch, to learn which exact values it has a rule for."""

import re
from collections.abc import Sequence
from typing import Any

import torch

from .evaluation import Evaluation
from .rounding import ReferenceMode

_PRODUCT = re.compile("mm$|mv$|dot|convolution")
_MOVES = ("_to_copy", "clone", "copy")
_PICKS = {"argmax", "argmin", "max", "min"}
_KEEPS_TIES = {"abs", "neg", "amax", "amin"}
_ABOUT_NAN = ("isnan", "nan_to_num", "nansum")


class _Steps(ReferenceMode):  # type: ignore[no-untyped-call]
    def __init__(self, evaluation: Evaluation) -> None:
        super().__init__()
        self.taken: list[tuple[str, Any, Sequence[Any]]] = []
        inputs = evaluation.copies(evaluation.is_precise)
        self.run(lambda: evaluation.evaluate(inputs, evaluation.is_precise))

    def __torch_dispatch__(
        self, func: Any, types: object, args: Sequence[Any] = (), kwargs: Any = None
    ) -> Any:
        name = func.overloadpacket.__name__.removesuffix("_")
        if not (func.is_view or name in _MOVES):
            self.taken.append((name, func, args))
        return func(*args, **(kwargs or {}))

    @property
    def are_pointwise(self) -> bool:
        return bool(self.taken) and all(torch.Tag.pointwise in f.tags for _, f, _ in self.taken)


def is_elementwise(evaluation: Evaluation) -> bool:
    """It is not known of a reference in NumPy, whose steps are not seen."""
    return _Steps(evaluation).are_pointwise


def rounds_each_element(evaluation: Evaluation) -> bool:
    """Whether it calls `round` and is elementwise, so that it meets no other kind of tie."""
    steps = _Steps(evaluation)
    return steps.are_pointwise and any(name == "round" for name, _, _ in steps.taken)


def picks_first_extreme(evaluation: Evaluation) -> bool:
    """Whether it gives an extreme's index, with no rounding that could make or break a tie."""
    if all(each.dtype != torch.int64 for each in evaluation.exact.values()):
        return False
    names = {name for name, _, _ in _Steps(evaluation).taken} - _KEEPS_TIES
    return bool(names) and names <= _PICKS


def multiplies_matrices(evaluation: Evaluation) -> bool:
    return any(_PRODUCT.search(name) for name, _, _ in _Steps(evaluation).taken)


def looks_for_nan(evaluation: Evaluation, names: list[str]) -> bool:
    """Whether the first thing that it does to each of those inputs is to look for NaN.

    Many references swallow a NaN by accident, or mend only one that they made themselves.
    """
    taken = _Steps(evaluation).taken

    def first_step_on(values: torch.Tensor) -> str | None:
        for name, _, operands in taken:
            for each in filter(torch.is_tensor, operands):
                if each.numel() == values.numel() and each.isnan().any():
                    return name
        return None

    return all(first_step_on(evaluation.inputs[name]) in _ABOUT_NAN for name in names)
