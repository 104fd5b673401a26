"""One call of one implementation, and all that can be checked without a reference."""

from collections.abc import Sequence
from dataclasses import dataclass, field

import torch

from .. import simulator
from ..bindings.errors import LimitExceeded, Unavailable
from ..bindings.simulation import TracedLaunch
from ..bindings.tensors import TORCH_DTYPES, as_bits
from ..reference.dtypes import DType
from ..reference.operation import Operation
from .findings import Fault, Status
from .implementations import Implementation
from .inputs import Input, PoisonedAllocations
from .target import Target


@dataclass
class Trial:
    output: torch.Tensor | None = None  # set if it has the right shape and dtype
    faults: list[Fault] = field(default_factory=list)
    launches: list[TracedLaunch] = field(default_factory=list)
    stopped: Status | None = None  # why it could not be judged at all
    reason: str | None = None

    @property
    def status(self) -> Status:
        return self.stopped or ("fail" if self.faults else "pass")

    @property
    def explanation(self) -> str | None:
        return f"{self.faults[0].kind}: {self.faults[0].message}" if self.faults else self.reason


def run_trial(
    implementation: Implementation,
    op: Operation,
    inputs: Sequence[Input],
    dtype: DType,
    target: Target,
    tracing: bool = False,
) -> Trial:
    originals = [as_bits(placed.storage).clone() for placed in inputs]
    try:
        target.arch.require(dtype)
        function = implementation.bind(op, target)
        with target.running(tracing) as launches, PoisonedAllocations():
            output = function(*(placed.tensor for placed in inputs), *op.scalars.values())
    except simulator.Fault as fault:
        return Trial(faults=[Fault.from_simulator(fault)])
    except (Unavailable, simulator.UnsupportedPtx) as error:
        return Trial(stopped="unavailable", reason=str(error))
    except (LimitExceeded, torch.OutOfMemoryError):
        raise
    except Exception as error:  # whatever one implementation raises, the others still run
        return Trial(stopped="error", reason=f"{type(error).__name__}: {error}")

    trial = Trial(launches=launches)
    for name, placed, original in zip(op.tensors, inputs, originals, strict=True):
        if not torch.equal(as_bits(placed.storage), original):
            changed = int((as_bits(placed.storage) != original).sum())
            trial.faults.append(
                Fault("input-modified", f"{changed} elements of {name} changed", name)
            )
    if complaint := _check_form(output, op, inputs[0].tensor, dtype):
        trial.faults.append(Fault("wrong-result", complaint, "out"))
    else:
        trial.output = output
    return trial


def _check_form(output: object, op: Operation, x: torch.Tensor, dtype: DType) -> str | None:
    if not isinstance(output, torch.Tensor):
        return f"the result is {type(output).__name__}, not a tensor"
    for what, actual, expected in (
        ("shape", tuple(output.shape), op.output_shape(tuple(x.shape))),
        ("dtype", output.dtype, TORCH_DTYPES[op.output_dtype(dtype)]),
        ("device", output.device, x.device),
    ):
        if actual != expected:
            return f"the result's {what} is {actual}, not {expected}"
    return None
