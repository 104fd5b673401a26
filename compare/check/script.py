"""An exercise's solution: its `run` makes inputs, launches kernels, and says if they were right."""

import reprlib
from dataclasses import dataclass, field
from typing import Any

import numpy as np
import torch

from ...bindings.errors import LimitExceeded
from ..core.findings import Fault, Status, Verdict
from ..core.target import Target
from ..harness.call import CallOptions, guarded_call
from ..harness.implementations import Function
from ..harness.inputs import Inputs
from ..harness.workers import WorkerLost
from ..loaders.script import Script
from ..request.request import Request
from . import leads


@dataclass
class RunResult:
    impl: str
    arguments: dict[str, Any]
    status: Status
    returned: Any  # a bool, or else its repr; None if it did not return
    reason: str | None
    faults: list[Fault]
    warnings: list[str]


@dataclass
class RunReport:
    results: list[RunResult] = field(default_factory=list)


@dataclass
class _Ran(Verdict):
    returned: bool | str | None = None


def run_script(request: Request) -> RunReport:
    """Hardware hides races and stray reads, so on a GPU the script is simulated as well."""
    (script,) = request.scripts

    def call(where: Request) -> _Ran:
        try:
            return where.run_script(script, _call, script, where.target, where.seed)
        except WorkerLost as lost:
            return _Ran.of(lost.verdict)

    ran = call(request)
    if not request.target.is_simulated:
        try:
            simulated = call(request.simulated)
        except LimitExceeded as error:
            simulated = _Ran(stopped="unavailable", reason=str(error))
        hung = [
            fault for fault in simulated.faults if fault.block is None and fault.kind == "timeout"
        ]
        # The simulator's faults name the line.
        ran.faults = [fault for fault in simulated.faults if fault not in hung] or ran.faults
        ran.warnings += [each for each in simulated.warnings if each not in ran.warnings]
        if (simulated.stopped or hung) and not ran.stopped:
            cause = str(simulated.explanation).splitlines()[0]
            ran.warnings.append(f"races were not looked for, since it cannot be simulated: {cause}")
    status = "fail" if ran.status == "pass" and ran.returned is not True else ran.status
    found = ran.returned, ran.reason, leads.for_script(request, ran.faults), ran.warnings
    return RunReport([RunResult(script.label, dict(script.settings), status, *found)])


def _call(script: Script, target: Target, seed: int) -> _Ran:
    def bind() -> Function:
        run = script.bind(target)
        torch.manual_seed(seed)
        return run

    result = guarded_call(bind, Inputs(), target, CallOptions(pads_overruns=True))
    ran = _Ran.of(result)
    if result.has_returned:
        ran.returned = _as_reported(result.returned)
        ran.warnings[:0] = script.warnings(target)
    return ran


def _as_reported(value: Any) -> bool | str:
    is_tensor = isinstance(value, torch.Tensor) and value.dtype == torch.bool and value.numel() == 1
    return bool(value) if is_tensor or isinstance(value, bool | np.bool_) else reprlib.repr(value)
