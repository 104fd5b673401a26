"""Our own kernels, each broken in one place. The checker must notice, or the edit be harmless."""

import importlib
import shutil

import pytest
from helpers import CHECKOUT, request_for

from abreast.bindings.compiler.source import Source
from abreast.bindings.dispatch import backends
from abreast.bindings.runtime import plans
from abreast.compare.check.run import check

SHAPES = {
    "narrow": (301, 33),
    "middling": (3, 4097),
    "wide": (2, 140001),  # more than a cluster holds
    "vector": (4103,),
    "heads": (1, 2, 200, 64),
}
GAPS = {"row_stride": 4110}

# file, text, its replacement; operation, implementation, shape, options; the fault or None
MUTATIONS = [
    (
        "kernels.cu",
        "if (i < n) out[i] = round_to<T>(to_float(x",
        "out[i] = round_to<T>(to_float(x",
        "add",
        "cuda:plain",
        "vector",
        {},
        "out-of-bounds",
    ),
    (
        "kernels.cu",
        "x < 0.0f ? 0.0f : x",
        "fmaxf(x, 0.0f)",
        "relu",
        "cuda",
        "vector",
        {},
        "special-values",
    ),
    (
        "common/elementwise.cuh",
        "(misalignment(inputs) | ...)",
        "false",
        "add",
        "cuda",
        "vector",
        {"offset": 1},
        "misaligned-access",
    ),
    (
        "common/elementwise.cuh",
        "i < n; ++i",
        "i < n - 1; ++i",
        "fma",
        "cuda",
        "vector",
        {},
        "unwritten-output",
    ),
    ("common/reduce.cuh", "__syncthreads();", "", "row_sum", "cuda:plain", "middling", {}, "race"),
    (
        "rows/partials.cuh",
        "lane < blockDim.x / kWarpSize ? partials[lane] : State{}",
        "partials[lane]",
        "softmax",
        "cuda",
        "middling",
        {},
        "uninitialized-read",
    ),
    ("rows/rows.cuh", "__syncthreads();", "", "row_sum", "cuda", "narrow", {}, "race"),
    ("kernels.cu", "__syncthreads();", "", "softmax", "cuda", "narrow", {}, "race"),
    (
        "kernels.cu",
        "(sum, partial_sums);\n\n",
        "(sum, partial_maxima);\n\n",
        "softmax",
        "cuda:plain",
        "middling",
        {},
        "race",
    ),
    (
        "kernels.cu",
        "fragment(x + row * stride",
        "fragment(x + row * width",
        "softmax",
        "cuda",
        "middling",
        GAPS,
        "out-of-bounds",
    ),
    (
        "kernels.cu",
        "sum += to_float(row[column]);",
        "sum = to_float(round_to<T>(sum) + row[column]);",
        "row_sum",
        "cuda:plain",
        "middling",
        {},
        "low-precision-accumulation",
    ),
    (
        "softmax.cuh",
        "span.load(x, 0, negative_infinity())",
        "span.load(x, 0, 0.0f)",
        "softmax",
        "cuda",
        "narrow",
        {"row_stride": 40},
        "padding-identity",
    ),
    (
        "rows/online_softmax.py",
        "tl.maximum(max_span(span, xs), LOWEST)",
        "max_span(span, xs)",
        "softmax",
        "triton",
        "wide",
        {},
        "special-values",
    ),
    (
        "add.py",
        "x + y, mask=mask)  #",
        "x + y)  #",
        "add",
        "triton:plain",
        "vector",
        {},
        "out-of-bounds",
    ),
    (
        "row_sum.py",
        "row * x_row_stride + columns",
        "row * width + columns",
        "row_sum",
        "triton:plain",
        "middling",
        GAPS,
        "out-of-bounds",
    ),
    (
        "rows/spans.py",
        "(x.to(tl.float32),)",
        "(x,)",
        "row_sum",
        "triton",
        "middling",
        {},
        "low-precision-accumulation",
    ),
    (
        "softmax.py",
        "tl.exp(x - tl.max(x))",
        "tl.exp(x)",
        "softmax",
        "triton:plain",
        "narrow",
        {},
        "overflow-instability",
    ),
    (
        "softmax.py",
        "other=MASKED).to(tl.float32)\n    #",
        "other=0.0).to(tl.float32)\n    #",
        "softmax",
        "triton:plain",
        "narrow",
        {},
        "padding-identity",
    ),
    (
        "rows/block_exchange.cuh",
        "slot < count",
        "slot <= count",
        "softmax",
        "cuda",
        "wide",
        {},
        "out-of-bounds",
    ),
    ("rows/partials.cuh", "__syncthreads();", "", "logsumexp", "cuda", "middling", {}, "race"),
    ("common/scan.cuh", "__syncthreads();", "", "cumsum", "cuda", "middling", {}, "race"),
    ("attention.cuh", "__syncthreads();", "", "attention", "cuda", "heads", {}, "race"),
    (
        "rows/online_softmax.cuh",
        "fminf(data.max(), kLargestFloat)",
        "data.max()",
        "logsumexp",
        "cuda",
        "middling",
        {},
        "special-values",
    ),
    (
        "common/philox.cuh",
        "round < 10",
        "round < 9",
        "dropout",
        "cuda",
        "vector",
        {},
        "wrong-result",
    ),
    (
        "rows/wide_rows.py",
        "own if NEEDS_PREFIX else chunks",
        "chunks",
        "cumsum",
        "triton",
        "wide",
        {},
        "wrong-result",
    ),
    (
        "attention.py",
        "sums * rescale + weights",
        "sums + weights",
        "attention",
        "triton",
        "heads",
        {},
        "wrong-result",
    ),
    (
        "cross_entropy.cuh",
        " && target < width",
        "",
        "cross_entropy",
        "cuda:plain",
        "narrow",
        {},
        "out-of-bounds",
    ),
    (
        "layernorm.cuh",
        "pivot = sum * inverse_width",
        "pivot = 0.0f",
        "layernorm",
        "cuda",
        "narrow",
        {},
        "cancellation",
    ),
    (
        "softmax_backward.cuh",
        "(to_float(d_y[i]) - dot)",
        "to_float(d_y[i])",
        "softmax",
        "cuda",
        "narrow",
        {"gradients": True},
        "wrong-gradient",
    ),
    # Harmless: one addition in 16 bits rounds once, just as one in float32 and a store do.
    ("add.py", "mask=mask).to(tl.float32)", "mask=mask)", "add", "triton", "vector", {}, None),
    # Harmless: adding to a float32 total widens the value anyway.
    (
        "row_sum.py",
        "sums += x.to(tl.float32)",
        "sums += x",
        "row_sum",
        "triton:plain",
        "middling",
        {},
        None,
    ),
    # Harmless: a block that gives up sooner does its partners' work, which only takes longer.
    (
        "rows/block_exchange.cuh",
        "kMaxPolls = 256",
        "kMaxPolls = 1",
        "softmax",
        "cuda",
        "wide",
        {},
        None,
    ),
]


