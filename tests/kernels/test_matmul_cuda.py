"""Every tiling of the CUDA matmul, forced on shapes so small that the rule would pick few of them.

The inputs are small integers, so each result is exact.
"""

import contextlib
import itertools
from functools import partial

import pytest
import torch
from helpers import assert_all_pass, request_for

from abreast.bindings.emulation.simulation import Simulation
from abreast.bindings.launch.matmul import choice, ladder, matvec, persistent, pipelined, thin
from abreast.bindings.launch.matmul.split_k import Split
from abreast.bindings.launch.problem import ProblemShape
from abreast.bindings.runtime import plans
from abreast.bindings.tensors import dtype_of
from abreast.compare.check.run import check
from abreast.compare.core.target import choose_target

STEPS = ["cuda:plain", "cuda:tiled", "cuda:registers", "cuda:mma", "cuda:wgmma"]
LAYOUTS = ["nn", "nt", "tn", "tt"]
MULTIPROCESSORS = 2  # so few that each persistent block takes several tiles


def matrices(target, dtype, batches, rows, columns, major, pitch=8, offset=0):
    """Lines are a multiple of `pitch` apart, and whatever lies between them is NaN."""
    lines, length = (rows, columns) if major == "n" else (columns, rows)
    stride = -(-length // pitch) * pitch
    device = "cpu" if target.is_simulated else "cuda"
    size = offset + batches * lines * stride
    storage = torch.full((size,), torch.nan, dtype=dtype, device=device)
    view = storage[offset:].view(batches, lines, stride)[..., :length]
    view.random_(-2, 3)
    return view if major == "n" else view.mT


def operands(target, dtype, sizes, layout, **placement):
    batches, m, n, k = sizes
    a = matrices(target, dtype, batches, m, k, layout[0], **placement)
    return a, matrices(target, dtype, batches, k, n, layout[1], **placement)


def multiply(target, planner, a, b, multiprocessors=MULTIPROCESSORS):
    (batches, m, k), n = a.shape, b.shape[2]
    inputs = {"a": a, "b": b}
    problem = ProblemShape(
        dtype_of(a),
        batches,
        {"m": m, "n": n, "k": k},
        {name: x.stride() for name, x in inputs.items()},
        target.arch,
        multiprocessors,
        frozenset(name for name, x in inputs.items() if x.data_ptr() % 16),
    )
    out = torch.full((batches, m, n), torch.nan, dtype=a.dtype, device=a.device)
    with Simulation(target.arch).active() if target.is_simulated else contextlib.nullcontext():
        kernels = plans.built_in_kernels("matmul", choice.KERNELS)
        launcher = plans.choose_launcher("cuda", kernels, a.device)
        plans.plan_launcher(planner(problem), ("a", "b", "out"), a.device, launcher)(a, b, out)
    return out


def assert_exact(target, planner, a, b):
    expected = (a.double() @ b.double()).to(a.dtype)
    torch.testing.assert_close(multiply(target, planner, a, b), expected, rtol=0, atol=0)


def tiled_as(tile, cluster, splits):
    def planner(problem):
        split = Split.into(splits, -(-problem.sizes["k"] // 64))
        return persistent.plan_tiling(problem, persistent.Tiling(tile, cluster, split))

    return planner


@pytest.fixture
def hopper(target):
    if target.arch.capability != 90:
        pytest.skip("needs sm_90")
    return target


@pytest.mark.parametrize(
    ("shape", "placement"),
    [
        ((136, 40, 200), {"layout": "nt"}),
        ((2, 35, 131, 43), {"layout": "tn", "row_stride": 133, "offset": 1}),
        ((17, 33, 0), {}),
    ],
)
@pytest.mark.parametrize("arch", ["sm_80", "sm_90"])
def test_the_ladder_passes_check(shape, placement, arch):
    steps = [*STEPS[:4], "cuda"] if arch == "sm_80" else [*STEPS[3:], "cuda"]
    target = choose_target("sim", arch)
    assert_all_pass(check(request_for("matmul", steps, target, [shape], ["float16"], **placement)))


@pytest.mark.gpu
@pytest.mark.parametrize("dtype", ["float32", "float16"])
def test_the_ladder_passes_every_case(gpu, dtype):
    steps = STEPS[:3] if dtype == "float32" else STEPS[: 5 if gpu.arch.capability == 90 else 4]
    assert_all_pass(check(request_for("matmul", steps, gpu, dtypes=[dtype])))


@pytest.mark.parametrize("tile", persistent.TILES, ids=str)
def test_every_persistent_tile(hopper, tile, only_if_exhaustive):
    """Three tiles each way leave a cluster a spare one. The last tile retreats, or sticks out."""
    only_if_exhaustive(hopper.is_simulated and tile not in [(64, 96), (128, 256)])
    rows, columns = tile
    ways = itertools.product(persistent.CLUSTERS, (1, 2), (8, 3), LAYOUTS)
    for i, (cluster, splits, spare, layout) in enumerate(ways):
        if hopper.is_simulated and i % 5:
            continue
        sizes = 1, 2 * rows + 5, 2 * columns + spare, 70
        a, b = operands(hopper, torch.bfloat16, sizes, layout)
        assert_exact(hopper, tiled_as(tile, cluster, splits), a, b)


@pytest.mark.parametrize("layout", LAYOUTS)
@pytest.mark.parametrize(
    "sizes",
    [
        (1, 3, 40, 130),  # smaller boxes than the tile
        (3, 70, 200, 64 * 11),  # several laps of the ring, through a batch
        (1, 64 * 33, 96, 8),  # a second, short band, and no step in which to store the last tile
    ],
    ids=str,
)
def test_the_persistent_schedule(hopper, sizes, layout):
    a, b = operands(hopper, torch.bfloat16, sizes, layout)
    assert_exact(hopper, tiled_as((64, 96), (1, 1), 1), a, b)


@pytest.mark.parametrize("tile", pipelined.TILES, ids=lambda tile: f"{tile.rows}x{tile.columns}")
def test_every_float32_tile(target, tile, only_if_exhaustive):
    only_if_exhaustive(target.is_simulated and tile.rows not in (16, 256))
    ways = itertools.product((1, 3), (4, 1), LAYOUTS)
    for i, (splits, pitch, layout) in enumerate(ways):
        if target.is_simulated and i % 3:
            continue
        sizes = 2, tile.rows + pitch, tile.columns + 5 * pitch, 2 * tile.depth + 3
        tiling = pipelined.Tiling(tile, Split.into(splits, 3))
        a, b = operands(target, torch.float32, sizes, layout, pitch=pitch)
        assert_exact(target, partial(pipelined.plan_tiling, tiling=tiling), a, b)


@pytest.mark.parametrize("layout", LAYOUTS)
@pytest.mark.parametrize("sizes", [(2, 1, 131, 300), (2, 3, 131, 300), (2, 131, 2, 300)], ids=str)
@pytest.mark.parametrize("splits", [1, 2])
def test_a_matrix_times_a_few_vectors(target, sizes, layout, splits):
    a, b = operands(target, torch.float16, sizes, layout, pitch=3, offset=1)
    assert_exact(target, partial(matvec.plan, splits=splits), a, b)


@pytest.mark.parametrize("layout", LAYOUTS)
@pytest.mark.parametrize("sizes", [(2, 5, 131, 150), (1, 67, 32, 64), (3, 17, 9, 3)], ids=str)
def test_a_thin_product(target, sizes, layout):
    for splits, placement in (1, {"pitch": 3, "offset": 1}), (2, {"pitch": 8}):
        a, b = operands(target, torch.float16, sizes, layout, **placement)
        assert_exact(target, partial(thin.plan, splits=splits), a, b)


@pytest.mark.parametrize("layout", LAYOUTS)
def test_mma_on_a_card_without_cp_async(layout):
    turing = choose_target("sim", "sm_75")
    assert_exact(turing, ladder.mma, *operands(turing, torch.float16, (1, 130, 21, 133), layout))
    a, b = operands(turing, torch.float16, (1, 21, 70, 133), layout, pitch=1)
    assert_exact(turing, partial(thin.plan, splits=1), a, b)


@pytest.mark.parametrize("dtype", [torch.bfloat16, torch.float32], ids=str)
def test_one_matrix_may_stand_for_a_whole_batch(hopper, dtype):
    a, b = operands(hopper, dtype, (3, 20, 24, 40), "nt")
    assert_exact(hopper, choice.tuned, a, b[:1].expand_as(b))


@pytest.mark.gpu
@pytest.mark.usefixtures("much_gpu_memory")
@pytest.mark.parametrize(
    ("sizes", "layout"),
    [
        ((1, 2**16 + 8, 2**15 + 8, 8), "nn"),  # a large result
        ((1, 2**16 + 8, 24, 2**15 + 8), "nt"),  # a large a
        ((1, 40, 2**16 + 1, 2**15 + 1), "tn"),  # a large b, repacked
        ((1, 24, 2**16 + 1, 2**15 + 1), "nn"),  # and read where it lies
        ((1, 1, 2**16 + 1, 2**15 + 1), "nt"),  # a vector
        ((2**11 + 1, 1024, 1024, 8), "tt"),  # a large batch
        ((1, 2**31 + 8, 1, 1), "nn"),  # a size that TMA cannot count
    ],
    ids=str,
)
def test_past_two_billion_elements(gpu, sizes, layout):
    planners = {torch.bfloat16: [choice.tuned, ladder.mma], torch.float32: [choice.tuned]}
    if gpu.arch.capability == 90:
        planners[torch.bfloat16].append(ladder.wgmma)
    if max(sizes) < 2**31:
        planners[torch.bfloat16] += [ladder.plain, ladder.tiled, ladder.registers]
    for dtype, steps in planners.items():
        a, b = operands(gpu, dtype, sizes, layout, pitch=1)
        for planner, end in itertools.product(steps, (slice(64), slice(-64, None))):
            expected = (a[end, end].double() @ b[end, :, end].double()).to(dtype)
            assert torch.equal(multiply(gpu, planner, a, b, 132)[end, end, end], expected), planner
