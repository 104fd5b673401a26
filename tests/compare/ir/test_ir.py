"""`abreast ir`."""

import json
import re

import pytest
from helpers import CHECKOUT

from abreast.bindings.architectures import ARCHITECTURES
from abreast.compare.ir.digest import layouts

ROW_SUMS = """
import torch, triton, triton.language as tl

@triton.jit
def at_run_time(x, out, stride, width):
    row, i = tl.program_id(0), tl.arange(0, 64)
    tl.store(out + row, tl.sum(tl.load(x + row * stride + i, i < width, 0.0)))

@triton.jit
def at_compile_time(x, out, stride, width: tl.constexpr):
    row, i = tl.program_id(0), tl.arange(0, 64)
    tl.store(out + row, tl.sum(tl.load(x + row * stride + i, i < width, 0.0)))

@triton.jit
def with_tensor_cores(x, out, stride, width):
    i = tl.arange(0, 32)
    tile = tl.load(x + i[:, None] * stride + i[None, :])
    tl.store(out + i, tl.sum(tl.dot(tile, tile), 1))

def launcher(kernel):
    def row_sum(x):
        out = torch.empty(len(x), device=x.device)
        kernel[(len(x),)](x, out, x.stride(0), x.shape[1])
        return out
    return row_sum

runtime, constant, dot = map(launcher, (at_run_time, at_compile_time, with_tensor_cores))
"""

GLUON_RELU = """
import torch
from triton.experimental import gluon
from triton.experimental.gluon import language as gl

@gluon.jit
def kernel(x, out, n):
    i = gl.program_id(0) * 128 + gl.arange(0, 128, gl.BlockedLayout([1], [32], [4], [0]))
    gl.store(out + i, gl.maximum(gl.load(x + i, i < n), 0), i < n)

def relu(x):
    out = torch.empty_like(x)
    kernel[(len(x) // 128 + 1,)](x, out, len(x))
    return out
"""


@pytest.fixture
def mine(tmp_path):
    (tmp_path / "mine.py").write_text(ROW_SUMS)
    return tmp_path / "mine.py"


def kernels_of(cli, *words):
    code, out, _ = cli("ir", *words, "--format", "json")
    assert code == 0
    return json.loads(out)["kernels"]


def changed(text, sign):
    return "\n".join(line for line in text.splitlines() if line.startswith(sign))


@pytest.mark.parametrize("arch", ["sm_75", "sm_90", "sm_120"])
def test_every_stage_is_there_and_clean(arch, cli):
    triton, cuda = kernels_of(cli, "relu", "--plain", "--arch", arch)
    assert list(triton["stages"]) == ["source", "ttir", "ttgir", "llir", "ptx", "sass"]
    assert list(cuda["stages"]) == ["source", "ptx", "sass"]
    for kernel in (triton, cuda):
        stages = kernel["stages"]
        assert "relu_plain" in stages.pop("source")
        assert (stages["ptx"].count(".entry"), f".target {arch}" in stages["ptx"]) == (1, True)
        assert "LDG" in stages["sass"]
        assert not re.search(r"\bloc\b|!dbg|\.debug|//|stream_copy", "".join(stages.values()))
    raw = kernels_of(cli, "relu", "--plain", "--arch", arch, "--raw")
    assert all(".loc" in kernel["stages"]["ptx"] for kernel in raw)


def test_the_digest_of_the_plain_cuda_softmax(cli):
    (kernel,) = kernels_of(cli, "softmax", "-i", "cuda:plain", "--dtype", "float16")
    digest, footprint = kernel["digest"], kernel["footprint"]
    assert (list(digest["loads"]), list(digest["stores"])) == (["2"], ["2"])
    assert (digest["shuffles"], digest["barriers"], digest["atomics"]) == (20, 2, 0)
    assert (footprint["shared_bytes"], footprint["spill_bytes"]) == (2 * 8 * 4, 0)
    assert digest["conversions"] > 0 < digest["special_functions"]["ex2"]


# As Nsight Compute gives them on an H200.
@pytest.mark.parametrize(
    ("threads", "registers", "shared", "share"),
    [(32, 40, 4240, 0.5), (64, 36, 32, 0.75), (64, 75, 4096, 0.375), (1024, 16, 4096, 1)],
)
def test_occupancy(threads, registers, shared, share):
    assert ARCHITECTURES["sm_90"].occupancy(threads, registers, shared) == share


def test_each_launch_of_a_huge_shape_is_compiled_without_running(cli):
    kernels = kernels_of(cli, "row_sum", "-i", "cuda", "--shape", "2x2**30", "--dtype", "fp16")
    assert [kernel["name"] for kernel in kernels] == [
        "row_sum_chunks<__half, 4>",
        "row_sum_partials",
    ]


def test_a_kernel_that_cannot_be_simulated_still_shows(mine, cli):
    (kernel,) = kernels_of(cli, "row_sum", "-i", f"{mine}:dot", "--shape", "32x32")
    assert "MMA" in kernel["stages"]["sass"]
    assert any("mma" in layout for layout in kernel["layouts"])


