"""Users' kernels for the later operations: right ones pass, and each mistake gets its name."""

import pytest
import torch
import triton
import triton.language as tl

import abreast


def verdict(op, function, target, shapes, dtypes=("float32", "float16")):
    where = {"device": "sim" if target.is_simulated else "cuda", "isolate": False}
    (result,) = abreast.check(
        op, function, shapes=shapes, dtypes=dtypes, grad=False, **where
    ).results
    assert result.reason is None
    return result


def assert_diagnosed(result, kind, words):
    assert [fault.kind for fault in result.faults[:1]] == ([kind] if kind else [])
    for fault in result.faults[:1]:
        assert words in f"{fault.evidence} {fault.inspect} {fault.reproduce}"


@triton.jit
def logsumexp_kernel(x_ptr, out_ptr, width, MISTAKE: tl.constexpr):
    columns = tl.arange(0, 512)
    other = 0.0 if MISTAKE == "pads with 0" else float("-inf")
    x = tl.load(x_ptr + tl.program_id(0) * width + columns, columns < width, other).to(tl.float32)
    peak = 0.0 if MISTAKE == "no maximum" else tl.max(x)
    if MISTAKE != "infinite maximum":
        peak = tl.where(tl.abs(peak) == float("inf"), 0.0, peak)
    tl.store(out_ptr + tl.program_id(0), peak + tl.log(tl.sum(tl.exp(x - peak))))


@pytest.mark.parametrize(
    ("mistake", "kind", "words"),
    [
        ("none", None, ""),
        ("pads with 0", "padding-identity", "masked lanes"),
        ("no maximum", "overflow-instability", "subtract the row's maximum"),
        ("infinite maximum", "special-values", "infinities"),
    ],
)
def test_logsumexp(mistake, kind, words, target):
    def logsumexp(x):
        out = torch.empty(len(x), device=x.device)
        logsumexp_kernel[(len(x),)](x, out, x.shape[1], mistake)
        return out

    assert_diagnosed(verdict("logsumexp", logsumexp, target, [(6, 257)]), kind, words)


@triton.jit
def cumsum_kernel(x_ptr, out_ptr, width, MISTAKE: tl.constexpr):
    carry = 0.0
    for start in range(0, width, 128):
        columns = start + tl.arange(0, 128)
        offsets = tl.program_id(0) * width + columns
        x = tl.load(x_ptr + offsets, columns < width, 0.0).to(tl.float32)
        tl.store(out_ptr + offsets, carry + tl.cumsum(x), columns < width)
        carry = tl.sum(x) + (0.0 if MISTAKE == "forgets the carry" else carry)
        if MISTAKE == "rounds the carry":
            carry = carry.to(x_ptr.dtype.element_ty).to(tl.float32)


@pytest.mark.parametrize(
    ("mistake", "kind", "words"),
    [
        ("none", None, ""),
        ("forgets the carry", "wrong-result", "sizes above 33"),
        ("rounds the carry", "low-precision-accumulation", "16-bit"),
    ],
)
def test_cumsum(mistake, kind, words, target):
    def cumsum(x):
        out = torch.empty_like(x)
        cumsum_kernel[(len(x),)](x, out, x.shape[1], mistake)
        return out

    assert_diagnosed(verdict("cumsum", cumsum, target, [(6, 33), (6, 257)]), kind, words)


@triton.jit
def rmsnorm_kernel(x_ptr, weight_ptr, residual_ptr, out_ptr, eps, width, MISTAKE: tl.constexpr):
    columns = tl.arange(0, 512)
    offsets, mask = tl.program_id(0) * width + columns, columns < width
    h = tl.load(x_ptr + offsets, mask, 0.0)
    if residual_ptr is not None and MISTAKE != "ignores the residual":
        residual = tl.load(residual_ptr + offsets, mask, 0.0)
        h = h + (residual if MISTAKE == "adds in 16 bits" else residual.to(tl.float32))
    h = h.to(tl.float32)
    mean = tl.sum(h * h) / (512 if MISTAKE == "divides by the block" else width)
    if MISTAKE == "needs two elements":
        mean = mean / (width - 1) * (width - 1)
    scale = tl.rsqrt(mean + (1e-5 if MISTAKE == "has its own eps" else eps))
    tl.store(out_ptr + offsets, h * scale * tl.load(weight_ptr + columns, mask), mask)


def rmsnorm_with(mistake):
    def rmsnorm(x, weight, eps, residual=None):
        out = torch.empty_like(x)
        rmsnorm_kernel[(len(x),)](x, weight, residual, out, eps, x.shape[1], mistake)
        return out

    return rmsnorm


