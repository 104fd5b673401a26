"""What changes from each step of a ladder to the next, read off the kernels that it launches."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from ...bindings.architectures import Architecture
from ...bindings.dispatch import backends
from ...bindings.launch.describe import Launch
from ...reference.fills import Shape
from ..harness.job import Job
from ..harness.observation import observe
from ..ir.digest import Digest
from ..ir.resources import Footprint

_SHORT_WALK = 16  # along the axis that a block walks; the order of blocks does not depend on it

# What an instruction's name shows about a kernel. The first that it has counts.
_PRODUCTS = {"tcgen05.mma": "tcgen05.mma", "wgmma.mma": "wgmma", "mma.sync": "mma.sync"}
_COPIES = {"multicast": "TMA multicast", "cp.async.bulk": "TMA", "cp.async": "cp.async"}


@dataclass(frozen=True)
class Change:
    what: str
    before: str
    after: str


@dataclass(frozen=True)
class LadderStep:
    op: str
    impl: str
    shape: Shape  # whose launches were looked at
    dtype: str
    idea: str
    changes: list[Change]  # from the step before it that could run


def _first_of(names: dict[str, str], instructions: str) -> str | None:
    return next((shown for part, shown in names.items() if part in instructions), None)


def _traits(launches: list[Launch], results: int, arch: Architecture) -> dict[str, str]:
    """Of the launch with the most instructions, which is the one that does the work."""
    main = max(launches, key=lambda launch: len(launch.kernel.instructions))
    instructions = " ".join({each.name for each in main.kernel.instructions})
    widest = max(Digest.of(main.kernel).loads, default=0)
    footprint = Footprint.of(main, arch)
    return {
        "multiplies by": _first_of(_PRODUCTS, instructions) or "fma",
        "loads by": _first_of(_COPIES, instructions) or f"{widest} bytes",
        "warps' roles": "specialised" if "setmaxnreg" in instructions else "alike",
        "results a block": f"{math.ceil(results / main.config.blocks):,}",
        "KiB of shared memory": f"{footprint.shared_bytes / 1024:.0f}",
        "launches": str(len(launches)),
    }


def _share_read_by_first_wave(job: Job) -> str:
    """How much of the inputs the first block on each multiprocessor reads, all told."""
    shape = list(job.case.shape)
    shape[job.op.family.length_axis] = min(job.length, _SHORT_WALK)
    short = replace(job, case=replace(job.case, shape=tuple(shape)))
    wave = job.target.arch.multiprocessors
    inputs, arguments = short.instance().untouched()
    call = observe(
        job.bind, arguments, job.target, lambda launch: range(min(wave, launch.config.blocks))
    )
    read = 0
    for tensor in inputs.values():
        offsets = [
            (access.offsets[:, None] + np.arange(0, access.size, tensor.element_size())).ravel()
            for traced in call.launches
            for access in traced.trace.accesses
            if access.kind == "load" and access.buffer.host_address == tensor.data_ptr()
        ]
        read += len(np.unique(np.concatenate(offsets))) if offsets else 0
    return f"{read / max(sum(tensor.numel() for tensor in inputs.values()), 1):.0%}"


def _changes(before: dict[str, str], after: dict[str, str]) -> list[Change]:
    return [Change(what, before[what], now) for what, now in after.items() if now != before[what]]


def _changes_of_order(before: Job, after: Job) -> list[Change]:
    """Two kernels that look alike may still give their blocks the work in another order."""
    what = "inputs that the first wave reads"
    return _changes(*({what: _share_read_by_first_wave(job)} for job in (before, after)))


def _look_at(job: Job) -> dict[str, str] | None:
    """None if the step cannot run here. Its kernels are compiled, but no block is run."""
    instance = job.instance()
    call = observe(job.bind, instance.untouched()[1], job.target, lambda launch: [])
    launches = [traced.launch for traced in call.launches]
    if call.stopped or not launches:
        return None
    results = sum(math.prod(result.shape) for result in instance.results.values())
    return _traits(launches, results, job.target.arch)


def climb(jobs: Sequence[Job]) -> list[LadderStep]:
    """For the jobs of one case. Each language has a ladder of its own."""
    by_name = {job.implementation.label: job.simulated for job in jobs}
    steps = []
    for runtime in ("triton", "cuda"):
        below: tuple[Job, dict[str, str]] | None = None
        for name in filter(by_name.__contains__, jobs[0].op.ladder(runtime)):
            job, changes = by_name[name], []
            traits = _look_at(job)
            if traits and below:
                changes = _changes(below[1], traits) or _changes_of_order(below[0], job)
            below = (job, traits) if traits else below
            idea = backends.BACKENDS[name].description
            steps.append(
                LadderStep(job.op.name, name, job.case.shape, job.dtype.name, idea, changes)
            )
    return steps
