"""Which kernel serves which shape, and that the checker visits both sides of every switch."""

import itertools
import math
from dataclasses import replace
from functools import partial

import pytest
import torch
from helpers import each_op_and_backend, request_for

from abreast.bindings.architectures import ARCHITECTURES, DEFAULT_ARCHITECTURE
from abreast.bindings.dispatch import backends
from abreast.bindings.emulation.simulation import Simulation
from abreast.bindings.launch.plan import WARP
from abreast.bindings.launch.problem import ProblemShape
from abreast.bindings.tensors import TORCH_DTYPES
from abreast.compare.check.run import cases_for
from abreast.compare.ir.stages import compile_all
from abreast.compare.loaders.built_in import built_in
from abreast.reference import BACKWARDS, OPERATIONS
from abreast.reference.dtypes import DTYPES
from abreast.reference.families import HEADS
from abreast.triton_impl.common.sizes import Chunking
from abreast.triton_impl.rows.tiles import Tile

ROW_OPS = [name for name, op in OPERATIONS.items() if op.on_rows]
WIDTHS = sorted({*range(1, 2100), *(2**k + d for k in range(10, 24) for d in range(-9, 10))})


def rows_of(op, dtype, rows, width, gap=0, misaligned=False, optional=()):
    """The gap and the misalignment are those of the first input."""
    first = op.required[0]
    strides = dict.fromkeys((*op.required, *optional), (width, 1)) | {first: (width + gap, 1)}
    sizes, misaligned = {"r": rows, "w": width}, frozenset([first] * misaligned)
    return ProblemShape(dtype, rows, sizes, strides, DEFAULT_ARCHITECTURE, 132, misaligned)


def problems_of(op, dtype, width):
    if op.family is HEADS:
        depth = 8 + width % 2
        strides = dict.fromkeys("kv", (width * depth, depth, 1))
        return [
            ProblemShape(dtype, 1, {"t": width, "d": depth}, strides, DEFAULT_ARCHITECTURE, 132)
        ]
    heights = (1, 1000) if width < 200 else (1, 3) if 16384 < width < 2**15 else (3,)
    layouts = itertools.product(heights, {False, 8192 < width < 2**14}, {(), op.optional})
    return [rows_of(op, dtype, n, width, 0, misaligned, o) for n, misaligned, o in layouts]


def strategy(op, backend, dtype, width, monkeypatch):
    """The first kernel that would be launched, and what picks a path through it."""
    chosen = backends.BACKENDS[backend]
    if chosen.runtime != "triton":
        planner = getattr(backends.op_bindings(op), chosen.version)
        steps = planner(rows_of(op, dtype, 3, width)).steps
        name = steps[0].kernel.partition("<")[0]
        return [(name, name.endswith("team") and steps[0].config.block[0] > WARP)]
    import triton

    names = []

    def note(kernel, *arguments, **_):
        vectors = [each.vector * dtype.itemsize for each in arguments if isinstance(each, Tile)]
        names.append((kernel.__name__, [size < 16 for size in vectors]))

    monkeypatch.setattr(triton.JITFunction, "run", note)
    x = torch.empty(3, width, dtype=TORCH_DTYPES[dtype], device="meta")
    with Simulation(DEFAULT_ARCHITECTURE).active():
        backends.find_version(op, backend)(*[x] * len(op.inputs), x, *op.scalars.values())
    return names[:1]


@each_op_and_backend(ROW_OPS)
@pytest.mark.parametrize("dtype", DTYPES.values(), ids=str)
def test_every_switch_has_a_case_on_each_side(op, backend, dtype, sim, monkeypatch):
    checked = {
        case.shape[-1]
        for case in cases_for(request_for(op.name, [backend], sim), built_in(op), dtype)
    }
    # The switch that depends on the GPU's size lies beyond these. The tests of rows that are too
    # wide for partners force it.
    widths = [width for width in WIDTHS if width < 2**20 + 10]
    strategies = {width: strategy(op, backend, dtype, width, monkeypatch) for width in widths}
    assert all(strategies.values())
    pack = 16 // dtype.itemsize
    for vector in {math.gcd(width, pack) for width in widths}:
        same_class = [width for width in widths if math.gcd(width, pack) == vector]
        for near, far in itertools.pairwise(same_class):
            if strategies[near] != strategies[far]:
                close = [width for width in checked if near - pack <= width <= far + pack]
                seen = [strategies[width] for width in close]
                assert strategies[near] in seen, (near, far)
                assert strategies[far] in seen, (near, far)


@pytest.mark.parametrize(
    "op", [op for op in backends.with_own_kernels() if not op.flops], ids=lambda op: op.name
)
def test_the_extension_lists_exactly_the_kernels_that_plans_name(op):
    module = backends.op_bindings(op)
    planners = [backends.find_version(op, name) for name in backends.ladder(op, "cuda")]
    if "packs" in backends.launch_parameters(op, "cuda"):
        planners += [partial(module.tuned, packs=packs) for packs in (1, 2, 4, 8)]
    named = {
        step.kernel
        for planner, dtype in itertools.product(planners, DTYPES.values())
        for width in (WIDTHS if planner is module.tuned and not op.forward else WIDTHS[::7])
        for problem in problems_of(op, dtype, width)
        for step in planner(problem).steps
    }
    assert named == set(module.KERNELS)


