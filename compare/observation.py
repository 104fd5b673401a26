"""Runs an implementation to see what it launches, at sizes that could not be simulated whole."""

from collections.abc import Callable, Sequence

import torch

from ..bindings.errors import LimitExceeded
from ..bindings.launch import Launch
from ..bindings.simulation import Simulation
from .exceptions import interpret
from .findings import Fault
from .inputs import layout_of
from .job import Job
from .request import storage_size
from .trial import PATIENCE, Trial


def observe(
    job: Job, sample: Callable[[Launch], Sequence[int]], watched: int | None = None
) -> tuple[Trial, list[torch.Tensor]]:
    """Only the blocks that `sample` picks are run, so values mean nothing.

    The inputs are never filled. The system then gives memory only to the pages that are touched.
    """
    inputs = []
    for own in job.op.inputs_of(job.case).values():
        layout = layout_of(own, job.dtype)
        try:
            storage = torch.empty(storage_size(own), dtype=layout.dtype)
        except RuntimeError:
            raise LimitExceeded(f"there is no room for {own.elements:,} elements") from None
        inputs.append(storage.as_strided(layout.shape, layout.stride(), own.offsets[0]))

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
            output = job.implementation.bind(job.op, job.target)(*job.op.arguments(inputs))
        trial = Trial(output=output if isinstance(output, torch.Tensor) else None)
    except (Exception, SystemExit) as error:
        trial = Trial(**vars(interpret(error)))
    trial.faults[:0] = map(Fault.from_simulator, simulation.faults)
    trial.launches, trial.autotuning = simulation.traced, simulation.autotuning
    return trial, inputs
