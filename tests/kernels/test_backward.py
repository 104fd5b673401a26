"""Every backward kernel against its reference and against torch's autograd."""

from dataclasses import replace

import pytest
import torch
from helpers import arguments_for, assert_all_pass, request_for

from abreast.bindings.dispatch import call as dispatch
from abreast.bindings.dispatch.autograd import skipping
from abreast.bindings.emulation.simulation import Simulation
from abreast.compare.check.run import check
from abreast.compare.loaders.built_in import built_in
from abreast.reference import BACKWARDS, OPERATIONS
from abreast.reference.families import MATRICES, ROWS, ROWS_2D, VECTORS
from abreast.triton_impl.common import sizes

pytestmark = pytest.mark.slow

TUNED = ["triton", "cuda"]
DIFFERENTIABLE = [name for name, op in OPERATIONS.items() if op.backward]


def assert_gradients_pass(name, target, shapes=(), dtypes=(), **layout):
    report = check(request_for(name, TUNED, target, shapes, dtypes, gradients=True, **layout))
    assert_all_pass(report)
    for result in report.results:
        assert set(result.gradients) == OPERATIONS[name].inputs.keys() - {"target"}


@pytest.mark.parametrize("name", DIFFERENTIABLE)
@pytest.mark.parametrize("dtype", ["float32", "float16", "bfloat16"])
def test_every_case(name, dtype, target, only_if_exhaustive):
    only_if_exhaustive(target.is_simulated)
    assert_gradients_pass(name, target, dtypes=[dtype])


# The rows are those of examples/train.py, so that the two tests compile the same kernels.
SMALL = {VECTORS: (259,), ROWS: (16, 64), ROWS_2D: (20, 36), MATRICES: (24, 16, 8)}


@pytest.mark.parametrize("name", DIFFERENTIABLE)
def test_a_small_case_in_every_way_that_autograd_may_ask(name, target, only_if_exhaustive):
    """`check` varies the incoming gradient's layout, and which inputs require one."""
    only_if_exhaustive(target.is_simulated and name not in ("fma", "row_sum", "layernorm"))
    assert_gradients_pass(name, target, [SMALL[OPERATIONS[name].family]], ["float32"])


def check_backward(name, backends, target, shape, dtype, **layout):
    """Without its forward, which would double the kernels to compile."""
    request = request_for(name, backends, target, [shape], [dtype], **layout)
    return check(replace(request, ops=(built_in(OPERATIONS[name].backward_op),)))


@pytest.mark.parametrize("name", ["logsumexp", "softmax", "cumsum", "rmsnorm", "cross_entropy"])
def test_wide_ragged_rows_with_gaps(name, target, only_if_exhaustive):
    only_if_exhaustive(target.is_simulated and name == "rmsnorm")
    assert_all_pass(check_backward(name, TUNED, target, (3, 16411), "float16", row_stride=16414))


@pytest.mark.parametrize("name", ["softmax", "cumsum", "cross_entropy", "layernorm"])
def test_rows_too_wide_for_partners(name, target, monkeypatch, only_if_exhaustive):
    """No case of `check` is this wide. In layernorm, only the forward has partners."""
    only_if_exhaustive(target.is_simulated and name != "layernorm")
    monkeypatch.setattr(sizes.Chunking, "can_be_partners", lambda *_: False)
    monkeypatch.setattr(dispatch, "_prepared", {})
    if name == "layernorm":
        assert_all_pass(check(request_for(name, TUNED, target, [(2, 16411)], ["float32"])))
    else:
        assert_all_pass(check_backward(name, TUNED, target, (2, 16411), "float32"))


@pytest.mark.parametrize("backend", TUNED)
def test_a_norm_reads_each_row_once_for_all_its_gradients(backend, report):
    words = "layernorm", "-i", backend, "--shape", "16x64", "--grad"
    forward, backward = report("map", *words, "--memory")[1]["maps"]
    assert (forward["op"], backward["op"]) == ("layernorm", "layernorm_backward")
    for tensor in ("x", "d_out"):
        loads = [line for line in backward["memory"] if line["tensor"] == tensor]
        assert sum(line["used_bytes"] for line in loads) == 16 * 64 * 4


def test_ir_and_bench_add_the_backward(report):
    words = "layernorm", "-i", "cuda", "--shape", "16x64"
    names = [
        each["name"].partition("<")[0] for each in report("ir", *words, "--grad")[1]["kernels"]
    ]
    assert names == ["layernorm_team", "norm_backward_rows", "norm_backward_partials"]
    alone, both = (report("bench", *words, *more)[1]["results"][0] for more in ([], ["--grad"]))
    assert alone["cost"]["bytes_stored"] == 16 * 64 * 4
    assert both["cost"]["bytes_stored"] >= (2 * 16 + 2) * 64 * 4  # and the partial sums


ON_ROWS = ["layernorm", "cross_entropy", *(name for name, op in BACKWARDS.items() if op.on_rows)]


@pytest.mark.parametrize("backend", TUNED)
@pytest.mark.parametrize("name", ON_ROWS)
def test_the_last_block_past_2_to_the_31_elements(name, backend, sim, only_if_exhaustive):
    """Only that block runs, so most of the memory is never touched."""
    only_if_exhaustive(True)
    op, width, past = (OPERATIONS | BACKWARDS)[name], 1001, 9000  # a norm's block skips many rows
    op = skipping(op, frozenset(op.outputs.keys() & {"d_weight", "d_bias"}))
    arguments = arguments_for(op, "cpu", (1, width), "float16")
    small, scalars = op.tensors_and_scalars(arguments)
    large = list(small)
    for position, (spec, row) in enumerate(zip(op.inputs.values(), small, strict=True)):
        if spec.is_batched:
            large[position] = row.new_empty(2**31 // width + past, *row.shape[1:])
            large[position][1 - past :] = row
    with Simulation(sim.arch, sample=lambda launch: [launch.grid[0] - 1]).active():
        results = (
            dispatch.call(op, backend, large, scalars),
            dispatch.call(op, "numpy", small, scalars),
        )
    got, due = (each[0] if isinstance(each, tuple) else each for each in results)
    is_right = torch.isclose(got[1 - past :], due, rtol=2e-3, atol=1e-4)
    assert is_right.view(past - 1, -1).all(1).any()


def test_a_gradient_of_exactly_zero_is_not_held_to_float64s_remainder(target):
    request = request_for("layernorm", ["triton"], target, [(1031, 1)], ["bfloat16"])
    assert_all_pass(check(replace(request, gradients=True)))
