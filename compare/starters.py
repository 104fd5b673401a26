"""`abreast new`: a file with the wrapper done and the kernel left to write."""

import textwrap
from pathlib import Path

from ..reference.operation import Operation
from .errors import BadInput

_TRITON = '''"""{signature}: {formula}

Check it with: abreast check {name} -i {file}
"""

import torch
import triton
import triton.language as tl


@triton.jit
def {name}_kernel({kernel_parameters}, BLOCK: tl.constexpr):
{steps}
    pass


def {signature}:
    raise NotImplementedError("write {name}_kernel, then delete this line")
    out = {allocation}
    if out.numel():
        {name}_kernel[({grid},)]({arguments}, BLOCK={block})
    return out
'''

_CUDA_WRAPPER = '''"""{signature}: {formula}

Check it with: abreast check {name} -i {file}
"""

from pathlib import Path

import torch

import abreast

DTYPES = ["float32"]

kernel = abreast.cuda_kernel(Path(__file__).with_suffix(".cu"), "{name}_kernel")


def {signature}:
    raise NotImplementedError("write {name}_kernel in the .cu file, then delete this line")
    out = {allocation}
    if out.numel():
        kernel[{grid}, 256]({arguments})
    return out
'''

_CUDA_KERNEL = """__global__ void {name}_kernel({kernel_parameters}) {{
{steps}
}}
"""

# How to begin, by back end and by whether the operation works on rows.
_OPENINGS = {
    ("triton", False): [
        "Find this program's offsets from tl.program_id(0), BLOCK and tl.arange(0, BLOCK).",
        "Mask the offsets that are n or more, load with that mask, and widen to tl.float32.",
    ],
    ("triton", True): [
        "This program's row is tl.program_id(0), and starts row * stride elements into x.",
        "A row may be wider than BLOCK, so walk it in a loop. Mask the columns that are width or "
        "more, and widen what you load to tl.float32.",
    ],
    ("cuda", False): [
        "This thread's element is blockIdx.x * blockDim.x + threadIdx.x, as a long long.",
        "Do nothing if that is n or more.",
    ],
    ("cuda", True): [
        "This block's row is blockIdx.x, and starts row * stride elements into x.",
        "Thread t takes columns t, t + blockDim.x, and so on. To combine the threads' values, use "
        "__shfl_xor_sync within each warp, then shared memory and __syncthreads() between warps.",
    ],
}


def write_starter(op: Operation, backend: str, path: Path | None) -> list[Path]:
    path = path or Path(f"{op.name}_{backend}.py")
    if path.suffix != ".py":
        raise BadInput(f"a starter is a Python file, so {path} must end in .py")
    files = _files(op, backend, path)
    written: list[Path] = []
    try:
        for target, text in files.items():
            with target.open("x") as file:
                written.append(target)
                file.write(text)
    except OSError as error:
        for target in written:
            target.unlink()
        problem = "it exists" if isinstance(error, FileExistsError) else error.strerror
        raise BadInput(f"cannot write {error.filename}: {problem}; name another with -o") from None
    return written


def _files(op: Operation, backend: str, path: Path) -> dict[Path, str]:
    sizes = {"width": "x.shape[1]", "stride": "x.stride(0)"} if op.on_rows else {"n": "x.numel()"}
    shape, dtype = ("x.shape[0]", "torch.float32") if op.reduces else ("x.shape", "x.dtype")
    fields = {
        "name": op.name,
        "signature": op.signature,
        "formula": op.formula,
        "file": path.name,
        "allocation": f"torch.empty({shape}, dtype={dtype}, device=x.device)",
        "arguments": ", ".join([*op.tensors, "out", *op.scalars, *sizes.values()]),
        "grid": "x.shape[0]" if op.on_rows else "(x.numel() + 255) // 256",
        "block": 1024 if op.on_rows else 256,
        "steps": _comments(
            [*_OPENINGS[backend, op.on_rows], *op.steps], "#" if backend == "triton" else "//"
        ),
    }
    if backend == "triton":
        parameters = [*(f"{name}_ptr" for name in (*op.tensors, "out")), *op.scalars, *sizes]
        return {path: _TRITON.format(kernel_parameters=", ".join(parameters), **fields)}
    parameters = [
        *(f"const float* {name}" for name in op.tensors),
        "float* out",
        *(f"float {name}" for name in op.scalars),
        *(f"long long {name}" for name in sizes),
    ]
    kernel = _CUDA_KERNEL.format(kernel_parameters=", ".join(parameters), **fields)
    return {path: _CUDA_WRAPPER.format(**fields), path.with_suffix(".cu"): kernel}


def _comments(steps: list[str], marker: str) -> str:
    return "\n".join(
        textwrap.fill(
            step,
            96,
            initial_indent=f"    {marker} {number}. ",
            subsequent_indent=f"    {marker}    ",
        )
        for number, step in enumerate(steps, 1)
    )
