"""How fast are they? Times on a GPU; in the simulator, counts of the work done."""

from collections.abc import Sequence
from dataclasses import dataclass, field

import torch

from .. import simulator
from ..bindings.tensors import to_numpy
from ..reference.cases import Case, format_shape
from ..reference.dtypes import FLOAT16, FLOAT32, DType
from ..reference.fills import Shape
from ..reference.operation import Operation
from . import timing
from .errors import BadInput
from .findings import Fault, Status
from .implementations import TORCH, Implementation
from .inputs import Input, allocate
from .judge import judge
from .request import MAX_TIMED, MAX_TRACED, Request, require_within
from .trial import Trial, run_trial

_SAMPLE_ELEMENTS = 2**20  # of a larger result, about this many are held against the reference


@dataclass
class BenchResult:
    op: str
    impl: str
    shape: Shape
    dtype: str
    row_stride: int | None
    offset: int
    bytes: int  # the least that must move
    status: Status = "pass"
    reason: str | None = None
    median_us: float | None = None
    spread: float | None = None
    gbps: float | None = None
    speedup: float | None = None  # torch's time over this one's
    cost: simulator.Cost | None = None  # in the simulator only
    warnings: list[str] = field(default_factory=list)


@dataclass
class BenchReport:
    results: list[BenchResult]


def bench(request: Request, standard_suite: bool = False) -> BenchReport:
    simulated = request.target.is_simulated
    contenders = request.implementations
    if not simulated and TORCH not in contenders:
        contenders = (*contenders, TORCH)
    default_dtypes = (FLOAT32, FLOAT16) if standard_suite else (FLOAT32,)
    jobs = [
        _Benchmark(request, op, request.case(op, shape), dtype)
        for op in request.ops
        for shape in _shapes(request, op, standard_suite)
        for dtype in request.dtypes or default_dtypes
    ]
    return BenchReport([result for job in jobs for result in job.run(contenders)])


def _shapes(request: Request, op: Operation, standard_suite: bool) -> Sequence[Shape]:
    if standard_suite:
        return op.standard_shapes
    if request.shapes:
        return request.shapes
    small = request.target.is_simulated or request.row_stride is not None
    return [op.example_shape if small else op.timing_shape]


@dataclass
class _Benchmark:
    request: Request
    op: Operation
    case: Case
    dtype: DType

    def __post_init__(self) -> None:
        if self.case.elements == 0:
            raise BadInput(
                f"{format_shape(self.case.shape)} is empty, so there is nothing to measure"
            )
        if self.request.target.is_simulated:
            require_within(MAX_TRACED, self.case, "tracing")
        require_within(MAX_TIMED, self.case, "timing")
        self.generator = torch.Generator(self.request.target.device).manual_seed(self.request.seed)

    def run(self, contenders: Sequence[Implementation]) -> list[BenchResult]:
        op, case = self.op, self.case
        self.request.progress(f"measuring {op.name} on {format_shape(case.shape)} {self.dtype}")
        layout = (case.shape, self.dtype.name, case.row_stride, self.request.offset)
        moved = op.bytes_moved(case.shape, self.dtype)
        results = {c: BenchResult(op.name, c.label, *layout, moved) for c in contenders}
        try:
            for contender, result in results.items():
                self._verify(contender, result)
            right = {c: result for c, result in results.items() if result.status == "pass"}
            if right and not self.request.target.is_simulated:
                with self.request.target.running():
                    self._time(right)
        except torch.OutOfMemoryError:
            for result in results.values():
                result.status, result.reason = "unavailable", "it does not fit in the GPU's memory"
        return list(results.values())

    def _random_inputs(self) -> list[Input]:
        device = self.request.target.device
        inputs = [allocate(self.case, i, self.dtype, device) for i in range(len(self.op.tensors))]
        for placed in inputs:
            placed.tensor.normal_(generator=self.generator)
        return inputs

    def _verify(self, contender: Implementation, result: BenchResult) -> None:
        """A wrong kernel gets no figures. This call also keeps compilation out of the times."""
        target, inputs = self.request.target, self._random_inputs()
        trial = run_trial(contender, self.op, inputs, self.dtype, target, tracing=True)
        trial.faults += self._judge_sample(contender, inputs, trial)
        result.status, result.reason = trial.status, trial.explanation
        if trial.status == "pass":
            result.warnings = contender.notices(target)
            if target.is_simulated:
                result.cost = sum(
                    (launch.trace.cost for launch in trial.launches), simulator.Cost()
                )

    def _judge_sample(
        self, contender: Implementation, inputs: list[Input], trial: Trial
    ) -> list[Fault]:
        if trial.output is None:
            return []
        width = self.case.shape[-1] if self.op.on_rows else 1
        rows = self.case.elements // width
        count = min(max(_SAMPLE_ELEMENTS // width, 2), rows)
        # Evenly spaced, from the first row to the last.
        chosen = torch.arange(count, device=trial.output.device) * (rows - 1) // max(count - 1, 1)
        arrays = [to_numpy(placed.tensor.reshape(rows, width)[chosen]) for placed in inputs]
        expected = self.op.expect(arrays, self.dtype, contender.working_dtype(self.op, self.dtype))
        output = to_numpy(trial.output.reshape(rows, -1)[chosen]).reshape(expected.values.shape)
        _, faults = judge(output, expected)
        if faults or trial.output.isnan().any():
            kind = faults[0].kind if faults else "wrong-result"
            return [Fault(kind, "the result is wrong on random values; `abreast check` says more")]
        return []

    def _time(self, results: dict[Implementation, BenchResult]) -> None:
        input_bytes = len(self.op.tensors) * self.case.elements * self.dtype.itemsize
        copies = [
            (*(placed.tensor for placed in self._random_inputs()), *self.op.scalars.values())
            for _ in range(timing.copies_needed(input_bytes))
        ]

        def on_copies(contender: Implementation) -> timing.Call:
            function = contender.bind(self.op, self.request.target)
            return lambda copy: function(*copies[copy])

        measured = timing.time_interleaved([on_copies(c) for c in results], input_bytes)
        timings = dict(zip(results, measured, strict=True))
        for contender, result in results.items():
            result.median_us, result.spread = (
                timings[contender].median_us,
                timings[contender].spread,
            )
            result.gbps = result.bytes / result.median_us / 1000
            if TORCH in timings:
                result.speedup = timings[TORCH].median_us / result.median_us
