"""Puts the core's findings into words."""

from collections.abc import Sequence

from .errors import Fault, TooSlow, UnsupportedPtx
from .isa.tcgen05 import PROBLEMS as TENSOR_MEMORY_PROBLEMS
from .isa.texture import PROBLEMS as TEXTURE_PROBLEMS
from .linker import Program
from .memory import Region
from .native import Finding

# By problem: the kind of fault, and what the thread does. {0} to {2} are the finding's numbers.
PROBLEMS = {
    "out-of-bounds": ("out-of-bounds", "{detail} {place}, but {name} spans {extent}"),
    "in-gap": ("out-of-bounds", "{detail} {place}, which is in a gap between rows"),
    "wild-address": ("out-of-bounds", "{detail} at {0:#x}, which belongs to no tensor"),
    "wild-jump": ("out-of-bounds", "jumps to an address at which there is no code"),
    "read-only": ("out-of-bounds", "writes to a parameter of the kernel, which is read-only"),
    "misaligned": (
        "misaligned-access",
        "{detail} {place} as {0} bytes, at an address that is no multiple of {0}",
    ),
    "read-after-write": ("race", "reads {place}, which {other} wrote{there}, {unordered}"),
    "write-after-read": ("race", "writes {place}, which {other} read{there}, {unordered}"),
    "write-after-write": ("race", "writes {place}, which {other} also wrote{there}, {unordered}"),
    "unwritten": ("uninitialized-read", "reads {place}, which nothing has written"),
    "absent-lane": ("uninitialized-read", "shuffles a value from lane {0}, which takes no part"),
    "divergent-barrier": (
        "divergent-barrier",
        "waits at {instruction} for threads that are waiting {elsewhere}",
    ),
    "skipped-barrier": (
        "divergent-barrier",
        "exits without reaching a barrier that others of its block wait at",
    ),
    "partial-warp": ("divergent-barrier", "executes {instruction} without the rest of its warp"),
    "no-such-barrier": (
        "divergent-barrier",
        "uses barrier {0} for {1} threads, but barriers are numbered 0-15 and count whole warps",
    ),
    "endless-loop": ("timeout", "is still looping after {0:,} instructions, and getting nowhere"),
    "over-budget": ("timeout", "is still looping after {0:,} instructions"),
    "trap": ("wrong-result", "aborts the kernel"),
    "assertion": ("wrong-result", "fails an assertion: {detail}"),
    "bad-tensor-map": ("out-of-bounds", "copies through a tensor map that {detail}"),
    "negative-coordinate": ("out-of-bounds", "stores a box at a negative coordinate"),
    "misaligned-box": (
        "misaligned-access",
        "copies a box that starts, {detail}, at an address that is no multiple of {0}",
    ),
    "bulk-size": ("misaligned-access", "copies {0} bytes in bulk, which is no multiple of 16"),
    "accumulator-in-flight": (
        "race",
        "uses an accumulator of the wgmma{there}, with no wgmma.wait_group for it in between",
    ),
    "compiler-overwrites": (
        "race",
        "overwrites a tile in shared memory that the instruction{there} may still be reading",
    ),
    "peer-has-exited": (
        "race",
        "uses {place} of block {other_block}, which may already have exited{there}",
    ),
    "no-mbarrier": ("uninitialized-read", "uses {place}, where no mbarrier has been initialised"),
    "mbarrier-count": ("deadlock", "makes {place} an mbarrier for {0} arrivals, which none can be"),
    "mbarrier-overrun": (
        "deadlock",
        "arrives at the mbarrier {place}, which was initialised{there} for fewer arrivals",
    ),
    "partial-warpgroup": (
        "divergent-barrier",
        "executes {instruction} in a warpgroup of fewer than four warps",
    ),
    "waits-for-arrivals": (
        "deadlock",
        "waits for phase {0} of the mbarrier {place}, which lacks {1} of the {2} arrivals "
        "set{there}",
    ),
    "waits-for-bytes": (
        "deadlock",
        "waits for phase {0} of the mbarrier {place}, which lacks {1} of the bytes expected{there}",
    ),
    "waits-after-extra-bytes": (
        "deadlock",
        "waits for phase {0} of the mbarrier {place}, which got {1} bytes more than were "
        "expected{there}",
    ),
    "waits-for-warpgroup": ("deadlock", "waits at {instruction} for the rest of its warpgroup"),
    "waits-for-cluster": ("deadlock", "waits at {instruction} for the rest of its cluster"),
    "polls": ("deadlock", "waits for {place} to change"),
    "waits-at-barrier": ("deadlock", "waits at {instruction} for the rest of its block"),
    "waits-at-named-barrier": ("deadlock", "waits at barrier {0} for {1} threads, and {2} came"),
    "waits-for-lanes": ("deadlock", "waits at {instruction} for the lanes {0:#010x} of its warp"),
    **TENSOR_MEMORY_PROBLEMS,
    **TEXTURE_PROBLEMS,
}

