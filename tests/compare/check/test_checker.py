"""The checker fails what is wrong, for the right reason."""

import pytest
import torch
from helpers import kernel, request_for

from abreast.compare.check.run import check
from abreast.compare.core import advice
from abreast.compare.core.target import choose_target


def verdict(op, function, target, **options):
    options.setdefault("dtypes", ["float32"])
    (result,) = check(request_for(op, [function], target, **options)).results
    return result


def kinds(result):
    assert result.status == "fail"
    return [fault.kind for fault in result.faults]


def test_unwritten_output_is_not_saved_by_recycled_memory(target):
    def skips_the_last(x, y):
        out = torch.empty_like(x)
        out[:-1] = (x + y)[:-1]
        return out

    report = check(request_for("add", ["cuda", skips_the_last], target, [(257,)], ["float16"]))
    right, wrong = report.results
    assert right.status == "pass"
    assert kinds(wrong) == ["unwritten-output"]
    assert wrong.faults[0].element == 256


def test_unwritten_output_is_told_from_a_rightful_nan(target):
    result = verdict("softmax", lambda x: x.new_empty(x.shape), target, shapes=[(6, 33)])
    assert (kinds(result), result.passed) == (["unwritten-output"], 0)


def test_the_overrun_of_a_result_that_is_too_short_is_the_cause(target):
    def overruns(x):
        out = x.new_empty(len(x) - 1)
        out.as_strided(x.shape, (1,)).copy_(x.relu())
        return out

    result = verdict("relu", overruns, target, shapes=[(70,)])
    assert (kinds(result), result.faults[0].element) == (["out-of-bounds"], 69)


def test_the_evidence_is_not_contradicted_by_the_case_that_is_shown(sim):
    def skips(x):  # no case of the check is 5 wide, but the search for a small one tries that
        return x.sum(-1) * (x.shape[-1] != 5 and x.shape[-1] < 2000)

    (fault, *_) = verdict("row_sum", skips, sim).faults
    assert (fault.case, "sizes above" in fault.evidence) == ("2x5, random", False)


def test_a_sum_that_loses_its_second_element_is_not_told_to_loop(sim):
    (fault, *_) = verdict("row_sum", lambda x: x[..., ::2].sum(-1), sim).faults
    assert (fault.evidence[:18], fault.inspect) == ("only sizes above 1", advice.FORMULA)


def test_a_modified_input(target):
    assert kinds(verdict("relu", lambda x: x.relu_().clone(), target)) == ["input-modified"]


def test_a_write_to_the_gap_between_rows(target):
    def scribbles(x):
        x.as_strided((1,), (1,), x.storage_offset() + x.shape[1]).zero_()
        return x.sum(-1)

    result = verdict("row_sum", scribbles, target, shapes=[(4, 33)], row_stride=40)
    assert (kinds(result), result.faults[0].element) == (["out-of-bounds"], 33)


def test_ignoring_the_row_stride(target):
    def assumes_no_gaps(x):
        return x.as_strided(x.shape, torch.empty(x.shape).stride()).sum(-1)

    result = verdict("row_sum", assumes_no_gaps, target)
    assert kinds(result) == ["row-stride"]
    assert "row stride" in result.faults[0].case


def test_dropping_nan(target):
    result = verdict("relu", lambda x: torch.fmax(x, x.new_zeros(())), target)
    assert kinds(result) == ["special-values"]


def test_not_subtracting_the_maximum(target):
    result = verdict("softmax", lambda x: x.exp() / x.exp().sum(-1, keepdim=True), target)
    assert kinds(result)[0] == "overflow-instability"
    assert 0 < result.passed < result.cases


def test_a_scalar_rounded_to_half_precision(target):
    def narrow(x, y, a, b):
        return torch.tensor(a).half().item() * x + b * y

    assert kinds(verdict("fma", narrow, target)) == ["low-precision-accumulation"]


@pytest.mark.parametrize(
    ("function", "complaint"),
    [
        (lambda x: x.sum(-1, keepdim=True).float(), "shape is (4, 1), not (4,)"),
        (lambda x: x.sum(-1), "dtype is torch.float16, not torch.float32"),
        (lambda x: x.float().sum(-1).to("meta"), "device is meta"),
        (lambda x: None, "NoneType, not a tensor"),
    ],
)
def test_a_result_of_the_wrong_form(function, complaint, sim):
    result = verdict("row_sum", function, sim, shapes=[(4, 33)], dtypes=["float16"])
    assert kinds(result) == ["wrong-result"]
    assert complaint in result.faults[0].message


