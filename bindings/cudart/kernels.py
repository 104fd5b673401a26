"""The kernels that compiled C++ registers with the runtime."""

import ctypes
import re
import struct
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

import numpy as np
import torch

from ... import simulator
from ..architectures import Architecture
from ..compiler import artifacts, cuda_source, nvcc
from ..compiler.nvrtc import Compiled
from ..compiler.signature import declaration
from ..compiler.source import Source
from ..errors import Unavailable
from ..launch.config import SHARED_WITHOUT_OPT_IN, Requirements
from ..launch.describe import requirements_of
from .kernel_heap import with_allocator

_HEADER = struct.Struct("<6xHQ")  # of a fat binary: its own size, and that of its entries
_ENTRY = struct.Struct("<H2xIQ")  # its kind, the size of its header, and that of its content
_PTX = 1
_ADDRESS = re.compile(r"(mov\.[ub]64\s+%\w+,\s*)([\w$]+)")
_LONE_BARRIER = re.compile(r"^\n(bar(?:rier)?\.sync.*)\n$", re.MULTILINE)

# Cooperative groups count a grid's arrivals here. They find it in %envreg1 and %envreg2.
GRID_BARRIER = torch.from_numpy(np.zeros(2, np.int32))

# C++ that was written as a Python string. Its PTX cites that file, where no parser would find it.
EMBEDDED: list[Source] = []


def _restored(ptx: str) -> str:
    """A fat binary has no indentation and no comments, and the simulator's parser reads both.

    The first tells a kernel's own variables apart. The comments round hand-written assembly, which
    tell its barriers from __syncthreads, leave an empty line each.
    """
    marked = _LONE_BARRIER.sub(r"// begin inline asm\n\1\n// end inline asm", ptx)
    lines, depth = [], 0
    for line in marked.split("\n"):
        after = depth + line.count("{") - line.count("}")
        lines.append(f"\t{line}" if depth and after and line[:1] not in "$" else line)
        depth = after
    return "\n".join(lines)


class FatBinary:
    """The device code of one source file."""

    def __init__(self, wrapper: int) -> None:
        start = ctypes.c_uint64.from_address(wrapper + 8).value
        skip, size = _HEADER.unpack(ctypes.string_at(start, _HEADER.size))
        entries, self.ptx = ctypes.string_at(start + skip, size), ""
        while entries and not self.ptx:
            kind, skip, size = _ENTRY.unpack_from(entries)
            if kind == _PTX:
                self.ptx = _restored(entries[skip:][:size].rstrip(b"\0").decode(errors="replace"))
            entries = entries[skip + size :]
        # To a kernel that launches it, a kernel's address is its place here, counted from 1.
        self.symbols = list(dict.fromkeys(re.findall(r"\.entry\s+([\w$]+)", self.ptx)))
        numbers = {name: str(number) for number, name in enumerate(self.symbols, 1)}
        self.ptx = _ADDRESS.sub(lambda found: found[1] + numbers.get(found[2], found[2]), self.ptx)

    @cached_property
    def module(self) -> simulator.Module:
        if ".target" not in self.ptx:
            raise Unavailable("its kernels were not compiled to plain PTX")
        high, low = divmod(GRID_BARRIER.data_ptr(), 2**32)
        ptx = re.sub(r"%envreg([12])\b", lambda found: str((high, low)[found[1] == "2"]), self.ptx)
        return simulator.Module(with_allocator(ptx))


@dataclass(eq=False)
class Kernel:
    binary: FatBinary
    symbol: str
    allowed_shared_bytes: int | None = None  # dynamic, as set by cudaFuncSetAttribute
    allows_large_clusters: bool = False

    @property
    def name(self) -> str:
        return declaration(self.symbol)[0]

    @cached_property
    def code(self) -> simulator.Kernel:
        return self.binary.module.kernel(self.symbol)

    @cached_property
    def compiled(self) -> Compiled:
        return Compiled(self.symbol, self.binary.ptx, nvcc.assemble(self.binary.ptx, self.symbol))

    @cached_property
    def source(self) -> Source:
        """The file that defines it."""
        path = Path(
            next((each.stack[-1].file for each in self.code.instructions if each.stack), "")
        )
        for each in reversed(EMBEDDED):
            if f' "{path}"\n' in each.text and cuda_source.defines(each, self.name):
                return each
        return Source.read(path) if path.is_file() else Source("", path, ())

    @cached_property
    def parameters(self) -> dict[str, str]:
        """The C++ type of each, by its name. A type that is not known is empty."""
        count = len(self.code.parameters)
        names = cuda_source.parameter_names(self.source, self.name, count)
        types = declaration(self.symbol)[1]
        if types is None:  # it is extern "C"
            written = cuda_source.parameters_of(self.source, self.name, count)
            types = [each.type + "*" * each.is_pointer for each in written]
        return dict(zip(names, types if len(types) == count else [""] * count, strict=True))

    def uses(self, variable: str) -> bool:
        return any(each.name == variable for each in self.code.used_variables)

    @property
    def most_dynamic_shared_bytes(self) -> int:
        if self.allowed_shared_bytes is None:
            return max(SHARED_WITHOUT_OPT_IN - self.code.static_shared_bytes, 0)
        return self.allowed_shared_bytes

    def requirements(self, arch: Architecture) -> Requirements:
        return requirements_of(self.compiled, self.code, arch)

    def artifacts(self) -> artifacts.Artifacts:
        return artifacts.of_cuda(self.source, self.name, self.compiled)
