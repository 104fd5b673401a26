"""CUDA programs with main(), against the stand-in for the runtime."""

import os
import subprocess
from collections import Counter
from dataclasses import replace
from pathlib import Path

import pytest
from cuda.pathfinder import find_nvidia_header_directory, load_nvidia_dynamic_lib
from helpers import write

from abreast.bindings import cudart
from abreast.bindings.compiler import nvcc, toolkit
from abreast.bindings.emulation.simulation import Simulation
from abreast.bindings.errors import Unavailable
from abreast.compare.check import program
from abreast.compare.core.findings import Fault, Verdict

PROGRAMS = Path(__file__).with_name("programs")
MISTAKES = PROGRAMS / "mistakes.cu"
TEXTURES = PROGRAMS / "textures.cu"
EXAMPLE = Path(__file__).parents[3] / "examples/programs/histogram.cu"


@pytest.fixture(scope="module", autouse=True)
def _needs_nvcc():
    try:
        toolkit.find_nvcc()
    except Unavailable as missing:
        pytest.skip(str(missing))


@pytest.fixture
def run(report):
    def call(path, *arguments, options=()):
        code, document = report("run", path, *options, after=["--", *arguments])
        return code, document["results"][0]

    return call


def line_of(mistake, path=MISTAKES):
    lines = path.read_text().splitlines()
    numbers = [number for number, text in enumerate(lines, 1) if f'"{mistake}"' in text]
    return f"{path.name}:{numbers[0]}"


def test_its_output_comes_before_the_verdict_and_its_exit_code_is_passed_on(cli):
    code, out, _ = cli("run", MISTAKES, "--", "none")
    assert (code, out.splitlines()[:2]) == (0, ["started", "4 cudaSuccess"])
    assert "exited with code 0" in " ".join(out.split())
    assert "warning" not in out
    assert cli("run", MISTAKES, "--", "exit")[0] == 42


@pytest.mark.parametrize(
    ("mistake", "kind", "words", "goes_on"),
    [
        ("overrun", "out-of-bounds", "loads x[8], but x spans 0-7", False),
        ("struct", "out-of-bounds", "stores d_x[8], but d_x spans 0-7", False),
        ("host pointer", "out-of-bounds", "x is a host pointer", False),
        (
            "stale",
            "out-of-bounds",
            "x is d_x (32 bytes from mistakes.cu:27), which was freed",
            False,
        ),
        ("unwritten", "uninitialized-read", "reads x[0], which nothing has written", True),
        ("unwritten double", "uninitialized-read", "reads x[0]", True),
        ("long copy", "out-of-bounds", "cudaMemcpy writes bytes 4 to 35 of d_x (32 bytes", True),
        ("long memset", "out-of-bounds", "cudaMemset writes bytes 0 to 32 of d_x", True),
        ("direction", "invalid-call", "Its direction is cudaMemcpyDeviceToHost", True),
        ("no peer", "invalid-call", "names device 1, but there is only device 0", True),
        ("long peer copy", "out-of-bounds", "reads bytes 4 to 35 of d_x", True),
        ("double free", "invalid-call", "double free: d_x", True),
        ("free of host", "invalid-call", "which the runtime never allocated", True),
        ("dereference", "invalid-call", "host code touches d_x", False),
        ("large block", "launch-limit", "the block (2048, 1, 1)", True),
        ("no opt-in", "launch-limit", "cudaFuncSetAttribute", True),
        ("plain call", "invalid-call", "a kernel is called like a function", True),
        ("no wait", "race", "host code touches shared", True),
    ],
)
def test_a_mistake_is_named_with_its_line(mistake, kind, words, goes_on, run):
    code, result = run(MISTAKES, mistake)
    (fault,) = result["faults"]
    assert (code, fault["kind"], fault["source"]) == (1, kind, line_of(mistake))
    assert words in fault["message"]
    assert result["exit_code"] == (0 if goes_on else None)
    assert result["output"].startswith("started\n")
    assert ("cudaErrorInvalidConfiguration" in result["output"]) == (kind == "launch-limit")


@pytest.mark.parametrize(
    ("mistake", "warning"),
    [
        ("leak", "leak: nothing frees d_y (32 bytes from mistakes.cu:28)"),
        ("copies junk", "reads byte 0 of d_y"),
        ("multiplies junk", "multiplies elements of B that nothing has written"),
    ],
)
def test_what_does_no_harm_is_a_warning(mistake, warning, run):
    code, result = run(MISTAKES, mistake)
    assert (code, [warning in each for each in result["warnings"]]) == (0, [True])