@pytest.mark.slow
def test_layouts_agree_with_the_loads_and_with_the_manuals_fragments(mine, cli):
    """The map comes from running the PTX, so it is a second opinion."""
    words = "row_sum", "-i", f"{mine}:dot", "--shape", "32x32", "--arch", "sm_80"
    pictures = cli("ir", *words, "--layouts")[1].split("\n\n")
    loading = next(each for each in pictures if "tt.load" in each).replace("/", "//")
    row, column = (re.search(f"{axis} = (.*)", loading)[1] for axis in ("row", "column"))
    held = int(re.search(r"holds (\d+)", loading)[1])
    places = [(t, {"warp": t // 32, "lane": t % 32}) for t in range(128)]
    drawn = {
        (thread, eval(f"32 * ({row}) + {column}", own | {"register": register}))
        for thread, own in places
        for register in range(held)
    }
    (traced,) = json.loads(cli("map", *words, "--block", "0", "--format", "json")[1])["maps"]
    assert drawn == {(a["thread"], a["index"]) for a in traced["accesses"] if a["kind"] == "load"}

    sums = next(each for each in pictures if each.startswith("#mma")).splitlines()
    assert sums[1].split()[2:] == ["0-1", "2-3", "4-5", "6-7"]
    lanes = [[*map(int, line.split())] for line in sums[2:10]]
    assert lanes == [[row, *range(4 * row, 4 * row + 4)] for row in range(8)]


def test_a_change_of_layout_is_not_taken_for_traffic():
    ttgir = "%1 = ttg.convert_layout %0 : tensor<4xi32, #a> -> tensor<4xi32, #b>\n" * 2
    assert layouts(ttgir) == ["values change layout 2x; no traffic unless they change thread"]


@pytest.mark.parametrize(
    ("impl", "file"), [("triton", "triton_impl/add.py"), ("cuda:plain", "cuda/kernels.cu")]
)
def test_a_line_is_tied_to_its_own_code(impl, file, cli):
    lines = (CHECKOUT / file).read_text().splitlines()
    if impl == "triton":
        number = 2 + next(i for i, line in enumerate(lines) if "def add_block" in line)
    else:
        number = 1 + next(i for i, line in enumerate(lines) if "to_float(x[i]) + to_f" in line)
    _, out, _ = cli("ir", "add", "-i", impl, "--shape", "4097", "--line", number)
    assert all(text in out for text in (lines[number - 1].strip(), "ld.global", "LDG"))
    assert ("STG" in out) == (impl != "triton")
    assert "STG" in cli("ir", "add", "-i", impl, "--interleave")[1]


@pytest.mark.slow
def test_diff_shows_what_triton_specialises_on(mine, cli):
    _, sizes, _ = cli(
        "ir", "add", "-i", "triton:plain", "--shape", "4096", "--shape", "4097", "--diff"
    )
    assert re.fullmatch(r"- +%n: i32 \{tt.divisibility = 16.*", changed(sizes, "-"))

    _, ones, _ = cli("ir", "add", "-i", "triton:plain", "--shape", "1", "--shape", "2", "--diff")
    assert "n=1" in ones

    _, widths, _ = cli("ir", "row_sum", "-i", f"{mine}:runtime", "-i", f"{mine}:constant", "--diff")
    assert "%width: i32" in changed(widths, "-")
    assert "dense<33>" in changed(widths, "+")

    _, dtypes, _ = cli("ir", "row_sum", "--plain", "--dtype", "fp32", "--dtype", "fp16", "--diff")
    assert "arith.extf" in changed(dtypes, "+")
    assert "cvt.f32.f16 %f, %rs" in changed(dtypes, "+")


def test_dump_writes_every_stage(cli, tmp_path):
    assert cli("ir", "relu", "--dump", tmp_path / "new" / "folder")[0] == 0
    files = sorted((tmp_path / "new" / "folder").iterdir())
    assert sorted(f.suffix[1:] for f in files) == [
        "cu",
        "llir",
        "ptx",
        "ptx",
        "py",
        "sass",
        "sass",
        "ttgir",
        "ttir",
    ]


def test_a_gluon_kernel_has_every_stage_but_ttir(cli, tmp_path):
    (tmp_path / "mine.py").write_text(GLUON_RELU)
    [kernel] = kernels_of(cli, "relu", "-i", tmp_path / "mine.py")
    assert list(kernel["stages"]) == ["source", "ttgir", "llir", "ptx", "sass"]


def test_a_broken_file_leaves_the_others_shown(cli, tmp_path):
    (tmp_path / "mine.py").write_text("def relu(x):\n    return y")
    code, out, _ = cli("ir", "relu", "-i", tmp_path / "mine.py", "-i", "cuda")
    assert code == 1
    assert all(text in out for text in ("mine.py:2: return y", "relu_packed<float>"))


@pytest.mark.parametrize(
    ("words", "message"),
    [
        (("-i", "cuda", "--stage", "ttir"), "it has source, ptx, sass"),
        (("-i", "cuda", "--diff"), "needs two of one thing"),
        (("--line", "9999"), "comes from kernels.cu:"),
        (("--line", "x"), "malformed line"),
        (("--line", "3", "--stage", "source"), "name a later stage"),
        (("--layouts", "--stage", "ptx"), "a view of its own"),
        (("--dump", "/dev/null/folder"), "cannot make the folder"),
    ],
)
def test_bad_views_are_refused(words, message, cli):
    code, out, err = cli("ir", "relu", *words)
    assert (code, out) == (2, "")
    assert message in err
