"""Every kernel against the reference, in the simulator and on the GPU."""

import random

import pytest
import torch
from helpers import KERNEL_BACKENDS, assert_all_pass, request_for

import abreast
from abreast.bindings import dispatch
from abreast.compare.check import check
from abreast.compare.target import choose_target
from abreast.reference import OPERATIONS
from abreast.reference.dtypes import DTYPES
from abreast.simulator import machine
from abreast.triton_impl import sizes

each_op = pytest.mark.parametrize("op", OPERATIONS)
each_dtype = pytest.mark.parametrize("dtype", DTYPES)
each_row_op = pytest.mark.parametrize("op", [name for name, op in OPERATIONS.items() if op.on_rows])


@each_op
@each_dtype
def test_every_case(op, dtype, target):
    backends = KERNEL_BACKENDS if target.is_simulated else [*KERNEL_BACKENDS, "cupy"]
    if not target.arch.supports(DTYPES[dtype]):
        pytest.skip(f"{target.arch.name} has no {dtype}")
    assert_all_pass(check(request_for(op, backends, target, dtypes=[dtype])))


@pytest.mark.gpu
@each_op
def test_torchs_own_kernels_pass(op, gpu):
    """But for one true miss: its fma stores a*x as float16, which underflows and overflows."""
    (result,) = check(request_for(op, ["torch"], gpu)).results
    misses = {(fault.case.partition(", ")[2], fault.dtype) for fault in result.faults}
    assert misses == ({("extremes", "float16")} if op == "fma" else set())
    assert result.passed == result.cases - len(misses)


@each_op
@pytest.mark.parametrize(
    ("arch", "dtype"), [("sm_75", "float16"), ("sm_80", "bfloat16"), ("sm_120", "float32")]
)
def test_a_sample_on_other_architectures(op, arch, dtype):
    one_per_strategy = [(5, 33), (3, 1001), (1, 8192), (1, 70001)]
    shapes = one_per_strategy if OPERATIONS[op].on_rows else [(4103,)]
    target = choose_target("sim", arch)
    assert_all_pass(check(request_for(op, KERNEL_BACKENDS, target, shapes, [dtype])))


@each_row_op
def test_the_widest_misaligned_tile_fits_the_smallest_shared_memory(op):
    request = request_for(op, ["triton"], choose_target("sim", "sm_75"), [(2, 8191)], offset=1)
    assert_all_pass(check(request))


@each_row_op
@pytest.mark.parametrize("seed", range(6))
def test_random_shapes_and_layouts(op, seed, target):
    rng = random.Random(seed)
    width = int(2 ** rng.uniform(0, 15))
    shape = (rng.randint(1, max(20000 // width, 3)), width)
    layout = {"row_stride": width + rng.choice([0, 0, 1, 8, 13]), "offset": rng.randrange(9)}
    dtypes = [rng.choice(["float32", "float16"])]
    assert_all_pass(check(request_for(op, ["triton", "cuda"], target, [shape], dtypes, **layout)))


@pytest.mark.parametrize("most_chunks", [2, 512])
def test_rows_too_wide_for_partners(most_chunks, target, monkeypatch):
    monkeypatch.setattr(sizes.Chunking, "can_be_partners", lambda *_: False)
    monkeypatch.setattr(sizes, "MAX_TWO_PASS_CHUNKS", most_chunks)
    monkeypatch.setattr(dispatch, "_prepared", {})
    request = request_for("softmax", ["triton", "cuda"], target, [(6, 50021)], row_stride=50023)
    assert_all_pass(check(request))


@pytest.mark.parametrize("backend", ["triton", "cuda"])
def test_a_block_whose_partners_never_run_does_their_work(backend, sim, monkeypatch):
    x = torch.randn(2, 20001, generator=torch.Generator().manual_seed(0))

    def run():
        with sim.running(tracing=True) as launches:
            out = abreast.softmax(x, backend=backend)
        loads = [
            a for a in launches[0].trace.accesses if (a.kind, a.buffer.name[0]) == ("load", "x")
        ]
        return out, sum(load.size * len(load.offsets) for load in loads) / x.nbytes

    together, times_read = run()
    assert times_read == pytest.approx(1, abs=0.01)  # lanes may share an edge
    monkeypatch.setattr(machine, "RESIDENT_LANES", 1)  # one block at a time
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
        ("add", "triton:autotune", (4097,)),
        ("softmax", "triton:plain@block=16", (4, 33)),
    ],
)
def test_launch_parameters_change_no_result(op, implementation, shape, target):
    assert_all_pass(check(request_for(op, [implementation], target, [shape], ["float32"])))
