"""Turns a file's own random inputs into values that expose the mistakes which those hide.

Nobody has said what such an operation's domain is. So a pattern is used only where the reference
stays finite and well conditioned, and only on inputs that already take both signs.
"""

from collections.abc import Callable, Iterator
from dataclasses import replace
from typing import Any

import torch

from ...bindings.tensors import dtype_of
from ...reference import fills
from ...reference.cases import Case
from ...reference.fills import Fill
from ..core.errors import Unsuitable
from ..harness.allocations import span_of
from ..harness.inputs import Tensors
from . import conditioning, reference_steps
from .evaluation import Evaluation
from .tolerances import gap_between, typical_size
from .yardstick import Yardstick

Change = Callable[[torch.Tensor], torch.Tensor]

_SPREAD = 30  # times the usual values: enough to overflow an exponential
_HUGE = 2**11
_OTHER_SCALAR = 0.75  # of its own value, so that a probability or a decay stays one


def _negative(values: torch.Tensor) -> torch.Tensor:
    return -values.abs() - typical_size(values)


def _far_below_zero(values: torch.Tensor) -> torch.Tensor:
    return _SPREAD * (_negative(values) - 4 * typical_size(values))


def _turns(values: torch.Tensor) -> torch.Tensor:
    """Numbers the rows 0, 1 and 2 in turn, or a vector's thirds."""
    if values.dim() > 1:
        turn = torch.arange(values[..., :1].numel()).view(values[..., :1].shape) % 3
    else:
        turn = torch.arange(values.numel()).view(values.shape) * 3 // values.numel()
    return turn.to(values.device)


def _positions(values: torch.Tensor) -> torch.Tensor:
    return torch.arange(values.numel(), device=values.device).view(values.shape)


def _with_rows_of_zeros(values: torch.Tensor) -> torch.Tensor:
    return values.masked_fill(_turns(values) == 0, 0.0).masked_fill(_turns(values) == 1, -0.0)


def _with_nan(values: torch.Tensor) -> torch.Tensor:
    return values.masked_fill(_positions(values) % 5 == 0, torch.nan)


def _with_rows_of_nan(values: torch.Tensor) -> torch.Tensor:
    return _with_nan(values).masked_fill(_turns(values) == 1, torch.nan)


def _with_a_large_mean(values: torch.Tensor) -> torch.Tensor:
    """The mean is as large as leaves the dtype a few bits for the spread, and 1024 at most."""
    return values + typical_size(values) * 2.0 ** min(dtype_of(values).precision - 3, 10)


def _with_heavy_ends(values: torch.Tensor) -> torch.Tensor:
    """Each row's extremes are at its two ends, and each column's maximum is in the last row."""
    rows = torch.zeros(values.shape, device=values.device).view(-1, *values.shape[-1:])
    if values.dim() > 1:
        rows.view(values.shape)[..., -1, :] = 6
    rows[::2, 0], rows[::2, -1] = -16, 16
    rows[1::2, 0], rows[1::2, -1] = 16, -16
    return (values + typical_size(values) * rows.view(values.shape)).to(values.dtype)


def _with_halves(values: torch.Tensor) -> torch.Tensor:
    steps = 2.0 ** (1 + _positions(values) % 8)
    return ((values * steps).round() / steps).to(values.dtype)


def _with_ties(values: torch.Tensor) -> torch.Tensor:
    limit = typical_size(values)
    return values.clamp(-limit, limit)


# For each pattern, the ways to make it, harshest first.
_CHANGES: dict[Fill, tuple[Change, ...]] = {
    fills.spread: (lambda values: _SPREAD * values,),
    fills.negative: (_far_below_zero, _negative, lambda values: -values.abs()),
    fills.zero_rows: (_with_rows_of_zeros,),
    fills.large_mean: (_with_a_large_mean,),
    fills.heavy_ends: (_with_heavy_ends,),
    fills.tiny: (lambda values: values / 2**10, lambda values: values / 2**7),
    fills.huge: (lambda values: _HUGE * values,),
    fills.halves: (_with_halves,),
    fills.ties: (_with_ties,),
    fills.special: (_with_rows_of_nan, _with_nan),
}
PATTERNS = (*_CHANGES, fills.other_scalars, fills.rare_draws)


