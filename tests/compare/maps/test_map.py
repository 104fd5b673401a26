"""Index maps come from the trace, and fold without losing the truth."""

import csv
import itertools
import json
import math
import re

import numpy as np
import pytest
import torch
from helpers import CHECKOUT, KERNEL_BACKENDS, kernel, request_for

from abreast.compare.core.parsing import parse_shape
from abreast.compare.core.target import choose_target
from abreast.compare.maps.result import Focus, MainFormula, joined
from abreast.compare.maps.run import map_indices
from abreast.compare.render.text import mapping

PATTERNS = CHECKOUT / "examples" / "access_patterns.py"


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
    [
        ("add", (65537,)),
        ("row_sum", (9, 4097)),
        *(("softmax", shape) for shape in ((9, 4097), (2, 70001), (2, 140001))),
    ],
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


def map_of(body, grid=1, block=64, n=64, **focus):
    """Of a user's kernel in which t is the thread and b the block."""

    def copy(x):
        out = torch.empty_like(x)
        names = "int t = threadIdx.x, b = blockIdx.x;"
        kernel("float* x, float* out", names + body)[grid, block](x, out)
        return out

    return map_indices(request_for("relu", [copy], choose_target("sim"), [(n,)]), Focus(**focus))


@pytest.mark.parametrize(
    ("body", "grid", "rows"),
    [
        ("int i = 63 - t; out[i] = x[i];", 1, [("[0-63]", "block 0 threads 63-0")]),
        (
            "for (int i = 2 * t; i < 2 * t + 2 && i < 64; ++i) out[i] = x[i];",
            1,
            [("[0-63]", "block 0 warp 0, 2 each")],
        ),
        ("if (t == 35) out[b] = x[b];", 64, [("[0-63]", "blocks 0-63 warp 1 lane 3")]),
        (
            "if (t % 4 == 0) out[t / 4] = x[t / 4];",
            1,
            [("[0-15]", "block 0 threads 0-60 by 4"), ("[16-63]", "nobody")],
        ),
    ],
)
def test_runs_describe_any_kernels_mapping(body, grid, rows):
    (section,) = mapping.sections(map_of(body, grid), brief=True)
    assert [(label.strip(), cell) for label, cell in section.rows if "[" in label] == rows


COPY = "out[i] = x[i];"


@pytest.mark.parametrize(
    ("body", "block", "formula"),
    [
        (f"int i = 255 - 64 * b - t; {COPY}", 64, "i = 255 - 64*block - thread"),
        (f"int i = b + 4 * t; {COPY}", 64, "i = block + 4*thread"),
        (
            f"int i = 64 * b + 8 * t + threadIdx.y; {COPY}",
            (8, 8),
            "i = 64*block + thread.y + 8*thread.x",
        ),
        (
            f"int i = 64 * b + t % 8 * 8 + t / 8; {COPY}",
            64,
            "i = 64*block + (thread/8) + 8*(thread%8)",
        ),
        (
            f"for (int i = 32 * b + t; i < 250; i += 128) {COPY}",
            32,
            "i = 32*block + thread + 128*j, j < 2",
        ),
        (
            f"for (int i = 255 - 32 * b - t; i > 5; i -= 128) {COPY}",
            32,
            "i = 255 - 32*block - thread - 128*j, j < 2",
        ),
        (
            f"int i = b / 2 * 100 + b % 2 * 32 + t; {COPY}",
            32,
            "i = 100*(block/2) + 32*(block%2) + thread",
        ),
        (
            f"int i = 64 * b + t / 3 * 5 + t % 3; {COPY}",
            30,
            "i = 64*block + 5*(thread/3) + (thread%3)",
        ),
        (
            f"int i = 64 * b + t / 32 * 4 + t / 4 % 8 * 8 + t % 4; {COPY}",
            64,
            "i = 64*block + 4*(thread/32) + 8*(thread/4%8) + (thread%4)",
        ),
        (  # two rows of 20, whose last column cuts the inner loop short
            "for (int r = 0; r < 2; ++r) for (int c = t; c < 20; c += 8) "
            f"{{ int i = 64 * b + 30 * r + c; {COPY} }}",
            8,
            "i = 64*block + thread + 30*k + 8*j, j < 3, k < 2",
        ),
        (f"int i = 64 * b + (t ^ 5); {COPY}", 64, None),
        (f"int i = (64 * b + t) * 77 % 256; {COPY}", 64, None),
        (f"int i = 64 * b + t; if (i == 200) i = 0; {COPY}", 64, None),  # one exception is enough
        (f"for (int k = 0, i = t; k < 2; ++k, i += 64 + t % 3) {COPY}", 64, None),
    ],
)
def test_a_formula_is_found_only_if_every_access_follows_it(body, block, formula):
    (index_map,) = map_of(body, 4, block, n=256).maps
    assert [use.formula for use in index_map.uses] == [formula] * 2


def test_a_kernel_with_no_formula_is_said_to_have_none():
    (section,) = mapping.sections(map_of(f"int i = t * (t + 1) / 2 % 64; {COPY}"), brief=True)
    assert ["  formula", "none fits"] in section.rows


