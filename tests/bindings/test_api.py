"""The public functions' contract."""

import numpy as np
import pytest
import torch
from helpers import KERNEL_BACKENDS, kernel

import abreast
from abreast.bindings.dispatch import call as dispatch
from abreast.bindings.errors import CompileError, Unavailable
from abreast.reference import OPERATIONS

each_backend = pytest.mark.parametrize("backend", KERNEL_BACKENDS)
each_tuned = pytest.mark.parametrize("backend", ["triton", "cuda"])
X = torch.randn(4, 6)
Q, K = torch.randn(2, 3, 8), torch.randn(2, 3, 5, 8)


def test_exports():
    commands = {"bench", "check", "grade", "index_map", "ir"}
    tools = {"cuda_kernel", "simulate", "tensor_map", "testing"}
    assert set(abreast.__all__) == {*OPERATIONS, *commands, *tools}
    assert all(callable(getattr(abreast, name)) for name in abreast.__all__ if name != "testing")
    assert not hasattr(abreast, "no_such_operation")


@pytest.mark.parametrize(
    ("call", "error", "message"),
    [
        (lambda: abreast.relu(np.ones(3)), TypeError, "must be a tensor, not ndarray"),
        (lambda: abreast.relu(X.double()), TypeError, r"not torch.float64; use x.float\(\)"),
        (lambda: abreast.relu(X.int()), TypeError, "not torch.int32"),
        (lambda: abreast.add(X, X.half()), TypeError, "must have one dtype"),
        (lambda: abreast.add(X, X[0]), ValueError, r"one shape, not \(4, 6\) and \(6,\)"),
        (lambda: abreast.add(X, X.to("meta")), ValueError, "one device"),
        (lambda: abreast.add(X.T.contiguous(), X.T), ValueError, r"use y.contiguous\(\)"),
        (lambda: abreast.relu(X.to_sparse()), ValueError, "dense"),
        (lambda: abreast.fma(X, X, torch.tensor(1.0), 2), TypeError, "a must be a real number"),
        (lambda: abreast.fma(X, X, 1, "2"), TypeError, "b must be a real number"),
        (lambda: abreast.softmax(X.T), ValueError, "adjacent, not 6 apart"),
        (lambda: abreast.softmax(X[0].expand(4, 6)), ValueError, r"row stride \(0\)"),
        (lambda: abreast.softmax(torch.ones(4, 3, 6)[:, :2]), ValueError, "flatten without a copy"),
        (lambda: abreast.softmax(torch.tensor(1.0)), ValueError, "at least one dimension"),
        (lambda: abreast.row_sum(torch.ones(3, 0)), ValueError, "at least 1 wide"),
        (lambda: abreast.dropout(X, -0.1, 0), ValueError, "p must be from 0 to 1, not -0.1"),
        (lambda: abreast.dropout(X, 1.01, 0), ValueError, "p must be from 0 to 1"),
        (lambda: abreast.dropout(X, np.nan, 0), ValueError, "p must be from 0 to 1"),
        (lambda: abreast.dropout(X[:0], 2, 0), ValueError, "p must be from 0 to 1"),
        (lambda: abreast.dropout(X, 0.5, 1.0), TypeError, r"seed must be an integer.*int\(seed\)"),
        (lambda: abreast.dropout(X, 0.5, 2**64), ValueError, "seed must be from"),
        (lambda: abreast.rmsnorm(X, X[0, :5]), ValueError, r"weight must be \(6,\), not \(5,\)"),
        (lambda: abreast.rmsnorm(X[:, :4], X[:, 0]), ValueError, "weight must be contiguous"),
        (lambda: abreast.rmsnorm(X.half(), X[0]), TypeError, r"use weight.to\(x.dtype\)"),
        (lambda: abreast.rmsnorm(X, None), TypeError, "weight must be a tensor"),
        (lambda: abreast.rmsnorm(X, X[0], -1), ValueError, "eps must be from 0"),
        (lambda: abreast.rmsnorm(X, X[0], X), TypeError, "eps must be a real number"),
        (lambda: abreast.rmsnorm(X, X[0], residual=X[0]), ValueError, "x and residual must have"),
        (lambda: abreast.rmsnorm(X, X[0], 1, X[0].expand(4, 6)), ValueError, r"residual.contig"),
        (lambda: abreast.attention(Q, K[0], K[0]), ValueError, "needs a shape BxHxTxD"),
        (lambda: abreast.attention(K, K, K), ValueError, r"q must be \(2, 3, 8\)"),
        (lambda: abreast.attention(Q, K, K[:, :, :4]), ValueError, "k and v must have one shape"),
        (lambda: abreast.attention(Q, K[:, :, :0], K[:, :, :0]), ValueError, "T of at least 1"),
        (lambda: abreast.attention(Q, K.new_ones(2, 3, 5, 257), K), ValueError, "D from 1 to 256"),
        (lambda: abreast.attention(Q, K[:, :, ::2], K[:, :, :3]), ValueError, "positions must be"),
        (lambda: abreast.attention(Q, K, K[:, :1].expand_as(K)), ValueError, r"v.contiguous"),
        (lambda: abreast.relu(X.to("meta")), ValueError, "takes CPU tensors"),
        (lambda: abreast.relu(X, backend="opencl"), ValueError, "unknown backend 'opencl'"),
    ],
)
def test_refused_before_any_launch(call, error, message, sim):
    with sim.running(tracing=True) as launches, pytest.raises(error, match=message):
        call()
    assert launches == []


