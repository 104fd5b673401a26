"""matmul's public function, and the Triton ladder."""

import pytest
import torch
from helpers import assert_all_pass, request_for

import abreast
from abreast.bindings.errors import Unavailable
from abreast.compare.check.run import check
from abreast.compare.core.target import choose_target

STEPS = ["triton:plain", "triton:grouped", "triton:tma", "triton"]


@pytest.mark.parametrize(
    ("a", "b", "error", "message"),
    [
        (torch.ones(4, 8), torch.ones(7, 3), ValueError, r"b must be \(8, 3\), not \(7, 3\)"),
        (torch.ones(8), torch.ones(8, 3), ValueError, "a must have at least 2 dimensions"),
        (torch.ones(2, 4, 8), torch.ones(8, 3), ValueError, r"b must be \(2, 8, 3\)"),
        (torch.ones(2, 4, 8), torch.ones(1, 8, 3), ValueError, r"b must be \(2, 8, 3\)"),
        (torch.ones(2, 2, 4, 8), torch.ones(2, 2, 8, 3), ValueError, "one batch dimension"),
        (torch.ones(4, 16)[:, ::2], torch.ones(8, 3), ValueError, "row-major or column-major"),
        (torch.ones(4, 8), torch.ones(8, 3).half(), TypeError, "must have one dtype"),
    ],
)
def test_a_bad_call_is_refused_by_name(a, b, error, message):
    with abreast.simulate(), pytest.raises(error, match=message):
        abreast.matmul(a, b)


def test_a_step_that_the_card_lacks_says_why():
    with abreast.simulate("sm_80"), pytest.raises(Unavailable, match="needs sm_90 or newer"):
        abreast.matmul(torch.ones(4, 8), torch.ones(8, 3), backend="triton:tma")


@pytest.mark.parametrize(
    ("shape", "layout", "dtype"),
    [
        ((584, 72, 40), {"layout": "nt"}, "bfloat16"),  # a whole band of tiles and a lower one
        ((2, 67, 35, 43), {"layout": "tn", "row_stride": 71, "offset": 1}, "float32"),
        ((24, 40, 2056), {"layout": "tt"}, "float16"),  # the tuned kernel splits K
        ((17, 33, 0), {}, "float16"),
    ],
)
@pytest.mark.slow
def test_the_steps_that_use_pointers(shape, layout, dtype):
    steps, target = [step for step in STEPS if step != "triton:tma"], choose_target("sim", "sm_80")
    assert_all_pass(check(request_for("matmul", steps, target, [shape], [dtype], **layout)))


@pytest.mark.parametrize("layout", ["nn", "tt"])
@pytest.mark.parametrize("shape", [(1, 24, 40), (24, 1, 40), (24, 40, 1)])
def test_a_vector_keeps_its_stride(shape, layout, target):
    """The TMA takes the last stride for 1, so a strided vector must be given to it as a column."""
    request = request_for(
        "matmul", ["triton"], target, [shape], ["float16"], layout=layout, row_stride=48
    )
    assert_all_pass(check(request))


@pytest.mark.parametrize(
    ("shape", "layout", "dtype", "kernels"),
    [
        ((2, 1, 37, 2100), "nt", "float16", ["vector", "partials"]),
        ((2, 1, 139, 72), "tn", "float32", ["vector", "partials"]),
        ((136, 1, 40), "tt", "float32", ["vector"]),
        ((2, 5, 72, 40), "nt", "float32", ["pointers", "repack"]),
    ],
)
def test_a_few_rows_or_columns(shape, layout, dtype, kernels, target):
    assert_all_pass(
        check(request_for("matmul", ["triton"], target, [shape], [dtype], layout=layout))
    )
    *batch, m, n, k = shape
    a, b = (
        torch.ones(*batch, *sizes[:: 1 if major == "n" else -1], dtype=getattr(torch, dtype))
        for major, sizes in zip(layout, ((m, k), (k, n)), strict=True)
    )
    with choose_target("sim").running(tracing=True) as launches:
        abreast.matmul(a if layout[0] == "n" else a.mT, b if layout[1] == "n" else b.mT)
    assert [each.launch.name.removeprefix("matmul_") for each in launches] == kernels


def test_rows_of_whole_vectors_are_loaded_16_bytes_at_a_time():
    """Triton by itself would take 40 and 72 for sizes that need 2-byte loads."""
    a, b = (torch.randint(-2, 3, shape).half() for shape in ((24, 40), (40, 72)))
    with choose_target("sim", "sm_80").running(tracing=True) as launches:
        assert torch.equal(abreast.matmul(a, b), a @ b)
    assert {access.size for access in launches[0].trace.accesses if access.kind == "load"} == {16}


@pytest.mark.parametrize(("layout", "dtype"), [("tn", "float16"), ("nt", "float32")])
def test_the_tma_step_copies_what_it_cannot_describe(layout, dtype, sim):
    request = request_for("matmul", ["triton:tma"], sim, [(2, 136, 35, 72)], [dtype], layout=layout)
    assert_all_pass(check(request))


@pytest.mark.gpu
@pytest.mark.parametrize("backend", ["triton", "cuda"])
def test_a_batch_may_share_one_matrix(backend):
    a, b = (torch.randint(-2, 3, shape, device="cuda").half() for shape in ((3, 72, 64), (64, 40)))
    assert torch.equal(abreast.matmul(a, b.expand(3, 64, 40), backend=backend), a @ b)


@pytest.mark.gpu
@pytest.mark.parametrize("backend", STEPS)
@pytest.mark.parametrize("layout", ["nn", "tt"])
def test_past_2_to_the_31_elements(backend, layout, gpu, unmet, much_gpu_memory):
    """First a and the result are that large, and then b and the result."""
    if torch.cuda.mem_get_info()[0] < 24 * 2**30 or gpu.arch.capability < 90:
        unmet("needs sm_90 and 24 GiB of free GPU memory")
    length, piece = 2**25 + 2**15 + 8, 2**22
    long = torch.randint(-2, 3, (length * 64,), dtype=torch.float16, device="cuda")
    long = long.view(length, 64) if layout == "nn" else long.view(64, length).T
    short = torch.randint(-2, 3, (64, 64), dtype=torch.float16, device="cuda")
    for product in (
        lambda: abreast.matmul(long, short, backend=backend),
        lambda: abreast.matmul(short.T, long.T, backend=backend).T,
    ):
        pieces = zip(product().split(piece), long.split(piece), strict=True)
        assert all(torch.equal(got, rows.contiguous() @ short) for got, rows in pieces)
