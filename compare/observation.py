"""Runs an implementation to see what it launches, at sizes that could not be simulated whole."""

from collections.abc import Callable, Sequence

import torch

from ..bindings.errors import LimitExceeded
from ..bindings.launch import Launch
from ..bindings.simulation import Simulation
from .attempt import Job
from .exceptions import interpret
from .findings import Fault
from .inputs import layout_of
from .request import storage_size
from .trial import PATIENCE, Trial


def observe(
    job: Job, sample: Callable[[Launch], Sequence[int]], watched: int | None = None
) -> tuple[Trial, list[torch.Tensor]]:
    """Only the blocks that `sample` picks are run, so values mean nothing.

    The inputs are never filled. The system then gives memory only to the pages that are touched.
    """
    case, layout = job.case, layout_of(job.case, job.dtype)
    try:
        storages = [torch.empty(storage_size(case), dtype=layout.dtype) for _ in job.op.tensors]
    except RuntimeError:
        raise LimitExceeded(f"there is no room for {case.elements:,} elements") from None
    inputs = [each.as_strided(layout.shape, layout.stride(), case.offsets[0]) for each in storages]

    simulation = Simulation(
        job.target.arch,
        tracing=True,
        patience=PATIENCE,
        collects=True,
        sample=sample,
        watched=watched,
    )
    try:
        job.target.arch.require(job.dtype)
        with simulation.active():
            output = job.implementation.bind(job.op, job.target)(*inputs, *job.op.scalars.values())
        trial = Trial(output=output if isinstance(output, torch.Tensor) else None)
    except (Exception, SystemExit) as error:
        trial = Trial(**vars(interpret(error)))
    trial.faults[:0] = map(Fault.from_simulator, simulation.faults)
    trial.launches, trial.autotuning = simulation.traced, simulation.autotuning
    return trial, inputs
