"""How far a kernel may stray from a reference that nobody has analysed."""

import math
from collections.abc import Mapping
from typing import Any, NamedTuple

import torch

from ...bindings.tensors import dtype_of
from ...reference.dtypes import FLOAT32, DType
from ..core.errors import Unsuitable
from ..core.parsing import parse_dtype
from ..harness.accuracy import SENTINEL
from . import reference_steps
from .evaluation import Evaluation
from .rounding import Rounding

_ROUNDINGS = 256  # of float32 arithmetic
_NARROW_ROUNDINGS = 16  # of a peer, or a reference, that rounds every step to 16 bits
_GRADIENT_ROUNDINGS = 6  # of a backward, which starts from values that were saved in 16 bits
_STEP_ROUNDINGS = 32  # of an input that changes only by a small step
_SMALL_STEP = 2**-6
_FP8_SUMS = 2**-10  # the share of a sum that Hopper's tensor cores may lose on fp8 operands
_NOISE = 16  # times the reference's own error, for a result that cancels to nothing
_FLOAT64_REMAINDER = 2**-30
_NUDGE = 2**-7  # large, so that a result which jumps does not look endlessly sensitive
_FEW_RESULTS = 64  # with fewer, one nudge may by chance move none
_ROUNDED_RUNS = 8
_CHUNK = 2**24


class Rules(NamedTuple):
    """What an operation says about its tolerances."""

    rtol: float | None = None
    atol: float | None = None
    allows_own_error: bool = False  # a kernel may err as much as the reference does in its dtype
    is_gradient: bool = False

    @classmethod
    def of(cls, constants: Mapping[str, Any], dtype: DType, allows_own_error: bool) -> "Rules":
        rtol, atol = (_declared(constants, name, dtype) for name in ("RTOL", "ATOL"))
        return cls(rtol, atol, allows_own_error)


class Tolerance(NamedTuple):
    relative: float
    absolute: float
    between_steps: torch.Tensor | float = 0.0  # for each element, from rounding within a chain

    def bound(self, exact: torch.Tensor) -> torch.Tensor:
        return self.absolute + self.between_steps + self.relative * exact.abs().nan_to_num(0, 0, 0)

    def at_least(self, usual: "Tolerance", dtype: DType, growth: float) -> "Tolerance":
        """Hard values may make a result vanish or a step exact, which earns no tighter bound."""
        is_chain = bool(torch.as_tensor(usual.between_steps).any())
        return self._replace(
            relative=self.relative + 2 * dtype.unit_roundoff * is_chain,
            absolute=max(self.absolute, growth * usual.absolute),
        )


def of_results(
    evaluation: Evaluation, rules: Rules, working: DType, is_large: bool = False
) -> dict[str, Tolerance]:
    """A result may be a small difference of large terms, so part of its tolerance is absolute.

    That part follows the typical result, and how far results move when the inputs are nudged.
    """
    dtype, is_narrow = evaluation.dtype, evaluation.dtype.itemsize == 2
    if is_narrow and (is_large or not evaluation.is_precise):
        working = dtype
    relative = working.unit_roundoff * (_ROUNDINGS if working == FLOAT32 else _NARROW_ROUNDINGS)
    has_fp8 = any(t.is_floating_point() and t.itemsize == 1 for t in evaluation.inputs.values())
    if has_fp8 and not is_large and reference_steps.multiplies_matrices(evaluation):
        relative = max(relative, _FP8_SUMS)
    is_declared = rules.rtol is not None and rules.atol is not None
    swings = {} if is_declared else _sensitivities(evaluation)
    chains = {}
    if is_narrow and working == FLOAT32 and not (is_declared or dtype.is_whole):
        if rules.is_gradient:
            relative = dtype.unit_roundoff * _GRADIENT_ROUNDINGS
        else:
            chains = _between_steps(evaluation)

    tolerances = {}
    for name, exact in evaluation.exact.items():
        own_dtype, typical = evaluation.dtypes[name], _typical_beside(exact, exact)
        if own_dtype.is_whole:  # the half keeps a whole number of steps within the bound
            tolerances[name] = Tolerance(0, math.floor(rules.atol or 0) + 0.5)
            continue
        share = relative * (_share_of_update(evaluation, name) if working == FLOAT32 else 1)
        absolute = max(share * (typical + swings.get(name, 0)), (rules.rtol or 0) * typical)
        if evaluation.is_precise and exact.numel():
            slips = gap_between(evaluation.rounded[name], exact)
            # The gradient of a bias before a norm is 0, so that all of it is rounding error.
            is_noise = typical < typical_size(slips) * (1 / 4 if is_narrow else 64)
            # Or it cancels exactly in its own dtype, and only float64 leaves a remainder.
            is_noise |= typical < _FLOAT64_REMAINDER and not evaluation.rounded[name].double().any()
            factor = _NOISE if is_noise else 2 * rules.allows_own_error
            absolute = max(absolute, factor * float(slips.max()))
        rounding = own_dtype.unit_roundoff + dtype_of(exact).unit_roundoff
        tolerances[name] = Tolerance(
            rounding + (share if rules.rtol is None else rules.rtol),
            rounding * own_dtype.smallest_normal + (absolute if rules.atol is None else rules.atol),
            chains.get(name, 0.0),
        )
    return tolerances


