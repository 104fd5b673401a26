"""Follows one run from the inside: tells of a failure at once, and keeps notes for the next run."""

from dataclasses import dataclass, field, replace

from rich.console import Console
from rich.text import Text

from ...reference.cases import Case
from ...reference.dtypes import DType
from ..check.run import cases_for
from ..check.suite import Suite
from ..core.findings import Verdict
from ..harness.job import Job
from ..harness.opinfo import OpInfo
from ..render.text import folding
from ..render.text.layout import counted, printable
from ..request.request import Observer, Request
from .ahead import compile_ahead
from .figures import Figures, figures_of


@dataclass
class Notes:
    figures: Figures = field(default_factory=dict)
    # The first case that failed, by the names of the operation and the implementation.
    failing: dict[tuple[str, str], tuple[Case, DType]] = field(default_factory=dict)


def say(text: str, style: str = "") -> None:
    lines = folding.prose(printable(text), folding.WIDTH)
    Console(stderr=True).print(Text("\n".join(lines), style), soft_wrap=True)


class Follower(Observer):
    def __init__(self, earlier: Notes) -> None:
        # A run that stops before its cases, as at a syntax error, leaves them as they were.
        self.notes = Notes(failing=dict(earlier.failing))
        self._failed: set[tuple[str, str]] = set()  # in this run
        self._passed: dict[tuple[str, str], list[DType]] = {}  # the dtype of each case so far

    def before_check(self, request: Request, op: OpInfo) -> None:
        """Tries the case that failed last time. That is only news: the whole check still runs."""
        compile_ahead(request, op)
        for implementation in request.implementations:
            if not (failing := self.notes.failing.get(key := (op.name, implementation.label))):
                continue
            case, dtype = failing
            if case not in cases_for(request, op, dtype):
                continue
            run = Suite(replace(request, observer=Observer()), op, implementation).run(case, dtype)
            if run and run.outcome.status == "pass":
                del self.notes.failing[key]
                say(f"{implementation.label} now passes on {case}, {dtype}.", "green")
            elif run:
                self._tell_of_failure(run.job, run.outcome, "still fails")
            # Whatever it remembers of this call must not change the verdict.
            if owner := request.owner_of(op, [implementation]):
                request.workers.discard(owner)

    def after_case(self, job: Job, verdict: Verdict) -> None:
        self._tell_of_failure(job, verdict, "fails")
        key = job.op.name, job.implementation.label
        if verdict.status == "pass" and key not in self._failed:
            passed = self._passed.setdefault(key, [])
            if len(set(passed)) == 1 and job.dtype not in passed:
                cases = f"{counted(len(passed), 'case')} of {job.op.name} in {passed[0]}"
                say(f"{job.implementation.label} has passed {cases}; more are to come.", "dim")
            passed.append(job.dtype)

    def after_command(self, report: object) -> None:
        self.notes.figures = figures_of(report)

    def _tell_of_failure(self, job: Job, verdict: Verdict, verb: str) -> None:
        key = job.op.name, job.implementation.label
        if verdict.status in ("fail", "error") and key not in self._failed:
            self._failed.add(key)
            self.notes.failing[key] = job.case, job.dtype
            first = verdict.faults[0].message if verdict.faults else verdict.explanation or ""
            why = first.partition("\n")[0]
            say(f"{job.implementation.label} {verb} on {job.case}, {job.dtype}: {why}", "red")
