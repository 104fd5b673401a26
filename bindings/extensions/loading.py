"""Loads host C++ for where its kernels are to run."""

import ctypes
import inspect
import logging
import re
import shlex
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from types import ModuleType
from typing import Any
from unittest.mock import patch

import torch

from .. import cudart
from ..architectures import Architecture
from ..compiler import nvcc, torch_build
from ..compiler.source import Preprocessing, Source
from ..emulation import pointers
from ..errors import Unavailable
from . import disguise, on_gpu, simulated
from .recipe import Recipe

_FOR_SOLVE = Path(__file__).with_name("leetgpu")
_SOLVE_SYMBOL = re.compile(rb"\0(solve|_Z5solve\w+)\0")
_REGISTERS_NAMES = re.compile(r"TORCH_LIBRARY|\b(class|enum)_\s*<")

_has_registered: dict[str, bool] = {}  # for each such extension, whether it was the simulator's


@dataclass(frozen=True)
class Builder:
    arch: Architecture
    is_simulated: bool
    preprocessing: Preprocessing

    @contextmanager
    def taking_over_torch(self, folder: Path) -> Iterator[None]:
        """Serves `load` and `load_inline`. A source that is not found is looked for in `folder`."""
        logging.getLogger("torch.utils.cpp_extension").setLevel(logging.ERROR)  # of a missing GPU
        from torch.utils import cpp_extension

        def stand_in(real: Callable[..., Any], /, *args: object, **kwargs: object) -> Any:
            arguments = inspect.signature(real).bind(*args, **kwargs).arguments
            for name in arguments.keys() & {"sources", "extra_include_paths"}:
                listed = [paths] if isinstance(paths := arguments[name] or (), str) else paths
                arguments[name] = [str(x if Path(x).exists() else folder / x) for x in listed]
            return self._load(arguments)

        def instead_of(name: str) -> Any:
            current = getattr(cpp_extension, name)
            real = current.args[0] if isinstance(current, partial) else current
            return patch.object(cpp_extension, name, partial(stand_in, real))

        with instead_of("load"), instead_of("load_inline"):
            yield

    def extension(self, path: Path) -> ModuleType:
        """Loads a file that has its own PYBIND11_MODULE."""
        named = re.search(r"PYBIND11_MODULE\s*\(\s*(\w+)", Source.read(path).text)
        name = named[1] if named and named[1] != "TORCH_EXTENSION_NAME" else "extension"
        module: ModuleType = self._load({"name": name, "sources": [str(path)]})
        return module

    def _load(self, arguments: dict[str, Any]) -> Any:
        options = self.preprocessing.options
        added = {"extra_cflags": options, "extra_cuda_cflags": [*map(nvcc.escaped, options)]}
        for name, flags in added.items():
            arguments[name] = [*(arguments.get(name) or ()), *map(shlex.quote, flags)]
        name, is_module = arguments["name"], arguments.get("is_python_module", True)
        recipe = Recipe.of(arguments, self.arch)
        registers = any(_REGISTERS_NAMES.search(each.source.with_headers) for each in recipe.units)
        if registers and _has_registered.setdefault(name, self.is_simulated) != self.is_simulated:
            raise _already_registered(name, wants_simulator=self.is_simulated)
        if self.is_simulated:
            return simulated.load(recipe, name, is_module)
        return torch_build.load_library(on_gpu.built(arguments, self.arch), name, is_module)

    def solve(self, path: Path, types: tuple[Any, ...]) -> Callable[..., None]:
        """Loads the C function `solve`, which is passed the address of each tensor."""
        options = [*self.preprocessing.options, f"-I{_FOR_SOLVE}"]
        if self.is_simulated:
            library = cudart.build_library([path], self.arch, options)
        else:
            library = on_gpu.built_without_torch(path, self.arch, options)
        if not (symbol := _SOLVE_SYMBOL.search(library.read_bytes())):
            raise LookupError("its solve must be neither static nor in a namespace")
        function = ctypes.CDLL(str(library))[symbol[1].decode()]
        function.argtypes, function.restype = list(types), None
        return partial(_solve_in_simulator if self.is_simulated else _solve_on_gpu, function)


def has_operators_for_the_gpu() -> bool:
    """Whether this process can no longer load some extension's build for the simulator."""
    return not all(_has_registered.values())


def _already_registered(name: str, wants_simulator: bool) -> Unavailable:
    """Loading a second build would end the process."""
    holder, wanted = ("GPU", "sim") if wants_simulator else ("simulator", "cuda")
    return Unavailable(
        f"{name} registers operators or classes, which torch allows once in a process, and its "
        f"build for the {holder} has done so",
        f"run it again, in a new process, with --device {wanted}",
    )


def _addresses(values: tuple[object, ...]) -> list[object]:
    return [each.data_ptr() if isinstance(each, torch.Tensor) else each for each in values]


def _solve_in_simulator(function: Callable[..., None], *values: object) -> None:
    for tensor in filter(torch.is_tensor, values):
        pointers.remember(tensor)
    with cudart.calling(disguise.reach):
        function(*_addresses(values))


def _solve_on_gpu(function: Callable[..., None], *values: object) -> None:
    """It takes no stream, so it is given the whole GPU."""
    torch.cuda.synchronize()
    function(*_addresses(values))
    torch.cuda.synchronize()
