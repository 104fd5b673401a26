"""The command line: output, formats, bad input and exit codes."""

import csv
import io
import json
import os
import re
import subprocess
import sys
import warnings

import pytest
import torch

from abreast.compare.cli import cli as group
from abreast.compare.core.parsing import parse_dtype, parse_operation, parse_shape
from abreast.compare.loaders import backends
from abreast.compare.onboarding import doctor
from abreast.reference import OPERATIONS

SIM = ("--device", "sim")
SMALL = ("relu", "--shape", "33", "--dtype", "float32", *SIM)


def run_abreast(*words, flags=(), **environment):
    command = [sys.executable, "-P", *flags, "-m", "abreast", *words]
    return subprocess.run(command, capture_output=True, text=True, env=os.environ | environment)


@pytest.mark.folded
def test_compare_fits_a_screen(cli, target, monkeypatch):
    monkeypatch.setattr("abreast.compare.loaders.peers.Liger.is_installed", False)
    device = "sim" if target.is_simulated else "cuda"
    code, out, _ = cli("compare", "softmax", "--shape", "4x33", "--device", device)
    assert code == 0
    assert len(out.splitlines()) <= 40
    assert max(map(len, out.splitlines())) <= 80
    assert "triton and cuda agree on 6 cases" in out
    assert "i = 33*(thread/8) + (thread%8) + 8*j  i = 33*block + thread + 32*j" in out
    assert all(words in out for words in ("worst error / bound: ", "--plain", "--ladder"))
    assert ("need a GPU" if target.is_simulated else "vs torch") in out
    assert ("in the simulator" in out.splitlines()[0]) == target.is_simulated


@pytest.mark.parametrize("op", ["dropout", "logsumexp", "cumsum", "rmsnorm", "attention"])
@pytest.mark.slow
def test_map_and_ir_name_every_tensor_and_kernel_of_the_later_operations(op, cli):
    optional = [word for name in OPERATIONS[op].optional for word in ("--with", name)]
    code, out, _ = cli("map", op, *optional, "--element", "1", "--format", "json", *SIM)
    assert code == 0
    for each in json.loads(out)["maps"]:
        assert {access["tensor"] for access in each["accesses"]} == {*OPERATIONS[op].inputs, "out"}
    code, out, _ = cli("ir", op, *optional, "--format", "json", *SIM)
    assert [kernel["name"].startswith(op) for kernel in json.loads(out)["kernels"]] == [True, True]


def test_a_run_with_a_residual_is_a_case_of_its_own(cli, tmp_path):
    files = tmp_path / "without.json", tmp_path / "with.json"
    cli("bench", "rmsnorm", "-i", "cuda", "-o", files[0], *SIM)
    cli("bench", "rmsnorm", "-i", "cuda", "--with", "residual", "-o", files[1], *SIM)
    code, _, err = cli("diff", *files)
    assert (code, "no implementation and input in common" in err) == (2, True)
    assert "4x33 float32, with residual" in cli("diff", files[1], files[1])[1]


def test_a_sweep_walks_one_axis_of_the_heads(cli):
    _, out, _ = cli(
        "bench", "attention", "-i", "cuda", "--sweep", "length=3,9", "--format", "json", *SIM
    )
    assert [each["shape"] for each in json.loads(out)["results"]] == [[1, 2, 3, 16], [1, 2, 9, 16]]


def test_compare_with_no_op_summarises_them_all(cli):
    code, out, _ = cli("compare", "--shape", "4x33", "--row-stride", "40", *SIM)
    verdicts = [
        line.split()[0] for line in out.splitlines() if line.endswith("pass    pass  agree")
    ]
    in_2d = [name for name, op in OPERATIONS.items() if not op.shape_error((4, 33))]
    assert (code, verdicts) == (0, in_2d)


def test_a_ladder_shows_the_formula_of_each_step(cli):
    code, out, _ = cli("compare", "add", "--ladder", "--shape", "257", *SIM)
    assert (code, "Add --" in out, "All 6 pairs agree" in out) == (0, False, True)
    assert "cuda:plain 2 blocks of 256 threads i = 256*block + thread " in " ".join(out.split())


def test_compare_says_when_it_shrinks_a_shape(cli):
    code, out, _ = cli("compare", "row_sum", "--shape", "16384x4096", "-i", "cuda", *SIM)
    assert code == 0
    assert "16384x4096 is checked, mapped and counted as 64x4096." in out


def test_compare_on_an_empty_shape(cli):
    code, out, _ = cli("compare", "add", "--shape", "0", *SIM)
    assert code == 0
    assert "Nothing is launched." in out


