"""Every kernel against the reference, in the simulator and on the GPU."""

import pytest
import torch
from helpers import assert_all_pass, backends_of, request_for

import abreast
from abreast import simulator
from abreast.bindings.dispatch import call as dispatch
from abreast.bindings.emulation.simulation import Simulation
from abreast.compare.check.run import check
from abreast.compare.core.target import choose_target
from abreast.reference import OPERATIONS
from abreast.reference.dtypes import DTYPES
from abreast.reference.families import HEADS, MATRICES, ROWS, ROWS_2D, SEQUENCES, VECTORS
from abreast.triton_impl.common import sizes

each_op = pytest.mark.parametrize("op", OPERATIONS)
each_row_op = pytest.mark.parametrize("op", [name for name, op in OPERATIONS.items() if op.on_rows])
each_transform = pytest.mark.parametrize("op", ["softmax", "cumsum", "rmsnorm"])


SLOW_TO_COMPILE = {"logsumexp", "cumsum", "rmsnorm", "layernorm", "cross_entropy", "attention"}


@pytest.mark.parametrize(
    "op",
    [pytest.param(n, marks=[pytest.mark.slow] * (n in SLOW_TO_COMPILE)) for n in OPERATIONS],
)
@pytest.mark.parametrize(
    "dtype",
    ["float32", *(pytest.param(n, marks=pytest.mark.slow) for n in ("float16", "bfloat16"))],
)
def test_every_case(op, dtype, target, only_if_exhaustive, pytestconfig):
    # In the simulator, the sample for sm_80 has every strategy in bfloat16.
    is_elementwise = OPERATIONS[op].family is VECTORS
    only_if_exhaustive(target.is_simulated and dtype == "bfloat16" and not is_elementwise)
    only_if_exhaustive(target.is_simulated and dtype == "float16" and op in SLOW_TO_COMPILE)
    # Triton compiles anew for most of a product's cases, and its own tests have a sample of them.
    only_if_exhaustive(target.is_simulated and OPERATIONS[op].uses_tensor_cores)
    if DTYPES[dtype] not in OPERATIONS[op].dtypes:
        pytest.skip(f"{op} has no {dtype}")
    backends = backends_of(op) + ["cupy"] * (not target.is_simulated)
    if not target.arch.supports(DTYPES[dtype]):
        pytest.skip(f"{target.arch.name} has no {dtype}")
    # The cases at the strategies' switches are the slowest to compile.
    thorough = dtype == "float32" or not target.is_simulated or pytestconfig.option.exhaustive
    assert_all_pass(check(request_for(op, backends, target, dtypes=[dtype]), thorough))


TORCHS_MISSES = {
    "fma": {"extremes"},  # it stores a*x as float16, which underflows and overflows
    "rmsnorm": {"special rows"},  # an infinity makes the whole row NaN, unlike on a CPU
    "attention": {"special heads"},  # in float32, a score of -inf becomes NaN
}


@pytest.mark.gpu
@each_op
def test_torchs_own_kernels_pass_but_for_their_true_misses(op, gpu):
    (result,) = check(request_for(op, ["torch"], gpu)).results
    misses = {fault.case.split(", ")[1] for fault in result.faults}
    assert (misses, result.reason) == (TORCHS_MISSES.get(op, set()), None)


@each_op
@pytest.mark.parametrize(
    ("arch", "dtype"), [("sm_75", "float16"), ("sm_80", "bfloat16"), ("sm_120", "float32")]
)
@pytest.mark.slow
def test_a_sample_on_other_architectures(op, arch, dtype, only_if_exhaustive):
    only_if_exhaustive(arch != "sm_80" and op in {*SLOW_TO_COMPILE, "matmul", "transpose"})
    if op == "flash_attention":
        only_if_exhaustive(arch != "sm_80")
        dtype = "float16" if dtype == "float32" else dtype
    one_per_strategy = {
        VECTORS: [(4103,)],
        ROWS: [(5, 33), (3, 1001), (1, 8192), (1, 40001)],
        ROWS_2D: [(5, 33), (131, 257)],
        HEADS: [(1, 4, 35, 33), (1, 1, 700, 64)],
        MATRICES: [(72, 40, 56)],
        SEQUENCES: [(1, 2, 1, 40, 72, 24)],
    }
    shapes = one_per_strategy[OPERATIONS[op].family]
    target = choose_target("sim", arch)
    assert_all_pass(check(request_for(op, backends_of(op), target, shapes, [dtype])))


@each_row_op
def test_the_widest_misaligned_tile_fits_the_smallest_shared_memory(op):
    request = request_for(op, ["triton"], choose_target("sim", "sm_75"), [(2, 8191)], offset=1)
    assert_all_pass(check(request))


@pytest.mark.parametrize("op", ["logsumexp", "softmax", "rmsnorm"])
def test_rows_cut_in_eighths_of_a_block(op, target):
    """With and without edges; on one warp and on several; with a last strip of one vector."""
    shapes = [(5, 1101), (3, 2568), (3, 5001)]
    assert_all_pass(check(request_for(op, ["triton"], target, shapes, ["float16"])))


