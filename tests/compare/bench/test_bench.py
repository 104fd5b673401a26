"""What `bench` reports. How fast anything is belongs to the benchmarks."""

import json
import subprocess
import sys
import textwrap

import pytest
import torch
from helpers import CHECKOUT, request_for

import abreast
from abreast.compare.bench import precheck
from abreast.compare.bench.run import BenchOptions, bench

SIM = ("--device", "sim")


def test_the_simulator_counts_and_never_times(cli):
    code, out, _ = cli(
        "bench", "softmax", "--plain", "--shape", "4x33", "--device", "sim", "--format", "json"
    )
    triton, cuda = json.loads(out)["results"]
    assert code == 0
    assert [(r["median_us"], r["gbps"]) for r in (triton, cuda)] == [(None, None)] * 2
    assert (cuda["shape"], cuda["dtype"], cuda["bytes"]) == ([4, 33], "float32", 2 * 528)
    # Three passes over each row, and a barrier in each of a block's two reductions.
    assert (cuda["cost"]["bytes_loaded"], cuda["cost"]["bytes_stored"]) == (3 * 528, 528)
    assert cuda["cost"]["barriers"] == 2 * 4

    _, table, _ = cli("bench", "softmax", "--device", "sim")
    assert "need a GPU" in table
    assert "\N{MICRO SIGN}s" not in table
    assert "Counted arithmetic" not in table