@pytest.mark.parametrize(
    ("command", "key", "fixed"),
    [
        ("check", "results", {"op", "impl", "status", "faults", "warnings"}),
        ("map", "maps", {"impl", "accesses"}),
        ("ir", "kernels", {"impl", "name", "registers", "stages"}),
        ("bench", "results", {"op", "impl", "shape", "dtype", "median_us", "gbps"}),
    ],
)
def test_json_has_its_fixed_keys(command, key, fixed, cli):
    code, out, _ = cli(command, *SMALL, "--format", "json")
    document = json.loads(out)
    assert (code, document["schema"], document["environment"]["device"]) == (0, 1, "sim")
    assert {"gpu", "driver", "versions"} <= document["environment"].keys()
    assert [entry["impl"] for entry in document[key]] == ["triton", "cuda"]
    assert all(fixed <= entry.keys() for entry in document[key])


@pytest.mark.parametrize("command", ["compare", "check", "map", "bench", "ir", "list", "doctor"])
def test_every_command_has_every_format(command, cli):
    words = (command,) if command in ("list", "doctor") else (command, *SMALL)
    outputs = {name: cli(*words, "--format", name)[1] for name in ("json", "csv", "markdown")}
    assert json.loads(outputs["json"])["command"] == command
    rows = list(csv.DictReader(io.StringIO(outputs["csv"])))
    assert len(rows) >= 2
    assert all(None not in row and row["arch"].startswith("sm_") for row in rows)
    assert "| --- |" in outputs["markdown"]


def test_an_output_file_takes_its_format_from_its_name(cli, tmp_path):
    assert cli("check", *SMALL, "-o", tmp_path / "result.json")[:2] == (0, "")
    assert json.loads((tmp_path / "result.json").read_text())["schema"] == 1
    assert [path.name for path in tmp_path.iterdir()] == ["result.json"]


def test_a_failed_command_keeps_the_old_file(cli, tmp_path):
    path = tmp_path / "result.json"
    path.write_text("precious")
    assert cli("map", "add", "--shape", "2**40", "-o", path)[0] == 2
    assert path.read_text() == "precious"


def test_a_wrong_kernel_exits_1_with_valid_json(cli, monkeypatch):
    monkeypatch.setattr(backends, "call", lambda op, backend, tensors, *_: tensors[0] * torch.nan)
    code, out, _ = cli("check", *SMALL, "--format", "json")
    (fault, *_) = json.loads(out, parse_constant=pytest.fail)["results"][0]["faults"]
    assert (code, fault["kind"], fault["actual"]) == (1, "wrong-result", "nan")
    code, out, _ = cli("compare", *SMALL)
    assert code == 1
    assert "33 of 33 elements are wrong; out[0] is nan" in out
    assert re.search(r"triton +fail +\d+/\d+ +inf", out)


def test_a_failure_with_no_values_to_compare_shows_no_error(cli, monkeypatch):
    monkeypatch.setattr(backends, "call", lambda op, backend, tensors, *_: tensors[0][:1])
    code, out, _ = cli("check", *SMALL)
    rows = [line.split() for line in out.splitlines()]
    assert (code, {row[-1] for row in rows if row[1:2] == ["fail"]}) == (1, {"-"})


@pytest.mark.parametrize(
    ("words", "message"),
    [
        ("compare sofmax", "unknown operation 'sofmax': did you mean softmax?"),
        ("check attention --shape 4x33", "attention needs a shape BxHxTxD"),
        ("check attention --shape 1x1x0x8", "a length T of at least 1"),
        ("map attention --shape 1x1x4x257", "a depth D from 1 to 256"),
        ("check softmax --with residual", "softmax has no optional input 'residual': it has none"),
        ("check rmsnorm --with bias", "it has residual"),
        ("check cumsum -i cuda:tiled", "cuda:tiled has no cumsum"),
        ("bench dropout -i cupy:library", "CuPy has no dropout"),
        ("bench attention --sweep width=8,16", "sweep batch or heads or length or depth"),
        ("check teleport", "choose from add, relu, fma, dropout, row_sum"),
        ("check add --shape 4x", "malformed shape '4x'"),
        ("check add --shape=-4", "malformed shape '-4'"),
        ("check add --shape 1.5", "malformed shape"),
        ("check add --shape 1,000,000", "ambiguous: write 1000000 or 1x0x0"),
        ("check add --dtype int8", "unknown dtype 'int8'"),
        ("check add --dtype float64", "choose from float32, float16, bfloat16"),
        ("check add --row-stride 40", "add takes contiguous tensors"),
        ("check softmax --shape 4x33 --row-stride 32", "at least the width, 33"),
        ("bench softmax --row-stride 32", "at least the width, 33"),
        ("check softmax --shape 4x0", "rows at least 1 wide"),
        ("check add --offset -1", "--offset"),
        ("check add --shape 2**40", "1,099,511,627,776 elements, and the limit"),
        ("check add --shape 0x2**62", "the limit"),
        ("map softmax --shape 4x33 --row-stride 99999999999", "the limit for mapping"),
        ("bench add --shape 0", "nothing to measure"),
        ("bench --suite standard --shape 4", "its own shapes"),
        ("check add -i trition", "did you mean triton?"),
        ("check add -i cuda@blocks=4", "no launch parameter 'blocks': it has block"),
        ("check add -i triton@block=100", "power of two"),
        ("check add -i cuda@block=0", "power of two"),
        ("check add -i cuda@block", "malformed launch parameter"),
        ("check add -i torch@block=4", "torch has no launch parameters"),
        ("check add --device tpu", "unknown device"),
        ("check add --arch sm_50", "unknown architecture"),
        ("check add --format xml", "--format"),
        ("check add -o /no/such/folder/out.json", "not a writable folder"),
        ("check add --colour", "--colour"),
        ("map", "Missing argument"),
        ("chek", "No such command"),
    ],
)
def test_bad_input_gets_one_line_and_exit_code_2(words, message, cli):
    code, out, err = cli(*words.split())
    assert (code, out) == (2, "")
    assert len(err.splitlines()) == 1
    assert message in err