def test_cumsum_of_the_narrowest_rows(target):
    """Strips joined in one, and rows that a single lane takes."""
    shapes = [(301, width) for width in (5, 6, 7, 29, 63)]
    assert_all_pass(check(request_for("cumsum", ["triton"], target, shapes, ["bfloat16"])))


def test_attentions_lanes_agree_on_what_they_store_to_one_place(sim, monkeypatch):
    """compute-sanitizer calls anything else a race, though it is only in the last bit."""
    run = simulator.run

    def run_strictly(*arguments, **options):
        return run(*arguments, **options | {"compiler_managed": False, "checks_shared": True})

    monkeypatch.setattr(simulator, "run", run_strictly)
    assert_all_pass(check(request_for("attention", ["triton"], sim, dtypes=["float16"])))


@pytest.mark.parametrize("most_chunks", [2, 512])
@each_transform
@pytest.mark.slow
def test_rows_too_wide_for_partners(op, most_chunks, target, monkeypatch):
    monkeypatch.setattr(sizes.Chunking, "can_be_partners", lambda *_: False)
    monkeypatch.setattr("abreast.bindings.launch.row_plans.CLUSTER_MAX_SHARE", 0)
    monkeypatch.setattr(sizes, "MAX_TWO_PASS_CHUNKS", most_chunks)
    monkeypatch.setattr(dispatch, "_prepared", {})
    dtypes = ["float32" if most_chunks == 2 else "float16"] * target.is_simulated
    request = request_for(op, ["triton", "cuda"], target, [(6, 25013)], dtypes, row_stride=25015)
    assert_all_pass(check(request))


@pytest.mark.parametrize("backend", ["triton", "cuda"])
def test_a_cumsum_block_whose_predecessors_never_run_does_their_work(backend, sim):
    x = torch.randint(1, 8, (1, 20001)).float()
    simulation = Simulation(sim.arch, sample=lambda launch: [launch.grid[0] - 1])
    simulation._with_company = lambda launch, blocks: blocks
    with simulation.active():
        out = abreast.cumsum(x, backend=backend)
    assert simulation.warnings == []
    assert torch.equal(out[0, -1000:], x.cumsum(-1)[0, -1000:])


@pytest.mark.parametrize("backend", ["triton", "cuda"])
@pytest.mark.parametrize("op", ["softmax", "rmsnorm"])
def test_a_block_whose_partners_never_run_does_their_work(op, backend, sim, monkeypatch):
    monkeypatch.setattr("abreast.bindings.launch.row_plans.CLUSTER_MAX_SHARE", 0)
    x = torch.randn(2, 20001, generator=torch.Generator().manual_seed(0)).half()
    arguments = (x, x[0].clone()) if op == "rmsnorm" else (x,)

    def run():
        with sim.running(tracing=True) as launches:
            out = getattr(abreast, op)(*arguments, backend=backend)
        loads = [
            a for a in launches[0].trace.accesses if (a.kind, a.buffer.name[0]) == ("load", "x")
        ]
        return out, sum(load.size * len(load.offsets) for load in loads) / x.nbytes

    together, times_read = run()
    assert times_read == pytest.approx(1, abs=0.01)  # lanes may share an edge
    monkeypatch.setattr(Simulation, "_resident_blocks", lambda *_: 1)  # one block at a time
    alone, times_read = run()
    assert times_read == pytest.approx(2, abs=0.01)
    assert torch.equal(alone, together)


@pytest.mark.parametrize(
    ("op", "implementation", "shape"),
    [
        ("add", "triton:plain@block=1024,warps=8", (4097,)),
        ("add", "triton@block=64", (257,)),
        ("fma", "cuda@block=1", (257,)),
        ("relu", "cuda:plain@block=1024", (4097,)),
        ("row_sum", "cuda@packs=1", (3, 4097)),
        ("row_sum", "triton@rows=2,warps=1", (5, 257)),
        ("softmax", "cuda@packs=1", (3, 16384)),
        ("softmax", "cuda@packs=8", (5, 1001)),
        ("softmax", "triton@warps=16", (2, 70001)),
        ("softmax", "triton@rows=1,warps=1", (5, 33)),
        ("logsumexp", "cuda@packs=1", (3, 4097)),
        ("cumsum", "cuda@packs=1", (3, 1001)),
        ("cumsum", "triton@warps=2", (2, 20001)),
        ("rmsnorm", "cuda@packs=8", (5, 1001)),
        ("attention", "cuda@block=1,splits=1", (1, 2, 300, 256)),
        ("attention", "cuda@splits=1024", (1, 1, 4200, 8)),
        ("attention", "triton@block=1,warps=1,splits=2", (1, 2, 70, 5)),
        ("attention", "triton@splits=1024", (1, 1, 4200, 8)),
        ("add", "triton:autotune", (4097,)),
        ("softmax", "triton:plain@block=16", (4, 33)),
    ],
)
def test_launch_parameters_change_no_result(op, implementation, shape, target):
    assert_all_pass(check(request_for(op, [implementation], target, [shape], ["float32"])))
