"""Torch extensions behave in the simulator as they do on a GPU."""

from pathlib import Path

import pytest
from helpers import EXAMPLES, edited, kinds, write

from abreast.bindings.compiler.source import Preprocessing
from abreast.bindings.errors import Unavailable
from abreast.bindings.extensions import loading
from abreast.bindings.extensions.kernel_edits import without_kernel_bodies
from abreast.compare.loaders.definition import Definition
from abreast.compare.loaders.formats import Declared

FEATURES = Path(__file__).with_name("features.py")
EXTENSION = EXAMPLES / "formats" / "extension.cu"
SMALL = ["--shape", "70", "--dtype", "float32"]


@pytest.fixture
def check(report, device):
    def run(op, implementation, *words):
        return report("check", op, "-i", implementation, *words, device=device)[1]["results"][0]

    return run


@pytest.mark.slow
def test_accessors_and_dispatch_macros_are_checked_mapped_and_shown(check, report):
    result = check(FEATURES, FEATURES)
    assert (result["status"], result["dtypes"]) == ("pass", ["float32", "float16"]), result
    assert not any("races were not looked for" in each for each in result["warnings"])
    (index_map,) = report("map", FEATURES, "--element", "2,36")[1]["maps"]
    touched = {(each["kind"], each["block"], each["thread"]) for each in index_map["accesses"]}
    assert touched == {("load", 2, 4), ("store", 2, 4)}
    (kernel,) = report("ir", FEATURES, "--dtype", "float16")[1]["kernels"]
    assert kernel["name"].endswith("scale_rows<c10::Half>")
    (line,) = [each for each in kernel["lines"] if "T(factor)" in each["code"]]
    assert line["sass"]
    assert "T(factor)" in FEATURES.read_text().split("\n")[line["line"] - 1]


@pytest.mark.slow
@pytest.mark.parametrize(
    ("function", "faults"),
    [
        ("relu", []),
        ("as_an_operator", []),
        ("fills_its_argument", []),
        ("left_on_the_cpu", ["out-of-bounds"]),
        ("overrunning", ["out-of-bounds"]),
        ("unwritten", ["unwritten-output"]),  # so what C++ allocates is poisoned and guarded
    ],
)
def test_ways_to_call_and_to_allocate(function, faults, check):
    result = check("relu", f"{FEATURES}:{function}", *SMALL)
    assert (result["status"], kinds(result)[:1]) == ("fail" if faults else "pass", faults), result


@pytest.mark.parametrize(("is_simulated", "device"), [(True, "sim"), (False, "cuda")])
def test_operators_are_not_registered_for_a_second_device(is_simulated, device, sim, monkeypatch):
    monkeypatch.setitem(loading._has_registered, "twice", not is_simulated)
    builder = loading.Builder(sim.arch, is_simulated, Preprocessing())
    with pytest.raises(Unavailable, match=f"twice registers operators.*--device {device}"):
        builder._load({"name": "twice", "cpp_sources": ["TORCH_LIBRARY(twice, m) {}"]})


def test_an_operation_loads_though_its_operators_are_taken_by_the_gpu(sim, monkeypatch):
    monkeypatch.setitem(loading._has_registered, "features", False)
    definition = Definition("features.py", FEATURES, Declared, digest="taken")
    assert definition.load(sim).reference(precise=False)(1) == 2


@pytest.mark.gpu
def test_guard_bands_alone_catch_an_overrun_that_is_too_large_to_simulate(report):
    words = ["-i", f"{FEATURES}:overrunning", "--shape", 2**21 + 6, "--dtype", "float32"]
    (fault, *_) = report("check", "relu", *words, device="cuda")[1]["results"][0]["faults"]
    assert (fault["kind"], fault["source"]) == ("out-of-bounds", None), fault


@pytest.mark.slow
def test_a_file_with_its_own_module_is_named_or_loaded(check, report, tmp_path):
    """Both ways share one build."""
    source = f"""
        from torch.utils import cpp_extension
        module = cpp_extension.load("any_name", [{str(EXTENSION)!r}], verbose=True)
        """
    for path in EXTENSION, write(tmp_path / "loader.py", source):
        result = check("relu", path, "--shape", "300", "--dtype", "float16")
        assert (result["status"], result["kernels_launched"] > 0) == ("pass", True), result
    (index_map,) = report("map", "relu", "-i", path, "--shape", 300, "--element", 299)[1]["maps"]
    assert {(each["block"], each["thread"]) for each in index_map["accesses"]} == {(1, 43)}
    (kernel,) = report("ir", "relu", "-i", path)[1]["kernels"]
    assert (kernel["name"], kernel["footprint"]["block"]) == ("clip_below<float>", [256, 1, 1])


def test_a_problem_loads_though_its_rival_cannot_be_built(report, tmp_path, monkeypatch):
    """On a GPU too, the reference runs beside the simulator, which cannot build everything."""
    monkeypatch.setenv("CUDA_HOME", str(tmp_path))
    source = """
        import torch
        from torch.utils.cpp_extension import load_inline
        built = load_inline("built", "", "__global__ void never_built() {}")
        class Model(torch.nn.ReLU): pass
        class ModelNew(Model): pass
        def get_inputs(): return [torch.randn(3)]
        """
    code, found = report("check", "-i", write(tmp_path / "both.py", source))
    assert (code, found["results"][0]["reason"][:18]) == (3, "nvcc was not found")


@pytest.mark.slow
def test_torch_check_refuses_a_cpu_tensor(check):
    result = check(FEATURES, f"{FEATURES}:doubled_on_the_cpu")
    assert "RuntimeError: x must be on the GPU" in result["reason"]


@pytest.mark.slow
def test_an_edit_of_a_kernel_needs_no_torch_headers(report, tmp_path, monkeypatch):
    assert report("check", FEATURES)[0] == 0
    compiler = tmp_path / "c++"  # it fails on all of torch, and lets a kernel's few headers pass
    compiler.write_text(
        '#!/bin/sh\ncase "$*" in *-E*) c++ "$@" -H 2>$0.log && ! grep -q ATen/ATen.h $0.log;;\n'
        '*) exec c++ "$@";; esac\n'
    )
    compiler.chmod(0o755)
    monkeypatch.setenv("NVCC_CCBIN", str(compiler))
    wrong = edited(FEATURES, tmp_path, "if (i < n) out", "if (i <= n)\n        out")
    (fault,) = report("check", "relu", "-i", wrong, *SMALL)[1]["results"][0]["faults"]
    assert (fault["kind"], fault["tensor"], fault["source"]) == (
        "out-of-bounds",
        "x",
        "features.py:26",
    )


@pytest.mark.parametrize(
    ("head", "body", "is_the_hosts"),
    [
        ("__global__ void k(int* x)", "*x = 1;", False),
        ("template <int N> __device__ int f()", "return N;", False),
        ("__host__ __device__ int f()", "return 1;", True),
        ("constexpr __device__ int f()", "return 1;", True),
        ("__global__ void k()", "\n#define THREADS 64\n", True),
        ("void launch()", "k<<<1, 1>>>();", True),
    ],
)
def test_which_edits_leave_the_host_code_as_it_was(head, body, is_the_hosts):
    assert (body in without_kernel_bodies(f"{head} {{ {body} }}\n")) == is_the_hosts
