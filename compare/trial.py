"""One call of one implementation, and all that can be checked without a reference."""

import inspect
import math
from collections.abc import Sequence
from contextlib import ExitStack, nullcontext
from dataclasses import dataclass, field

import torch

from ..bindings.errors import LimitExceeded
from ..bindings.simulation import Simulation, TracedLaunch
from ..bindings.tensors import TORCH_DTYPES, as_bits, unwritten_mark
from ..bindings.triton_hooks import Autotuning, noting_configs, refusing_huge_blocks
from ..reference.dtypes import DType
from ..reference.operation import Operation
from . import advice
from .allocations import Guarded, GuardedAllocations
from .exceptions import VERY_WIDE, interpret
from .findings import Fault, Verdict
from .implementations import Function
from .inputs import tensors_of
from .job import Job

PATIENCE = 300_000  # simulated instructions in one thread: a few seconds


@dataclass
class Trial(Verdict):
    output: torch.Tensor | None = None  # set if it has the right shape and dtype
    launches: list[TracedLaunch] = field(default_factory=list)
    autotuning: Autotuning = field(default_factory=Autotuning)


def run_trial(
    job: Job,
    inputs: Sequence[Guarded],
    *,
    scalars: Sequence[float] = (),
    tracing: bool = False,
    watched: int | None = None,
    config: int = 0,
    impatient: bool = False,
) -> Trial:
    """`config` picks among an autotuner's. An `impatient` trial skips what would take minutes."""
    implementation, op, dtype, target = job.implementation, job.op, job.dtype, job.target
    arguments = op.arguments(tensors_of(inputs), scalars)
    originals = [as_bits(placed.storage).clone() for placed in inputs]
    width = job.length if op.form.item and implementation.is_users else 0
    impatient = impatient and width > VERY_WIDE
    patience = PATIENCE if impatient else math.inf
    simulation = Simulation(
        target.arch, tracing, Autotuning(config), patience, collects=True, watched=watched
    )
    allocations = GuardedAllocations(synchronize=implementation.is_users)
    try:
        with ExitStack() as stack:
            target.arch.require(dtype)
            stack.enter_context(simulation.active() if target.is_simulated else target.running())
            function = implementation.bind(op, target)
            if job.case.optional and not _accepts(function, arguments):
                names = " or ".join(job.case.optional)
                return Trial(
                    stopped="unavailable", reason=f"it takes no {names}", inapplicable=True
                )
            target.synchronize()
            if impatient:
                stack.enter_context(refusing_huge_blocks())
            if not target.is_simulated:
                stack.enter_context(noting_configs(simulation.autotuning))
            with allocations if implementation.can_be_guarded else nullcontext():
                output = function(*arguments)
        trial = Trial(faults=_memory_faults(op, inputs, originals, allocations.made, output))
    except LimitExceeded:
        raise
    except (Exception, SystemExit) as error:  # whatever one raises, the others still run
        trial = Trial(**vars(interpret(error, width)))
    else:
        if complaint := _check_form(output, op, inputs, dtype):
            trial.faults.append(Fault("wrong-result", complaint, "out", inspect=advice.ALLOCATION))
        else:
            trial.output = output

    trial.faults[:0] = map(Fault.from_simulator, simulation.faults)
    trial.warnings += [f"{warning.kind}: {warning}" for warning in simulation.warnings]
    trial.launches, trial.autotuning = simulation.traced, simulation.autotuning
    return trial


def _accepts(function: Function, arguments: Sequence[object]) -> bool:
    try:
        inspect.signature(function).bind(*arguments)
    except TypeError:
        return False
    except ValueError:  # compiled code may have no signature
        pass
    return True


def _memory_faults(
    op: Operation,
    inputs: Sequence[Guarded],
    originals: Sequence[torch.Tensor],
    allocated: Sequence[Guarded],
    output: object,
) -> list[Fault]:
    faults = []
    strays = []
    for name, placed, original in zip(op.inputs, inputs, originals, strict=False):
        changed, stray = placed.changes(original)
        strays.append((name, stray))
        if changed:
            faults.append(Fault("input-modified", f"{changed} elements of {name} changed", name))
    for placed in allocated:
        _, stray = placed.changes(unwritten_mark(placed.storage) or 0)
        strays.append(("out" if placed.tensor is output else "scratch", stray))
    outside = [
        Fault("out-of-bounds", f"{name}[{index}] was written, which is outside {name}", name, index)
        for name, index in strays
        if index is not None
    ]
    return outside + faults


def _check_form(
    output: object, op: Operation, inputs: Sequence[Guarded], dtype: DType
) -> str | None:
    if not isinstance(output, torch.Tensor):
        return f"the result is {type(output).__name__}, not a tensor"
    x = inputs[op.lead].tensor
    for what, actual, expected in (
        ("shape", tuple(output.shape), op.output_shape(tuple(x.shape))),
        ("dtype", output.dtype, TORCH_DTYPES[op.output_dtype(dtype)]),
        ("device", output.device, x.device),
    ):
        if actual != expected:
            return f"the result's {what} is {actual}, not {expected}"
    return None
