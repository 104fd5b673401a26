"""Runs an implementation to see what it launches, at sizes that could not be simulated whole."""

from collections.abc import Callable, Sequence

import torch

from ..bindings.launch import Launch
from ..bindings.simulation import Simulation
from .exceptions import interpret
from .findings import Fault
from .job import Job
from .trial import PATIENCE, Trial, outputs_in


def observe(
    job: Job, sample: Callable[[Launch], Sequence[int] | None], watched: int | None = None
) -> tuple[Trial, dict[str, torch.Tensor]]:
    """Only the blocks that `sample` picks are run, so values mean nothing. With its inputs."""
    inputs, arguments = job.unfilled()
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
            outputs = outputs_in(job.implementation.bind(job.op, job.target)(*arguments))
        trial = Trial(outputs=[output for output in outputs if isinstance(output, torch.Tensor)])
    except (Exception, SystemExit) as error:
        # Code that tests its own result must find it wrong, if not every block has run.
        is_expected = isinstance(error, AssertionError) and simulation.traced
        trial = Trial() if is_expected else Trial(**vars(interpret(error)))
    trial.faults[:0] = map(Fault.from_simulator, simulation.faults)
    trial.launches, trial.autotuning = simulation.traced, simulation.autotuning
    return trial, inputs