@each_backend
def test_cpu_tensors_need_the_simulator(backend):
    with pytest.raises(ValueError, match=r"with abreast.simulate\(\)"):
        abreast.relu(X, backend=backend)


def test_a_simulated_kernel_outlives_tritons_cache(sim, tmp_path, monkeypatch):
    """torch.compile moves that cache, and a user may delete it."""
    x = torch.tensor([-1.0, 2.0])
    with sim.running():
        abreast.relu(x)
        monkeypatch.setenv("TRITON_CACHE_DIR", str(tmp_path))
        assert abreast.relu(x).tolist() == [0, 2]


def test_simulate_nests_and_leaves_triton_as_it_was():
    from triton.runtime import driver

    before = driver._active
    with abreast.simulate("sm_80"):
        with abreast.simulate("sm_75"), pytest.raises(Unavailable, match="sm_75 has no bfloat16"):
            abreast.relu(X.bfloat16())
        assert torch.equal(abreast.relu(X.bfloat16()), X.bfloat16().relu())
    assert driver._active is before
    with pytest.raises(ValueError, match="unknown architecture 'sm_60'"), abreast.simulate("sm_60"):
        pass


@each_backend
def test_empty_input_launches_nothing(backend, sim):
    with sim.running(tracing=True) as launches:
        assert abreast.add(X[:0], X[:0], backend=backend).shape == (0, 6)
        assert abreast.softmax(X[:, :0], backend=backend).shape == (4, 0)
        sums = abreast.row_sum(X[:0].half(), backend=backend)
    assert (sums.shape, sums.dtype, launches) == ((0,), torch.float32, [])


@each_backend
def test_new_scalars_compile_nothing(backend, sim):
    with sim.running(tracing=True) as launches:
        for a, b in [(2.5, -1.0), (1, 16), (np.float32(0.5), True), (1e39, 0)]:
            expected = torch.tensor(float(a)) * X + float(b) * X
            torch.testing.assert_close(abreast.fma(X, X, a, b, backend=backend), expected)
    assert len({id(traced.launch.kernel) for traced in launches}) == 1


@pytest.mark.parametrize("backend", [*KERNEL_BACKENDS, "cupy", "numpy"])
def test_unusual_but_valid_layouts(backend, target):
    base = torch.randn(2, 3, 40, device=target.device)
    views = [
        base[..., 3:36],  # leading dimensions that flatten around gaps
        base[0, 0],  # one row, as a vector
        base[0, :1].as_strided((1, 40), (0, 1)),  # a lone row's stride means nothing
        base[0, :, ::40],  # nor does a lone column's
    ]
    with target.running():
        for x in views:
            out = abreast.softmax(x, backend=backend)
            assert out.is_contiguous()
            torch.testing.assert_close(out, x.softmax(-1))
            torch.testing.assert_close(abreast.row_sum(x, backend=backend), x.sum(-1))
        scalar = base[0, 0, 1]
        assert torch.equal(abreast.add(scalar, scalar, backend=backend), 2 * scalar)
        with torch.no_grad():
            assert torch.equal(abreast.relu(base.requires_grad_(), backend=backend), base.relu())


@each_tuned
@pytest.mark.parametrize("width", [33, 256, 20000])
def test_a_residual_has_a_stride_and_an_alignment_of_its_own(backend, width, target):
    x, weight = (
        torch.randn(2, 2, width, device=target.device),
        torch.randn(width + 1).to(target.device)[1:],
    )
    for gap, offset in [(16, 0), (3, 0), (4, 1)]:
        residual = torch.randn(2, 2, width + gap, device=target.device)[..., offset:][..., :width]
        with target.running():
            out = abreast.rmsnorm(x, weight, residual=residual, backend=backend)
        torch.testing.assert_close(out, torch.rms_norm(x + residual, [width], weight, 1e-5))


