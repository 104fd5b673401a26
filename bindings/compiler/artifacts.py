"""What the compilers made of a kernel, and the source that they made it from."""

import linecache
import os
import re
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from functools import cache
from pathlib import Path
from typing import Any
from unittest.mock import patch

from ...simulator import SourceLine
from ..files import fingerprint
from .cuda_source import definition
from .nvrtc import Compiled
from .source import Source

TRITON_STAGES = ("ttir", "ttgir", "llir", "ptx")


@dataclass(frozen=True)
class Artifacts:
    language: str  # "triton" or "cuda"
    stages: dict[str, str]  # from the source to PTX, as they came
    cubin: bytes
    specialisation: list[str] = field(default_factory=list)  # what this compilation may assume
    unsaved: Source | None = None  # source that may be in no file

    def line(self, place: SourceLine) -> str:
        return self.indented_line(place).lstrip()

    def indented_line(self, place: SourceLine) -> str:
        if self.unsaved and place.file == str(self.unsaved.path):
            return "".join(self.unsaved.text.split("\n")[place.line - 1 : place.line]).rstrip()
        return linecache.getline(place.file, place.line).rstrip()


def of_cuda(source: Source, name: str, compiled: Compiled) -> Artifacts:
    stages = {"source": definition(source, name), "ptx": _only(compiled.symbol, compiled.ptx)}
    arguments = name.partition("<")[2].removesuffix(">")
    return Artifacts("cuda", stages, compiled.cubin, [arguments] if arguments else [], source)


def _only(symbol: str, ptx: str) -> str:
    """A module has every kernel of its file that is not a template."""
    entry = re.compile(r"^(?:\t// \.globl.*\n)?(?:\.\w+ )*\.entry (\w+)(?s:.*?)^\}\n", re.MULTILINE)
    return entry.sub(lambda found: found[0] if found[1] == symbol else "", ptx)


@cache
def triton_files(entry: str, name: str) -> dict[str, bytes]:
    """A launcher is told only which entry of Triton's disk cache it belongs to.

    The files are kept, since the cache may be deleted, and torch.compile moves it.
    """
    from triton.runtime.cache import get_cache_manager

    find = get_cache_manager(entry).get_file
    paths = {stage: find(f"{name[:150]}.{stage}") for stage in (*TRITON_STAGES, "cubin")}
    return {stage: Path(path).read_bytes() for stage, path in paths.items() if path}


def of_triton(source: Any, files: dict[str, bytes]) -> Artifacts:
    def name_of(path: tuple[int, ...]) -> str:
        return str(source.fn.arg_names[path[0]]) + "".join(f"[{index}]" for index in path[1:])

    constants = {name_of(path): value for path, value in source.constants.items()}
    passed = {name: value for name, value in constants.items() if type(value) is type(source.fn)}
    seen: set[int] = set()
    functions = [
        each for root in (source.fn, *passed.values()) for each in _with_helpers(root, seen)
    ]
    stages = {"source": "\n\n".join(each.src for each in functions)}
    stages |= {stage: files[stage].decode() for stage in TRITON_STAGES if stage in files}
    constants |= {name: function.__name__ for name, function in passed.items()}
    facts = [f"{name}={value}" for name, value in constants.items()]
    if multiples := [name_of(path) for path, attributes in source.attrs.items() if attributes]:
        facts.append(f"16 divides {' '.join(multiples)}")
    return Artifacts("triton", stages, files["cubin"], facts)


@contextmanager
def caching_by_file() -> Iterator[None]:
    """Triton caches a kernel by its text, so a moved one would keep its old file's lines."""
    import triton
    from triton.compiler import ASTSource

    by_text = ASTSource.hash

    def by_text_and_file(source: Any) -> str:
        files = (each.fn.__code__.co_filename for each in _with_helpers(source.fn, set()))
        return fingerprint([by_text(source), *map(os.fsencode, (triton.__file__, *files))])

    with patch.object(ASTSource, "hash", by_text_and_file):
        yield


def _with_helpers(function: Any, seen: set[int]) -> Iterator[Any]:
    """The function, then those that it calls by a plain name, such as the author's own."""
    seen.add(id(function))
    yield function
    for name in function.fn.__code__.co_names:
        helper = function.fn.__globals__.get(name)
        if isinstance(helper, type(function)) and id(helper) not in seen:
            yield from _with_helpers(helper, seen)