@pytest.mark.parametrize(
    ("mistake", "signal", "expected"), [("null", "SIGSEGV", 139), ("assertion", "SIGABRT", 134)]
)
def test_a_crash_has_its_line_and_a_shells_code(mistake, signal, expected, run):
    code, result = run(MISTAKES, mistake)
    assert code == expected
    assert result["reason"] == f"its host code crashed with {signal} at {line_of(mistake)}"


@pytest.mark.parametrize(
    ("ending", "expected", "reason"),
    [
        ("hangs", 1, ""),
        ("dies", 1, "crashed with SIGKILL"),
        ("interrupts", 130, "it was interrupted"),
        ("is huge", 1, "twice launches 1,073,741,824 threads"),
    ],
)
def test_a_program_that_never_ends_keeps_its_output_and_faults(ending, expected, reason, run):
    run(MISTAKES, "none")  # so that nothing is left to be compiled
    options = ["--timeout", "2"] if ending == "hangs" else []
    code, result = run(MISTAKES, "long memset", ending, os.getpid(), options=options)
    kinds = [fault["kind"] for fault in result["faults"]]
    assert kinds == ["out-of-bounds", *(["timeout"] if ending == "hangs" else [])]
    assert (code, result["output"], result["exit_code"]) == (expected, "started\n", None)
    assert reason in (result["reason"] or "")


def test_a_slow_launch_keeps_its_faults_and_says_how_long_it_needs(sim):
    standings = []

    def stop_at_a_fault(standing):
        standings.append(standing)
        if standing.underway and standing.underway.findings.faults:
            raise KeyboardInterrupt

    library = cudart.build_program([MISTAKES], sim.arch)
    with Simulation(sim.arch).active(), pytest.raises(KeyboardInterrupt):
        cudart.run_program(library, ["mistakes", "none", "crawls"], stop_at_a_fault)
    standing = next(x for x in standings if x.underway and x.underway.findings.faults)
    assert 0 < standing.underway.share < 1
    a_quarter = replace(standing.underway, share=0.25, seconds=60)
    so_far = program._so_far(replace(standing, underway=a_quarter))
    ran = program._cut_short(Verdict([Fault("timeout", "")]), so_far, timeout=60)
    assert ([fault.kind for fault in ran.faults], ran.stopped) == (["race"], "unavailable")
    assert "in launch 2, twice, 25% done with 180 s to go" in ran.reason
    assert "a longer --timeout (300 should reach the end of this launch)" in ran.reason


@pytest.mark.parametrize(
    ("loop", "printed", "launches"),
    [
        ("benchmark", "32", {"twice": 4, "copy": 5}),
        ("repeats", "2 2 4 6 8 4", {"twice": 1, "copy": 4, "grow": 4}),
    ],
)
def test_only_launches_that_change_nothing_are_skipped(loop, printed, launches, sim, capfd):
    launched = []
    simulation = Simulation(sim.arch, sample=lambda launch: launched.append(launch.name))
    with simulation.active():
        cudart.run_program(cudart.build_program([MISTAKES], sim.arch), ["mistakes", loop])
    assert capfd.readouterr().out.splitlines()[-1] == f"{printed} cudaSuccess"
    assert Counter(launched) == launches


def test_map_traces_each_distinct_launch_once(report):
    code, document = report("map", MISTAKES, after=["--", "benchmark"])
    kernels = [launch["kernel"] for launch in document["maps"][0]["launches"]]
    assert (code, kernels) == (0, ["twice", "copy", "twice", "copy"])


def test_a_file_without_main_is_refused_before_it_is_built(cli):
    code, _, err = cli("run", EXAMPLE.parents[1] / "access_patterns.cu")
    assert (code, "has no main()" in err) == (2, True)


@pytest.mark.slow
def test_each_family_of_calls_gives_the_right_values(run, tmp_path):
    (typed := tmp_path / "typed").write_text("41\n")
    with typed.open() as file, os.fdopen(os.dup(0)) as earlier:
        os.dup2(file.fileno(), 0)
        try:
            code, result = run(PROGRAMS / "runtime.cu", "-answer")
        finally:
            os.dup2(earlier.fileno(), 0)
    assert result["output"] == "invalid device ordinal\nfrom the device\n-answer 42\n"
    assert (code, result["faults"]) == (0, [])
    assert ["event times are not real" in each for each in result["warnings"]] == [True]


