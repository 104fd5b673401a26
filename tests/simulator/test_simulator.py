"""Control flow, memory checks, counts and refusals."""

import pytest
import torch
from helpers import kernel

import abreast
from abreast import simulator
from abreast.bindings.errors import LimitExceeded


def fault_of(body, x, grid=1, block=32, shared=0):
    with abreast.simulate(), pytest.raises(simulator.Fault) as caught:
        kernel("float* x", body)[grid, block, shared](x)
    return caught.value


def integers(body, target, count, grid=1, block=None):
    out = torch.full((count,), -1, dtype=torch.int32, device=target.device)
    with target.running():
        kernel("int* out", body)[grid, block or count](out)
    return out.tolist()


def test_three_dimensional_geometry(target):
    body = """
        int block = (blockIdx.z * gridDim.y + blockIdx.y) * gridDim.x + blockIdx.x;
        int thread = (threadIdx.z * blockDim.y + threadIdx.y) * blockDim.x + threadIdx.x;
        out[block * 30 + thread] = 1000 * block + thread;"""
    expected = [1000 * block + thread for block in range(24) for thread in range(30)]
    assert integers(body, target, 720, (2, 3, 4), (5, 3, 2)) == expected


def test_threads_loop_different_numbers_of_times(target):
    def collatz(n):
        return 0 if n == 1 else 1 + collatz(3 * n + 1 if n % 2 else n // 2)

    body = """int steps = 0;
        for (int n = threadIdx.x + 1; n != 1; ++steps) n = n % 2 ? 3 * n + 1 : n / 2;
        out[threadIdx.x] = steps;"""
    assert integers(body, target, 70) == [collatz(n) for n in range(1, 71)]


def test_a_barrier_waits_for_threads_further_down_the_code(target):
    """The writers jump past the barrier and back, so the lowest instruction is not enough."""
    body = r"""asm volatile("{ .shared .b32 slot; .reg .pred p; .reg .b32 v;\n"
        "setp.ge.u32 p, %1, 32; @p bra WRITE;\n"
        "MEET: bar.sync 0; ld.shared.b32 v, [slot]; st.b32 [%0], v; bra DONE;\n"
        "WRITE: st.shared.b32 [slot], 7; bra MEET;\n"
        "DONE: }" :: "l"(out + threadIdx.x), "r"(threadIdx.x));"""
    assert integers(body, target, 64) == [7] * 64


def test_a_barrier_does_not_wait_for_threads_that_exit(target):
    body = """__shared__ int slots[32];
        if (threadIdx.x >= 32) return;
        slots[threadIdx.x] = threadIdx.x;
        __syncthreads();
        out[threadIdx.x] = slots[31 - threadIdx.x];"""
    assert integers(body, target, 32, block=96) == list(range(31, -1, -1))


def test_each_block_has_its_own_shared_memory(target):
    body = """__shared__ int mine;
        if (threadIdx.x == 5) mine = blockIdx.x;
        __syncthreads();
        if (threadIdx.x == 900) out[blockIdx.x] = mine;"""

    assert integers(body, target, 40, grid=40, block=1024) == list(range(40))


def test_local_arrays_and_generic_pointers(target):
    body = """__shared__ int common[32];
        int own[16];
        for (int i = 0; i < 16; ++i) own[i] = 100 * threadIdx.x + i;
        common[threadIdx.x] = -threadIdx.x;
        __syncthreads();
        volatile int* either = threadIdx.x % 2 ? own : common;
        out[threadIdx.x] = either[threadIdx.x / 2];"""
    expected = [100 * t + t // 2 if t % 2 else -(t // 2) for t in range(32)]
    assert integers(body, target, 32) == expected


@pytest.mark.parametrize(
    ("body", "element", "block", "thread"),
    [
        ("x[blockIdx.x * 32 + threadIdx.x] = 1;", 33, 1, 1),
        ("x[0] = x[(int)threadIdx.x - 1];", -1, 0, 0),
        ("x[0] = x[threadIdx.x + 0xffffff00u];", 0xFFFFFF00, 0, 0),
        ("if (threadIdx.x == 8) ((float4*)x)[threadIdx.x] = {};", 33, 0, 8),  # starts inside
    ],
)
def test_out_of_bounds(body, element, block, thread):
    fault = fault_of(body, torch.zeros(33), grid=2)
    assert (fault.kind, fault.tensor, fault.element) == ("out-of-bounds", "x", element)
    assert (fault.block, fault.thread, fault.source.line) == (block, thread, 2)


def test_the_rest_of_a_views_storage_is_out_of_bounds():
    storage = torch.zeros(64)
    assert fault_of("x[threadIdx.x] = 1;", storage[:31]).element == 31
    assert not storage.any()


def test_the_gap_between_rows_is_out_of_bounds():
    fault = fault_of("x[threadIdx.x] = 1;", torch.zeros(4, 12)[:, :10])
    assert (fault.kind, fault.element) == ("out-of-bounds", 10)
    assert "gap between rows" in str(fault)


def test_a_null_pointer_is_out_of_bounds():
    assert "belongs to no tensor" in str(fault_of("x[3] = 1;", None))


@pytest.mark.parametrize("declaration", ["__shared__ float a[16]", "extern __shared__ float a[]"])
def test_shared_memory_is_bounds_checked(declaration):
    body = f"{declaration}; a[threadIdx.x] = 1; __syncthreads(); x[0] = a[3];"
    fault = fault_of(body, torch.zeros(1), shared=64)
    assert (fault.kind, fault.thread) == ("out-of-bounds", 16)


def test_a_misaligned_vector_access():
    fault = fault_of("((float4*)x)[threadIdx.x] = {};", torch.zeros(200)[1:])
    assert (fault.kind, fault.element) == ("misaligned-access", 0)


def test_threads_at_different_barriers():
    body = """if (threadIdx.x < 32) { asm volatile("bar.sync 1;"); x[0] = 1; }
        else { x[1] = 2; asm volatile("bar.sync 2;"); }"""
    assert fault_of(body, torch.zeros(2), block=64).kind == "divergent-barrier"


def test_too_many_threads_are_refused_at_once():
    with abreast.simulate(), pytest.raises(LimitExceeded, match="1,073,741,824 threads"):
        kernel("", "")[2**20, 1024]()


@pytest.mark.parametrize(
    ("instruction", "message"),
    [
        ("pmevent 1;", "instruction pmevent"),
        ("brkpt;", "instruction brkpt"),
        ("fence.acquire.sync_restrict::shared::cluster.cluster;", "modifier .sync_restrict"),
        ("{.reg .b32 a; mov.u32 a, %smid;}", "operand %smid of mov.u32"),
    ],
)
def test_what_is_unknown_is_named(instruction, message):
    with abreast.simulate(), pytest.raises(simulator.UnsupportedPtx, match=message) as caught:
        kernel("", f'asm volatile("{instruction}");')[1, 1]()
    assert "<string>:2" in str(caught.value)


@pytest.mark.parametrize(("stride", "sectors"), [(1, 8), (2, 16), (8, 64), (0, 2)])
def test_counted_cost(stride, sectors, sim):
    """Two warps load 64 floats; one thread stores one."""
    body = """float v = ((volatile float*)x)[threadIdx.x * stride];
        __syncthreads();
        if (threadIdx.x == 0) *out = v;"""
    with sim.running(tracing=True) as launches:
        kernel("float* x, float* out, int stride", body)[1, 64](
            torch.ones(512), torch.ones(1), stride
        )
    cost = launches[0].trace.cost
    assert (cost.bytes_loaded, cost.bytes_stored, cost.barriers) == (256, 4, 1)
    assert cost.sectors == sectors + 1


def test_instructions_are_counted_per_warp():
    ptx = """.visible .entry k() {
        .reg .pred %p<2>; .reg .b32 %r<2>;
        mov.u32 %r1, %tid.x;  // a comment; with a semicolon
        setp.ge.u32 %p1, %r1, 33;
        @%p1 bra END;
        add.s32 %r1, %r1, 1;
        END: ret;
    }"""
    trace = simulator.Trace()
    simulator.run(simulator.parse(ptx)["k"], (2, 1, 1), (96, 1, 1), [], trace=trace)
    assert trace.instructions == 2 * (3 * 4 + 2)  # three warps run four; two of them the add


def test_truncated_ptx():
    with pytest.raises(simulator.UnsupportedPtx, match="braces do not match"):
        simulator.parse(".visible .entry k() { ret;")
