"""`abreast.check` and its siblings, on functions that are in no file."""

import gc
import inspect
import itertools
import json
import linecache
import os
import re
import sys
import textwrap
import threading
import time
from functools import partial

import numpy as np
import pytest
import torch
from helpers import CHECKOUT, kinds, write

import abreast
from abreast.compare.api.functions import Options
from abreast.compare.harness.global_state import current_settings, restoring_settings

SMALL = {"shapes": [(33,)], "dtypes": [torch.float32]}
RELU = """
    import torch, triton, triton.language as tl
    from triton.language import cdiv

    WIDTH = 64

    @triton.jit
    def rectify(x):
        return tl.where(x < 0, 0, x)

    @triton.autotune([triton.Config({}, num_warps=1)], key=["n"])
    @triton.jit(do_not_specialize=["n"])
    def kernel(x_ptr, out_ptr, n, BLOCK: tl.constexpr = WIDTH):
        at = tl.program_id(0) * cdiv(BLOCK, 1) + tl.arange(0, BLOCK)
        tl.store(out_ptr + at, rectify(tl.load(x_ptr + at, at < n)), at < n)

    def relu(x):
        out = torch.empty_like(x)
        kernel[(triton.cdiv(x.numel(), WIDTH),)](x, out, x.numel())
        return out
    """
_numbers = itertools.count(1)


@pytest.fixture(autouse=True)
def _one_server(fork_server, monkeypatch):
    monkeypatch.setattr("abreast.compare.api.calling._server_of", lambda pid: fork_server)


@pytest.fixture
def cell():
    """Runs source as a notebook does: in one namespace, with its text only in `linecache`."""
    names = {"__name__": "__main__"}

    def run(source):
        text, file = textwrap.dedent(source).lstrip("\n"), f"<cell-{next(_numbers)}>"
        linecache.cache[file] = len(text), None, text.splitlines(keepends=True), file
        exec(compile(text, file, "exec"), names)
        return names

    return run


def test_a_kernel_from_a_cell_is_seen_anew_when_a_helper_is_defined_again(cell, device):
    relu = cell(RELU)["relu"]
    result = abreast.check("relu", relu, device=device, **SMALL)
    assert (result.ok, result.results[0].warnings) == (True, []), result
    cell("@triton.jit\ndef rectify(x):\n    return tl.abs(x)")
    result = abreast.check("relu", relu, device=device, **SMALL)
    assert not result
    rerun = result.results[0].faults[0].reproduce
    assert rerun.startswith("abreast.check('relu', relu, shapes=[(33,)], dtypes=['float32']")
    assert "abreast trace" not in str(result)
    assert eval(rerun, {"abreast": abreast, "relu": relu}).results == result.results


def test_the_other_three_take_a_cell_too(cell):
    relu = cell(RELU)["relu"]
    (index_map,) = abreast.index_map("relu", relu, element=32, device="sim", **SMALL).results
    assert [(each.kind, each["index"]) for each in index_map.accesses] == [
        ("load", 32),
        ("store", 32),
    ]
    listing = abreast.ir("relu", relu, line=14, device="sim", **SMALL)
    assert "tl.store(out_ptr + at" in repr(listing)
    assert "st.global" in listing.kernels[0].stages["ptx"]
    (counted,) = abreast.bench("relu", relu, device="sim", **SMALL).results
    assert counted.cost.bytes_stored == 4 * 33


@pytest.mark.gpu
def test_a_cell_is_timed_while_this_process_uses_the_gpu(cell):
    torch.zeros(1, device="cuda")
    result = abreast.bench("relu", cell(RELU)["relu"], "triton", budget=0.2)
    assert all(each.median_us > 0 and not each.warnings for each in result.results[:1]), result
    assert result.results[0].method == "graph"


