"""Our functions in other people's code: under torch.compile, in graphs and threads, on CuPy."""

import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from functools import partial

import pytest
import torch
from helpers import arguments_for, leaves_of

import abreast
from abreast.reference import OPERATIONS
from abreast.reference.families import HEADS, MATRICES, ROWS

each_op = pytest.mark.parametrize("op", OPERATIONS.values(), ids=list(OPERATIONS))
each_backend = pytest.mark.parametrize("backend", ["triton", "cuda"])


def shape_with_scratch(op):
    """A shape that takes several launches, or memory for partial results."""
    return {ROWS: (3, 140001), HEADS: (1, 2, 4097, 32), MATRICES: (72, 40, 4104)}.get(op.family)


def everything(x, weight, backend):
    y = abreast.rmsnorm(
        abreast.softmax(2 * x, backend=backend), weight, residual=x, backend=backend
    )
    y = abreast.dropout(abreast.cumsum(y[:, 1:], backend=backend), 0.5, 2**64 - 3, backend=backend)
    y = abreast.fma(abreast.relu(y, backend=backend), y, 2, -0.5, backend=backend)
    heads = abreast.add(y, y, backend=backend)[None, None]
    y = abreast.attention(heads[:, :, 0].contiguous(), heads, heads, backend=backend)
    return abreast.row_sum(y, backend=backend) + abreast.logsumexp(x, backend=backend)


@each_op
def test_opcheck_passes(op, target):
    getattr(abreast, op.name)  # which registers them
    arguments = arguments_for(op, target.device, requires_grad=op.backward is not None)
    for backend in ["numpy"] if target.is_simulated else ["triton", "cuda"]:
        outcome = torch.library.opcheck(
            getattr(torch.ops.abreast, op.name), arguments, {"backend": backend}
        )
        assert set(outcome.values()) == {"SUCCESS"}


@pytest.mark.parametrize("dynamic", [False, True])
def test_a_whole_graph_compiles(dynamic, target):
    torch.compiler.reset()
    compiler = "aot_eager" if target.is_simulated else "inductor"
    compiled = torch.compile(everything, fullgraph=True, dynamic=dynamic, backend=compiler)
    for backend in ["numpy"] if target.is_simulated else ["triton", "cuda"]:
        x, weight = (torch.randn(shape, device=target.device) for shape in ((5, 33), 33))
        assert torch.equal(compiled(x, weight, backend), everything(x, weight, backend))


def loss(x, weight, target, backend):
    """It takes every differentiable operation, and gives some of them only one input to train."""
    ops = {name: partial(getattr(abreast, name), backend=backend) for name in OPERATIONS}
    y = ops["rmsnorm"](ops["softmax"](x), weight, residual=x)
    y = ops["layernorm"](ops["cumsum"](y), weight.detach(), weight)
    y = ops["fma"](ops["relu"](ops["dropout"](y, 0.25, 2**64 - 3)), x.detach(), 2, -0.5)
    y = ops["matmul"](ops["add"](y, x), ops["transpose"](x))
    return (ops["cross_entropy"](y, target) * ops["row_sum"](x) + ops["logsumexp"](x)).sum()


@pytest.mark.slow
@pytest.mark.parametrize("dynamic", [False, True])
def test_the_backward_of_a_whole_graph_compiles(dynamic, target, only_if_exhaustive):
    only_if_exhaustive(target.is_simulated and not dynamic)
    torch.compiler.reset()
    compiler = "aot_eager" if target.is_simulated else "inductor"
    compiled = torch.compile(loss, fullgraph=True, dynamic=dynamic, backend=compiler)
    x, weight, _ = arguments_for(
        OPERATIONS["layernorm"], target.device, (5, 33), requires_grad=True
    )[:3]
    classes = torch.tensor([4, 0, -100, 2, 2], device=target.device)
    for backend in ["numpy"] if target.is_simulated else ["triton", "cuda"]:
        got, due = (
            torch.autograd.grad(f(x, weight, classes, backend), (x, weight))
            for f in (compiled, loss)
        )
        torch.testing.assert_close(got, due, rtol=1e-4, atol=1e-4)


@pytest.mark.slow
def test_the_first_use_may_be_inside_a_compiled_function():
    script = """import torch, abreast
f = torch.compile(lambda x: abreast.relu(x, backend="numpy"), fullgraph=True, backend="eager")
assert f(torch.tensor([-1.0, 2.0])).tolist() == [0, 2]"""
    done = subprocess.run([sys.executable, "-P", "-c", script], capture_output=True, text=True)
    assert done.returncode == 0, done.stderr


def test_an_eager_call_skips_the_dispatcher():
    with torch.profiler.profile(activities=[torch.profiler.ProfilerActivity.CPU]) as profile:
        abreast.relu(torch.ones(4), backend="numpy")
        torch.ops.abreast.add(torch.ones(4), torch.ones(4), backend="numpy")
    assert {event.name for event in profile.events() if "abreast" in event.name} == {"abreast::add"}


def test_in_the_simulator_cuda_is_the_cpu():
    with abreast.simulate():
        host = torch.randn(5)
        x = host.cuda()
        out = abreast.relu(x)
        torch.cuda.synchronize()
        assert (x.is_cuda, out.device, out.cpu().is_cuda) == (True, torch.device("cuda", 0), False)
        assert (x.cuda() is x, x.data_ptr() == host.data_ptr()) == (True, False)
    assert (out.is_cuda, torch.equal(out, host.relu())) == (False, True)


