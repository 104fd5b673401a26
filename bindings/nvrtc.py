"""CUDA C++ to PTX and machine code, with no GPU and no nvcc."""

import base64
import contextlib
import json
import re
from dataclasses import dataclass
from functools import cache, cached_property
from pathlib import Path
from typing import Any

import torch

from .. import simulator
from .architectures import Architecture
from .errors import CompileError, Unavailable
from .files import cache_dir, fingerprint, write_atomically

# Without -default-device, NVRTC takes a generic lambda for host code.
_OPTIONS = ("-std=c++17", "-lineinfo", "-default-device")
_LOCAL_INCLUDE = re.compile(r'^\s*#\s*include\s*"([^"]+)"', re.MULTILINE)


@dataclass(frozen=True)
class Source:
    text: str
    path: Path  # names the source in messages; its includes are found beside it

    @classmethod
    def read(cls, path: Path) -> "Source":
        return cls(path.read_text("utf-8-sig", errors="replace"), path.absolute())

    @cached_property
    def with_includes(self) -> list[str]:
        """This text and that of every file that it includes in quotes, however indirectly."""
        found, queue = {self.path: self.text}, [self]
        for source in queue:
            for name in _LOCAL_INCLUDE.findall(source.text):
                for folder in (source.path.parent, self.path.parent):
                    path = (folder / name).resolve()
                    if path.is_file() and path not in found:
                        queue.append(Source.read(path))
                        found[path] = queue[-1].text
        return list(found.values())


@dataclass(frozen=True)
class Compiled:
    symbol: str  # the kernel's mangled name
    ptx: str
    cubin: bytes

    @cached_property
    def kernel(self) -> simulator.Kernel:
        return simulator.parse(self.ptx)[self.symbol]


@cache
def compile_kernel(source: Source, name: str, arch: Architecture) -> Compiled:
    """One kernel, such as `add_plain<float>`. Templates that it does not use cost nothing."""
    settings = [str(version()), *_OPTIONS, arch.name, name, str(source.path)]
    key = fingerprint([*settings, *source.with_includes])
    entry = cache_dir() / "nvrtc" / f"{key}.json"
    with contextlib.suppress(OSError, ValueError, KeyError):
        stored = json.loads(entry.read_bytes())
        return Compiled(stored["symbol"], stored["ptx"], base64.b64decode(stored["cubin"]))
    compiled = _compile(source, name, arch)
    with contextlib.suppress(OSError):  # a cache that cannot be written only costs time
        entry.parent.mkdir(parents=True, exist_ok=True)
        stored = vars(compiled) | {"cubin": base64.b64encode(compiled.cubin).decode()}
        write_atomically(entry, json.dumps(stored).encode())
    return compiled


def _missing(what: str) -> Unavailable:
    major = (torch.version.cuda or "13").partition(".")[0]
    return Unavailable(f"{what} not found", f'pip install "cuda-toolkit[nvrtc,cudart]=={major}.*"')


@cache
def version() -> tuple[int, int]:
    try:
        major, minor = _call("nvrtcVersion")
    except (ImportError, RuntimeError, OSError) as error:
        raise _missing("NVRTC was") from error
    return major, minor


@cache
def include_dirs() -> list[str]:
    from cuda.pathfinder import find_nvidia_header_directory

    runtime, *optional = map(find_nvidia_header_directory, ("cudart", "cccl"))
    if runtime is None:
        raise _missing("cuda_fp16.h was")
    return [runtime, *filter(None, optional)]


def _call(function: str, *arguments: object) -> list[Any]:
    from cuda.bindings import nvrtc

    status, *results = getattr(nvrtc, function)(*arguments)
    if status != nvrtc.nvrtcResult.NVRTC_SUCCESS:
        raise CompileError(f"{function} failed with {status.name}")
    return results


def _fetch(what: str, program: object) -> bytes:
    (size,) = _call(f"nvrtcGet{what}Size", program)
    content = bytearray(size)
    _call(f"nvrtcGet{what}", program, content)
    return bytes(content)


def _compile(source: Source, name: str, arch: Architecture) -> Compiled:
    includes = [f"-I{folder}" for folder in (source.path.parent, *include_dirs())]
    options = [word.encode() for word in (f"-arch={arch.name}", *_OPTIONS, *includes)]
    (program,) = _call("nvrtcCreateProgram", source.text.encode(), bytes(source.path), 0, [], [])
    try:
        _call("nvrtcAddNameExpression", program, name.encode())
        try:
            _call("nvrtcCompileProgram", program, len(options), options)
        except CompileError as error:
            log = _fetch("ProgramLog", program).rstrip(b"\0").decode(errors="replace").strip()
            raise CompileError(log or str(error)) from None
        (symbol,) = _call("nvrtcGetLoweredName", program, name.encode())
        ptx = _fetch("PTX", program).rstrip(b"\0").decode(errors="replace")
        return Compiled(symbol.decode(), ptx, _fetch("CUBIN", program))
    finally:
        _call("nvrtcDestroyProgram", program)
