"""Has spare cores compile the kernels that a check will come to later.

A check takes its cases in turn, in one process, so that it catches whatever a file carries from one
to the next. Most of that time goes to compiling. Helpers start from the other end, run no kernel
and judge nothing, and the check finds their work in the compilers' disk caches.
"""

import os
from collections.abc import Sequence
from contextlib import suppress

from ..check.run import cases_for
from ..harness.call import CallOptions
from ..harness.inputs import Inputs
from ..harness.job import Job
from ..harness.opinfo import OpInfo
from ..harness.workers import Owner
from ..request.request import Request

_STDOUT, _STDERR = 1, 2


def compile_ahead(request: Request, op: OpInfo) -> None:
    """Gives each helper whole dtypes, since most cases of one share their kernels."""
    spare_cores = len(os.sched_getaffinity(0)) - 1
    simulated = request.simulated
    for implementation in request.implementations:
        if implementation.has_host_code or not implementation.needs_worker:
            continue
        dtypes = request.dtypes_for(implementation, op)[0][::-1]
        for number in range(min(spare_cores, len(dtypes))):
            jobs = [
                simulated.job(implementation, op, case, dtype)
                for dtype in dtypes[number::spare_cores]
                for case in cases_for(request, op, dtype)[::-1]
                if case.is_random
            ]
            if len(jobs) > 1 or len(dtypes) > 1:
                helper = Owner(op.words, (implementation.label, f"helper {number}"))
                request.workers.begin(helper, _compile, jobs)


def _compile(jobs: Sequence[Job]) -> None:
    for stream in _STDOUT, _STDERR:  # the check prints it all again
        os.dup2(os.open(os.devnull, os.O_WRONLY), stream)
    options = CallOptions(guards_allocations=False, skips_kernels=True, skips_slow_rows=True)
    for job in jobs:
        with suppress(Exception):  # the check meets it too, and says what it is
            job.call(Inputs(job.instance().untouched()[1]), {}, options)
