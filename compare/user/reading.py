"""What can be told about a file without running it, which is for the worker."""

import ast
import re
import sys
from collections.abc import Iterator
from pathlib import Path

from ..errors import BadInput

SUFFIXES = (".py", ".cu")


def find_file(text: str) -> Path:
    path = Path(text).expanduser()
    if not path.is_file():
        raise BadInput(f"there is no file {text!r}")
    if path.suffix not in SUFFIXES:
        raise BadInput(f"{text} is neither a .py nor a .cu file")
    return path.resolve()


def parse(path: Path) -> ast.Module:
    return ast.parse(path.read_bytes(), path)


def _parse_or_empty(path: Path) -> ast.Module:
    """Importing it will say what is wrong."""
    try:
        return parse(path)
    except (SyntaxError, ValueError):
        return ast.Module([], [])


def _outside_functions(node: ast.AST) -> Iterator[ast.AST]:
    for child in ast.iter_child_nodes(node):
        yield child
        if not isinstance(child, ast.FunctionDef | ast.ClassDef | ast.Lambda):
            yield from _outside_functions(child)


def functions(path: Path) -> list[str]:
    """And classes."""
    nodes = _outside_functions(_parse_or_empty(path))
    return [node.name for node in nodes if isinstance(node, ast.FunctionDef | ast.ClassDef)]


def constants(path: Path) -> list[str]:
    names = (n for n in _outside_functions(_parse_or_empty(path)) if isinstance(n, ast.Name))
    return list(dict.fromkeys(name.id for name in names if isinstance(name.ctx, ast.Store)))


def sizes(path: Path) -> dict[str, int]:
    """The constants that are worked out from whole numbers alone."""
    found = {}
    for node in _parse_or_empty(path).body:
        if isinstance(node, ast.Assign) and isinstance(node.targets[0], ast.Name):
            text = ast.unparse(node.value)
            if re.fullmatch(r"[0-9]+( (\*|\*\*|<<) [0-9]+)*", text):
                found[node.targets[0].id] = int(text) if text.isdigit() else sys.maxsize
    return found


def defined_names(path: Path) -> set[str]:
    aliases = (n for n in _outside_functions(_parse_or_empty(path)) if isinstance(n, ast.alias))
    return {*functions(path), *constants(path), *(alias.asname or alias.name for alias in aliases)}


def libraries(path: Path) -> set[str]:
    """Each part of each name that it imports, or that a module beside it imports for it."""
    found, files = set[str](), [path]
    for file in files:
        for node in ast.walk(_parse_or_empty(file)):
            if isinstance(node, ast.Import | ast.ImportFrom):
                names = [getattr(node, "module", None) or "", *(each.name for each in node.names)]
                found.update(part for name in names for part in name.split("."))
                siblings = (path.parent / f"{name.replace('.', '/')}.py" for name in names)
                files += [each for each in siblings if each.is_file() and each not in files]
    return found


def no_entry_point(path: Path, found: list[str], wanted: str) -> str:
    return f"{path.name} defines {', '.join(found) or 'no function'}, but not {wanted}"
