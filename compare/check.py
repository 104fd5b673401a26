"""Are they right? Each implementation against the reference, and against the others."""

from dataclasses import dataclass, field, replace
from functools import cache, partial
from itertools import combinations

import numpy as np

from ..bindings.tensors import to_numpy
from ..reference import fills
from ..reference.cases import Case
from ..reference.dtypes import DTYPES, Array, DType
from ..reference.operation import Expectation, Operation
from .findings import Fault, Status
from .inputs import place
from .judge import distance, judge
from .request import MAX_CHECKED, MAX_SIMULATED, Request, require_within
from .trial import Trial, run_trial


@dataclass
class CheckResult:
    op: str
    impl: str
    dtypes: list[str]
    status: Status = "pass"
    reason: str | None = None  # for a status other than pass or fail
    cases: int = 0
    passed: int = 0
    worst_error: float = 0.0  # as a share of the element's error bound
    faults: list[Fault] = field(default_factory=list)  # the first of each kind
    warnings: list[str] = field(default_factory=list)

    def record(self, trial: Trial, case: Case, dtype: DType) -> None:
        self.cases += 1
        self.passed += trial.status == "pass"
        for fault in trial.faults:
            if all(fault.kind != known.kind for known in self.faults):
                self.faults.append(replace(fault, case=str(case), dtype=dtype.name))
        if _SEVERITY.index(trial.status) > _SEVERITY.index(self.status):
            self.status, self.reason = trial.status, trial.reason


_SEVERITY: list[Status] = ["pass", "unavailable", "todo", "error", "fail"]


@dataclass
class Agreement:
    """Two right results lie within the sum of their bounds of each other."""

    op: str
    impls: tuple[str, str]
    cases: int = 0
    agreed: int = 0
    identical: int = 0

    def record(self, outputs: tuple[Array, Array], bound: Array, dtype: DType) -> None:
        gap = distance(*outputs, dtype)
        self.cases += 1
        self.agreed += bool(np.all(gap <= bound))
        self.identical += not gap.any()


@dataclass
class CheckReport:
    results: list[CheckResult] = field(default_factory=list)
    agreement: list[Agreement] = field(default_factory=list)


def check(request: Request, thorough: bool = True) -> CheckReport:
    """Unless `thorough`, leaves out the cases at strategy switches, which are slow to compile."""
    limit = MAX_SIMULATED if request.target.is_simulated else MAX_CHECKED
    for op in request.ops:
        for shape in request.shapes or (op.example_shape,):
            require_within(limit, request.case(op, shape), "checking here")
    report = CheckReport()
    for op in request.ops:
        _OperationCheck(request, op, report).run(thorough)
    return report


def cases_for(request: Request, op: Operation, dtype: DType, thorough: bool = True) -> list[Case]:
    """The shapes asked for under every pattern of values; by default, the whole suite."""
    if request.sets_layout:
        shapes = request.shapes or (op.example_shape,)
        patterns = (fills.random, *op.patterns)
        return [request.case(op, shape, fill) for shape in shapes for fill in patterns]
    if not thorough:
        return list(op.cases)
    switches = {
        width
        for implementation in request.implementations
        for width in implementation.switch_widths(op, dtype)
    }
    # Two widths on the near side of each switch, so that one is ragged, and the first beyond it.
    beside = [Case((3, width + step)) for width in sorted(switches) for step in (-1, 0, 1)]
    return [*op.cases, *beside]


class _OperationCheck:
    def __init__(self, request: Request, op: Operation, report: CheckReport) -> None:
        self.request = request
        self.op = op
        self.dtypes = request.dtypes or tuple(filter(request.target.arch.supports, DTYPES.values()))
        labels = [implementation.label for implementation in request.implementations]
        names = [dtype.name for dtype in self.dtypes]
        self.results = {label: CheckResult(op.name, label, names) for label in labels}
        self.pairs = [Agreement(op.name, pair) for pair in combinations(labels, 2)]
        report.results += self.results.values()
        report.agreement += self.pairs

    def run(self, thorough: bool) -> None:
        request = self.request
        for dtype in self.dtypes:
            cases = cases_for(request, self.op, dtype, thorough)
            for number, case in enumerate(cases, 1):
                request.progress(f"checking {self.op.name} in {dtype}: {number}/{len(cases)}")
                self._run_case(case, dtype)
        left_out = [] if request.dtypes else [d for d in DTYPES.values() if d not in self.dtypes]
        for implementation in request.implementations:
            result = self.results[implementation.label]
            result.warnings += [f"{request.target.arch.name} has no {d} to check" for d in left_out]
            if result.status != "unavailable":
                result.warnings += implementation.notices(request.target)

    def _run_case(self, case: Case, dtype: DType) -> None:
        target = self.request.target
        arrays = self.op.make_inputs(case, dtype, self.request.seed)
        expect = cache(partial(self.op.expect, arrays, dtype))
        judged: dict[str, tuple[Array, Expectation]] = {}
        for implementation in self.request.implementations:
            inputs = place(case, arrays, dtype, target.device)
            trial = run_trial(implementation, self.op, inputs, dtype, target)
            result = self.results[implementation.label]
            if trial.output is not None:
                output = to_numpy(trial.output)
                expected = expect(implementation.working_dtype(self.op, dtype))
                worst, faults = judge(output, expected)
                trial.faults += faults
                result.worst_error = max(result.worst_error, worst)
                judged[implementation.label] = output, expected
            result.record(trial, case, dtype)
        for pair in self.pairs:
            if all(label in judged for label in pair.impls):
                (first, for_first), (second, for_second) = (judged[label] for label in pair.impls)
                pair.record((first, second), for_first.bound + for_second.bound, for_first.dtype)
