"""The ways in which a simulation stops early."""

from .program import SourceLine


class UnsupportedPtx(Exception):
    """The simulator cannot run this kernel. That says nothing about whether the kernel is right."""


class TooSlow(Exception):
    """The kernel is making progress, but the caller will not wait for it."""


class Fault(Exception):
    """The kernel did something that is illegal on a GPU."""

    def __init__(
        self,
        kind: str,
        what: str,
        *,
        block: int | None = None,  # None where host code is at fault
        thread: int | None = None,
        tensor: str | None = None,
        element: int | None = None,
    ) -> None:
        super().__init__(what)
        self.kind = kind
        self.what = what
        self.block = block
        self.thread = thread
        self.tensor = tensor
        self.element = element
        self.source: SourceLine | None = None
        self.elsewhere: list[SourceLine] = []  # the other lines that its message cites
        self.hazard: str | None = None  # of a race, as in "write-after-read"
        self.between_blocks = False  # likewise
        self.is_compilers = False  # the author did not write the accesses that race
        self.context: list[str] = []  # more sentences, such as who else waits in a deadlock

    def __str__(self) -> str:
        place = f" ({self.source})" if self.source else ""
        who = "" if self.block is None else f"block {self.block}, thread {self.thread} "
        return ". ".join([f"{who}{self.what}{place}", *self.context])