def test_an_error_in_a_cell_is_quoted(cell):
    relu = cell(RELU.replace("tl.where(x < 0, 0, x)", "tl.rectify(x)"))["relu"]
    (result,) = abreast.check("relu", relu, device="sim", **SMALL).results
    assert result.reason.endswith(">:8: return tl.rectify(x)")


def test_a_result_is_what_the_command_line_gives(cli):
    words = "check", "add", "-i", "cuda:plain", "--shape", "33", "--dtype", "f32", "--no-grad"
    result = abreast.check("add", "cuda:plain", shapes=[33], dtypes="f32", grad=False, device="sim")
    assert f"{result}\n" == cli(*words, "--device", "sim")[1]
    assert result.to_json() == cli(*words, "--device", "sim", "--format", "json")[1]
    assert result.results == json.loads(result.to_json())["results"]


def test_a_crash_or_a_hang_ends_only_a_worker():
    mishaps = lambda x: os.abort(), lambda x: time.sleep(60), torch.relu
    options = {"inputs": (torch.ones(3),), "overrides": {"LARGE_VALUES": False}, "timeout": 5}
    crashed, hung, fine = abreast.check(torch.relu, *mishaps, device="sim", **options).results
    assert [each.impl for each in (crashed, hung, fine)] == ["function", "function_2", "relu"]
    assert ("SIGABRT" in crashed.reason, kinds(hung), fine.status) == (True, ["timeout"], "pass")


def test_what_cannot_be_pickled_runs_here_and_says_so(tmp_path):
    lock = threading.Lock()

    def relu(x):
        with lock:
            return x.relu()

    (result,) = abreast.check("relu", relu, device="sim", **SMALL).results
    assert result.status == "pass"
    assert "it ran in this process" in result.warnings[0]
    with pytest.raises(ValueError, match="needs a call of its own"):
        abreast.check("relu", relu, write(tmp_path / "mine.py", ""), device="sim", **SMALL)


def test_a_custom_operator_is_not_looked_for_in_a_worker():
    library = torch.library.Library("in_a_cell", "DEF")
    library.define("relu(Tensor x) -> Tensor")
    library.impl("relu", torch.relu, "CompositeImplicitAutograd")
    assert abreast.check("relu", lambda x: torch.ops.in_a_cell.relu(x), device="sim", **SMALL)


def test_a_module_is_checked_as_it_was_imported(tmp_path, monkeypatch):
    path = write(tmp_path / "edited_later.py", RELU.replace("x < 0, 0, x", "x < 0, x, 0"))
    monkeypatch.syspath_prepend(tmp_path)
    module = __import__(path.stem)
    monkeypatch.delitem(sys.modules, path.stem)
    monkeypatch.setitem(sys.modules, path.stem, module)
    write(path, RELU)
    (result,) = abreast.check("relu", module.relu, device="sim", **SMALL).results
    assert result.faults[0].reproduce.startswith("abreast check relu -i ")
    assert result.impl.endswith("edited_later.py:relu")


def test_a_backward_is_checked(cell):
    source = """
        import torch

        class Square(torch.autograd.Function):
            @staticmethod
            def forward(ctx, x):
                ctx.save_for_backward(x)
                return x * x

            @staticmethod
            def backward(ctx, d_out):
                return FACTOR * ctx.saved_tensors[0] * d_out
        """
    check = partial(abreast.check, torch.square, cell(source)["Square"].apply, device="sim")
    cell("FACTOR = 2")
    (result,) = check(inputs=(torch.randn(5),)).results
    assert (result.status, len(result.gradients), len(result.warnings)) == ("pass", 1, 1)
    cell("FACTOR = 1")
    assert kinds(check(inputs=(torch.randn(5),)).results[0]) == ["wrong-gradient"]


