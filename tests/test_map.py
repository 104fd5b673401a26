"""Index maps come from the trace, and fold without losing the truth."""

import json
import math

import numpy as np
import pytest
import torch
from helpers import KERNEL_BACKENDS, kernel, request_for

from abreast.compare.mapping import map_indices
from abreast.compare.printers import mapping


def maps_of(cli, *words):
    code, out, _ = cli("map", *words, "--arch", "sm_90", "--format", "json")
    assert code == 0
    return json.loads(out)["maps"]


def owners(index_map, kind, tensor):
    chosen = (a for a in index_map["accesses"] if (a["kind"], a["tensor"]) == (kind, tensor))
    return sorted((a["index"], a["block"], a["thread"]) for a in chosen)


def test_plain_kernels_take_256_elements_a_block(cli):
    triton, cuda = maps_of(cli, "add", "--plain", "--shape", "257")
    assert [m["launches"][0]["grid"] for m in (triton, cuda)] == [[2, 1, 1]] * 2
    for kind, tensor in [("load", "x"), ("load", "y"), ("store", "out")]:
        assert owners(cuda, kind, tensor) == [(i, i // 256, i % 256) for i in range(257)]
        assert [owner[:2] for owner in owners(triton, kind, tensor)] == [
            (i, i // 256) for i in range(257)
        ]


def test_plain_rows_take_a_block_each(cli):
    (cuda,) = maps_of(cli, "softmax", "-i", "cuda:plain", "--shape", "2x300", "--row-stride", "307")
    once = [(i, i // 300, i % 300 % 256) for i in range(600)]
    assert owners(cuda, "store", "out") == once
    assert owners(cuda, "load", "x") == sorted(3 * once)


def test_launch_parameters_reach_the_kernel(cli):
    (triton,) = maps_of(cli, "relu", "-i", "triton:plain@block=1024,warps=8", "--shape", "4097")
    assert triton["impl"] == "triton:plain@block=1024,warps=8"
    assert (triton["launches"][0]["grid"], triton["launches"][0]["block"]) == (
        [5, 1, 1],
        [256, 1, 1],
    )


@pytest.mark.parametrize("backend", KERNEL_BACKENDS)
def test_indices_are_flat_whatever_the_layout(backend, cli):
    layout = ("--shape", "2x3x33", "--row-stride", "41", "--offset", "3")
    (index_map,) = maps_of(cli, "row_sum", "-i", backend, *layout)
    assert {index for index, _, _ in owners(index_map, "load", "x")} == set(range(198))
    assert {index for index, _, _ in owners(index_map, "store", "out")} == set(range(6))


@pytest.mark.parametrize("dtype", ["float32", "float16"])
@pytest.mark.parametrize(
    ("op", "shape"),
    [("add", (65537,)), ("row_sum", (9, 4097)), ("softmax", (9, 4097)), ("softmax", (2, 70001))],
)
def test_tuned_kernels_use_16_byte_accesses_on_odd_sizes(op, shape, dtype, sim):
    report = map_indices(request_for(op, ["triton", "cuda"], sim, [shape], [dtype]))
    for index_map in report.maps:
        on_x = [access for access in index_map.accesses if access.tensor == "x"]
        wide = [a.index for a in on_x if a.vector == (4 if dtype == "float32" else 8)]
        assert len(np.unique(np.concatenate(wide))) > 0.99 * math.prod(shape), index_map.impl


def test_scratch_memory_and_each_launch_appear(cli):
    (cuda,) = maps_of(cli, "row_sum", "-i", "cuda", "--shape", "1x40000")
    assert len(cuda["launches"]) == 2
    steps = {(a["launch"], a["kind"], a["tensor"]) for a in cuda["accesses"]}
    assert steps == {
        (0, "load", "x"),
        (0, "store", "scratch"),
        (1, "load", "scratch"),
        (1, "store", "out"),
    }


@pytest.mark.parametrize(
    ("body", "grid", "rows"),
    [
        ("int i = 63 - t; out[i] = x[i];", 1, [("[0-63]", "block 0 threads 63-0")]),
        (
            "for (int i = 2 * t; i < 2 * t + 2 && i < 64; ++i) out[i] = x[i];",
            1,
            [("[0-63]", "block 0 threads 0-31, 2 each")],
        ),
        ("if (t == 3) out[blockIdx.x] = x[blockIdx.x];", 64, [("[0-63]", "blocks 0-63 thread 3")]),
        (
            "if (t % 4 == 0) out[t / 4] = x[t / 4];",
            1,
            [("[0-15]", "block 0 threads 0-60 by 4"), ("[16-63]", "nobody")],
        ),
    ],
)
def test_runs_describe_any_kernels_mapping(body, grid, rows, sim):
    def copy(x):
        out = torch.empty_like(x)
        kernel("float* x, float* out", f"int t = threadIdx.x; {body}")[grid, 64](x, out)
        return out

    (section,) = mapping.sections(map_indices(request_for("relu", [copy], sim, [(64,)])))
    assert [(label.strip(), cell) for label, cell in section.rows[3:]] == rows


def test_a_long_map_folds_and_keeps_its_tail(cli):
    code, out, _ = cli("map", "add", "--plain", "--shape", "100001", "--arch", "sm_90")
    assert code == 0
    assert len(out.splitlines()) < 30
    assert out.splitlines()[-1].endswith("block 390 thread 160")
    assert "in the simulator as sm_90" in out
