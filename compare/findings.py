"""What can go wrong with a run."""

from dataclasses import dataclass
from typing import Literal

from .. import simulator

Status = Literal["pass", "fail", "error", "todo", "unavailable"]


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
    case: str | None = None  # the first one that showed it
    dtype: str | None = None

    @classmethod
    def from_simulator(cls, fault: simulator.Fault) -> "Fault":
        return cls(
            fault.kind,
            str(fault),
            fault.tensor,
            fault.element,
            block=fault.block,
            thread=fault.thread,
            source=str(fault.source) if fault.source else None,
        )