@pytest.mark.parametrize(
    ("op", "shape"),
    [("softmax", (4, 33)), ("softmax", (9, 4097)), ("softmax", (2, 140001)), ("add", (65537,))],
)
def test_the_tuned_kernels_formulas_give_the_traced_elements(op, shape, sim):
    """The printed text is evaluated for each thread, and must reach the share that it claims."""
    for index_map in map_indices(request_for(op, ["triton", "cuda"], sim, [shape])).maps:
        (use,) = (use for use in index_map.uses if (use.kind, use.tensor) == ("store", "out"))
        main = use.main_formula or MainFormula(use.formula, 1)
        expression, *counters = main.text.removeprefix("i = ").replace("/", "//").split(", ")
        index, block, thread = joined([a for a in index_map.accesses if a.tensor == "out"])
        known = {"block": block, "thread": thread, "warp": thread // 32, "lane": thread % 32}
        known["head"] = -(index // shape[-1] * shape[-1]) % 4
        rounds = itertools.product(*(range(int(each[4:])) for each in counters))
        found = [eval(expression, known | dict(zip("jkl", r, strict=False))) for r in rounds]
        assert np.any(found == index, axis=0).mean() >= main.share > 0.99, index_map.impl


def test_a_long_map_folds_and_keeps_its_tail(cli):
    code, out, _ = cli("map", "add", "--plain", "--shape", "100001", "--arch", "sm_90")
    assert code == 0
    assert len(ranges := re.findall(r"(?m)^ +\[\d.*", out)) == 11
    assert ranges[-1].endswith("block 390 warp 5 lane 0")
    assert "block 390 threads 161-255" in out  # masked off
    assert "in the simulator as sm_90" in out


@pytest.mark.parametrize(("op", "shape"), [("add", "2**31"), ("softmax", "4096x50257")])
def test_a_huge_shape_is_sampled_at_both_ends(op, shape, cli):
    size = math.prod(parse_shape(shape))
    for index_map in maps_of(cli, op, "--shape", shape, "--dtype", "float16"):
        (launch,) = index_map["launches"]
        stored = owners(index_map, "store", "out")
        assert (stored[0][:2], stored[-1][:2]) == ((0, 0), (size - 1, launch["grid"][0] - 1))
        # A sampled block's partners run too, or it would read the whole row for them.
        assert {i for i, _, _ in owners(index_map, "load", "x")} == {i for i, _, _ in stored}
    assert "is a sample, of blocks 0-3" in cli("map", op, "-i", "cuda", "--shape", shape)[1]


def test_one_element_and_one_thread(cli):
    words = ("softmax", "-i", "cuda:plain", "--shape", "4x300")
    (by_element,) = maps_of(cli, *words, "--element", "2,257")
    seen = [(a["kind"], a["index"], a["block"], a["thread"]) for a in by_element["accesses"]]
    assert seen == [("load", 857, 2, 1)] * 3 + [("store", 857, 2, 1)]
    assert "store out[601, 857]" in cli("map", *words, "--block", "2", "--thread", "1")[1]
    far = cli("map", "relu", "--plain", "--shape", "2**28", "--element", "100000001")[1]
    assert re.search(r"block 390625 thread 1 .*\s*\(warp 0 lane 1\)", far)


def test_the_grid_reads_without_colour(cli):
    _, out, _ = cli("map", "relu", "-i", "cuda:plain@block=4", "--shape", "6", "--grid")
    assert out.splitlines()[-1] == "[0] 0:0 0:1 0:2 0:3 1:0 1:1"


def test_the_plain_softmax_reduces_through_eight_partial_sums(cli):
    (cuda,) = maps_of(cli, "softmax", "-i", "cuda:plain", "--shape", "2x1024", "--reduction")
    steps = cuda["reduction"]
    halving = ["load", "combine", "shuffle", "shared-write", "barrier", "shared-read", "shuffle"]
    assert [step["kind"] for step in steps] == [*halving, *halving, "load", "store"]
    assert [(s["operation"], s["distances"]) for s in (steps[2], steps[9])] == [
        (operation, [16, 8, 4, 2, 1]) for operation in ("max", "add")
    ]
    assert steps[10]["name"] == "partial_sums"
    assert steps[10]["slots"] == {str(warp): [32 * warp] for warp in range(8)}
    assert steps[12]["slots"]["3"] == list(range(3, 256, 32))


def test_a_users_tree_reduction_is_retold(cli):
    path = CHECKOUT / "examples" / "row_sum_no_barrier.py"
    code, out, _ = cli("map", "row_sum", "-i", path, "--shape", "2x200", "--reduction")
    assert code == 1
    assert all(words in out for words in ("write sums[0-63]", "read sums[", "fail: race"))
    assert "  barrier" not in out


# Counted by Nsight Compute on an H200: load requests, load sectors, store sectors, bank conflicts.
@pytest.mark.parametrize(
    ("words", "counts"),
    [
        (("relu", "-i", f"{PATTERNS}:coalesced", "--shape", "4096"), (128, 512, 512, 0)),
        (
            ("relu", "-i", f"{PATTERNS}:coalesced", "--shape", "4097", "--offset", "1"),
            (129, 641, 513, 0),
        ),
        (("relu", "-i", f"{PATTERNS}:strided", "--shape", "4096"), (128, 4096, 4096, 0)),
        (("relu", "-i", f"{PATTERNS}:conflicting", "--shape", "4096"), (128, 512, 512, 7936)),
        (("softmax", "-i", "cuda:plain", "--shape", "64x1001"), (6720, 29904, 9968, 0)),
    ],
)
def test_memory_counts_are_the_profilers(words, counts, cli):
    (index_map,) = maps_of(cli, *words)

    def total(key, **traits):
        return sum(line[key] for line in index_map["memory"] if traits.items() <= line.items())

    loads, stores = ({"kind": kind, "space": "global"} for kind in ("load", "store"))
    found = total("requests", **loads), total("sectors", **loads), total("sectors", **stores)
    assert (*found, total("bank_conflicts")) == counts


def test_the_memory_view_says_how_often_an_input_is_read(cli):
    assert "It reads x three times." in cli("map", "softmax", "-i", "cuda:plain", "--memory")[1]
    assert "Nothing is launched." in cli("map", "add", "--shape", "0", "--memory")[1]


def test_two_launches_that_take_half_each_read_it_once(sim):
    def halves(x):
        out, copy = (
            torch.empty_like(x),
            kernel("float* x, float* y", "y[threadIdx.x] = x[threadIdx.x];"),
        )
        for start in (0, 32):
            copy[1, 32](x[start:], out[start:])
        return out

    (index_map,) = map_indices(request_for("relu", [halves], sim, [(64,)])).maps
    assert index_map.times_read() == {"x": 1}
    assert [use.formula for use in index_map.uses[::2]] == ["i = thread", "i = 32 + thread"]


def test_the_rounds_of_a_tree_are_folded(cli):
    path = CHECKOUT / "tests" / "user_kernels" / "softmax_cuda_02.py"
    _, out, _ = cli("map", "softmax", "-i", path, "--shape", "2x300", "--reduction")
    assert out.count("... 6 more rounds of those 4 steps") == 2


@pytest.mark.parametrize(
    ("size", "stride", "conflicts"),
    [(4, 0, 0), (2, 2, 0), (4, 8, 1), (8, 8, 0), (16, 16, 0), (16, 32, 4)],
)
def test_bank_conflicts(size, stride, conflicts, sim):
    word = {2: "short", 4: "int", 8: "int2", 16: "int4"}[size]
    body = f"""extern __shared__ {word} s[];
        s[threadIdx.x * {stride // size}] = *x;"""
    with sim.running(tracing=True) as launches:
        kernel(f"{word}* x", body)[1, 32, 1024](torch.zeros(4))
    assert [access.conflicts for access in launches[0].trace.shared] == [conflicts]


def test_a_tritons_line_is_the_one_that_loads(cli):
    """Triton 3.8 numbers the lines of its inline assembly wrongly."""
    (triton,) = maps_of(cli, "add", "-i", "triton", "--shape", "4097")
    assert all(f"tl.{line['kind']}(" in line["code"] for line in triton["memory"])


@pytest.mark.parametrize(
    ("words", "message"),
    [
        (("add", "--element", "257"), "257 has no element 257"),
        (("softmax", "--element", "4,0"), "4x33 has no element 4,0"),
        (("add", "--element", "-1"), "malformed element"),
        (("add", "--thread", "1"), "add --block"),
        (("add", "--plain", "--block", "2"), "the last is 1"),
        (("add", "--reduction"), "add reduces nothing"),
        (("add", "--grid", "--shape", "5000"), "up to 4096"),
    ],
)
def test_bad_views_are_refused(words, message, cli):
    code, out, err = cli("map", *words)
    assert (code, out) == (2, "")
    assert message in err


def test_a_renamed_file_is_credited_with_its_own_lines(report, tmp_path):
    path = tmp_path / "draft.py"
    path.write_text(
        "import torch, triton, triton.language as tl\n@triton.jit\ndef copy_one(x, y):\n"
        "    tl.store(y, tl.load(x))\ndef relu(x):\n    y = torch.empty_like(x)\n"
        "    copy_one[(1,)](x, y)\n    return y\n"
    )
    for name in ("first.py", "second.py"):
        path = path.rename(tmp_path / name)
        lines = report("map", "relu", "-i", path, "--shape", "1")[1]["maps"][0]["memory"]
        assert {(line["source"], line["code"]) for line in lines} == {
            (f"{name}:4", "tl.store(y, tl.load(x))")
        }


def test_csv_is_written_in_batches_and_has_every_access(cli, monkeypatch):
    monkeypatch.setattr("abreast.compare.render.text.formats._BATCH", 7)
    out = cli("map", "add", "-i", "cuda:plain", "--shape", 10, "--format", "csv")[1]
    rows = list(csv.DictReader(out.splitlines()))
    assert sorted((row["tensor"], int(row["index"]), row["device"]) for row in rows) == [
        (tensor, index, "sim") for tensor in ("out", "x", "y") for index in range(10)
    ]