@each_tuned
def test_the_residual_is_added_in_float32(backend, target):
    x = torch.full((1, 8), 60000.0, dtype=torch.float16, device=target.device)  # twice overflows
    with target.running():
        out = abreast.rmsnorm(x, torch.ones_like(x[0]), residual=x, backend=backend)
    assert out.tolist() == [[1] * 8]


@each_tuned
@pytest.mark.parametrize("length", [1, 700])
def test_keys_and_values_may_be_the_start_of_longer_caches(backend, length, target):
    q = torch.randn(2, 2, 40, device=target.device)
    k, v = (torch.randn(2, 2, room, 40, device=target.device)[:, :, :length] for room in (701, 900))
    with target.running():
        out = abreast.attention(q, k, v, backend=backend)
    torch.testing.assert_close(out, abreast.attention(q, k, v, backend="numpy"))


@each_tuned
def test_more_items_than_a_grid_holds_with_other_tensors(backend, sim, monkeypatch):
    monkeypatch.setattr(dispatch, "MAX_ROWS", 3)
    for function, arguments in [
        (abreast.rmsnorm, (X, X[0], 0.1, X + 1)),
        (abreast.attention, (Q, K, K + 1)),
    ]:
        with sim.running(tracing=True) as launches:
            out = function(*arguments, backend=backend)
        torch.testing.assert_close(out, function(*arguments, backend="numpy"))
        assert len(launches) == 2


def test_numpy_backend_needs_no_simulator():
    out = abreast.softmax(X.bfloat16(), backend="numpy")
    assert torch.equal(out, X.bfloat16().double().softmax(-1).bfloat16())


@each_backend
def test_more_rows_than_a_grid_holds(backend, sim, monkeypatch):
    monkeypatch.setattr(dispatch, "MAX_ROWS", 3)
    with sim.running(tracing=True) as launches:
        torch.testing.assert_close(abreast.softmax(X, backend=backend), X.softmax(-1))
        torch.testing.assert_close(abreast.row_sum(X, backend=backend), X.sum(-1))
    assert len(launches) == 4


def test_cuda_kernel_gives_scalars_their_declared_types(target):
    store = kernel(
        "double* out, float a, double b, int c, long long d, unsigned char e, bool f, float* g",
        "out[0] = a; out[1] = b; out[2] = c; out[3] = d; out[4] = e; out[5] = f; out[6] = !g;",
    )
    out = torch.zeros(7, dtype=torch.float64, device=target.device)
    with target.running():
        store[1, 1](out, 2, 0.1, -3, -(2**40), 200, True, None)
    assert out.tolist() == [2, 0.1, -3, -(2**40), 200, 1, 1]


def test_cuda_kernel_reads_files_and_notices_a_changed_header(tmp_path, target):
    path = tmp_path / "fill é.cu"
    path.write_text(
        '#include "value.cuh"\ntemplate <class T> __global__ void fill(T* x) { *x = V; }'
    )
    out = torch.zeros(1, device=target.device)
    for value in (3, 4):
        (tmp_path / "value.cuh").write_text(f"#define V {value}")
        with target.running():
            abreast.cuda_kernel(path, "fill<float>")[1, 1](out)
        assert out.item() == value


@pytest.mark.parametrize(
    ("geometry", "arguments", "error", "message"),
    [
        ((1, 1), (X,), TypeError, r"kernel\(x, n\) was given 1 arguments"),
        ((1, 1), (X, 1.5), TypeError, "n takes an integer, not 1.5"),
        ((1, 1), (X, X), TypeError, "n is not a pointer"),
        ((1, 1), (X, 2**32), ValueError, "n has 32 bits"),
        ((0, 1), (X, 1), ValueError, r"the grid \(0, 1, 1\)"),
        ((1, (64, 32)), (X, 1), ValueError, "over 1024 threads"),
        ((1, 1, 2**20), (X, 1), ValueError, "bytes of shared memory"),
        ((1.5, 1), (X, 1), TypeError, "one to three integers"),
        (1, (X, 1), TypeError, r"kernel\[grid, block\]"),
    ],
)
def test_cuda_kernel_refuses_a_bad_launch(geometry, arguments, error, message):
    with abreast.simulate(), pytest.raises(error, match=message):
        kernel("float* x, int n", "")[geometry](*arguments)


def test_a_compile_error_shows_the_line():
    with abreast.simulate(), pytest.raises(CompileError, match=r'\(2\): error: identifier "y"'):
        kernel("float* x", "*x = y;")[1, 1](X)