@pytest.mark.parametrize(
    ("file", "text", "replacement", "op", "implementation", "shape", "layout", "fault"),
    MUTATIONS,
    ids=[f"{number}-{row[3]}-{row[-1]}" for number, row in enumerate(MUTATIONS)],
)
@pytest.mark.slow
def test_mutation(
    file, text, replacement, op, implementation, shape, layout, fault, sim, tmp_path, monkeypatch
):
    is_triton = file.endswith(".py")
    package = f"mutant_{tmp_path.name}"
    folder = shutil.copytree(
        CHECKOUT / ("triton_impl" if is_triton else "cuda"), tmp_path / package
    )
    original = (folder / file).read_text()
    assert text in original
    (folder / file).write_text(original.replace(text, replacement))

    if is_triton:
        monkeypatch.syspath_prepend(tmp_path)
        module = importlib.import_module(f"{package}.{op}")
        launcher = getattr(module, backends.BACKENDS[implementation].version)
        monkeypatch.setattr(backends, "find_version", lambda *_: launcher)
    else:
        source = Source.read(folder / "kernels.cu")
        monkeypatch.setattr(plans, "_kernels_source", lambda: source)

    request = request_for(
        op, [implementation], sim, [SHAPES[shape]], ["float32", "float16"], **layout
    )
    (result,) = check(request).results
    assert (result.reason, [found.kind for found in result.faults[:1]]) == (
        None,
        [fault] if fault else [],
    )
