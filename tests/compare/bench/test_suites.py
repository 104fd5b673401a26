"""The suites and the bare kernel, with made-up times in place of a GPU's."""

from dataclasses import replace
from types import SimpleNamespace

import numpy as np
import pytest
import torch
from helpers import request_for

from abreast.compare.bench import precheck, run
from abreast.compare.bench.result import BenchReport
from abreast.compare.bench.run import BenchOptions
from abreast.compare.bench.timing import bare, rounds
from abreast.compare.bench.timing.ceiling import Ceiling
from abreast.compare.bench.timing.clocks import tensors_in
from abreast.compare.render.text import bench as printer
from abreast.reference.cases import format_shape

CEILING = Ceiling(copy=1, read=1, peak=1.1)  # so that a small case can reach it
HIDDEN = [f"{shape} bfloat16" for shape in ("65536x768", "16384x4096", "4096x16384")]
SMALL = "4x33 1x4096 32x4096 128x1024 1024x1024 1x128256 32x128256 8x1048576"


@pytest.mark.parametrize(("read", "written"), [(528, 528), (8192, 4), (10, 9000), (4112, 0)])
def test_the_bare_kernel_moves_each_byte_once_in_packs(read, written, sim):
    with sim.running(tracing=True) as launches:
        target = bare.on_copies(read, written, 2, sim.device)(1)
    (launch,) = launches
    for kind, count in ("load", read), ("store", max(written, 1)):
        accesses = [each for each in launch.trace.accesses if each.kind == kind]
        offsets = np.sort(np.concatenate([each.offsets for each in accesses]))
        assert offsets.tolist() == list(range(0, count, 16))
        assert {each.size for each in accesses} == {16}
    assert target.nbytes == offsets[-1] + 16


@pytest.mark.parametrize(
    ("op", "suite", "grad", "cases"),
    [
        ("layernorm", "standard", False, HIDDEN),
        *((op, "standard", True, HIDDEN) for op in ("layernorm", "rmsnorm", "softmax")),
        ("cross_entropy", "standard", True, ["4096x50257 bfloat16", "4096x128256 bfloat16"]),
        (
            *("transpose", "standard", False),
            ["8192x8192 float32", "8192x8192 bfloat16", "4097x16383 float32"],
        ),
        ("logsumexp", "small", False, [f"{shape} bfloat16" for shape in SMALL.split()]),
    ],
)
def test_a_suite_has_its_cases_and_torch_beside_them(op, suite, grad, cases, sim):
    request = request_for(op, ["cuda"], replace(sim, gpu_index=0), adds_backward=grad)
    matchups = [list(each.jobs) for each in run._plan(request, BenchOptions(suite))]
    assert [f"{format_shape(job.case.shape)} {job.dtype}" for job, *_ in matchups] == cases
    for ours, peer, *_ in matchups:
        assert (peer.implementation.label, ours.adds_backward) == ("torch", grad)
        assert peer.adds_backward == grad


@pytest.mark.parametrize(
    ("words", "code", "message"),
    [
        ("--suite small", 3, "the small suite needs a GPU"),
        ("add --suite small", 2, "operations on rows, and add is not one"),
        ("--suite small --shape 4x4", 2, "brings its own shapes"),
    ],
)
def test_a_suite_that_cannot_run_says_why(words, code, message, cli):
    found, _, err = cli("bench", *words.split(), "--device", "sim")
    assert (found, message in err) == (code, True), err


@pytest.fixture
def timed(sim, monkeypatch):
    """Runs each call once, and gives them these times in turn. The bare kernel's is the last."""
    seen = SimpleNamespace()

    def measure(op, impls, shape, times, **fields):
        def time_interleaved(calls, input_bytes, *_):
            seen.input_bytes, seen.results = input_bytes, [tensors_in(call(1)) for call in calls]
            return [rounds.Samples(*[[t] * 5] * 3) for t, _ in zip(times, calls, strict=True)]

        monkeypatch.setattr(rounds, "time_interleaved", time_interleaved)
        request = request_for(op, impls, sim, [shape], ["float32"], **fields)
        (matchup,) = run._plan(request, BenchOptions())
        results = {job: precheck.verify(request, job) for job in matchup.jobs}
        run._time(request, BenchOptions(), results, CEILING)
        return list(results.values())

    monkeypatch.setattr(rounds, "copies_needed", lambda size: 2)
    monkeypatch.setattr(run, "properties", lambda: SimpleNamespace(uuid=""))
    monkeypatch.setattr(run, "Conditions", lambda *_: SimpleNamespace(warnings=list))
    monkeypatch.setattr(run, "_fits_a_graph", lambda *_: True)
    return measure, seen


def test_each_case_shows_its_share_of_the_bare_kernel_and_its_ratio_to_the_best_peer(timed):
    measure, seen = timed
    results = []
    for shape, times in ((4, 256), (40, 80, 50, 10)), ((2, 256), (10, 20, 80, 10)):
        results += measure("softmax", ["cuda", "cuda:plain", "cuda:tree"], shape, times)
    assert seen.results[-1][0].nbytes == seen.input_bytes == 2 * 256 * 4
    assert [(r.bare_us, r.bare_share) for r in results[:2]] == [(10, 0.25), (10, 0.125)]

    for case in results[:3], results[3:]:  # no peer runs here, so two of ours stand in
        case[1].impl, case[2].impl = "torch", "torch:compile"
        samples = [rounds.Samples(*[[r.median_us] * 5] * 3) for r in case]
        run.enter_times(list(zip(case, samples, strict=True)), "graph", CEILING)
    (section,) = printer.sections(BenchReport(results, CEILING), simulated=False)
    rows = [dict(zip(section.headers, row, strict=True)) for row in section.rows[::3]]
    assert [(r["bare"], r["vs best peer"][:5]) for r in rows] == [
        ("25%", "1.25x"),
        ("100%", "2.00x"),
    ]
    assert "Geometric mean of the ratios to the best peer: cuda 1.581x." in section.notes
    assert any("bare kernel: cuda 50.0%, torch 25.0%" in note for note in section.notes)


@pytest.mark.parametrize(("passes", "status"), [(4, "pass"), (3, "error")])
def test_a_backward_may_find_the_forwards_result_in_the_cache(passes, status, timed):
    """Of five passes, only x, out, d_out and d_x must reach memory."""
    measure, seen = timed
    one_pass = 4 * 256 * 4
    times = passes * one_pass / 1000, 1
    (result,) = measure("softmax", ["cuda"], (4, 256), times, adds_backward=True)
    assert (result.bytes, result.status, seen.input_bytes) == (5 * one_pass, status, 2 * one_pass)
    # A gradient that was freed at once would be written to the same place in the cache each time.
    assert [(each.shape, each.requires_grad) for each in seen.results[0]] == [((4, 256), False)] * 2


def test_a_gradient_that_is_only_a_view_is_written_out(sim):
    def summed(x):
        return x.sum(-1)

    request = request_for("row_sum", [summed], sim, [(4, 8)], ["float32"], adds_backward=True)
    ((job,),) = (each.jobs for each in run._plan(request, BenchOptions()))
    inputs = precheck.random_inputs(job)
    d_x = job.bind()(*inputs.arguments)["d_x"]
    assert d_x.is_contiguous()
    assert torch.equal(d_x[:, 7], inputs.tensors["d_out"])
