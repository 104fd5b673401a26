"""TMA, mbarriers, wgmma and clusters: right pipelines pass, and each mistake is named."""

from pathlib import Path

import pytest
import torch
import triton
import triton.language as tl
from helpers import write
from triton.experimental import gluon
from triton.experimental.gluon import language as gl
from triton.experimental.gluon.language.nvidia.hopper import mbarrier, tma
from triton.experimental.gluon.nvidia.hopper import TensorDescriptor as GluonDescriptor
from triton.tools.tensor_descriptor import TensorDescriptor

import abreast
from abreast import simulator
from abreast.simulator import Fault

SOURCE = Path(__file__).with_name("pipeline.cu")


@pytest.fixture
def hopper(target):
    if target.arch.name != "sm_90":
        pytest.skip("needs sm_90")
    with target.running():
        yield target.device


def line(comment):
    lines = SOURCE.read_text().splitlines()
    (number,) = (n for n, text in enumerate(lines, 1) if text.endswith(f"// {comment}"))
    return f"pipeline.cu:{number}"


def multiply(mistake, device="cpu"):
    """K is ragged, so the last stage is filled with zeros."""
    a, b = (torch.randint(-4, 5, (rows, 296), device=device).half() for rows in (64, 8))
    out = torch.zeros(128, 8, device=device)
    maps = (abreast.tensor_map(each, (len(each), 64), swizzle=128) for each in (a, b))
    kernel = abreast.cuda_kernel(SOURCE, f"pipeline<{mistake}>")
    kernel[1, 160](*maps, abreast.tensor_map(out, (64, 8)), 5)
    return out, a.float() @ b.float().T


def exchange(mistake, device="cpu"):
    out = torch.zeros(4, dtype=torch.int32, device=device)
    abreast.cuda_kernel(SOURCE, f"exchange<{mistake}>")[4, 1](out)
    return out.tolist()


def test_the_right_twins_pass(hopper):
    out, product = multiply("kNone", hopper)
    assert torch.equal(out, torch.cat([product, 2 * product]))
    assert exchange("kNone", hopper) == [11, 10, 13, 12]


@pytest.mark.parametrize(
    ("mistake", "kind", "words", "lines"),
    [
        ("kReadsEarly", "race", "asynchronously", ("multiplies", "loads a")),
        ("kRefillsEarly", "race", "read", ("loads a", "multiplies")),
        ("kUsesAccumulatorEarly", "race", "wgmma.wait_group", ("peeks", "multiplies")),
        ("kNoProxyFence", "race", "no fence.proxy.async", ("stores", "stages")),
        ("kOverwritesStore", "race", "no wait for it", ("stages", "stores")),
        ("kUnpublishedInit", "race", "empty[0]", ("inits",)),
        ("kTooManyBytes", "deadlock", "lacks 16 of the bytes", ("awaits data", "expects")),
        ("kTooFewBytes", "deadlock", "16 bytes more", ("awaits data", "expects")),
        ("kWrongParity", "deadlock", "waits for phase", ("awaits data",)),
        ("kWaitsForOldPhase", "deadlock", "lacks 1 of the 1", ("awaits data", "awaits room")),
        ("kPeerExits", "race", "may already have exited", ("visits", "exits")),
    ],
)
def test_a_mistake_is_named_with_its_lines(mistake, kind, words, lines):
    with abreast.simulate(), pytest.raises(Fault) as caught:
        (exchange if mistake == "kPeerExits" else multiply)(mistake)
    assert caught.value.kind == kind, caught.value
    for part in (words, *map(line, lines)):
        assert part in str(caught.value)


def test_a_stage_that_is_refilled_early_is_found_in_memory_that_a_compiler_manages(monkeypatch):
    """Triton does this to a tile that feeds both wgmma and mma.sync, and the GPU gets it wrong."""
    run = simulator.run
    monkeypatch.setattr(simulator, "run", lambda *a, **o: run(*a, **o | {"checks_shared": False}))
    with abreast.simulate():
        multiply("kNone")
        with pytest.raises(Fault, match="may still be reading") as caught:
            multiply("kRefillsEarly")
    assert (caught.value.kind, caught.value.is_compilers) == ("race", True)
    assert all(line(comment) in str(caught.value) for comment in ("loads a", "multiplies"))


def test_a_discarded_line_is_lost():
    source = """__global__ void drop(float* x) {
        asm volatile("discard.global.L2 [%0], 128;" ::"l"(x + 32) : "memory");
    }"""
    x = torch.ones(96)
    with abreast.simulate():
        abreast.cuda_kernel(source, "drop")[1, 1](x)
        with pytest.raises(Fault, match="discards"):
            abreast.cuda_kernel(source, "drop")[1, 1](x[4:])
    assert x.isnan().tolist() == [False] * 32 + [True] * 32 + [False] * 32


