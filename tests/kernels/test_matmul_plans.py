"""Which CUDA kernel serves which product."""

import itertools
import math

import pytest

from abreast.bindings.architectures import ARCHITECTURES
from abreast.bindings.launch.config import Requirements, resolve
from abreast.bindings.launch.matmul import choice, ladder
from abreast.bindings.launch.problem import ProblemShape
from abreast.reference.dtypes import BFLOAT16, FLOAT16, FLOAT32

SIDES = [1, 17, 200, 4096, 50257]


def problem(m, n, k, layout="nt", dtype=BFLOAT16, arch="sm_90", misaligned=""):
    strides = {
        "a": (0, k, 1) if layout[0] == "n" else (0, 1, m),
        "b": (0, n, 1) if layout[1] == "n" else (0, 1, k),
    }
    card = ARCHITECTURES[arch]
    sizes = {"m": m, "n": n, "k": k}
    return ProblemShape(dtype, 1, sizes, strides, card, card.multiprocessors, frozenset(misaligned))


def kernels(plan):
    return [step.kernel.removeprefix("matmul_").partition("<")[0] for step in plan.steps]


@pytest.mark.parametrize(
    ("shape", "expected"),
    [
        (problem(4096, 4096, 4096), ["persistent"]),
        (problem(1, 14336, 4096), ["persistent"]),
        (problem(256, 256, 65536, "tn"), ["persistent", "add_splits"]),
        (problem(8, 11008, 4096, "tn"), ["persistent", "add_splits"]),  # short lines are slow
        (problem(2048, 50257, 768), ["persistent"]),  # only the result's rows are odd
        (problem(2048, 50257, 768, "nn"), ["repack", "persistent"]),
        (problem(2048, 2048, 2048, misaligned="ab"), ["repack", "repack", "persistent"]),
        (problem(1, 50257, 768, "nn"), ["matvec"]),
        (problem(4096, 4096, 4096, dtype=FLOAT32), ["pipelined"]),
        (problem(4096, 4096, 4096, dtype=FLOAT16, arch="sm_75"), ["mma"]),
        (problem(4096, 4096, 4096, arch="sm_120"), ["mma"]),
        (problem(2**31, 8, 8), ["mma"]),
        (problem(4096, 4096, 0), ["plain"]),
    ],
)
def test_the_rule(shape, expected):
    assert kernels(choice.tuned(shape)) == expected


@pytest.mark.parametrize(
    "sizes", [(1024, 1024, 1024), (16, 1024, 8192), (256, 256, 65536), (1536, 1536, 1536)], ids=str
)
@pytest.mark.parametrize("dtype", [BFLOAT16, FLOAT32], ids=str)
def test_a_result_with_few_large_tiles_still_fills_the_card(sizes, dtype):
    assert choice.tuned(problem(*sizes, dtype=dtype)).steps[0].config.blocks >= 0.8 * 132


@pytest.mark.parametrize("arch", ["sm_75", "sm_86", "sm_90", "sm_120"])
@pytest.mark.parametrize("dtype", [FLOAT16, FLOAT32], ids=str)
def test_plans_fit_the_card_and_name_only_kernels_that_are_built(arch, dtype):
    planners = [choice.tuned, ladder.plain, ladder.tiled, ladder.registers]
    if dtype != FLOAT32:
        planners += [ladder.mma, ladder.wgmma] if arch == "sm_90" else [ladder.mma]
    for planner, sizes in itertools.product(planners, itertools.product(SIDES, repeat=3)):
        shape = problem(*sizes, "nn", dtype, arch)
        plan = planner(shape)
        for step in plan.steps:
            assert step.kernel in choice.KERNELS
            resolve(step.kernel, step.config, Requirements(), shape.arch)
        operands = sum(map(math.prod, itertools.combinations(sizes, 2)))
        assert sum(region.elements for region in plan.scratch) <= 2 * operands + 2**24
