"""The CUDA plans that depend on the number of rows, and so escape most of `check`'s cases."""

import re

import pytest
import torch
from helpers import assert_all_pass, request_for

import abreast
from abreast.bindings.architectures import ARCHITECTURES
from abreast.bindings.dispatch import backends
from abreast.bindings.launch.problem import ProblemShape
from abreast.bindings.launch.row_plans import STAGED_MIN_ROWS
from abreast.compare.check.run import check
from abreast.reference import OPERATIONS
from abreast.reference.dtypes import BFLOAT16, FLOAT32


def plan_of(op, rows, width, dtype=FLOAT32, arch="sm_90"):
    layout = {"r": rows, "w": width}, {"x": (width, 1)}
    problem = ProblemShape(dtype, rows, *layout, ARCHITECTURES[arch], 132)
    return backends.op_bindings(OPERATIONS[op]).tuned(problem)


@pytest.mark.parametrize("op", ["softmax", "rmsnorm"])
@pytest.mark.parametrize(
    ("rows", "width", "arch", "strategy"),
    [
        (256, 33, "sm_90", "staged"),
        (1, 16384, "sm_90", "team"),
        (1, 128256, "sm_90", "cluster"),
        (1, 128256, "sm_80", "partners"),
        (33, 128256, "sm_90", "cluster"),
        (34, 128256, "sm_90", "partners"),
        (1, 131073, "sm_90", "partners"),
    ],
)
def test_the_strategy(op, rows, width, arch, strategy):
    assert plan_of(op, rows, width, arch=arch).steps[0].kernel.startswith(f"{op}_{strategy}<")


@pytest.mark.parametrize(("op", "strategy"), [("softmax", "warp"), ("rmsnorm", "team")])
def test_a_few_narrow_rows_are_not_staged(op, strategy):
    assert plan_of(op, 255, 33).steps[0].kernel.startswith(f"{op}_{strategy}<")


@pytest.mark.parametrize("dtype", [FLOAT32, BFLOAT16], ids=str)
def test_one_cluster_holds_the_whole_row_and_needs_no_scratch(dtype):
    for width in (*range(16385, 131072, 61), 131072):
        plan = plan_of("softmax", 1, width, dtype)
        ((config, chunk),) = ((step.config, step.arguments[-1]) for step in plan.steps)
        assert (config.grid, config.cluster, plan.scratch) == ((8, 1, 1), (8, 1, 1), ())
        assert 7 * chunk < width <= 8 * chunk
        assert chunk * dtype.itemsize <= 64 * config.threads <= 64 * 1024


@pytest.mark.slow
@pytest.mark.parametrize("op", ["softmax", "rmsnorm"])
@pytest.mark.parametrize(
    ("width", "dtype", "offset"),
    [(16391, "float16", 1), (128256, "bfloat16", 0), (131071, "float32", 0)],
)
def test_a_few_wide_rows(op, width, dtype, offset, target, only_if_exhaustive):
    only_if_exhaustive(target.is_simulated and dtype != "float16")
    assert_all_pass(check(request_for(op, ["cuda"], target, [(2, width)], [dtype], offset=offset)))


@pytest.mark.slow
@pytest.mark.parametrize("op", [name for name, op in OPERATIONS.items() if op.on_rows])
def test_staged_rows_of_every_pattern(op, target, pytestconfig):
    is_full = pytestconfig.option.exhaustive or not target.is_simulated
    dtypes, widths = (["float32", "float16"], (33, 79, 159)) if is_full else (["float32"], (79,))
    shapes = [(STAGED_MIN_ROWS + 1, width) for width in widths]
    assert_all_pass(check(request_for(op, ["cuda"], target, shapes, dtypes, gradients=is_full)))


@pytest.mark.parametrize("backend", ["triton", "cuda"])
@pytest.mark.parametrize("name", ["row_sum", "softmax", "cumsum", "layernorm", "cross_entropy"])
@pytest.mark.parametrize("width", [33, 512, 140000])
def test_a_launch_that_may_start_early_waits_before_it_touches_memory(name, backend, width, sim):
    """Only a GPU would show the race, and only now and then."""
    x = torch.randn(1, width, dtype=torch.float16)
    others = {"layernorm": (x[0], x[0]), "cross_entropy": (torch.tensor([1]),)}.get(name, ())
    with sim.running(tracing=True) as launches:
        getattr(abreast, name)(x, *others, backend=backend)
    assert launches[0].launch.config.programmatic
    for launch in (each.launch for each in launches):
        texts = [each.text for each in launch.kernel.instructions]
        before = texts[: [text.startswith("griddepcontrol.wait") for text in texts].index(True)]
        # A merge of cross_entropy may load what the launch before it has already waited for.
        allows_loads = name == "cross_entropy" and launch is not launches[0].launch
        accesses = "(st|atom|red)" if allows_loads else "(ld|st|atom|red)"
        assert not any(re.search(rf"\b{accesses}(\.\w+)*\.global", text) for text in before)
