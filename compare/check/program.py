"""Runs a CUDA program in a worker, with this process's stdin, and passes on what it prints.

The worker sends each finding as it is made, so none is lost if the program never ends.
"""

import contextlib
import math
import os
import threading
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import partial
from multiprocessing.connection import Connection
from pathlib import Path

from ...bindings.cudart import Standing
from ...bindings.errors import LimitExceeded
from ..core import advice
from ..core.findings import Fault, Verdict
from ..core.target import Target
from ..harness.call import CallOptions, guarded_call
from ..harness.inputs import Inputs
from ..harness.workers import WorkerLost
from ..loaders.script import Script
from ..request.request import Request
from . import leads
from .script import RunReport, RunResult

INTERRUPTED = "it was interrupted"

_STDIN, _STDOUT = 0, 1
_MOST_KEPT = 2**20  # bytes from the end of its output, for the report
_SLOW_SHARE = 0.25  # of the time allowed; if simulating took more, the program may not be to blame
_MARGIN = 1.25  # on an estimate of the time that it needs


@dataclass
class ProgramResult(RunResult):
    exit_code: int | None  # None if it was stopped
    output: str


@dataclass
class _Ran(Verdict):
    exit_code: int | None = None


@dataclass
class _SoFar(Verdict):
    activity: str = "in host code"
    seconds_simulating: float = 0.0  # on work that was getting somewhere
    seconds_left: float = 0.0  # of the launch in hand


def run_program(request: Request, show: Callable[[bytes], object]) -> RunReport:
    (script,) = request.scripts
    output, so_far = bytearray(), _SoFar()

    def pass_on(pipe: int) -> None:
        while chunk := os.read(pipe, 2**16):
            output.extend(chunk)
            del output[:-_MOST_KEPT]
            with contextlib.suppress(BrokenPipeError):
                show(chunk)

    def follow(pipe: int) -> None:
        nonlocal so_far
        with Connection(os.dup(pipe)) as news, contextlib.suppress(EOFError, OSError):
            while so_far := news.recv():
                found = "".join(f"; found {x.kind} at {x.source}" for x in so_far.faults[:1])
                if so_far.activity != _SoFar.activity:
                    request.progress(f"[{script.path.name} is {so_far.activity}{found}]")

    with _listening(pass_on) as stdout, _listening(follow) as news:
        files = {_STDIN: Path(f"/proc/{os.getpid()}/fd/{_STDIN}"), _STDOUT: stdout}
        ran = _run_in_worker(request, files, news)
    if not isinstance(ran, _Ran):
        ran = _cut_short(ran, so_far, request.workers.timeout)
    status = "fail" if ran.exit_code else ran.status
    faults = leads.for_script(request, ran.faults)
    found = ran.reason, faults, ran.warnings, ran.exit_code, output.decode(errors="replace")
    return RunReport([ProgramResult(script.label, {}, status, None, *found)])


def _run_in_worker(request: Request, files: dict[int, Path], news: Path) -> Verdict:
    """Gives a `_Ran`, or else only why the worker did not."""
    (script,) = request.scripts
    try:
        return request.run_script(script, _call, script, request.target, files, news)
    except WorkerLost as lost:
        return lost.verdict
    except LimitExceeded as error:
        return Verdict(stopped="unavailable", reason=str(error))
    except KeyboardInterrupt:
        request.workers.discard(request.owner_of_script(script))
        return Verdict(stopped="error", reason=INTERRUPTED)


def _cut_short(cause: Verdict, so_far: _SoFar, timeout: float) -> _Ran:
    ran = _Ran(so_far.faults, so_far.warnings, cause.stopped, cause.reason)
    if not cause.faults:
        return ran
    still = f"after {timeout:g} s it was still {so_far.activity}"
    if so_far.seconds_simulating < _SLOW_SHARE * timeout:
        ran.faults.append(Fault("timeout", f"{still} (see --timeout)", inspect=advice.HUNG_PROGRAM))
        return ran
    ran.stopped = "unavailable"
    ran.reason = (
        f"{still}. The simulator is far slower than a GPU, and what had not run is not checked. "
        "Fix: use smaller sizes, or a longer --timeout"
    )
    if so_far.seconds_left >= 1:
        needed = math.ceil(_MARGIN * (timeout + so_far.seconds_left) / 10) * 10
        ran.reason += f" ({needed} should reach the end of this launch)"
    return ran


def _so_far(standing: Standing) -> _SoFar:
    faults, warnings = [*standing.findings.faults], [*standing.findings.warnings]
    if launch := standing.underway:
        faults, warnings = faults + launch.findings.faults, warnings + launch.findings.warnings
    so_far = _SoFar.from_simulator(faults, warnings)
    so_far.warnings += standing.warnings
    so_far.seconds_simulating = standing.seconds
    if launch:
        so_far.activity = f"in launch {standing.launches + 1:,}, {launch.kernel.partition('<')[0]}"
        if launch.seconds_left is None:
            so_far.activity += ", of which no block has finished"
        else:
            so_far.activity += f", {launch.share:.0%} done with {launch.seconds_left:,.0f} s to go"
            so_far.seconds_simulating += launch.seconds
            so_far.seconds_left = launch.seconds_left
    elif standing.launches:
        so_far.activity = f"running, past launch {standing.launches:,}"
    return so_far


@contextlib.contextmanager
def _listening(listen: Callable[[int], None]) -> Iterator[Path]:
    """Gives a file that a worker can open, and has a thread read what is written to it."""
    ours, theirs = os.pipe()
    (listener := threading.Thread(target=listen, args=[ours], daemon=True)).start()
    try:
        yield Path(f"/proc/{os.getpid()}/fd/{theirs}")
    finally:
        os.close(theirs)
    listener.join()
    os.close(ours)


@contextlib.contextmanager
def _redirected(descriptor: int, path: Path) -> Iterator[None]:
    earlier = os.dup(descriptor)
    with contextlib.suppress(OSError):  # a command may have no stdin
        opened = os.open(path, os.O_RDONLY if descriptor == _STDIN else os.O_WRONLY)
        os.dup2(opened, descriptor)
        os.close(opened)
    try:
        yield
    finally:
        os.dup2(earlier, descriptor)
        os.close(earlier)


def _call(script: Script, target: Target, files: dict[int, Path], news: Path) -> _Ran:
    with contextlib.ExitStack() as stack:
        for descriptor, path in files.items():
            stack.enter_context(_redirected(descriptor, path))
        stdout = stack.enter_context(open(_STDOUT, "w", 1, "utf-8", closefd=False))
        stack.enter_context(contextlib.redirect_stdout(stdout))  # for what kernels print
        send = stack.enter_context(Connection(os.open(news, os.O_WRONLY))).send
        result = guarded_call(
            lambda: partial(script.bind(target), lambda standing: send(_so_far(standing))),
            *(Inputs(), target, CallOptions(guards_allocations=False)),
        )
    ran = _Ran.of(result)
    if result.has_returned:
        ran.exit_code, ran.reason = result.returned.code, result.returned.crash
        ran.warnings += result.returned.warnings
    return ran