# What a race lacks, by the finding's detail.
_UNORDERED = {
    "asynchronous": "asynchronously, with no wait for it in between",
    "proxy": "with no fence.proxy.async in between",
    "scope": "with an atomic whose scope does not take in both threads",
    "signalled": "with an atomic after it but no fence before that",
}
_HAZARDS = ("read-after-write", "write-after-read", "write-after-write")
_MOST_WAITS = 4  # that a deadlock's message lists


class Messages:
    def __init__(self, program: Program, regions: list[Region], max_steps: float) -> None:
        self._program = program
        self._regions = regions
        self._max_steps = max_steps

    def faults_and_warnings(self, findings: Sequence[Finding]) -> tuple[list[Fault], list[Fault]]:
        """The first of each kind."""
        # Memory that is read too early is unwritten only because the reader happened to run first.
        too_early = {each.other_site for each in findings if each.problem == b"write-after-read"}
        by_kind: dict[str, Fault] = {}
        for finding in findings:
            if finding.problem != b"unwritten" or finding.site not in too_early:
                fault = self._fault(finding)
                by_kind.setdefault(fault.kind, fault)
        warning = by_kind.pop("divergent-barrier", None)
        faults = sorted(by_kind.values(), key=lambda fault: fault.kind != "race")
        return faults, [warning] if warning else []

    def stopped_by(self, findings: Sequence[Finding]) -> Exception:
        first = findings[0]
        match first.problem:
            case b"refused":
                return UnsupportedPtx(self._program.refusals[first.site])
            case b"refused-value":
                instruction = self._program.instructions[first.site]
                place = f" ({instruction.source})" if instruction.source else ""
                what = f"{first.detail.decode()} {instruction.name}{place}"
                return UnsupportedPtx(f"the simulator does not know the {what}")
            case b"too-slow":
                return TooSlow(f"a thread runs more than {self._max_steps:,} instructions")
            case b"too-many":
                return TooSlow(f"the launch has more {first.detail.decode()} than can be tracked")
            case b"out-of-memory":
                return TooSlow("the simulator ran out of memory")
        if len(findings) > 1 and all(each.problem == b"waits-at-barrier" for each in findings):
            first.problem, first.other_site = b"divergent-barrier", findings[1].site
        fault = self._fault(first)
        return self._deadlock(fault, findings[1:]) if fault.kind == "deadlock" else fault

    def _deadlock(self, first: Fault, others: Sequence[Finding]) -> Fault:
        waits = [self._fault(each) for each in others if each.problem != b"waits-to-start"]
        for wait in waits[: _MOST_WAITS - 1]:
            first.context.append(f"Meanwhile {wait}")
            first.elsewhere += filter(None, [*wait.elsewhere, wait.source])
        if others and others[-1].problem == b"waits-to-start":
            unstarted, resident, _ = others[-1].numbers
            first.context.append(
                f"The card holds {resident:,} of these blocks at once, so the other "
                f"{unstarted:,} cannot start"
            )
        return first

    def _fault(self, finding: Finding) -> Fault:
        problem, instructions = finding.problem.decode(), self._program.instructions
        kind, template = PROBLEMS[problem]
        if problem == "write-after-write" and finding.site == finding.other_site:
            finding.block, finding.other_block = finding.other_block, finding.block
            finding.thread, finding.other_thread = finding.other_thread, finding.thread
        region = self._regions[finding.region] if finding.region >= 0 else None
        there = instructions[finding.other_site].source if finding.other_site >= 0 else None
        detail = finding.detail.decode(errors="replace")
        between_blocks = kind == "race" and finding.other_block != finding.block
        of_block = f" of block {finding.other_block}" if between_blocks else ""
        nothing = "with nothing to order them" if between_blocks else "with no barrier"
        what = template.format(
            *(number % 2**64 for number in finding.numbers),
            detail=detail,
            instruction=instructions[finding.site].name,
            name=region and region.name,
            place=region and f"{region.name}[{finding.element}]",
            extent=region and _extent(region),
            other=f"thread {finding.other_thread}{of_block}",
            other_block=finding.other_block,
            there=f" at {there}" if there else "",
            elsewhere=f"at {there}" if there else "somewhere else",
            unordered=_UNORDERED.get(detail, nothing),
        )
        fault = Fault(kind, what, block=finding.block, thread=finding.thread)
        if region:
            fault.tensor, fault.element = region.name, finding.element
        fault.source = instructions[finding.site].source
        fault.elsewhere = [there] if there and str(there) in what else []
        fault.hazard = problem if problem in _HAZARDS else None
        fault.between_blocks = between_blocks
        fault.is_compilers = problem == "compiler-overwrites"
        return fault


def _extent(region: Region) -> str:
    count = region.size // region.itemsize
    extent = f"0-{count - 1}" if count else "no elements"
    if region.is_dynamic:
        return f"{extent}: the launch asks for {region.size} bytes of shared memory"
    return extent