@pytest.mark.gpu
@each_backend
class TestOnTheGpu:
    @each_op
    def test_a_graph_follows_new_values(self, op, backend):
        arguments = arguments_for(op, "cuda", shape_with_scratch(op))
        function = getattr(abreast, op.name)
        function(*arguments, backend=backend)
        with torch.cuda.graph(graph := torch.cuda.CUDAGraph()):
            out = function(*arguments, backend=backend)
        for _ in range(2):
            arguments[0].normal_()
            graph.replay()
            assert torch.equal(out, function(*arguments, backend=backend))

    @pytest.mark.parametrize("name", [name for name, op in OPERATIONS.items() if op.backward])
    def test_a_graph_holds_the_backward_too(self, name, backend):
        op, function = OPERATIONS[name], getattr(abreast, name)
        arguments = arguments_for(op, "cuda", shape_with_scratch(op), requires_grad=True)
        with torch.no_grad():
            d_out = torch.randn_like(function(*arguments, backend=backend))

        def gradients():
            out = function(*arguments, backend=backend)
            return torch.autograd.grad(out, leaves_of(arguments), d_out)

        gradients()
        with torch.cuda.graph(graph := torch.cuda.CUDAGraph()):
            captured = gradients()
        for _ in range(2):
            arguments[0].detach().normal_()
            d_out.normal_()
            graph.replay()
            torch.testing.assert_close(captured, gradients(), rtol=0, atol=0)

    def test_a_backward_may_be_the_first_work_of_autograds_thread(self, backend):
        """With nothing left to compile or to allocate, only we can give the thread a context."""
        script = f"""import torch, abreast
a, b = (torch.ones(256, 256, device="cuda").half().requires_grad_() for _ in range(2))
with torch.no_grad():
    abreast.matmul(a, b.T, backend="{backend}"), abreast.matmul(a.T, b, backend="{backend}")
abreast.matmul(a, b, backend="{backend}").backward(a.detach())
assert (a.grad == 256).all() and (b.grad == 256).all()"""
        done = subprocess.run([sys.executable, "-P", "-c", script], capture_output=True, text=True)
        assert done.returncode == 0, done.stderr

    def test_threads_on_streams_of_their_own(self, backend):
        def work(_):
            with torch.cuda.stream(stream := torch.cuda.Stream()):
                torch.cuda._sleep(10**7)
                x, weight = torch.randn(7, 201, device="cuda"), torch.randn(201, device="cuda")
                wide = torch.randn(2, 99991, device="cuda")
                outs = [everything(x, weight, backend) for _ in range(20)]
                outs.append(abreast.softmax(wide, backend=backend))
                stream.synchronize()
            return x, weight, wide, outs

        with ThreadPoolExecutor(8) as pool:
            results = list(pool.map(work, range(8)))
        for x, weight, wide, (*outs, probabilities) in results:
            assert all(torch.equal(out, everything(x, weight, backend)) for out in outs)
            assert torch.equal(probabilities, abreast.softmax(wide, backend=backend))

    @each_op
    @pytest.mark.parametrize("dtype", ["float32", "float16"])
    def test_cupy_arrays_in_and_out(self, op, dtype, backend):
        cupy = pytest.importorskip("cupy")
        arguments, function = arguments_for(op, "cuda", dtype=dtype), getattr(abreast, op.name)
        arrays = [cupy.asarray(a.cpu().numpy()) if torch.is_tensor(a) else a for a in arguments]
        out, expected = function(*arrays, backend=backend), function(*arguments, backend=backend)
        assert isinstance(out, cupy.ndarray)
        assert torch.equal(torch.from_numpy(out.get()), expected.cpu())

    def test_cupy_is_read_in_place_on_its_own_stream(self, backend):
        cupy = pytest.importorskip("cupy")
        source = 'extern "C" __global__ void late(float* x) { for (long long t = clock64(); clock64() - t < 1 << 28;); x[threadIdx.x] = 1; }'  # noqa: E501
        x = cupy.zeros((4, 64), "float32")
        abreast.row_sum(x[:, 1:34], backend=backend)
        cupy.cuda.Device().synchronize()
        with cupy.cuda.Stream(non_blocking=True):
            cupy.RawKernel(source, "late")((1,), (256,), (x,))
            torch.cuda.reset_peak_memory_stats()
            before = torch.cuda.memory_allocated()
            sums = abreast.row_sum(x[:, 1:34], backend=backend)
            assert torch.cuda.max_memory_allocated() - before == 512  # the result alone
            assert sums.get().tolist() == [33] * 4

    def test_cupy_arrays_at_the_edges(self, backend):
        cupy = pytest.importorskip("cupy")
        x = cupy.ones(8, "float32")
        assert abreast.relu(x[:0], backend=backend).shape == (0,)
        assert abreast.row_sum(x, backend=backend).get() == 8
        for wrong, error, words in [
            ((x, x[::-1]), ValueError, "y must not run backwards"),
            ((x, x.astype(int)), TypeError, "not int64"),
            ((x, torch.ones(8, device="cuda")), TypeError, "y must be a CuPy array"),
        ]:
            with pytest.raises(error, match=words):
                abreast.add(*wrong, backend=backend)
