"""How Triton's tuned matmul reads its operands and deals out its tiles."""

import itertools
from importlib import import_module

import pytest
import torch
from helpers import assert_all_pass, request_for

import abreast
from abreast.bindings.architectures import ARCHITECTURES
from abreast.bindings.dispatch import call as dispatch
from abreast.compare.check.run import check
from abreast.triton_impl.common.device import Card
from abreast.triton_impl.matmul.matrices import Matrices
from abreast.triton_impl.matmul.operands import Reading, choose_reading, estimated_readings
from abreast.triton_impl.matmul.phases import Phases
from abreast.triton_impl.matmul.problem import Problem, Schedule
from abreast.triton_impl.matmul.schedule import is_short
from abreast.triton_impl.matmul.tiles import COMPOSITE, EIGHTH, HALF, RIM, SQUARE, TALL, WIDE

tuned = import_module("abreast.triton_impl.matmul.tuned")

H100 = Card(90, 132, 227 * 1024)
TILES = {tile[:2]: tile for tile in COMPOSITE}


def reading_of(sizes, layout="nn", itemsize=2, card=H100):
    m, n, k = sizes
    a, b = (
        Matrices.row_major(1, rows, columns, columns, itemsize)
        if major == "n"
        else Matrices.row_major(1, columns, rows, rows, itemsize).transposed()
        for major, (rows, columns) in zip(layout, ((m, k), (k, n)), strict=True)
    )
    reading = choose_reading(a, b, Problem(1, *sizes, itemsize), card)
    return reading, "a" * (reading.a != a) + "b" * (reading.b != b)


@pytest.fixture
def choose_by(target, monkeypatch):
    """Replaces the rule, on a card so small that small products have several rounds."""
    if target.arch.capability != 90:
        pytest.skip("these tiles are sized for sm_90")

    def replace(rule, multiprocessors=2):
        card = H100._replace(multiprocessors=multiprocessors)
        monkeypatch.setattr(tuned, "current_card", lambda: card)
        monkeypatch.setattr(tuned, "choose_reading", rule)
        monkeypatch.setattr(dispatch, "_prepared", {})

    return replace


@pytest.mark.parametrize(
    ("shape", "layout", "schedule", "phases"),
    [
        # Two rounds and a tile, most of whose pieces lie outside the result.
        ((520, 200, 136), "nn", Schedule(WIDE, is_persistent=True, tail=HALF), 1),
        ((120, 336, 72), "tt", Schedule(SQUARE, tail=EIGHTH._replace(k=128)), 1),
        ((2, 136, 139, 72), "nt", Schedule(SQUARE, is_persistent=True), 1),  # stored by elements
        ((72, 136, 200), "nt", Schedule(HALF), 1),  # the second tiles move back to stay inside
        ((2, 72, 40, 520), "tn", Schedule(HALF, splits=3), 1),
        ((129, 257, 259), "tn", Schedule(HALF), 1),  # both operands are repacked
        ((136, 264, 72), "tt", Schedule(SQUARE, rim=RIM._replace(m=16)), 1),
        ((200, 136, 456), "tn", Schedule(TILES[192, 128], splits=2), 1),
        ((2, 72, 328, 328), "nt", Schedule(TILES[128, 320]), 1),  # more steps than stages
        ((264, 72, 120), "nt", Schedule(TALL), 2),  # starting early adds no step
        ((264, 72, 248), "nn", Schedule(TILES[64, 192], splits=2), 8),  # and here it does
        ((296, 136, 80), "nn", Schedule(SQUARE, is_persistent=True), 4),
    ],
)
@pytest.mark.slow
def test_each_schedule_passes_check(shape, layout, schedule, phases, target, choose_by):
    def rule(a, b, *_):
        left = a.for_tma()
        chosen = [each for each in (Phases(), *Phases.possible(left)) if each.count <= phases]
        counts.add(chosen[-1].count)
        return Reading(left, b.for_tma(), True, schedule, chosen[-1])

    counts = set()
    choose_by(rule)
    request = request_for("matmul", ["triton"], target, [shape], ["float16"], layout=layout)
    assert_all_pass(check(request))
    assert phases in counts


