"""What `bench` reports. How fast anything is belongs to the benchmarks."""

import json

import pytest
from helpers import request_for

import abreast
from abreast.compare import bench as bench_module
from abreast.compare.bench import bench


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


@pytest.mark.parametrize("shape", [(4, 33), (4099, 33)])
@pytest.mark.parametrize(
    "spoil", [lambda out: out[-1].zero_(), lambda out: out[1].fill_(float("nan"))]
)
def test_a_wrong_kernel_gets_no_figures(shape, spoil, target, monkeypatch):
    monkeypatch.setattr(bench_module, "_SAMPLE_ELEMENTS", 1000)

    def wrong(x):
        out = abreast.softmax(x, backend="cuda")
        spoil(out)
        return out

    bad, good, *_ = bench(request_for("softmax", [wrong, "cuda"], target, [shape])).results
    assert (bad.status, bad.median_us, bad.cost) == ("fail", None, None)
    assert good.status == "pass"
    assert good.cost if target.is_simulated else good.median_us


@pytest.mark.gpu
def test_a_gpu_gives_times_beside_torch(gpu):
    backends = ["triton", "cuda", "cupy"]
    results = bench(request_for("row_sum", backends, gpu, [(64, 40001)], row_stride=40010)).results
    assert [(r.impl, r.status) for r in results] == [
        (name, "pass") for name in [*backends, "torch"]
    ]
    for result in results:
        assert result.gbps == pytest.approx(result.bytes / result.median_us / 1000)
        assert result.speedup == pytest.approx(results[-1].median_us / result.median_us)


@pytest.mark.gpu
def test_a_shape_beyond_the_gpus_memory_is_unavailable(gpu):
    results = bench(request_for("add", ["cuda"], gpu, [(2**36,)])).results
    assert {(r.status, r.reason) for r in results} == {
        ("unavailable", "it does not fit in the GPU's memory")
    }