def _share_of_update(evaluation: Evaluation, name: str) -> float:
    """An optimiser's step is so small beside the weights that their tolerance would hide it."""
    exact = evaluation.exact[name]
    if name not in evaluation.updated or not evaluation.is_precise:
        return 1.0
    before = evaluation.inputs[name]
    if before.shape != exact.shape or not before.double().isfinite().all():
        return 1.0
    steps = gap_between(exact, before)
    is_small = typical_size(steps[steps > 0]) < _SMALL_STEP * typical_size(exact)
    return _STEP_ROUNDINGS / _ROUNDINGS if is_small else 1.0


def _declared(constants: Mapping[str, Any], name: str, dtype: DType) -> float | None:
    value = constants.get(name)
    if isinstance(value, dict):
        value = {parse_dtype(str(key)): each for key, each in value.items()}.get(dtype)
    if value is not None and not (isinstance(value, int | float) and 0 <= value < math.inf):
        raise ValueError(f"{name} must be a number of 0 or more, or one for each dtype: {value!r}")
    return value


def typical_size(values: torch.Tensor) -> float:
    """Gives the root mean square, counting what is not finite as 0."""
    pieces = (part.double().nan_to_num(0, 0, 0) for part in torch.split(values.ravel(), _CHUNK))
    return math.sqrt(sum(float(piece.square().sum()) for piece in pieces) / max(values.numel(), 1))


def _typical_beside(exact: torch.Tensor, values: torch.Tensor) -> float:
    """Leaves out the places where `exact` has a mask's -1e9, which would drown all the others."""
    if not 0 < exact.numel() <= _CHUNK:
        return typical_size(values)
    sizes = exact.double().abs().nan_to_num(0, 0, 0)
    is_largest = sizes > max(float(sizes.max()) / 2, SENTINEL)
    are_apart = 0 < sizes.masked_fill(is_largest, 0).max() < sizes.max() / 8
    is_mask = are_apart and (exact.double()[is_largest] < 0).all()
    return typical_size(values.double().masked_fill(is_largest, 0) if is_mask else values)


def gap_between(first: torch.Tensor, second: torch.Tensor) -> torch.Tensor:
    return (first.double() - second.double()).abs().nan_to_num(0, 0, 0)


def _sensitivities(evaluation: Evaluation) -> dict[str, float]:
    # A reference that rounds its results to 8 bits moves by whole steps, which says nothing.
    smooth = {n: t for n, t in evaluation.exact.items() if t.is_floating_point() and t.itemsize > 1}
    swings = dict.fromkeys(smooth, 0.0)
    generator = torch.Generator(evaluation.device).manual_seed(0)
    for _ in range(4 if any(each.numel() < _FEW_RESULTS for each in smooth.values()) else 1):
        tensors = evaluation.copies(evaluation.is_precise)
        for tensor in tensors.values():
            if tensor.is_floating_point() and tensor.itemsize > 1:
                tensor *= torch.empty_like(tensor).uniform_(
                    1 - _NUDGE, 1 + _NUDGE, generator=generator
                )
        try:
            moved = evaluation.evaluate(tensors, evaluation.is_precise)
        except Unsuitable:  # it may insist on something, such as rows that add up to 1
            break
        for name, before in smooth.items():
            if before.shape == moved[name].shape:
                swings[name] = max(
                    swings[name], _typical_beside(before, moved[name] - before) / _NUDGE
                )
    return swings


def _between_steps(evaluation: Evaluation) -> dict[str, torch.Tensor]:
    """Allows each element twice its largest move in a few runs, or twice the typical move."""
    exact, rounding = evaluation.exact, Rounding(evaluation.dtype)
    worst = {name: torch.zeros(each.shape, dtype=torch.float64) for name, each in exact.items()}
    typical = dict.fromkeys(exact, 0.0)
    for _ in range(_ROUNDED_RUNS):
        try:
            moved = rounding.run(lambda: evaluation.evaluate(evaluation.copies(True), True))
        except Unsuitable:
            break
        for name in (name for name in exact if moved[name].shape == exact[name].shape):
            gap = gap_between(moved[name], exact[name])
            worst[name] = torch.maximum(worst[name], gap)
            typical[name] = max(typical[name], _typical_beside(exact[name], gap))
        if not any(typical.values()):  # it is a single step
            break
    return {name: 2 * worst[name].clamp(min=typical[name]) for name in exact}