def test_a_simulator_fault_fails_the_case(sim):
    def unmasked(x):
        out = torch.empty_like(x)
        kernel("float* x, float* out", "out[threadIdx.x] = x[threadIdx.x];")[1, 64](x, out)
        return out

    (fault,) = verdict("relu", unmasked, sim, shapes=[(33,)]).faults
    assert (fault.kind, fault.tensor, fault.element, fault.thread) == ("out-of-bounds", "x", 33, 33)


def test_an_unknown_instruction_is_neither_pass_nor_fail(sim):
    def exotic(x):
        kernel("float* x", 'asm volatile("pmevent 1;");')[1, 1](x)
        return x.relu()

    result = verdict("relu", exotic, sim, shapes=[(33,)])
    assert result.status == "unavailable"
    assert "pmevent" in result.reason


def test_an_exception_leaves_the_others_running(sim):
    def broken(x):
        raise KeyError("oops")

    report = check(request_for("relu", [broken, "cuda"], sim, [(33,)], ["float32"]))
    assert [(r.status, r.reason and r.reason.splitlines()[0]) for r in report.results] == [
        ("error", "KeyError: 'oops'"),
        ("pass", None),
    ]


def test_implementations_are_compared_with_each_other(sim):
    def right(x):
        return x.relu()

    def wrong(x):
        return x.abs()

    report = check(request_for("relu", ["cuda", right, wrong], sim, [(33,)], ["float32"]))
    counts = [(pair.impls, pair.cases, pair.agreed, pair.identical) for pair in report.agreement]
    assert counts == [  # abs is right only on the row of large positive values
        (("cuda", "right"), 5, 5, 5),
        (("cuda", "wrong"), 5, 1, 1),
        (("right", "wrong"), 5, 1, 1),
    ]


def test_a_dtype_that_the_card_lacks():
    turing = choose_target("sim", "sm_75")
    asked = verdict("relu", "cuda", turing, shapes=[(33,)], dtypes=["bfloat16"])
    assert asked.status == "unavailable"
    assert "sm_75 has no bfloat16" in asked.reason
    default = verdict("relu", "cuda", turing, shapes=[(33,)], dtypes=[])
    assert (default.status, default.dtypes) == ("pass", ["float32", "float16"])
    assert default.warnings == ["sm_75 has no bfloat16 to check"]


def test_a_rightful_nan_of_any_bits_is_no_unwritten_output(target):
    def all_bits_set(x):
        out = x.relu()
        out.view(torch.int32)[out.isnan()] = -1  # as a CPU's vector code does
        return out

    assert verdict("relu", all_bits_set, target).status == "pass"


def test_slight_errors_in_wide_rows_rounding_or_a_lost_element(sim):
    def pairs_in_half(x):
        wide = x.shape[1] > 1024
        padded = torch.nn.functional.pad(x, (0, x.shape[1] % 2))
        return (padded[:, ::2] + padded[:, 1::2] if wide else x).double().sum(-1).float()

    def loses_one(x):
        return x[:, x.shape[1] > 1024 :].double().sum(-1).float()

    options = {"dtypes": ["float16"]}
    assert (
        kinds(verdict("row_sum", pairs_in_half, sim, **options))[0] == "low-precision-accumulation"
    )
    assert kinds(verdict("row_sum", loses_one, sim, **options)) == ["wrong-result"]


def test_a_softmax_of_zeros_is_plainly_wrong(sim):
    assert kinds(verdict("softmax", lambda x: torch.zeros(x.shape), sim)) == ["wrong-result"]


def test_a_result_that_is_resized_or_given_other_memory(sim):
    def resized(x):
        return x.new_empty(0).resize_(x.shape).copy_(x.relu())

    def given(x):
        return x.new_empty(0).set_(x.relu())

    for function in (resized, given):
        assert verdict("relu", function, sim, shapes=[(33,)]).status == "pass"


def test_an_empty_case_that_passes_says_nothing_about_sizes(sim):
    def wraps_at_32(x):
        return x[:, torch.arange(x.shape[1]) % 32].t().contiguous()

    result = verdict("transpose", wraps_at_32, sim, shapes=[(2, 16), (0, 48), (2, 64)])
    assert result.faults[0].evidence.startswith("only sizes above 16 fail")
