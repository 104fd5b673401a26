"""Conducts the calls of one case between the reference's process and the implementation's."""

import tempfile
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field, replace
from functools import cached_property
from pathlib import Path
from typing import TypeVar

import numpy as np

from ...bindings.emulation.triton_hooks import Autotuning
from ...reference.dtypes import Array
from ...reference.fills import Shape
from ..core.errors import Unsuitable
from ..core.findings import Fault, Verdict
from ..harness.accuracy import Clues
from ..harness.both_passes import BackwardCall
from ..harness.job import Job
from ..harness.opinfo import Scalars
from ..harness.workers import WorkerLost
from ..request.request import Request
from . import calls
from .calls import Draw, Observation, Step

Result = TypeVar("Result")

_MOST_CONFIGS = 8  # of an autotuner, that one of many cases is tried under
_MOST_CONFIGS_OF_FEW = 32  # for the few shapes that a file lists


@dataclass
class CaseOutcome(Verdict):
    outputs: dict[str, Array] | None = None  # of the first call, if they fit in memory
    worst_error: float = 0.0
    clues: Clues | None = None
    autotuning: Autotuning = field(default_factory=Autotuning)
    changed_earlier_result: bool = False
    kernels_launched: int = 0  # by the first call
    uses_tf32: bool = False
    was_simulated: bool = False
    failed_at_once: bool = False  # in the call itself, so that `trace` can show it
    backward: BackwardCall | None = None  # that failed at once, as a forward may
    shapes: dict[str, Shape] = field(default_factory=dict)  # of the results, and then the inputs
    gradients: list[str] = field(default_factory=list)  # the inputs whose gradients were checked
    has_no_gradients: bool = False  # so that later cases need not ask again


def is_about_values(fault: Fault) -> bool:
    """Whether a fault says only that a value is wrong, and not why."""
    return fault.kind in ("wrong-result", "special-values") and fault.inspect is None


@dataclass(frozen=True)
class Session:
    request: Request
    job: Job
    folder: Path | None

    @classmethod
    @contextmanager
    def open(cls, request: Request, job: Job) -> Iterator["Session"]:
        if request.owner_of(job.op, [job.implementation]) is None:
            yield cls(request, job, None)
        else:
            with tempfile.TemporaryDirectory(prefix="abreast-") as folder:
                yield cls(request, job, Path(folder))

    def at_reference(self, function: Callable[..., Result], *arguments: object) -> Result:
        """Calls `function(job, *arguments)` in a process that the implementation never runs in."""
        try:
            return self.request.run(self.job.op, (), function, self.job, *arguments)
        except WorkerLost as lost:
            raise Unsuitable(f"{self.job.op.words[0]} fails on {self.job.case}: {lost}") from None

    def at_implementation(self, function: Callable[..., Result], *arguments: object) -> Result:
        job = self.job
        return self.request.run(job.op, [job.implementation], function, job, *arguments)

    @cached_property
    def first(self) -> Draw:
        return self.at_reference(calls.draw_inputs, 0, self.folder)

    @cached_property
    def second(self) -> Draw:
        """Other values for the same memory, unless the operation lays them out otherwise."""
        second = self.at_reference(calls.draw_inputs, 1, self.folder)
        return second if second.operands == self.first.operands else self.first

    def other_configs(self, outcome: CaseOutcome, available: int) -> range:
        """Lists an autotuner's configurations after the first, and warns of any left out."""
        is_one_of_few = not self.job.op.traits.can_shrink
        most = _MOST_CONFIGS_OF_FEW if is_one_of_few else _MOST_CONFIGS
        if available > most:
            outcome.warnings.append(f"only {most} of an autotuner's {available} configs were tried")
        return range(1, min(available, most))

    def call(self, draw: Draw, step: Step) -> CaseOutcome:
        return self.judge(draw, self.at_implementation(calls.make_call, draw, step), step.scalars)

    def judge(self, draw: Draw, seen: Observation, scalars: Scalars = ()) -> CaseOutcome:
        outcome = CaseOutcome.of(seen)
        outcome.autotuning = seen.autotuning
        outcome.changed_earlier_result = seen.changed_earlier_result
        outcome.kernels_launched, outcome.uses_tf32 = seen.kernels_launched, seen.uses_tf32
        outcome.was_simulated = self.job.target.is_simulated
        if seen.outputs is not None:
            judgement = self.at_reference(calls.judge_call, draw.number, seen.outputs, scalars)
            outcome.worst_error, outcome.clues = judgement.worst_error, judgement.clues
            outcome.faults += judgement.faults
            outcome.warnings += judgement.warnings
            arrays = {n: each for n, each in seen.outputs.items() if isinstance(each, np.ndarray)}
            outcome.outputs = arrays if len(arrays) == len(seen.outputs) else None
        outcome.failed_at_once = bool(outcome.faults)
        outcome.shapes = {name: o.shape for name, o in {**draw.results, **draw.operands}.items()}
        if chosen := seen.autotuning.chosen:
            outcome.faults = [
                replace(fault, message=f"{fault.message}, under {chosen}")
                for fault in outcome.faults
            ]
        return outcome