def other_scalars(numbers: dict[str, Any]) -> dict[str, Any]:
    """Whole numbers may be sizes, and so are left alone."""
    return {n: _OTHER_SCALAR * each for n, each in numbers.items() if type(each) is float and each}


def trained(tensors: Tensors, generator: torch.Generator) -> dict[str, Any]:
    """Varies those that hold one value, as a new norm's 1 and 0, which hide many mistakes."""
    varied = {}
    for name, each in tensors.items():
        is_plain = each.is_floating_point() and each.itemsize > 1 and each.is_contiguous()
        if is_plain and each.numel() > 1 and each.min() == each.max():
            moves = torch.rand(each.shape, generator=generator, device="cpu").to(each)
            varied[name] = each * (1 - moves / 2) if each.any() else -moves / 2
    return varied


def harder(usual: Yardstick, case: Case) -> Yardstick | None:
    """Gives the case's pattern of values with its right results, if the operation can take it."""
    evaluation, names = usual.evaluation, list(_inputs_to_change(usual.evaluation.inputs, case))
    shapes = {evaluation.inputs[name].shape for name in names}
    is_only_scaled = case.fill is fills.spread and shapes == {case.shape}
    for change in _CHANGES[case.fill] if names else ():
        changed = replace(usual, evaluation=_changed(evaluation, names, change), usual=usual)
        try:
            is_defined = conditioning.is_finite(changed) and not conditioning.has_open_ties(changed)
            if is_defined and (is_only_scaled or _suits(changed, case, names)):
                return changed
        except Unsuitable:
            pass
    return None


def _changed(evaluation: Evaluation, names: list[str], change: Change) -> Evaluation:
    inputs = evaluation.inputs
    return replace(evaluation, inputs={**inputs, **{name: change(inputs[name]) for name in names}})


def _suits(changed: Yardstick, case: Case, names: list[str]) -> bool:
    # These three are about exact values, and so are only for a reference that has a rule for them.
    if case.fill is fills.halves:
        return reference_steps.rounds_each_element(changed.evaluation)
    if case.fill is fills.ties:
        return reference_steps.picks_first_extreme(changed.evaluation)
    if case.fill is fills.special:
        return reference_steps.looks_for_nan(changed.evaluation, names)
    if case.fill is fills.zero_rows and reference_steps.is_elementwise(changed.evaluation):
        return True  # a zero is exact, so even a reference that jumps there has one answer
    if case.fill in (fills.tiny, fills.huge) and not _ignores_scale(changed.evaluation, names):
        return False
    return conditioning.is_well_conditioned(changed)


def _ignores_scale(evaluation: Evaluation, names: list[str]) -> bool:
    """Whether a result falls well short of doubling with the inputs, as a norm's does."""
    doubled = _changed(evaluation, names, lambda values: 2 * values).exact
    return any(
        typical_size(gap_between(doubled[name], exact)) < 0.75 * typical_size(exact)
        for name, exact in evaluation.exact.items()
        if exact.is_floating_point() and exact.shape == doubled[name].shape
    )


def _inputs_to_change(inputs: Tensors, case: Case) -> Iterator[str]:
    """Picks those with the case's shape or, where none has it, the largest."""
    real = {n: t for n, t in inputs.items() if t.is_floating_point() and t.itemsize > 1}
    # Elements that share memory, as in an expanded tensor, cannot be changed apart.
    real = {name: each for name, each in real.items() if span_of(each) >= each.numel()}
    whole = {name: each for name, each in real.items() if each.shape == case.shape}
    largest = max(map(torch.numel, real.values()), default=0)
    for name, each in (whole or {n: t for n, t in real.items() if t.numel() == largest}).items():
        if (whole and case.fill is fills.spread) or ((each < 0).any() and (each > 0).any()):
            yield name
