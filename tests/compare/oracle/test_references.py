"""All that a user's reference does is checked, within bounds that fit practice."""

import pytest
import torch
import triton
import triton.language as tl
from helpers import write

from abreast.testing import assert_correct

pytestmark = pytest.mark.filterwarnings("ignore:no kernel")


@pytest.fixture
def check(device, tmp_path):
    """Gives the diagnosis, or None for a pass."""

    def run(source, function, dtypes=("float32",), shapes="(6, 33)"):
        op = write(tmp_path / "op.py", f"import numpy, torch\nSHAPES = [{shapes}]\n{source}")
        try:
            return assert_correct(op, function, dtypes=dtypes, device=device)
        except AssertionError as error:
            return " ".join(str(error).split())

    return run


def test_a_reference_that_returns_nothing(check):
    source = "def reference(x, total): total += x"
    assert check(source, lambda x, total: total.add_(x)) is None
    assert "total was left as it came" in check(source, lambda x, total: x + total)


def test_room_that_is_only_partly_filled(check):
    source = """
def inputs(shape, dtype): return torch.randn(shape), torch.empty(shape)
def reference(x, cache): cache[:3] = x[:3]
"""
    assert check(source, lambda x, cache: cache[:3].copy_(x[:3])) is None
    assert "unwritten-output" in check(source, lambda x, cache: cache[:2].copy_(x[:2]))


def test_results_in_a_dict_go_by_name(check):
    source = "def reference(x): return {'sign': x > 0, 'size': x.abs()}"
    assert check(source, lambda x: {"size": x.abs(), "sign": x > 0}) is None
    assert "wrong; sign[" in check(source, lambda x: {"size": x.abs(), "sign": x > 1})
    assert "not sign, size" in check(source, lambda x: {"size": x.abs(), "side": x > 0})


@pytest.mark.parametrize("dtype", [torch.bool, torch.int8, torch.float8_e4m3fn])
def test_a_narrow_result_that_is_never_written(dtype, check):
    source = f"def reference(x): return torch.ones_like(x).to({dtype})"
    assert "unwritten-output" in check(source, lambda x: torch.empty_like(x, dtype=dtype))


@pytest.mark.parametrize("draw", ["torch.randn(6, 40, dtype=torch.float64)", "numpy.ones((6, 40))"])
def test_a_view_keeps_its_strides_and_its_offset(draw, check):
    def copy(x):
        assert (x.stride(), x.data_ptr() % 16) == ((1, 40), 3 * x.itemsize % 16)
        return x.clone()

    source = f"def inputs(shape, dtype): return {draw}[:, 3:36].T\ndef reference(x): return x"
    assert check(source, copy, dtypes=["float32", "float16"]) is None


def misplaced_eps(x):
    return x / (x.norm(2, 1, True) + 1e-5)


