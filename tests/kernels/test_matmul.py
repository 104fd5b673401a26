"""matmul's public function, and the Triton ladder."""

from importlib import import_module

import pytest
import torch
from helpers import assert_all_pass, request_for

import abreast
from abreast.bindings.architectures import ARCHITECTURES
from abreast.bindings.dispatch import call as dispatch
from abreast.bindings.errors import Unavailable
from abreast.compare.check.run import check
from abreast.compare.core.target import choose_target
from abreast.triton_impl.common.device import Card
from abreast.triton_impl.matmul import operands
from abreast.triton_impl.matmul.matrices import Matrices
from abreast.triton_impl.matmul.operands import choose_reading
from abreast.triton_impl.matmul.schedule import Problem, Schedule, choose
from abreast.triton_impl.matmul.tiles import EIGHTH, HALF, SQUARE, WIDE

tuned = import_module("abreast.triton_impl.matmul.tuned")

H100 = Card(90, 132, 227 * 1024)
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


@pytest.mark.parametrize(
    ("shape", "layout", "schedule"),
    [
        # Two rounds and a tile, most of whose pieces lie outside the result.
        ((520, 200, 136), "nn", Schedule(WIDE, is_persistent=True, tail=HALF)),
        ((120, 336, 72), "tt", Schedule(SQUARE, tail=EIGHTH._replace(k=128))),
        ((2, 136, 139, 72), "nt", Schedule(SQUARE, is_persistent=True)),  # stored by elements
        ((72, 128, 200), "nt", Schedule(HALF)),  # the second tile moves up to stay inside a
        ((2, 72, 40, 520), "tn", Schedule(HALF, splits=3)),
        ((129, 257, 259), "tn", Schedule(HALF)),  # both operands are repacked
    ],
)
@pytest.mark.slow
def test_each_schedule_on_two_multiprocessors(shape, layout, schedule, target, monkeypatch):
    if target.arch.capability != 90:
        pytest.skip("these tiles are sized for sm_90")
    monkeypatch.setattr(tuned, "current_card", lambda: H100._replace(multiprocessors=2))
    monkeypatch.setattr(operands, "choose", lambda *_, **__: schedule)
    monkeypatch.setattr(dispatch, "_prepared", {})
    request = request_for("matmul", ["triton"], target, [shape], ["float16"], layout=layout)
    assert_all_pass(check(request))


@pytest.mark.parametrize(("layout", "dtype"), [("tn", "float16"), ("nt", "float32")])
def test_the_tma_step_copies_what_it_cannot_describe(layout, dtype, sim):
    request = request_for("matmul", ["triton:tma"], sim, [(2, 136, 35, 72)], [dtype], layout=layout)
    assert_all_pass(check(request))


@pytest.mark.parametrize(
    ("sizes", "tile", "splits", "is_persistent", "tail"),
    [
        ((4096, 4096, 4096), WIDE, 1, True, None),
        ((2048, 2048, 2048), WIDE, 1, False, None),  # one round
        ((1024, 1024, 1024), HALF, 1, False, None),  # too few larger tiles
        ((3072, 3072, 3072), WIDE, 1, True, HALF),  # two rounds and 24 tiles
        ((1536, 1536, 1536), SQUARE, 1, False, EIGHTH),
        ((512, 512, 32768), SQUARE, 8, False, None),
    ],
)
def test_the_schedule_fills_the_gpu(sizes, tile, splits, is_persistent, tail):
    chosen = choose(Problem(1, *sizes, itemsize=2), H100, by_tma=True)
    assert (chosen.tile[:2], chosen.splits, chosen.is_persistent) == (
        tile[:2],
        splits,
        is_persistent,
    )
    assert (chosen.tail and chosen.tail[:2]) == (tail and tail[:2])


@pytest.mark.parametrize(
    ("sizes", "dtype", "by_tma", "copied"),
    [
        ((4096, 4096, 4096), torch.float16, True, ""),
        ((2048, 50257, 768), torch.float16, True, "b"),
        ((16, 50257, 768), torch.float16, False, ""),  # b is read once, so a copy cannot pay
        ((3000, 3000, 3000), torch.float16, True, "b"),
        ((1000, 1000, 1000), torch.float16, True, ""),  # too small to repay a launch
        ((1001, 1001, 1001), torch.float16, True, "ab"),
        ((1000, 1000, 1000), torch.float32, True, ""),
        ((2**31, 8, 8), torch.float16, False, ""),  # past the TMA's coordinates
    ],
)
def test_an_operand_is_copied_only_where_that_pays(sizes, dtype, by_tma, copied):
    m, n, k = sizes
    a, b = (Matrices.row_major(1, *shape, shape[1], dtype.itemsize) for shape in ((m, k), (k, n)))
    reading = choose_reading(a, b, Problem(1, *sizes, dtype.itemsize), H100)
    assert (reading.by_tma, "a" * (reading.a != a) + "b" * (reading.b != b)) == (by_tma, copied)


@pytest.mark.parametrize("arch", ARCHITECTURES.values(), ids=ARCHITECTURES)
def test_every_schedule_fits_shared_memory_and_leaves_no_part_of_k_empty(arch):
    card = Card(arch.capability, arch.multiprocessors, arch.max_shared_bytes)
    sizes = (1, 24, 72, 1000, 1536, 50257)
    for problem in (
        Problem(1, m, n, k, size) for m in sizes for n in sizes for k in sizes for size in (2, 4)
    ):
        tile, splits, _, tail = choose(problem, card, by_tma=arch.capability >= 90)
        for each in filter(None, (tile, tail)):
            assert each.stages * each.stage_bytes(problem.itemsize) <= card.shared_bytes, problem
        assert (splits - 1) * -(-problem.k // (tile.k * splits)) * tile.k < problem.k, problem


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