@pytest.mark.slow
def test_the_example_hides_a_race_from_its_own_check(run):
    code, result = run(EXAMPLE, "300")
    assert (code, result["output"].endswith("right\n")) == (0, True)
    code, result = run(EXAMPLE, "300", options=["-D", "FORGET_BARRIER"])
    assert (code, result["exit_code"], result["faults"][0]["kind"]) == (1, 0, "race")


@pytest.mark.gpu
@pytest.mark.parametrize(
    ("path", "arguments"),
    [(EXAMPLE, ["5000"]), (PROGRAMS / "runtime.cu", []), (MISTAKES, ["benchmark"]), (TEXTURES, [])],
    ids=["histogram", "runtime", "benchmark", "textures"],
)
def test_the_card_prints_the_same(path, arguments, run, gpu, tmp_path):
    if path.stem == "runtime" and gpu.arch.capability != 90:
        pytest.skip("it expects the properties of sm_90")
    root, program = toolkit.find_nvcc().root, tmp_path / "program"
    cublas = Path(load_nvidia_dynamic_lib("cublas").abs_path)
    options = [f"-arch={gpu.arch.target}", f"-L{root / 'lib'}", f"-L{cublas.parent}"]
    options += nvcc.for_host(f"-idirafter{find_nvidia_header_directory('cublas')}")
    libraries = [f"-l:{cublas.name}", f"-l:{cublas.name.replace('cublas', 'cublasLt')}"]
    options += ["-Xlinker", ",".join([f"-rpath={cublas.parent}", *libraries])]
    subprocess.run([root / "bin" / "nvcc", path, *options, "-o", program], check=True)
    real = subprocess.run([program, *arguments], capture_output=True, text=True, input="")
    code, result = run(path, *arguments, options=["--arch", gpu.arch.name])
    assert (code, result["output"]) == (real.returncode, real.stdout)


@pytest.mark.slow
def test_several_files_are_linked_and_an_edit_of_a_header_is_seen(run, tmp_path):
    (folder := tmp_path / "my prögram").mkdir()
    (headers := folder / "my héaders").mkdir()
    main, other, header = folder / "main.cpp", folder / "é.cu", headers / "offset.h"
    main.write_text("#include <offset.h>\nint value();\nint main() { return value() + OFFSET; }")
    text = """__managed__ int x;
    __global__ void k() { x = max(PAIR); }
    int value() { k<<<1, 1>>>(); cudaDeviceSynchronize(); return x; }"""
    other.write_bytes(text.replace("\n", "\r\n").encode("utf-8-sig"))
    options = ["-I", headers, "-D", "PAIR=3,20"]
    for offset in 1, 2:
        header.write_text(f"#define OFFSET {offset}\n")
        assert run(main, options=[other, *options])[0] == 20 + offset
    assert "nothing defines value()" in run(main, options=options)[1]["reason"]


@pytest.mark.slow
def test_an_unsupported_call_is_named_before_the_run(run, tmp_path):
    (path := tmp_path / "shared.cu").write_text(
        """#include <cstdio>
        void never_called() { cudaIpcCloseMemHandle(nullptr); }
        int main() { puts("started"); return cudaFreeMipmappedArray(nullptr); }"""
    )
    code, result = run(path)
    assert (code, result["output"]) == (3, "")
    assert result["reason"] == "it calls cudaFreeMipmappedArray, which the simulator does not have"


@pytest.mark.slow
def test_openmps_threads_each_launch(run, tmp_path):
    (path := tmp_path / "threads.cu").write_text(
        """#include <omp.h>
        __global__ void add(int* total, int value) { atomicAdd(total, value); }
        int main() {
            int *total, found;
            cudaMalloc(&total, 4), cudaMemset(total, 0, 4);
            #pragma omp parallel num_threads(3)
            add<<<1, 1>>>(total, 10 + omp_get_thread_num());
            cudaMemcpy(&found, total, 4, cudaMemcpyDeviceToHost);
            return found;
        }"""
    )
    assert run(path)[0] == 33


