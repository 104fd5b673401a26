"""Runs users' code in other processes, so that a crash or a hang there costs only one case.

Each pair of an operation and an implementation has a worker of its own, so nothing that one file
sets or patches can change another's verdict. This isolates faults; it is no security sandbox.
"""

import contextlib
import os
import signal
import socket
import tempfile
import time
from collections.abc import Callable
from multiprocessing.connection import Connection
from pathlib import Path
from typing import NamedTuple, Self, TypeVar

from ..core.findings import Fault, Verdict
from .fork_server import ForkServer, Reply
from .preloading import build_simulator, preload_for_a_copy

Result = TypeVar("Result")

DEFAULT_TIMEOUT = 60.0
_START_TIMEOUT = 300.0  # importing torch from a slow disk is not the user's hang
_BUILD_SECONDS = 1200.0  # for all the C++ that one call builds
_STACK_SECONDS = 0.2


class Owner(NamedTuple):
    """Whose code a worker runs, by the words that name them on the command line."""

    operation: tuple[str, ...]
    implementations: tuple[str, ...] = ()
    # Torch lets a process register an extension's operators once, so its two builds need two.
    is_on_gpu: bool = False


class WorkerLost(Exception):
    """A worker died, or took too long and was ended."""

    def __init__(self, verdict: Verdict) -> None:
        super().__init__(verdict.explanation)
        self.verdict = verdict


def _settle_in(folder: Path, environment: dict[str, str]) -> None:
    """A server may be older than the caller's present folder and variables."""
    os.chdir(folder)
    os.environ.clear()
    os.environ.update(environment)
    os.environ.pop("TRITON_INTERPRET", None)


class _Worker:
    """One process, and our end of the connection to it."""

    def __init__(self, server: ForkServer) -> None:
        build_simulator()  # here, where it counts against no timeout
        ours, theirs = socket.socketpair()
        self.stack = tempfile.TemporaryFile(buffering=0)  # noqa: SIM115 (it outlives this call)
        with theirs:
            server.fork(theirs.fileno(), self.stack.fileno())
        self.calls = Connection(ours.detach())
        if not self.calls.poll(_START_TIMEOUT):
            raise RuntimeError("the worker process did not start")
        self.pid: int = self.calls.recv()
        self.uses_gpu = False
        self.calls.send((_settle_in, (Path.cwd(), dict(os.environ))))
        self.calls.recv()

    def reply_within(self, timeout: float) -> Reply | None:
        """The time that it spends building host code does not count."""
        left, is_building = {False: timeout, True: _BUILD_SECONDS}, False
        while True:
            start = time.monotonic()
            if not self.calls.poll(max(left[is_building], 0)):
                return None
            if isinstance(message := self.calls.recv(), Reply):
                return message
            left[is_building] -= time.monotonic() - start
            is_building = message

    def current_line(self) -> str | None:
        """Finds the line that it is stuck at, from the stack that a signal makes it write."""
        from ..core.tracebacks import innermost_line  # slow to import: it needs torch

        with contextlib.suppress(ProcessLookupError):
            os.kill(self.pid, signal.SIGUSR1)
        time.sleep(_STACK_SECONDS)
        self.stack.seek(0)
        return innermost_line(self.stack.read().decode(errors="replace"))

    def close(self) -> None:
        self.calls.close()
        self.stack.close()


class Workers:
    """The workers of one command. Each starts at its first call, and all end with the `with`."""

    def __init__(self, timeout: float = DEFAULT_TIMEOUT, server: ForkServer | None = None) -> None:
        """A server that is passed in is shared with other commands, and is left running."""
        self.timeout = timeout
        self._owns_server = server is None
        self._server = server or ForkServer()
        self._running: dict[Owner, _Worker] = {}

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        for owner in list(self._running):
            self.discard(owner)
        if self._owns_server:
            self._server.stop()

    @property
    def on_gpu(self) -> set[Owner]:
        """The workers that the driver counts among the GPU's processes."""
        return {owner for owner, worker in self._running.items() if worker.uses_gpu}

    def warm_up(self) -> None:
        """Starts the server now, while this process may still be fit to be copied."""
        if preload_for_a_copy():
            self._server.start_as_a_copy()
        self._server.start()

    def call(self, owner: Owner, function: Callable[..., Result], *arguments: object) -> Result:
        """Returns `function(*arguments)` from the owner's worker, or raises WorkerLost."""
        worker = self._worker_of(owner)
        try:
            worker.calls.send((function, arguments))
            if (reply := worker.reply_within(self.timeout)) is None:
                source = worker.current_line()
                self.discard(owner)
                place = f", at {source}" if source else ""
                message = f"it was still running after {self.timeout:g} s{place} (see --timeout)"
                raise WorkerLost(Verdict([Fault("timeout", message, source=source)]))
        except (EOFError, ConnectionError):
            reason = f"the process running it {self.discard(owner)}"
            raise WorkerLost(Verdict(stopped="error", reason=reason)) from None
        worker.uses_gpu = reply.uses_gpu
        if not reply.can_continue:
            self.discard(owner)
        if reply.error is not None:
            raise reply.error
        return reply.value  # type: ignore[no-any-return]

    def begin(self, owner: Owner, function: Callable[..., object], *arguments: object) -> None:
        """Starts a call whose result nobody waits for, in a worker that serves no other."""
        self._worker_of(owner).calls.send((function, arguments))

    def discard(self, owner: Owner) -> str | None:
        """Ends the owner's worker, if it has one, and says how it ended."""
        if (worker := self._running.pop(owner, None)) is None:
            return None
        ending = self._server.kill(worker.pid)
        worker.close()
        return ending

    def _worker_of(self, owner: Owner) -> _Worker:
        # A command finishes one operation before it starts on the next.
        for other in [each for each in self._running if each.operation != owner.operation]:
            self.discard(other)
        if owner not in self._running:
            self._running[owner] = _Worker(self._server)
        return self._running[owner]


class InProcess(Workers):
    """Makes every call here, for a function that is in hand and cannot be sent elsewhere."""

    def warm_up(self) -> None:
        pass

    def call(self, owner: Owner, function: Callable[..., Result], *arguments: object) -> Result:
        return function(*arguments)