@pytest.mark.parametrize("layout", ["nn", "nt", "tn", "tt"])
def test_every_reading_is_exact(layout, target, choose_by, only_if_exhaustive):
    """It takes every tile and every kind of schedule, with long enough a K to reuse each stage."""
    only_if_exhaustive(target.is_simulated)
    (m, n, k), card = (272, 392, 1000), H100._replace(multiprocessors=5)
    a, b = (
        torch.randint(-2, 3, sizes[:: 1 if major == "n" else -1], device=target.device).half()
        for major, sizes in zip(layout, ((m, k), (k, n)), strict=True)
    )
    a, b = (x if major == "n" else x.T for major, x in zip(layout, (a, b), strict=True))
    described = Matrices.of(a[None]), Matrices.of(b[None]), Problem(1, m, n, k, 2), card
    readings = [reading for _, reading in estimated_readings(*described)]
    assert {tile[:2] for tile in COMPOSITE} <= {each.schedule.tile[:2] for each in readings}
    for reading in readings:
        choose_by(lambda *_, chosen=reading: chosen, card.multiprocessors)
        with target.running():
            assert torch.equal(abreast.matmul(a, b), (a.float() @ b.float()).half()), reading


@pytest.mark.parametrize(
    ("sizes", "schedule"),
    [
        ((4096, 4096, 4096), Schedule(WIDE, is_persistent=True)),
        ((2048, 2048, 2048), Schedule(WIDE)),  # one round
        ((1024, 1024, 1024), Schedule(HALF)),  # too few larger tiles
        ((3072, 3072, 3072), Schedule(WIDE, is_persistent=True, tail=HALF)),  # two rounds and 24
        ((1536, 1536, 1536), Schedule(SQUARE, tail=EIGHTH)),
        ((2056, 2048, 2048), Schedule(WIDE, rim=RIM._replace(m=16))),
        ((3072, 1024, 4096), Schedule(TILES[192, 128])),
        ((512, 512, 32768), Schedule(SQUARE, splits=8)),
    ],
)
def test_the_schedule_fills_the_gpu(sizes, schedule):
    def outline(schedule):
        return [each[:2] if isinstance(each, tuple) else each for each in schedule]

    assert outline(reading_of(sizes)[0].schedule) == outline(schedule)


@pytest.mark.parametrize(
    ("sizes", "itemsize", "tile", "splits"),
    [
        ((4096, 4096, 4096), 4, (64, 128), 1),
        ((656, 464, 1728), 4, (32, 64), 3),  # 168 tiles would give some multiprocessors two
        ((4, 4096, 4096), 4, (4, 64), 16),
        ((4096, 2, 4096), 4, (64, 4), 16),  # the TMA copies no line of under 16 bytes
        ((2, 14336, 4096), 2, (8, 128), 1),
        ((24, 17000, 2048), 2, (32, 64), 1),  # 133 wider tiles would need a second round
    ],
)
def test_the_tiles_for_float32_and_for_few_rows(sizes, itemsize, tile, splits):
    schedule = reading_of(sizes, itemsize=itemsize)[0].schedule
    assert (schedule.tile[:2], schedule.splits) == (tile, splits)


@pytest.mark.parametrize("layout", ["nt", "tt"])
@pytest.mark.parametrize(("m", "is_turned"), [(40, True), (264, False)])
def test_float32_copies_the_smaller_of_b_and_the_rest(m, is_turned, layout, target, choose_by):
    def rule(a, b, problem, card):
        seen.append(problem.m)
        return choose_reading(a, b, problem, card)

    seen = []
    choose_by(rule, H100.multiprocessors)
    a, b = (torch.randint(-2, 3, (rows, 440), device=target.device).float() for rows in (m, 500))
    a = a if layout[0] == "n" else a.T.contiguous().T
    with target.running():
        product = abreast.matmul(a, b.T)
    assert torch.equal(product.double(), a.double() @ b.T.double())
    assert seen == [500 if is_turned else m]