def test_a_matmuls_arithmetic_is_counted(cli):
    words = "-i", "cuda:plain", "-i", "cuda:mma", "--shape", "128x128x64", "--dtype", "float16"
    _, table, _ = cli("bench", "matmul", *words, "--device", "sim")
    rows = table.partition("Counted arithmetic")[2].splitlines()
    plain, tensor_cores = (row.split()[-3:] for row in rows if " cuda:" in row)
    assert plain[:2] == [f"{2 * 128 * 128 * 64:,}", "0"]
    assert tensor_cores[1] == str(128 * 128 * 64 // (16 * 8 * 16))
    assert float(tensor_cores[2]) > 20 * float(plain[2])


@pytest.mark.parametrize("shape", [(4, 33), (4099, 33)])
@pytest.mark.parametrize(
    "spoil", [lambda out: out[-1].zero_(), lambda out: out[1].fill_(float("nan"))]
)
def test_a_wrong_kernel_gets_no_figures(shape, spoil, target, monkeypatch):
    monkeypatch.setattr("abreast.compare.loaders.built_in._SAMPLE_ELEMENTS", 1000)

    def wrong(x):
        out = abreast.softmax(x, backend="cuda")
        spoil(out)
        return out

    bad, good, *_ = bench(request_for("softmax", [wrong, "cuda"], target, [shape])).results
    assert (bad.status, bad.median_us, bad.cost) == ("fail", None, None)
    assert good.status == "pass"
    assert good.cost if target.is_simulated else good.median_us


@pytest.mark.parametrize(
    ("file", "kind"), [("relu_triton_01.py", "special-values"), ("softmax_cuda_01.py", "race")]
)
def test_nor_does_one_that_is_right_on_random_values(file, kind, target, cli):
    path = CHECKOUT / "tests" / "user_kernels" / file
    words = ("--shape", "300x256", "--device", "sim" if target.is_simulated else "cuda")
    code, out, _ = cli("bench", "-i", path, *words, "--format", "json")
    result = json.loads(out)["results"][0]
    assert (code, result["median_us"], result["cost"]) == (1, None, None)
    assert result["reason"].startswith(f"{kind}: ")


def test_a_sweep_of_a_size_and_its_plot(cli, tmp_path):
    words = ("--shape", "3x1", "--sweep", "width=64..300", "--plot", tmp_path / "a$b$.svg")
    code, out, _ = cli("bench", "row_sum", "-i", "cuda", *words, *SIM, "--format", "json")
    results = json.loads(out)["results"]
    assert code == 0
    assert [(r["shape"], r["swept"]) for r in results] == [([3, w], w) for w in (64, 128, 256, 300)]
    picture = (tmp_path / "a$b$.svg").read_text()
    assert all(text in picture for text in ("row_sum 3 x width float32", ">256<", "no times"))


def test_a_sweep_of_a_launch_parameter_changes_the_launch(cli, tmp_path):
    words = ("-i", "triton:plain@warps=2", "-i", "triton:autotune", "--sweep", "block=64,1024")
    _, out, _ = cli("bench", *words, "--plot", tmp_path / "a.png", *SIM, "--format", "json")
    small, large, autotuned = json.loads(out)["results"]
    assert (small["impl"], small["series"]) == ("triton:plain@warps=2,block=64", words[1])
    assert small["cost"]["instructions"] != large["cost"]["instructions"]
    assert (autotuned["swept"], autotuned["config"]) == (None, "BLOCK=512, num_warps=4")
    assert (tmp_path / "a.png").read_bytes().startswith(b"\x89PNG")


@pytest.mark.parametrize(
    ("words", "message"),
    [
        *(
            (("--sweep", text), "malformed sweep")
            for text in ("", "n", "n=", "n=8..4", "n=0", "n=2x2")
        ),
        (("--sweep", "rows=2,4"), "add has no rows"),
        (("--sweep", "blocks=2"), "choose from n, @block, @warps"),
        (("--sweep", "block=512..2048"), "up to 1024, not 2048"),
        (("--sweep", "n=2^10..2^30"), "the limit for tracing"),
        (("--sweep", "n=4", "--suite", "standard"), "--suite brings its own shapes"),
        (("--plot", "a.bmp"), "name it .png, .svg, .pdf"),
        (("--plot", "nowhere/a.png"), "not a writable folder"),
        (("--budget", "nan"), "not a number"),
        (("relu", "-i", "triton:autotune"), "it has only add"),
    ],
)
def test_bad_options_are_refused_before_any_work(words, message, cli):
    code, out, err = cli("bench", "add", *words, *SIM)
    assert (code, out, err.count("\n")) == (2, "", 1)
    assert message in err


@pytest.mark.parametrize(("accident", "code"), [(KeyboardInterrupt, 130), (RuntimeError, 1)])
def test_finished_cases_survive_an_accident(accident, code, cli, tmp_path, monkeypatch):
    path, verify, drafts = tmp_path / "result.json", precheck.verify, []

    def stop_at_the_third(request, job):
        if job.case.shape == (3,):
            drafts.append(json.loads(path.read_text()))  # what a kill would leave
            raise accident
        return verify(request, job)

    monkeypatch.setattr(precheck, "verify", stop_at_the_third)
    words = ("bench", "relu", "-i", "cuda", "--sweep", "n=1,2,3", *SIM)
    assert cli(*words, "-o", path)[0] == code
    for document in (drafts[0], json.loads(path.read_text())):
        assert ([r["shape"] for r in document["results"]], document["complete"]) == (
            [[1], [2]],
            False,
        )
    assert "cut short" in cli(*words)[1]


@pytest.mark.gpu
@pytest.mark.parametrize("cupti", [False, True])
def test_a_gpu_gives_times_beside_torch(cupti, gpu):
    backends = ["triton", "cuda", "cupy"]
    request = request_for("row_sum", backends, gpu, [(64, 40001)], row_stride=40010)
    report = bench(request, BenchOptions(budget=0, cupti=cupti))
    assert [(r.impl, r.status) for r in report.results] == [
        (name, "pass") for name in [*backends, "torch"]
    ]
    for r in report.results:
        assert r.method == ("cupti" if cupti else "graph")
        assert r.gbps == pytest.approx(r.bytes / r.median_us / 1000)
        assert r.share == pytest.approx(r.gbps / report.ceiling.read)
        assert r.bare_share == pytest.approx(r.bare_us / r.median_us)
        assert r.speedup == pytest.approx(report.results[-1].median_us / r.median_us)
        assert r.speedup_interval[0] <= r.speedup <= r.speedup_interval[1]
        assert min(r.warm_us, r.host_us) > 0


@pytest.mark.gpu
@pytest.mark.parametrize("op", ["add", "relu", "fma", "row_sum", "softmax"])
def test_every_peer_is_right_and_timed(op, gpu):
    peers = ["torch:compile", "cupy:library"]
    request = request_for(op, peers, gpu, [(9, 1001)], ["float16"], offset=1)
    results = bench(request, BenchOptions(budget=0)).results
    assert [(r.reason, r.method) for r in results if r.impl != "liger"] == [(None, "graph")] * 3


@pytest.mark.gpu
@pytest.mark.parametrize("op", ["layernorm", "softmax", "cross_entropy", "transpose"])
def test_a_backward_is_timed_in_the_graph_of_its_forward(op, gpu):
    contenders = ["triton", "cuda", "torch:compile"]
    request = request_for(op, contenders, gpu, [(2048, 4096)], ["float16"], adds_backward=True)
    results = bench(request, BenchOptions(budget=0)).results
    assert {(r.reason, r.method) for r in results} == {(None, "graph")}
    assert all(r.peer_ratio and r.bare_share for r in results)


@pytest.mark.gpu
def test_the_autotuners_choice_is_shown(cli):
    _, out, _ = cli("bench", "-i", "triton:autotune", "--shape", "4097", "--budget", "0")
    assert "triton:autotune chose BLOCK=" in out


@pytest.mark.gpu
@pytest.mark.parametrize(
    "body",
    [
        "torch.cuda.synchronize(); return x.relu()",
        # Only the last step is on the current stream, so a graph would hold a part of the work.
        """torch.cuda.default_stream().synchronize()
        with torch.cuda.stream(OWN): y = x.relu()
        OWN.synchronize(); return y + 0""",
        """with torch.cuda.stream(torch.cuda.default_stream()): return x.relu()""",
    ],
)
def test_code_that_cannot_be_captured_switches_everyone_to_cupti(body, cli, tmp_path):
    source = f"""
    import torch
    OWN = torch.cuda.Stream()
    def relu(x):
        if not x.is_cuda: return x.relu()
        {body}
    """
    (tmp_path / "mine.py").write_text(textwrap.dedent(source))
    words = ("-i", tmp_path / "mine.py", "-i", "cuda", "--shape", "4097", "--budget", "0")
    results = json.loads(cli("bench", *words, "--format", "json")[1])["results"]
    assert [(r["reason"], r["method"]) for r in results] == [(None, "cupti")] * 3
    assert any("mine.py cannot be captured" in warning for warning in results[1]["warnings"])


@pytest.mark.gpu
@pytest.mark.parametrize(("cupti", "reason"), [(False, "does not write"), (True, "run nothing")])
def test_doing_nothing_is_an_error_not_a_record(cupti, reason, gpu):
    remembered = {}

    def lazy(x):
        if torch.cuda.is_current_stream_capturing() or torch.autograd._profiler_enabled():
            return remembered["out"]
        remembered["out"] = x.relu()
        return remembered["out"]

    request = request_for("relu", [lazy, "cuda"], gpu, [(4097,)])
    idle, honest, _ = bench(request, BenchOptions(budget=0, cupti=cupti)).results
    assert (idle.status, idle.median_us, honest.status) == ("error", None, "pass")
    assert reason in idle.reason


@pytest.mark.gpu
def test_another_process_on_the_gpu_is_noted(gpu):
    script = "import torch; x = torch.ones(1, device='cuda'); print(flush=True); input()"
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
    with subprocess.Popen([sys.executable, "-P", "-c", script], **pipes) as other:
        other.stdout.readline()
        report = bench(request_for("relu", ["cuda"], gpu, [(4097,)]), BenchOptions(budget=0))
        other.communicate(b"\n")
    assert "another process was using the GPU" in report.results[0].warnings


@pytest.mark.gpu
def test_a_shape_beyond_the_gpus_memory_is_unavailable(gpu):
    results = bench(request_for("add", ["cuda"], gpu, [(2**36,)])).results
    assert {(r.status, r.reason) for r in results} == {
        ("unavailable", "it does not fit in the GPU's memory")
    }
