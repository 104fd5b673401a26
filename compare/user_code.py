"""The user's own implementations: a function in a file, or one that is already in hand."""

import ast
import contextlib
import os
import sys
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from functools import cache
from pathlib import Path
from types import ModuleType
from typing import Any

from ..bindings.files import fingerprint
from ..reference.dtypes import DTYPES, DType
from ..reference.operation import Operation
from .errors import BadInput
from .implementations import Function, Implementation
from .parsing import parse_dtype
from .target import Target


@dataclass(frozen=True)
class UserFunction(Implementation):
    function: Function
    is_users = True

    @classmethod
    def of(cls, function: Callable[..., Any]) -> "UserFunction":
        """Labelled as `-i` would name it, so that a failure's command can be run."""
        code, name = getattr(function, "__code__", None), getattr(function, "__name__", "function")
        return cls(f"{os.path.relpath(code.co_filename)}:{name}" if code else name, function)

    def bind(self, op: Operation, target: Target) -> Function:
        return self.function

    def dtypes(self, op: Operation, target: Target) -> tuple[DType, ...]:
        return _declared_dtypes(getattr(self.function, "__globals__", {}))


@dataclass(frozen=True)
class UserFile(Implementation):
    path: Path
    function_name: str | None  # by default, the operation's
    is_users = True
    needs_worker = True

    @classmethod
    def named(cls, text: str) -> "UserFile":
        """From `FILE` or `FILE:function`."""
        file, _, function = text.rpartition(":")
        if not (file and function.isidentifier()) or Path(text).is_file():
            file, function = text, ""
        path = Path(file).expanduser()
        if not path.is_file():
            raise BadInput(f"there is no file {file!r}")
        if path.suffix != ".py":
            raise BadInput(
                f"{file} is not a Python file; launch a .cu file from one, with abreast.cuda_kernel"
            )
        return cls(text, path.resolve(), function or None)

    def implements(self, op: Operation) -> bool:
        return op.name in ({self.function_name} if self.function_name else self._defined_names())

    def _defined_names(self) -> set[str]:
        """Read from the source, since running it is for the worker."""
        with contextlib.suppress(SyntaxError, ValueError):
            nodes = list(ast.walk(ast.parse(self.path.read_bytes())))
            stored = [
                n.id for n in nodes if isinstance(n, ast.Name) and isinstance(n.ctx, ast.Store)
            ]
            imported = [n.asname or n.name for n in nodes if isinstance(n, ast.alias)]
            return {*stored, *imported, *(n.name for n in nodes if isinstance(n, ast.FunctionDef))}
        return set()

    def bind(self, op: Operation, target: Target) -> Function:
        module, name = _import(self.path), self.function_name or op.name
        function: Function | None = getattr(module, name, None)
        if not callable(function):
            own = [
                k
                for k, v in vars(module).items()
                if getattr(v, "__module__", None) == module.__name__
            ]
            found = f"it defines {', '.join(own)}" if own else "it defines none"
            raise LookupError(
                f"{self.path.name} has no function {name}: {found}. Name one with -i FILE:function"
            )
        return function

    def dtypes(self, op: Operation, target: Target) -> tuple[DType, ...]:
        with target.running():
            self.bind(op, target)
        return _declared_dtypes(vars(_import(self.path)))


def _declared_dtypes(names: Mapping[str, object]) -> tuple[DType, ...]:
    declared = names.get("DTYPES", tuple(DTYPES))
    listed = declared if isinstance(declared, list | tuple | set | frozenset) else [declared]
    chosen = {parse_dtype(str(item)) for item in listed}
    if not chosen:
        raise ValueError("DTYPES is empty, so there is nothing to check")
    return tuple(dtype for dtype in DTYPES.values() if dtype in chosen)


@cache
def _import(path: Path) -> ModuleType:
    """Compiled afresh: cached bytecode goes by the second, and can miss a quick edit."""
    module = ModuleType(f"abreast_user_{fingerprint([bytes(path)])}")
    module.__file__ = str(path)
    sys.modules[module.__name__] = module
    sys.path.insert(0, str(path.parent))
    exec(compile(path.read_bytes(), path, "exec", dont_inherit=True), vars(module))
    return module