def test_example_arguments_keep_their_layout_and_change_between_calls():
    x, remembered = torch.rand(33, 4, dtype=torch.float16).t(), {}
    before = x.clone()

    def flat(x, scale):
        return x.as_strided(x.shape, (33, 1)) * scale

    def cached(x, scale):
        return remembered.setdefault(x.shape, x * scale).clone()

    implementations = torch.mul, flat, cached
    result = abreast.check(lambda x, scale: x * scale, *implementations, inputs=(x, 2.0))
    assert [each.status for each in result.results] == ["pass", "fail", "fail"]
    assert result.results[0].dtypes == ["float16"]
    assert "refilled" in result.results[2].faults[0].message
    assert torch.equal(x, before)


def test_a_reference_in_numpy_with_inputs_of_any_shape():
    def inputs(shape, dtype):
        return np.random.standard_normal(shape), np.random.standard_normal(shape[-1])

    def reference(x, weight):
        return np.multiply(x, weight)

    check = partial(abreast.check, reference, inputs=inputs, shapes=(2, 3, 5), dtypes="float32")
    near = lambda x, weight: 1.001 * x * weight  # noqa: E731
    assert [each.status for each in check(torch.mul, near).results] == ["pass", "fail"]
    assert check(near, overrides={"RTOL": 0.01})


@pytest.mark.parametrize("isolate", [True, False])
def test_the_callers_settings_reach_the_function_and_are_left_as_they_were(isolate):
    def relu(x):
        assert torch.get_default_dtype() == torch.float64
        torch.manual_seed(1), torch.set_float32_matmul_precision("high")
        return x.relu()

    def state():
        return current_settings(), torch.get_rng_state().tolist(), gc.get_threshold(), sys.path[:]

    with restoring_settings({"dtype": torch.float64}), torch.inference_mode():
        before = state()
        assert abreast.check("relu", relu, device="sim", isolate=isolate, **SMALL)
        assert state() == before


@pytest.mark.parametrize(
    ("arguments", "options", "message"),
    [
        (["sofmax"], {}, "did you mean softmax"),
        (["relu", 3], {}, "a name, a file or a function"),
        ([torch.relu], {}, "name the operation first"),
        (["relu"], {"inputs": (torch.ones(3),)}, "inputs= is for a reference function"),
        ([abs, abs], {"inputs": (1.0,)}, "no tensor among"),
        ([abs, abs], {"inputs": (torch.ones(3),), "shapes": [3]}, "leave out shapes="),
        ([abs, abs], {"overrides": {"RTL": 1}}, "did you mean RTOL|choose from RTOL"),
        (["relu"], {"shapes": [(-1,)]}, "malformed shape"),
        (["relu"], {"offset": -1}, "offset must be"),
        (["relu"], {"shape": (3,)}, "argument 'shape'; did you mean shapes"),
        ([abs, abs], {"inputs": {"x": torch.ones(3)}}, "inputs= takes a tuple"),
        (["relu", abreast.cuda_kernel("__global__ void k() {}", "k")], {}, "that launches it"),
    ],
)
def test_a_bad_call_is_refused_by_name(arguments, options, message):
    with pytest.raises((ValueError, TypeError), match=message):
        abreast.check(*arguments, device="sim", **options)


def test_each_keyword_that_the_manual_lists_is_taken():
    table = (CHECKOUT / "docs" / "python.md").read_text().partition("| function | keywords |")[2]
    rows = re.findall(r"^\| (all four|`\w+`) \| (.*) \|$", table.partition("\n\n")[0], re.M)
    assert len(rows) == 5
    for function, keywords in rows:
        every = "check", "index_map", "ir", "bench"
        for name in every if function == "all four" else [function.strip("`")]:
            taken = {
                *inspect.signature(getattr(abreast, name)).parameters,
                *Options.__annotations__,
            }
            assert set(re.findall(r"\w+", keywords)) <= taken


def test_grad_adds_the_backward():
    result = abreast.index_map("relu", "cuda:plain", grad=True, device="sim", arch=90, **SMALL)
    assert [each.op for each in result.results] == ["relu", "relu_backward"]
