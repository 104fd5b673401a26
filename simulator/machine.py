"""Runs a launch.

The threads of many blocks execute together, as the lanes of NumPy arrays. Where a branch parts
them, the group at the lowest instruction goes first, which brings the groups back together.
The exception is a group that loops on a lock or a flag: it lets the others run, since it may be
waiting for them.
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from weakref import WeakKeyDictionary

import numpy as np

from . import instructions  # noqa: F401 (fills the table of opcodes)
from .buffers import Buffer
from .decoder import Action, Jump, Rendezvous, Step, decode
from .errors import Fault, TooSlow
from .hazards import Hazards
from .memory import Argument, Memory
from .program import Kernel
from .recorder import Recorder
from .state import State
from .threads import Dim3, Threads, lanes_per_block
from .trace import Trace
from .types import Array

# Enough lanes to hide Python's cost per instruction, and few enough to stay in the CPU's cache.
BATCH_LANES = 16384
# Blocks that may wait for each other must run together. This is about what a large GPU holds.
RESIDENT_LANES = 2**18

# A loop is taken to be endless after this many steps that do not move on in global memory...
IDLE_BUDGET = 40_000
# ...or after this many times the steps that it took to reach all the memory it goes round...
MOST_PASSES = 100
# ...or after more than even a single thread could need for the kernel's arguments.
BUDGET_PER_ELEMENT = 1000

_MOST_IMPATIENT_PASSES = 10  # where the caller would give up anyway

_CONTROL = Jump | Rendezvous

_decoded: WeakKeyDictionary[Kernel, dict[int, Step]] = WeakKeyDictionary()


@dataclass(frozen=True)
class Findings:
    """What went wrong without stopping the kernel. Races come first, since they cause the rest."""

    faults: list[Fault]
    warnings: list[Fault]


def run(
    kernel: Kernel,
    grid: Dim3,
    block: Dim3,
    arguments: Sequence[Argument],
    shared_bytes: int = 0,
    trace: Trace | None = None,
    *,
    compiler_managed: bool = False,
    patience: float = math.inf,
    only: Sequence[int] | None = None,
) -> Findings:
    """Execute every thread. Stores change the buffers; a `trace` is filled in.

    `compiler_managed` says that a compiler, not the author, laid out shared memory and dealt
    values to threads. After `patience` steps of a batch, TooSlow is raised. With `only`, just those
    blocks run, and races in global memory are not looked for.
    """
    blocks = range(math.prod(grid)) if only is None else only
    per_batch = max((RESIDENT_LANES if kernel.polls else BATCH_LANES) // lanes_per_block(block), 1)
    elements = sum(argument.array.size for argument in arguments if isinstance(argument, Buffer))
    hazards = Hazards(math.prod(grid), compiler_managed, watches_global=only is None)
    with np.errstate(all="ignore"):
        for first in range(0, len(blocks), per_batch):
            threads = Threads(grid, block, blocks[first : first + per_batch])
            memory = Memory(kernel, arguments, shared_bytes, threads)
            state = State(threads, memory, hazards, Recorder(trace, threads) if trace else None)
            hazards.start_batch(threads)
            try:
                _Scheduler(
                    kernel, state, IDLE_BUDGET + BUDGET_PER_ELEMENT * elements, patience
                ).run()
            except Fault as fault:
                fault.source = state.source
                raise
    faults = sorted(hazards.found.values(), key=lambda fault: fault.kind != "race")
    return Findings(faults, list(hazards.warnings.values()))


class _Scheduler:
    def __init__(self, kernel: Kernel, state: State, budget: int, patience: float) -> None:
        self.kernel = kernel
        self.steps = _decoded.setdefault(kernel, {})
        self.state = state
        self.threads = state.threads
        self.budget = budget
        self.patience = patience
        self.executed = 0
        self.progressed_at = 0
        self.discovered_at = 0  # the latest step that reached an address new to its instruction
        self.visited: set[tuple[int, int]] = set()
        self.addresses: dict[int, int] = {}  # instruction -> where it last accessed global memory
        self.groups: dict[int, Array] = {0: self.threads.alive}  # instruction -> lanes at it
        self.stalled: set[int] = set()  # the groups that wait for other threads
        self.spinning: set[int] = set()  # the groups that have just polled and looped back
        self.polled_at = -1  # the latest instruction that polled

    def run(self) -> None:
        while self.groups:
            runnable = self.groups.keys() - self.stalled
            if not runnable:
                raise self._deadlock()
            if runnable <= self.spinning:
                self.spinning.clear()
            position = min(runnable - self.spinning)
            self._advance(position, self.groups.pop(position))

    def _advance(self, position: int, lanes: Array) -> None:
        """Run a group until it branches, waits, exits or meets another."""
        while position < len(self.kernel.instructions):
            instruction = self.kernel.instructions[position]
            self.state.source = instruction.source
            # Decoded on first use, so an unknown instruction that no thread reaches does no harm.
            step = self.steps.get(position)
            if step is None:
                step = self.steps[position] = decode(instruction, self.kernel)
            self._count(lanes)
            doubts = self.threads.doubts
            doubts.current = None

            enabled = lanes
            if guard := instruction.guard:
                predicate = self.threads.storage(guard)
                enabled = lanes & (~predicate if guard.negated else predicate)
                if guard.name in doubts.registers:
                    self.state.hazards.report_doubts(
                        doubts.registers[guard.name][lanes], tested=True
                    )
            if isinstance(step, _CONTROL):
                if guard:
                    self._join(position + 1, lanes & ~enabled)
                if isinstance(step, Jump):
                    self._join(step.target, enabled)
                    if step.target is not None and step.target <= self.polled_at < position:
                        self.spinning.add(step.target)
                elif enabled.any():
                    self._meet(position, step, enabled)
                return
            if not guard or enabled.any():
                self._activate(enabled)
                self._execute(position, step)
                self._note_progress(position)
                self.polled_at = position if instruction.polls else self.polled_at

            position += 1
            if position in self.groups:
                self._join(position, lanes)
                return
        self._join(None, lanes)

    def _execute(self, position: int, action: Action) -> None:
        action(self.state)
        if self.state.recorder is not None:
            self.state.recorder.on_finish(self.kernel.instructions[position])

    def _activate(self, lanes: Array) -> None:
        if self.threads.mask is not lanes:
            self.threads.activate(lanes)

    def _join(self, position: int | None, lanes: Array) -> None:
        """Move lanes to an instruction, or with None, out of the kernel."""
        if not lanes.any():
            return
        if position is None:
            self.threads.alive = self.threads.alive & ~lanes
            self.stalled.clear()  # nobody waits for a thread that has exited
            self.progressed_at = self.discovered_at = self.executed
        else:
            waiting = self.groups.get(position)
            self.groups[position] = lanes if waiting is None else waiting | lanes
            self.stalled.discard(position)

    def _meet(self, position: int, step: Rendezvous, arrived: Array) -> None:
        self._activate(arrived)
        everyone_is_here = not self.groups
        ready = arrived if everyone_is_here else step.ready(self.state)
        if ready is not arrived and (waiting := arrived & ~ready).any():
            self.groups[position] = waiting
            self.stalled.add(position)
        if ready.any():
            self._activate(ready)
            self._execute(position, step.action)
            self._join(position + 1, ready)

    def _count(self, lanes: Array) -> None:
        if self.state.recorder is not None:
            self.state.recorder.on_issue(lanes)
        self.executed += 1
        passes = MOST_PASSES if self.executed <= self.patience else _MOST_IMPATIENT_PASSES
        idle_from = min(self.progressed_at, passes * self.discovered_at)
        if self.executed > min(self.budget, idle_from + IDLE_BUDGET):
            what = f"is still looping after {self.executed - 1:,} instructions, and getting nowhere"
            raise self.state.fault("timeout", what, int(np.argmax(lanes)))
        if self.executed > self.patience:
            raise TooSlow(f"a thread runs more than {self.patience:,} instructions")

    def _note_progress(self, position: int) -> None:
        address, self.state.last_address = self.state.last_address, None
        if address is not None and self.addresses.get(position) != address:
            self.addresses[position], self.progressed_at = address, self.executed
            if (position, address) not in self.visited:
                self.visited.add((position, address))
                self.discovered_at = self.executed

    def _deadlock(self) -> Fault:
        position, *others = sorted(self.groups)
        instruction, lane = self.kernel.instructions[position], np.argmax(self.groups[position])
        self.state.source = instruction.source
        in_block = self.threads.block == self.threads.block[lane]
        places = (
            self.kernel.instructions[p].source for p in others if self.groups[p][in_block].any()
        )
        elsewhere = f"at {place}" if (place := next(places, None)) else "somewhere else"
        what = f"waits at {instruction.name} for threads that are waiting {elsewhere}"
        return self.state.fault("divergent-barrier", what, int(lane))