@pytest.mark.parametrize(
    ("sizes", "layout", "itemsize", "by_tma", "copied", "in_phases"),
    [
        ((4096, 4096, 4096), "nn", 2, True, "", False),
        ((2048, 50257, 768), "nn", 2, True, "b", False),
        ((16, 50257, 768), "nn", 2, False, "", False),  # b is read once, so a copy cannot pay
        ((3000, 1000, 5000), "nn", 2, True, "", True),
        ((3000, 1000, 5000), "tn", 2, True, "b", False),  # a column-major a has no phases
        ((3001, 1000, 5000), "nn", 2, True, "b", False),  # nor has an odd number of rows
        ((176, 3776, 7504), "nt", 2, True, "", False),  # each phase would read b again
        ((200, 200, 200), "tn", 2, True, "", False),  # too small to repay a launch
        ((1001, 1001, 1001), "nn", 2, True, "ab", False),
        ((1000, 1000, 1000), "nn", 4, True, "", False),
        ((1000, 1000, 1000), "nt", 4, True, "b", False),
        ((8000, 88, 1000), "tn", 4, False, "", False),  # pointers read a column-major a as it lies
        ((2**31, 8, 8), "nn", 2, False, "", False),  # past the TMA's coordinates
    ],
)
def test_how_the_operands_are_read(sizes, layout, itemsize, by_tma, copied, in_phases):
    reading, copies = reading_of(sizes, layout, itemsize)
    assert (reading.by_tma, copies, reading.phases.count > 1) == (by_tma, copied, in_phases)


@pytest.mark.parametrize(
    ("sizes", "itemsize", "signals"),
    [
        ((1024, 1024, 1024), 2, True),
        ((1024, 1024, 1024), 4, False),  # two programs fit on a multiprocessor
        ((1024, 1024, 32), 2, False),
        ((16, 2048, 1024), 2, False),
        ((2048, 2048, 2048), 2, False),
    ],
)
def test_only_a_short_kernel_that_fills_its_multiprocessors_signals(sizes, itemsize, signals):
    schedule = reading_of(sizes, itemsize=itemsize)[0].schedule
    assert is_short(Problem(1, *sizes, itemsize), schedule, H100) == signals


@pytest.mark.parametrize("row_stride", [1000, 1008, 1016, 1056, 4104])
def test_every_load_of_a_phase_is_aligned(row_stride):
    possible = Phases.possible(Matrices.row_major(1, 1024, 1000, row_stride, 2))
    assert possible[-1].period == 64
    for (count, period, skew), row in itertools.product(possible, range(16)):
        assert (row * row_stride - row % count * skew % period) % period == 0


@pytest.mark.parametrize("arch", ARCHITECTURES.values(), ids=ARCHITECTURES)
def test_every_schedule_fits_shared_memory_and_leaves_no_part_of_k_empty(arch):
    card = Card(arch.capability, arch.multiprocessors, arch.max_shared_bytes)
    for sizes in itertools.product((1, 24, 72, 1000, 1536, 50257), repeat=3):
        for itemsize in 2, 4:
            reading, _ = reading_of(sizes, "nn", itemsize, card)
            tile, splits, _, tail, rim = reading.schedule
            for each in filter(None, (tile, tail, rim)):
                assert each.stages * each.stage_bytes(itemsize) <= card.shared_bytes, sizes
            assert min(tile.m - tile.core.m or 64, tile.n - tile.core.n or 64) >= 64, sizes
            seen = reading.phases.as_batch(Problem(1, *sizes, itemsize))
            assert (splits - 1) * seen.steps(tile, splits) * tile.k < seen.k, sizes