@pytest.mark.slow
def test_kernels_launch_kernels_in_a_program_for_cuda_12(run):
    code, result = run(PROGRAMS / "nested.cu")
    assert (code, result["output"]) == (0, "1321\n")
    *versions, races = result["warnings"]
    assert "races between a kernel and those that it launches" in races
    is_dropped = not toolkit.find_nvcc().version.startswith("12")
    assert ["CUDA 13 has dropped" in each for each in versions] == [True] * is_dropped
    (fault,) = run(PROGRAMS / "nested.cu", "too many threads")[1]["faults"]
    assert fault["kind"] == "launch-limit"
    assert "descend launches descend: the block (2048, 1, 1)" in fault["message"]


@pytest.mark.slow
def test_cublas_xt_multiplies_host_memory(run, tmp_path):
    source = r"""
        #include <cublasXt.h>
        #include <cstdio>
        int main() {
            float a[] = {1, 2, 3, 4, 5, 6}, b[] = {1, 0, 2}, c[] = {10, 20}, two = 2, one = 1;
            cublasXtHandle_t handle;
            cublasXtCreate(&handle);
            cublasXtSgemm(handle, CUBLAS_OP_T, CUBLAS_OP_N, 2, 1, 3, &two, a, 3, b, 3, &one, c, 2);
            printf("%g %g", c[0], c[1]);
            return cublasXtDestroy(handle);
        }
        """
    code, result = run(write(tmp_path / "anywhere.cu", source))
    assert (code, result["output"]) == (0, "24 52")


@pytest.mark.slow
def test_kernels_may_allocate(run):
    code, result = run(PROGRAMS / "linked_list.cu")
    assert (code, result["output"], result["faults"]) == (0, "too large\n10660\n", [])
    assert any("malloc or new was not checked" in each for each in result["warnings"])


@pytest.mark.slow
def test_graphs_curand_and_cufft_give_the_right_values(run):
    code, result = run(PROGRAMS / "graphs.cu")
    assert (code, result["warnings"]) == (0, [])
    assert result["output"].splitlines() == [
        *("5 nodes", "7505", "10505", "7505", "cudaErrorGraphExecUpdateFailure"),
        "0.1455 0.8202 1000",
        *("6 8 -4 -4 10 12 -4 -4", "16 20 0 -8 -4 -4 -8 0"),
        *("10 0 -2 2 -2 0 34 0 -2 2 -2 0", "32 40 48 56 -24 -24 -24 -24"),
    ]


@pytest.mark.slow
def test_textures_follow_the_programming_guide(run):
    """Each texel holds its own index, and the values were worked out by the guide's formulas."""
    code, result = run(TEXTURES)
    assert (code, result["warnings"]) == (0, [])
    assert result["output"].splitlines() == [
        *("wrap 6 4 5 7 5", "clamp 4 4 5 7 7", "mirror 5 4 5 7 6", "border -1 4 5 7 -1"),
        *("wrap 6 4 4.75 6.25 5", "clamp 4 4 4.75 7 7", "mirror 5 4 4.75 7 6"),
        *("border -1 4 4.75 5 -1", "unnormalized 4 4 5 7 7", "others 3.5 14.5 33 13 0"),
        *("linear -2 0.772549 -5 0 3", "surface 105 0 3", "copied 105 15"),
    ]


@pytest.mark.slow
@pytest.mark.parametrize(
    ("mistake", "kind", "words"),
    [
        ("destroyed", "out-of-bounds", "That is in a texture object"),
        ("empty", "uninitialized-read", "reads resource.res.array.array[6]"),
        ("integers", "invalid-call", "cannot filter what is read as integers"),
        ("outside", "out-of-bounds", "stores outside a surface"),
        ("wide copy", "out-of-bounds", "reaches byte 19 of row 3"),
    ],
)
def test_a_mistake_with_a_texture_is_named_with_its_line(mistake, kind, words, run):
    (fault,) = run(TEXTURES, mistake)[1]["faults"]
    assert (fault["kind"], fault["source"]) == (kind, line_of(mistake, TEXTURES))
    assert words in fault["message"]


def test_without_nvcc_one_line_says_how_to_get_it(sim, monkeypatch, tmp_path):
    monkeypatch.setenv("CUDA_HOME", str(tmp_path))
    with pytest.raises(Unavailable, match=r"^nvcc was not found\. Fix: [^\n]*install[^\n]*$"):
        cudart.build_program([MISTAKES], sim.arch)