def spread(x, sums, box, swizzle, corner, fill="zero"):
    """Gives each block's shared memory, as rows as wide as the swizzle."""
    rows, pitch = torch.Size(box[:-1]).numel(), max(box[-1], swizzle // 4)
    copies = torch.zeros(2, rows, pitch, device=x.device)
    maps = (abreast.tensor_map(each, box, swizzle=swizzle, fill=fill) for each in (x, sums))
    sizes = 4 * rows * box[-1], 4 * rows * pitch
    abreast.cuda_kernel(SOURCE, "spread")[2, 1](*maps, copies, *sizes, *corner[::-1])
    return copies


@pytest.mark.parametrize(
    ("swizzle", "width"), [(0, 12), (32, 8), (64, 16), (128, 32), (64, 8), (128, 12)]
)
@pytest.mark.parametrize("corner", [(0, 0), (3, 32), (-2, -4)])
def test_a_box_is_swizzled_filled_multicast_and_reduced(swizzle, width, corner, hopper):
    x = torch.randint(1, 99, (3, 2, 3, 5, 40), device=hopper).float()[..., :38]
    sums = torch.ones(3, 2, 3, 5, 40, device=hopper)
    copies = spread(x, sums[..., :38], (2, 2, 3, 4, width), swizzle, corner)

    (y, z), padded = corner, torch.nn.functional.pad(x, (4, 32, 2, 4, 0, 1))
    box = padded[1:3, :, 1:4, 2 + y : 6 + y, 4 + z : 4 + z + width].reshape(-1, width)
    chunks = torch.nn.functional.pad(box, (0, copies.shape[-1] - width), value=-1).view(-1, 4)
    index = torch.arange(len(chunks))
    swizzled = chunks[index ^ index // 8 % max(swizzle // 16, 1)]
    assert torch.equal(copies.view(2, -1, 4), swizzled.expand(2, -1, 4))

    expected = torch.ones_like(sums)
    if y >= 0:
        window = (
            slice(1, 3),
            slice(None),
            slice(1, 3),
            slice(y, y + 4),
            slice(z, min(z + width, 38)),
        )
        expected[window] += 2 * x[window]
    assert torch.equal(sums, expected)


def test_a_box_must_start_on_a_16_byte_boundary():
    x = torch.zeros(3, 2, 3, 5, 40)
    with abreast.simulate(), pytest.raises(Fault, match="in its tensor") as caught:
        spread(x, x.clone(), (1, 1, 1, 1, 8), 0, (0, 1))
    assert caught.value.kind == "misaligned-access"


@triton.jit
def double(source, out_ptr, rows, columns, BLOCK: tl.constexpr):
    out = tl.make_tensor_descriptor(out_ptr, [rows, columns], [columns, 1], [BLOCK, BLOCK])
    corner = [tl.program_id(0) * BLOCK, tl.program_id(1) * BLOCK]
    out.store(corner, 2 * source.load(corner))


def test_tritons_descriptors_from_the_host_and_from_the_kernel(hopper):
    triton.set_allocator(lambda size, *_: torch.empty(size, dtype=torch.int8, device=hopper))
    x = torch.randn(70, 40, device=hopper)
    out = torch.zeros_like(x)
    double[3, 2](TensorDescriptor.from_tensor(x, [32, 32]), out, 70, 40, 32)
    assert torch.equal(out, 2 * x)


@pytest.mark.parametrize(("claimed", "given", "name"), [(96, 70, "source"), (70, 96, "out_ptr")])
def test_a_descriptor_that_claims_too_much_is_out_of_bounds(claimed, given, name):
    triton.set_allocator(lambda size, *_: torch.empty(size, dtype=torch.int8))
    x, out = torch.randn(2, 96, 40)[:, :70]
    with abreast.simulate(), pytest.raises(Fault) as caught:
        double[3, 2](TensorDescriptor(x, [claimed, 40], [40, 1], [32, 32]), out, given, 40, 32)
    assert (caught.value.kind, caught.value.tensor) == ("out-of-bounds", name)


@gluon.jit
def copy_through_shared(source, target, WAITS: gl.constexpr):
    stage = gl.allocate_shared_memory(source.dtype, source.block_type.shape, source.layout)
    landed = gl.allocate_shared_memory(gl.int64, [1], mbarrier.MBarrierLayout())
    mbarrier.init(landed, count=1)
    mbarrier.expect(landed, source.block_type.nbytes)
    tma.async_copy_global_to_shared(source, [0], landed, stage)
    if WAITS:
        mbarrier.wait(landed, phase=0)
    tma.async_copy_shared_to_global(target, [0], stage)
    tma.store_wait(pendings=0)


def test_gluon_leaves_shared_memory_to_its_author_so_it_is_checked():
    x, out = torch.randn(64), torch.zeros(64)
    with abreast.simulate():
        layout = gl.NVMMASharedLayout.get_default_for([64], gl.float32)
        maps = [GluonDescriptor.from_tensor(each, [64], layout) for each in (x, out)]
        copy_through_shared[(1,)](*maps, True)
        assert torch.equal(out, x)
        with pytest.raises(Fault, match="no wait for it"):
            copy_through_shared[(1,)](*maps, False)


def test_an_add_through_descriptors_passes_the_checker(report, tmp_path):
    file = write(
        tmp_path / "add_descriptor.py",
        """
        import torch, triton, triton.language as tl
        from triton.tools.tensor_descriptor import TensorDescriptor

        @triton.jit
        def add_boxes(x, y, out, BLOCK: tl.constexpr):
            start = tl.program_id(0) * BLOCK
            out.store([start], x.load([start]) + y.load([start]))

        def add(x, y):
            out = torch.empty_like(x)
            maps = (TensorDescriptor.from_tensor(each, [256]) for each in (x, y, out))
            add_boxes[(triton.cdiv(x.numel(), 256),)](*maps, 256)
            return out
        """,
    )
    code, found = report("check", "add", "-i", file, "--dtype", "float16")
    (result,) = found["results"]
    assert (code, result["status"]) == (0, "pass")
    assert "misaligned tensors were left out" in " ".join(result["warnings"])
    assert report("check", "add", "-i", file, "--offset", "1", "--dtype", "float16")[0] == 1