@pytest.mark.filterwarnings("ignore:some shapes were left out")
@pytest.mark.parametrize(
    ("reference", "function", "shapes", "words"),
    [
        ("x.amax(1)", lambda x: x.amax(1).relu(), "(6, 33)", "padding-identity"),
        ("x / (x.norm(2, 1, True) + 1e-9)", lambda x: x / x.norm(2, 1, True), "(6, 33)", "zeros"),
        ("x.sum(1)", lambda x: x[:, : x.shape[1] // 4 * 4].sum(1), "(6, 32)", "6x29"),
        ("x / (x.norm(2, 1, True) ** 2 + 1e-5).sqrt()", misplaced_eps, "(6, 33)", "tiny values"),
        ("x.amax(1)", lambda x: x[:, :99].amax(1), "(2, 33), (9000, 130)", "2x130"),
        ("x.amax(1)", lambda x: x[:, :-1].amax(1), "(2, 1025)", "heavy ends"),
    ],
)
def test_hard_values_and_turning_them_off(reference, function, shapes, words, check, target):
    if "9000" in shapes and not target.is_simulated:
        pytest.skip("a GPU runs the large shape itself")
    source = f"def reference(x): return {reference}\n"
    assert words in check(source, function, shapes=shapes)
    assert check(f"{source}LARGE_VALUES = False", function, shapes=shapes) is None


def test_open_ties_and_refused_ragged_shapes_are_no_false_alarm(check):
    def last_of_equals(x):
        assert x.shape[1] == 32
        return 31 - x.flip(1).argmax(1, keepdim=True)

    source = "def reference(x): return x.topk(1).indices"
    with pytest.warns(UserWarning, match="refuses the added shape 6x29|no kernel"):
        assert check(source, last_of_equals, shapes="(6, 32)") is None


def test_rows_are_made_ragged_too(check):
    def whole_tiles(x):
        return torch.cat([x[: len(x) // 4 * 4].sum(1), x.new_zeros(len(x) % 4)])

    assert "29x33" in check("def reference(x): return x.sum(1)", whole_tiles, shapes="(32, 33)")


def test_an_elementwise_reference_has_one_answer_at_zero(check):
    source = "def reference(x): return x.sign()"
    assert check(source, torch.sign) is None
    assert "zeros" in check(source, lambda x: torch.where(x >= 0, 1.0, -1.0))


@pytest.mark.parametrize(
    ("draw", "wrong"),
    [
        ("torch.randint(10**6, shape[:1])", lambda n: n.clamp(min=1)),
        ("torch.randint(5, high=10**6, size=shape[:1])", lambda n: n.clamp(min=6)),
        ("torch.randint(1, 10**6, shape[:1])", lambda n: n.clamp(max=10**6 - 2)),
        ("torch.rand(shape) < 0.5", lambda n: n | ~n.any(1, True)),
        ("torch.rand(shape).gt(0.5)", lambda n: n & ~n.all(1, True)),
    ],
)
def test_indices_and_masks_reach_their_limits(draw, wrong, check):
    source = f"def inputs(shape, dtype): return torch.randn(shape), {draw}\n"
    source += "def reference(x, n): return n.clone()"
    assert check(source, lambda x, n: n.clone()) is None
    assert "rare draws" in check(source, lambda x, n: wrong(n))


def test_what_a_file_does_to_its_draws_still_holds(check):
    source = """
def inputs(shape, dtype):
    keep = torch.rand(shape) < 0.5
    keep[:, 0] = True
    return torch.randn(shape), keep, 1 + torch.randint(33, shape[:1])
def reference(x, keep, n): return (x * keep).sum(1) / keep.sum(1).clamp(min=1) / n.clamp(min=1)
"""
    assert check(source, lambda x, keep, n: (x * keep).sum(1) / keep.sum(1) / n) is None


def test_a_scalar_is_varied(check):
    source = "def inputs(shape, dtype): return torch.randn(shape), 1.0\n"
    source += "def reference(x, temperature): return x / temperature"
    assert check(source, lambda x, temperature: x / temperature) is None
    assert "other scalars" in check(source, lambda x, temperature: x * temperature)


def test_an_input_of_ones_is_varied(check):
    source = "def inputs(shape, dtype): return torch.randn(shape), torch.ones(33)\n"
    source += "def reference(x, weight): return x * weight"
    assert check(source, lambda x, weight: x * weight) is None
    assert "fills with one value" in check(source, lambda x, weight: x.clone())


def test_a_masks_large_constant_does_not_drown_the_other_elements(check):
    source = "LARGE_VALUES = False\ndef reference(x): return torch.where(x > 0, x, -1e9)"
    assert check(source, lambda x: torch.where(x > 0, x, -1e9)) is None
    assert check(source, lambda x: torch.where(x > 0, 1.01 * x, -1e9))


@pytest.mark.parametrize(("dtype", "bits"), [(torch.bfloat16, 16), (torch.float8_e4m3fn, 20)])
def test_a_conversion_that_cuts_bits_off(dtype, bits, check):
    def truncated(x):
        return (x.view(torch.int32) >> bits << bits).view(torch.float32).to(dtype)

    source = f"LARGE_VALUES = False\ndef reference(x): return x.to({dtype})"
    assert check(source, lambda x: x.to(dtype)) is None
    assert "one step off" in check(source, truncated)


def test_a_product_of_fp8_may_lose_what_tensor_cores_lose(check):
    source = """
def inputs(shape, dtype): return torch.randn(shape).to(torch.float8_e4m3fn)
def reference(a): return a.float() @ a.float().T
"""
    assert check(source, lambda a: a.float() @ a.float().T * (1 - 2**-11)) is None
    assert check(source, lambda a: a.float() @ a.float().T * (1 - 2**-7))


def test_a_result_that_hard_values_make_vanish_keeps_its_tolerance(check):
    def log_sigmoid(x):
        return (x.float().clamp(max=0) - (1 + (-x.float().abs()).exp()).log()).to(x.dtype)

    source = "def reference(x): return torch.nn.functional.logsigmoid(x)"
    assert check(source, log_sigmoid, ["bfloat16"]) is None


def test_nan_is_given_only_to_a_reference_that_looks_for_it_in_its_input(check):
    assert "special-values" in check("def reference(x): return x.nan_to_num()", torch.clone)
    assert (
        check("def reference(x): return x.softmax(1).nan_to_num()", lambda x: x.softmax(1)) is None
    )


def test_a_small_step_is_not_lost_in_the_tolerance_of_the_weights(check):
    source = "LARGE_VALUES = False\ndef reference(p, g): p -= 1e-3 * (g + 0.01 * p)"
    assert check(source, lambda p, g: p.mul_(1 - 1e-5).sub_(g, alpha=1e-3)) is None
    assert "wrong; p[" in check(source, lambda p, g: p.sub_(g, alpha=1e-3))


def test_quantised_inputs_and_their_scales_keep_their_dtypes(check):
    def scaled(q, scale):
        assert (q.dtype, scale.dtype) == (torch.float8_e4m3fn, torch.float32)
        return (q.float() * scale).half()

    source = """
def inputs(shape, dtype): return torch.randn(shape).to(torch.float8_e4m3fn), torch.rand(1)
def reference(q, scale): return (q.float() * scale).half()
"""
    assert check(source, scaled, ["float16"]) is None


TIED = "def inputs(shape, dtype): return (torch.arange(33.0).expand(shape) // 2 % 16).clone()\n"


@pytest.mark.parametrize(
    ("reference", "right", "wrong"),
    [
        ("x.topk(2).indices", [30, 31], [31, 31]),
        ("x.topk(2).indices", [31, 30], [31, 29]),
        ("(x / 7).argmax(1, True)", [30], [31]),
        ("x.sort(dim=1, descending=True, stable=True).indices[:, :2]", [30, 31], [31, 30]),
    ],
)
@pytest.mark.filterwarnings("ignore:either answer")
def test_a_tie_may_go_either_way_unless_torch_has_a_rule(reference, right, wrong, check):
    def always(indices):
        return lambda x: torch.tensor(indices, device=x.device).repeat(6, 1)

    source = f"{TIED}LARGE_VALUES = False\ndef reference(x): return {reference}"
    assert check(source, always(right)) is None
    assert "wrong-result" in check(source, always(wrong))


@pytest.mark.parametrize(
    ("reference", "has_ties"),
    [
        ("x.argmax(1)", True),
        ("x.abs().argmax(1)", True),
        ("x.min(1).indices", True),
        ("x.topk(1).indices[:, 0]", False),  # it has no rule
        ("(x * 1.7).argmax(1)", False),  # rounding may make ties that a kernel does not see
    ],
)
def test_an_index_of_an_extreme_is_tried_on_ties(reference, has_ties, check):
    def first(x):
        return eval(reference, {"x": x})

    source = f"def reference(x): return {reference}"
    assert check(source, first) is None
    of_last = check(source, lambda x: 32 - first(x.flip(1)))
    assert (of_last is not None) == has_ties
    assert not has_ties or "only equal maxima or minima fail" in of_last


@pytest.mark.parametrize(
    "body", ["(x / 3).round().to(torch.int8)", "numpy.rint(x / 3).astype(numpy.int8)"]
)
def test_a_step_that_hangs_on_the_last_bit_of_a_quotient(body, check):
    source = f"""
LARGE_VALUES = False
def inputs(shape, dtype): return torch.arange(198.0).view(shape) * 1.5
def reference(x): return {body}
"""
    with pytest.warns(UserWarning, match="either answer was accepted|no kernel"):
        assert check(source, lambda x: (x * 0.3333333).round().to(torch.int8)) is None
    assert check(source, lambda x: (x * 0.33).round().to(torch.int8))


def test_a_declared_tolerance_is_not_widened_for_a_smooth_reference(check):
    source = "LARGE_VALUES, RTOL, ATOL = False, 0, 0\ndef reference(x): return x * 3"
    assert check(source, lambda x: x * 3) is None
    assert check(source, lambda x: x * 3 * (1 + 2**-22))


def attention(q, k, v):
    """As flash attention does it: in float32, but for the weights."""
    scores = q.float() @ k.float().T / 8
    weights = (scores - scores.amax(1, True)).exp()
    return (weights.to(v.dtype).float() @ v.float() / weights.sum(1, True)).to(v.dtype)


@pytest.mark.parametrize(
    "body",
    [
        "return torch.softmax(q @ k.T / 8, -1) @ v",
        "return torch.nn.functional.scaled_dot_product_attention(q[None], k[None], v[None])[0]",
        "return (torch.softmax(q.float() @ k.float().T / 8, -1) @ v.float()).to(q.dtype)",
        "s = q @ k.T / 8; p = numpy.exp(s - s.max(1)[:, None]); return p @ v / p.sum(1)[:, None]",
    ],
    ids=["chain", "fused", "widened", "numpy"],
)
def test_attention_may_round_its_weights(body, check):
    source, options = f"def reference(q, k, v): {body}", (["float16", "bfloat16"], "(96, 64)")
    source += "\nLARGE_VALUES = False"
    assert check(source, attention, *options) is None
    assert check(source, lambda q, k, v: attention(q, k, v) * 1.05, *options)


def test_a_chain_may_round_between_its_steps_but_not_within_one(check):
    def narrow_accumulator(a, b):
        return sum(a[:, k : k + 16] @ b[:, k : k + 16].T for k in range(0, 512, 16)) + 1

    source = "LARGE_VALUES = False\ndef reference(a, b): return a @ b.T + 1"
    options = ["float16"], "(48, 512)"
    assert check(source, lambda a, b: (a.float() @ b.float().T).half() + 1, *options) is None
    assert "low-precision-accumulation" in check(source, narrow_accumulator, *options)


@triton.jit
def square(x, out):
    at = 32 * tl.arange(0, 32)[:, None] + tl.arange(0, 32)
    tl.store(out + at, tl.dot(tl.load(x + at), tl.load(x + at)))


def test_tf32_is_named_and_can_be_allowed(check):
    def product(x):
        out = torch.empty_like(x)
        square[(1,)](x, out)
        return out

    source = "LARGE_VALUES = False\ndef reference(x): return x @ x\n"
    diagnosis = check(source, product, shapes="(32, 32)")
    assert all(words in diagnosis for words in ("reduced-precision", "'ieee'", "RTOL = 1e-2"))
    assert check(f"{source}RTOL = 1e-2", product, shapes="(32, 32)") is None
