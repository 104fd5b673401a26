"""What can go wrong with a run."""

import linecache
from dataclasses import dataclass, field, fields
from typing import Literal, Self

from ... import simulator
from . import advice

Status = Literal["pass", "fail", "error", "todo", "unavailable"]


@dataclass(frozen=True)
class Sample:
    index: int
    expected: float
    actual: float


@dataclass(frozen=True)
class Quote:
    """A line of source that a message cites."""

    source: str  # as it is cited: the file's name and the line
    file: str  # the whole path
    line: int
    code: str  # empty if the file cannot be read

    @classmethod
    def of(cls, place: simulator.SourceLine) -> "Quote":
        linecache.checkcache(place.file)
        code = linecache.getline(place.file, place.line).strip()
        return cls(str(place), place.file, place.line, code)


@dataclass(frozen=True)
class Origin:
    """Where a NaN or an infinity first arose."""

    kind: Literal["arithmetic", "input", "constant", "unwritten"]
    is_nan: bool
    message: str
    source: str | None
    launch: int
    block: int
    thread: int
    operation: str | None  # with its operands, as in "inf - inf"
    quotes: tuple[Quote, ...]


@dataclass(frozen=True)
class Fault:
    kind: str
    message: str
    tensor: str | None = None
    element: int | None = None  # a flat index
    expected: float | None = None
    actual: float | None = None
    block: int | None = None
    thread: int | None = None
    source: str | None = None  # file:line
    hazard: str | None = None  # of a race, as in "write-after-read"
    found_by: str | None = None  # the outside tool that reported it
    sample: tuple[Sample, ...] = ()  # the elements round the worst one
    inspect: str | None = None  # where to look; wrong values get this only once diagnosed
    quotes: tuple[Quote, ...] = ()  # the lines that its messages cite
    # Filled in by the diagnosis:
    evidence: str | None = None
    case: str | None = None
    dtype: str | None = None
    reproduce: str | None = None
    trace: str | None = None  # the command that shows what the thread at fault did
    origin: Origin | None = None  # of a wrong value that is NaN or infinite

    @classmethod
    def from_simulator(cls, fault: simulator.Fault, inspect: str | None = None) -> "Fault":
        cited = dict.fromkeys(filter(None, [*fault.elsewhere, fault.source]))
        return cls(
            fault.kind,
            str(fault),
            fault.tensor,
            fault.element,
            block=fault.block,
            thread=fault.thread,
            source=str(fault.source) if fault.source else None,
            hazard=fault.hazard,
            inspect=inspect or _advice_on_race(fault),
            quotes=tuple(map(Quote.of, cited)),
        )


def _advice_on_race(fault: simulator.Fault) -> str | None:
    """For those that no barrier mends."""
    if fault.kind == "race" and fault.block is None:
        return advice.HOST_RACE
    if fault.is_compilers:
        return advice.PIPELINING
    return advice.BLOCKS if fault.between_blocks else None


@dataclass
class Verdict:
    """How one or more calls went. It is plain data, so it can leave a worker process."""

    faults: list[Fault] = field(default_factory=list)
    warnings: list[str] = field(default_factory=list)
    stopped: Status | None = None  # why the call could not be judged at all
    reason: str | None = None
    skipped: bool = False  # the row is too wide for this kernel or for the simulator: `reason`
    inapplicable: bool = False  # it need not take this case; any `reason` is worth a warning

    @classmethod
    def of(cls, verdict: "Verdict") -> Self:
        """Starts a verdict of this class from what every verdict has."""
        return cls(*(getattr(verdict, each.name) for each in fields(Verdict)))

    @classmethod
    def from_simulator(cls, faults: list[simulator.Fault], warnings: list[simulator.Fault]) -> Self:
        """With the first fault of each kind at each line."""
        distinct = {(fault.kind, fault.source): fault for fault in reversed(faults)}
        return cls(
            [Fault.from_simulator(fault) for fault in reversed(distinct.values())],
            [*dict.fromkeys(f"{each.kind}: {each}" for each in warnings)],
        )

    @property
    def status(self) -> Status:
        return "fail" if self.faults else self.stopped or "pass"

    @property
    def explanation(self) -> str | None:
        return f"{self.faults[0].kind}: {self.faults[0].message}" if self.faults else self.reason