def test_verbose_adds_the_traceback(cli):
    assert "Traceback" in cli("check", "sofmax", "--verbose")[2]


@pytest.mark.parametrize(
    "words",
    [
        "check add --device cuda:99",
        "check add --shape 4 --device sim -i torch",
        "check add --shape 4 --device sim --arch sm_75 --dtype bf16",
        "bench --suite standard --device sim",
    ],
)
def test_what_is_unavailable_exits_3(words, cli):
    assert cli(*words.split())[0] == 3


def test_another_operating_system_is_told_so(cli, monkeypatch):
    monkeypatch.setattr(sys, "platform", "darwin")
    code, _, err = cli("list")
    assert code == 3
    assert "only Linux" in err


@pytest.mark.parametrize(
    "text",
    ["4x33", "4X33", "4\N{MULTIPLICATION SIGN}33", "4,33", "(4, 33)", " 2**2 x 3_3 ", "2^2x33"],
)
def test_shapes_as_people_type_them(text):
    assert parse_shape(text) == (4, 33)


def test_names_as_people_type_them():
    assert parse_operation("Row-Sum").name == "row_sum"
    assert {parse_dtype(text).name for text in ("fp16", "half", "FP16", "torch.float16")} == {
        "float16"
    }
    assert (parse_shape("(257,)"), parse_shape("4,256")) == ((257,), (4, 256))


@pytest.mark.parametrize("name", group.commands)
def test_every_help_has_an_example(name, cli):
    assert f"  abreast {name}" in cli(name, "--help")[1]


@pytest.mark.parametrize("words", [["--help"], ["check", "sofmax"]])
def test_help_and_typos_do_not_wait_for_torch(words):
    imported = run_abreast(*words, flags=["-X", "importtime"]).stderr
    assert "click" in imported
    assert "torch" not in imported


def test_doctor_gives_exact_fixes(tmp_path):
    (tmp_path / "file").touch()
    done = run_abreast(
        *("doctor", "--format", "json"),
        TRITON_INTERPRET="1",
        CUDA_HOME=str(tmp_path),
        ABREAST_CACHE_DIR=str(tmp_path / "file" / "cache"),
    )
    findings = {finding["part"]: finding for finding in json.loads(done.stdout)["findings"]}
    assert done.returncode == 3
    assert (findings["Triton"]["state"], findings["Triton"]["fix"]) == (
        "broken",
        "unset TRITON_INTERPRET",
    )
    assert findings["NVRTC"]["state"] == "ok"
    assert "nvcc was not found" in findings["extension"]["detail"]
    assert "toolkit" in findings["extension"]["fix"]
    assert "ABREAST_CACHE_DIR" in findings["cache"]["fix"]


@pytest.mark.filterwarnings("always")
def test_a_librarys_warning_begins_on_the_line_that_announces_it(cli, monkeypatch):
    def warn_and_succeed(*_, **__):
        warnings.warn("\nSlow.\n", stacklevel=1)
        return 0

    monkeypatch.setattr(group, "main", warn_and_succeed)
    assert cli("list") == (0, "", "warning: Slow.\n")


@pytest.mark.parametrize(("version", "is_newer"), [("3.9.1", False), ("3.10.0+git1", True)])
def test_doctor_says_when_triton_is_newer_than_any_tested(monkeypatch, version, is_newer):
    monkeypatch.setattr(doctor, "installed_version", lambda package: version)
    finding = doctor._noting_if_untested(doctor.Finding("Triton", "ok", version))
    assert ("newer than any tested" in finding.detail) == is_newer