@pytest.mark.parametrize(
    ("mistake", "kind", "words"),
    [
        ("none", None, ""),
        ("ignores the residual", "wrong-result", "only calls with residual"),
        ("adds in 16 bits", "low-precision-accumulation", "optional=['residual']"),
        ("divides by the block", "wrong-result", "partly filled"),
        ("has its own eps", "wrong-result", "how it uses its scalars"),
    ],
)
@pytest.mark.slow
def test_rmsnorm(mistake, kind, words, target):
    result = verdict("rmsnorm", rmsnorm_with(mistake), target, [(2, 512), (6, 257)])
    assert_diagnosed(result, kind, words)


def test_a_kernel_that_fails_on_a_single_element(sim):
    result = verdict("rmsnorm", rmsnorm_with("needs two elements"), sim, [(2, 1), (6, 257)])
    assert_diagnosed(result, "wrong-result", "only sizes of 1")


def test_a_missing_backward_is_not_blamed_on_the_size():
    kernel, shapes = rmsnorm_with("needs two elements"), [(2, 1), (6, 257)]
    checked = abreast.check(
        "rmsnorm", kernel, shapes=shapes, dtypes="float32", grad=True, device="sim", isolate=False
    )
    [fault] = (each for each in checked.results[0].faults if each.kind == "wrong-gradient")
    assert fault.evidence.startswith("no gradient could be checked")


def test_an_rmsnorm_that_takes_no_residual_is_checked_without(target):
    full = rmsnorm_with("none")
    result = verdict("rmsnorm", lambda x, weight, eps: full(x, weight, eps), target, [(6, 257)])
    assert result.status == "pass"
    assert result.warnings == ["it takes no residual, so the cases with one were left out"]


@triton.jit
def attention_kernel(q_ptr, k_ptr, v_ptr, out_ptr, length, depth, MISTAKE: tl.constexpr):
    head, columns = tl.program_id(0), tl.arange(0, 32)
    q = tl.load(q_ptr + head * depth + columns, columns < depth, 0.0).to(tl.float32)
    q /= tl.sqrt(32.0 if MISTAKE == "scales by the block" else depth.to(tl.float32))
    peak = float("-inf") if MISTAKE == "starts from -inf" else -1e30
    total, sums = 0.0, tl.zeros([32], tl.float32)
    for start in range(0, length, 16):
        positions = start + tl.arange(0, 16)
        offsets = (head * length + positions[:, None]) * depth + columns
        mask = (positions[:, None] < length) & (columns < depth)
        scores = tl.sum(q * tl.load(k_ptr + offsets, mask, 0.0), 1)
        if MISTAKE != "scores the padding":
            scores = tl.where(positions < length, scores, float("-inf"))
        raised = tl.maximum(peak, tl.max(scores))
        shrink, weights = tl.exp(peak - raised), tl.exp(scores - raised)
        peak, total = raised, total * shrink + tl.sum(weights)
        sums *= 1.0 if MISTAKE == "never rescales" else shrink
        sums += tl.sum(weights[:, None] * tl.load(v_ptr + offsets, mask, 0.0), 0)
    tl.store(out_ptr + head * depth + columns, sums / total, columns < depth)


@pytest.mark.parametrize(
    ("mistake", "kind", "words"),
    [
        ("none", None, ""),
        ("scores the padding", "padding-identity", "masked lanes"),
        ("never rescales", "wrong-result", "sizes above 16"),
        ("scales by the block", "wrong-result", ""),
        ("starts from -inf", "special-values", "a running maximum that is still -inf"),
    ],
)
def test_attention(mistake, kind, words, target):
    def attention(q, k, v):
        out = torch.empty_like(q)
        attention_kernel[(q.shape[0] * q.shape[1],)](q, k, v, out, *k.shape[2:], mistake)
        return out

    shapes = [(1, 2, 16, 32), (2, 6, 67, 24)]
    assert_diagnosed(verdict("attention", attention, target, shapes, ["float32"]), kind, words)


def test_a_count_that_is_off_by_one_is_not_taken_for_rounding(sim):
    def layernorm(x, weight, bias, eps):
        x = x.double()
        unbiased = x.var(-1, keepdim=True, correction=int(x.numel() > 0))
        return ((x - x.mean(-1, keepdim=True)) / (unbiased + eps).sqrt() * weight + bias).float()

    with pytest.warns(UserWarning, match="degrees of freedom"):
        result = verdict("layernorm", layernorm, sim, (), ["float32"])
    assert_diagnosed(result, "wrong-result", "the formula")
