"""Builds the torch extension on first use, keeps it, and imports it."""

import os
import shutil
import subprocess
import sys
import sysconfig
import tempfile
import time
from functools import cache
from importlib import import_module
from importlib.machinery import ExtensionFileLoader, ModuleSpec
from importlib.util import module_from_spec
from pathlib import Path
from types import ModuleType

import torch
from filelock import FileLock

from ..reference import OPERATIONS
from . import gpu
from .architectures import DEFAULT_ARCHITECTURE, Architecture, parse_architecture
from .errors import Unavailable
from .files import BINDINGS_DIR, CUDA_DIR, cache_dir, fingerprint, write_atomically
from .toolkit import find_toolkit

_SOURCES = [BINDINGS_DIR / "extension.cpp", BINDINGS_DIR / "kernel_table.cu"]

# Run in a process of its own, because torch settles on a toolkit as it is imported.
_BUILD_SCRIPT = """
import sys
from torch.utils.cpp_extension import load

name, folder, includes, *sources = sys.argv[1:]
load(name, sources, build_directory=folder, extra_include_paths=[folder, includes],
     extra_cflags=["-O1"], extra_cuda_cflags=["-lineinfo"], extra_ldflags=["-L."])
"""


def kernel_names() -> list[str]:
    modules = (import_module(f".ops.{name}", __package__) for name in OPERATIONS)
    return [kernel for module in modules for kernel in module.KERNELS]


def file_name(arch: Architecture) -> str:
    """Changes with the sources, torch and Python, so an outdated build is never found."""
    files = [*sorted(CUDA_DIR.glob("*.cu*")), *_SOURCES, BINDINGS_DIR / "kernel_table.h"]
    versions = [torch.__version__, str(torch.version.cuda), sysconfig.get_config_var("SOABI")]
    key = fingerprint([*versions, _BUILD_SCRIPT, *kernel_names(), *map(Path.read_bytes, files)])
    return f"abreast_{arch.name}_{key}.so"


def find(arch: Architecture) -> Path | None:
    """A finished build: one that setup.py put in the package, or else one in the cache."""
    candidates = (folder / file_name(arch) for folder in (BINDINGS_DIR, _cached_builds()))
    return next(filter(Path.is_file, candidates), None)


def _cached_builds() -> Path:
    return cache_dir() / "extension"


@cache
def load(arch: Architecture) -> ModuleType:
    path = find(arch) or _build_into_cache(arch)
    loader = ExtensionFileLoader(path.stem, str(path))
    try:
        module = module_from_spec(ModuleSpec(path.stem, loader, origin=str(path)))
        loader.exec_module(module)
    except ImportError as error:
        raise Unavailable(f"the extension does not load ({error})", f"rm {path}") from error
    return module


def _build_into_cache(arch: Architecture) -> Path:
    folder = _cached_builds()
    try:
        folder.mkdir(parents=True, exist_ok=True)
        # The system releases this lock when its holder dies, so it cannot go stale.
        with FileLock(folder / f"{arch.name}.lock"):
            return find(arch) or build(arch, folder)
    except OSError as error:
        reason = f"the extension cannot be built in {folder} ({error.strerror})"
        raise Unavailable(reason, "set ABREAST_CACHE_DIR to a writable folder") from error


def build_ahead(names: list[str], destination: Path) -> None:
    """For setup.py: build for these architectures or, with none, for this machine's GPUs."""
    present = map(gpu.architecture, range(torch.cuda.device_count()))
    wanted = [parse_architecture(name) for name in names] or [*present] or [DEFAULT_ARCHITECTURE]
    destination.mkdir(parents=True, exist_ok=True)
    for arch in dict.fromkeys(wanted):
        build(arch, destination)


def build(arch: Architecture, destination: Path) -> Path:
    """Compile in a temporary folder. Only a finished library ever appears in `destination`."""
    toolkit, target = find_toolkit(), destination / file_name(arch)
    print(
        f"Building the CUDA extension for {arch.name}; it is kept for next time.", file=sys.stderr
    )
    started = time.monotonic()
    environment = os.environ | {
        "CUDA_HOME": str(toolkit.root),
        "TORCH_CUDA_ARCH_LIST": f"{arch.capability // 10}.{arch.capability % 10}",
        # ninja is installed beside this Python, in a folder that need not be on PATH.
        "PATH": os.pathsep.join([sysconfig.get_path("scripts"), os.environ.get("PATH", "")]),
    }
    with tempfile.TemporaryDirectory(prefix="abreast-build-") as name:
        folder = Path(name)
        entries = (f'{{"{kernel}", describe({kernel})}},\n' for kernel in kernel_names())
        (folder / "kernel_table.inc").write_text("".join(entries))
        (folder / "libcudart.so").symlink_to(toolkit.runtime_library)
        # Copied, because torch's build files do not survive every character that a path may hold.
        includes = shutil.copytree(CUDA_DIR, folder / "cuda")
        shutil.copy(BINDINGS_DIR / "kernel_table.h", folder)
        sources = [shutil.copy(source, folder) for source in _SOURCES]
        command = [
            sys.executable,
            "-P",
            "-c",
            _BUILD_SCRIPT,
            target.stem,
            folder,
            includes,
            *sources,
        ]
        done = subprocess.run(command, env=environment, capture_output=True, text=True)
        if done.returncode != 0:
            log = target.with_suffix(".log")
            log.write_text(done.stdout + done.stderr)
            raise Unavailable(f"the extension failed to build (the compiler's output is in {log})")
        write_atomically(target, (folder / target.name).read_bytes())
    print(f"Built in {time.monotonic() - started:.0f} s.", file=sys.stderr)
    return target