@pytest.mark.parametrize("name", ROW_OPS)
@pytest.mark.parametrize("dtype", DTYPES.values(), ids=str)
def test_plans_fit_every_gpu(name, dtype):
    op = OPERATIONS[name]
    planner = backends.op_bindings(op).tuned
    for width, gap, misaligned in itertools.product([*WIDTHS, 2**33], (0, 1), (False, True)):
        plan = planner(rows_of(op, dtype, 777, width, gap, misaligned, op.optional))
        scratch_bytes = 4 * sum(each.elements for each in plan.scratch)
        assert scratch_bytes <= 777 * width * dtype.itemsize / 1000
        for step in plan.steps:
            threads = step.config.threads
            assert threads <= 1024
            assert threads % WARP == 0
            assert step.config.shared_bytes <= 48 * 1024


@pytest.mark.parametrize("name", ["rmsnorm_backward", "layernorm_backward"])
@pytest.mark.parametrize("arch", ["sm_75", "sm_90", "sm_120"])
def test_a_norms_ring_fits_the_cards_shared_memory(name, arch):
    op, arch = BACKWARDS[name], ARCHITECTURES[arch]
    for dtype, rows, width in itertools.product(DTYPES.values(), (7, 2**32), WIDTHS[::23]):
        problem = replace(rows_of(op, dtype, rows, width, optional=op.optional), arch=arch)
        for step in backends.op_bindings(op).tuned(problem).steps:
            assert step.config.threads in range(WARP, 513, WARP)
            assert step.config.shared_bytes + 1024 <= arch.max_shared_bytes  # and its static memory
            assert step.config.grid[0] < 2**31


@pytest.mark.parametrize(
    ("heads", "length", "splits"),
    [
        (1, 100, 1),
        (1, 65536, 342),
        (32, 32768, 12),
        (396, 4096, 1),
        (400, 4096, 6),
        (9999, 4096, 1),
    ],
)
def test_heads_are_split_only_as_far_as_fills_the_gpu(heads, length, splits):
    assert Chunking.of_heads(heads, length, 512, 396, 396, None).per_row == splits


@pytest.mark.parametrize(
    ("op", "width"),
    [("row_sum", 32768), ("logsumexp", 32768), ("softmax", 16384), ("rmsnorm", 16384)],
)
@pytest.mark.slow
def test_the_widest_team_leaves_room_for_a_second_block(op, width, sim):
    """Alone on a multiprocessor, a block leaves memory idle while it reduces and is replaced."""
    request = request_for(op, ["cuda"], sim, [(4096, width)], ["float16", "bfloat16"])
    for kernel in compile_all(request).kernels:
        assert kernel.footprint.occupancy * 2048 >= 2 * math.prod(kernel.footprint.block)


@pytest.mark.parametrize("depth", [33, 80, 128])
@pytest.mark.parametrize(("backend", "heads"), [("triton", 16 * 132), ("cuda", 3 * 132)])
@pytest.mark.slow
def test_heads_that_are_meant_for_one_wave_fit_in_one(backend, heads, depth, sim):
    """The few that would not fit would take almost as long again."""
    request = request_for("attention", [backend], sim, [(1, heads, 2048, depth)], ["float16"])
    (footprint,) = (kernel.footprint for kernel in compile_all(request).kernels)
    assert footprint.occupancy * 2048 * 132 >= heads * math.prod(footprint.block)
    assert footprint.spill_bytes == 0


@pytest.mark.parametrize("op", ["logsumexp", "softmax", "rmsnorm"])
def test_a_row_that_fills_little_of_a_block_is_not_padded_to_it(op, sim):
    """5120 columns in one block would cost the instructions of 8192."""
    request = request_for(op, ["triton"], sim, [(4096, 5120)], ["bfloat16"])
    (kernel,) = compile_all(request).kernels
    assert "x1024xbf16" in kernel.stages["ttir"]
    assert "x8192x" not in kernel.stages["ttir"]


@pytest.mark.parametrize(
    ("op", "backend", "shape", "blocks"),
    [
        ("softmax", "cuda", (4096, 16384), 2),  # or memory would idle while its one block reduces
        ("rmsnorm", "triton", (4096, 16384), 1),
        ("layernorm", "triton", (8192, 5120), 2),  # which its grid counts on
        ("cross_entropy", "triton", (4096, 50257), 20),
    ],
)
@pytest.mark.slow
def test_a_backward_keeps_its_rows_in_registers(op, backend, shape, blocks, sim):
    request = request_for(op, [backend], sim, [shape], ["bfloat16"])
    request = replace(request, ops=(built_in(OPERATIONS[op].backward_op),))
    footprint = compile_all(request).kernels[0].footprint
    assert footprint.spill_bytes == 0
    assert footprint.occupancy * 2048 >= blocks * math.prod(footprint.block)


@pytest.mark.parametrize("op", ["softmax", "cumsum", "rmsnorm"])
@pytest.mark.slow
def test_partners_keep_their_rows_in_registers(op, sim):
    request = request_for(op, ["cuda"], sim, [(2048, 50257)], ["bfloat16"])
    (kernel,) = compile_all(request).kernels
    assert kernel.footprint.spill_bytes == 0
