"""A parsed PTX kernel."""

import re
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path

from .types import TYPES, Array


@dataclass(frozen=True)
class SourceLine:
    file: str
    line: int

    def __str__(self) -> str:
        return f"{Path(self.file).name}:{self.line}"


@dataclass(frozen=True)
class Register:
    name: str
    bits: int  # 1 for a predicate
    negated: bool = False


@dataclass(frozen=True)
class Number:
    value: int | float
    pattern_bits: int = 0  # 32 if written as 0f3F800000, and 64 if as 0d3FF0000000000000


@dataclass(frozen=True)
class Symbol:
    """A label, variable, parameter or special register, or the sink `_`."""

    name: str


@dataclass(frozen=True)
class Address:
    base: "Operand"
    offset: int
    coordinates: tuple["Operand", ...] = ()  # in a tensor, as in `[map, {x, y}]`


@dataclass(frozen=True)
class Group:
    """Operands in one position: a vector `{a, b}`, a pair `a|p` or an argument list `(a, b)`."""

    items: tuple["Operand", ...]


Operand = Register | Number | Symbol | Address | Group


@dataclass(frozen=True)
class Instruction:
    opcode: str
    modifiers: tuple[str, ...]
    operands: tuple[Operand, ...]
    guard: Register | None
    source: SourceLine | None  # the innermost line in the kernel's own file
    stack: tuple[SourceLine, ...] = ()  # every line that it was inlined through, innermost first
    text: str = ""
    is_inline: bool = False  # written by hand, in an `asm` statement

    @property
    def name(self) -> str:
        return ".".join((self.opcode, *self.modifiers))

    @property
    def is_float(self) -> bool:
        """Whether any of its types is."""
        return any(TYPES[name].is_float for name in self.modifiers if name in TYPES)

    @property
    def is_block_barrier(self) -> bool:
        is_barrier = self.opcode in ("bar", "barrier")
        return is_barrier and {"warp", "cluster"}.isdisjoint(self.modifiers)

    @property
    def call_parts(self) -> tuple[tuple[Operand, ...], Operand, tuple[Operand, ...]]:
        """Of `call (results), callee, (arguments)`, where either list may be left out."""
        operands = [*self.operands, Group(()), Group(()), Group(())]
        results = operands.pop(0) if isinstance(operands[0], Group) else None
        lists = [each.items if isinstance(each, Group) else () for each in (results, operands[1])]
        return lists[0], operands[0], lists[1]

    @cached_property
    def polls(self) -> bool:
        """Whether it reads in a way that is meant to see what another thread has just written."""
        fresh = not {"volatile", "relaxed", "acquire"}.isdisjoint(self.modifiers)
        return self.opcode == "atom" or (self.opcode == "ld" and fresh)


@dataclass(frozen=True, eq=False)
class Variable:
    """A parameter, or storage declared in a state space."""

    name: str
    space: str
    type: str
    size: int  # in bytes; 0 for dynamic shared memory
    alignment: int
    is_array: bool
    data: Array | None = None  # of a global or constant variable, which outlives a launch
    refers_to: frozenset[str] = frozenset()  # what its initialiser leads to, by way of pointers

    @property
    def itemsize(self) -> int:
        """An array is declared as bytes; its alignment is the best clue to its elements."""
        return min(self.alignment, 4) if self.type == "b8" else TYPES[self.type].size

    @property
    def source_name(self) -> str:
        """The last identifier of a mangled name: `tree` for `_ZZ6kernelPfE4tree`."""
        for found in reversed(list(re.finditer(r"E(\d+)", self.name))):
            identifier = self.name[found.end() :]
            if self.name.startswith("_Z") and len(identifier) >= int(found[1]):
                return identifier[: int(found[1])]
        return "a local array" if self.space == "local" else self.name


@dataclass(eq=False)
class Function:
    name: str
    parameters: list[Variable]
    variables: list[Variable]  # those declared in its body; a kernel also has its module's
    instructions: list[Instruction] = field(default_factory=list)
    labels: dict[str, int] = field(default_factory=dict)
    results: list[Variable] = field(default_factory=list)
    address: int = 0  # what a pointer to it holds

    @cached_property
    def words(self) -> frozenset[str]:
        """Every name that its instructions mention."""
        return frozenset(re.findall(r"[\w$]+", " ".join(each.text for each in self.instructions)))

    @cached_property
    def calls_by_pointer(self) -> bool:
        calls = (each for each in self.instructions if each.opcode.startswith("call"))
        return any(isinstance(each.call_parts[1], Register) for each in calls)


@dataclass(eq=False)
class Kernel(Function):
    functions: dict[str, Function] = field(default_factory=dict)  # of its module
    directives: dict[str, tuple[int, ...]] = field(default_factory=dict)  # such as maxntid

    @cached_property
    def reachable(self) -> list[Function]:
        """Itself, and the functions that it can call."""
        found: list[Function] = [self]
        for function in found:
            # A pointer may come from another kernel, as an object's virtual table does.
            takes_any = function.calls_by_pointer
            pointers = (each for each in self.variables if takes_any or each.name in function.words)
            named = function.words.union(*(variable.refers_to for variable in pointers))
            found += [f for f in self.functions.values() if f.name in named and f not in found]
        return found

    @cached_property
    def polls(self) -> bool:
        return any(each.polls for function in self.reachable for each in function.instructions)

    @cached_property
    def used_variables(self) -> list[Variable]:
        """A module's variables may belong to its other kernels."""
        words = frozenset[str]().union(*(function.words for function in self.reachable))
        declared = (variable for function in self.reachable for variable in function.variables)
        return [each for each in declared if each.name in words and each.space != "param"]

    @cached_property
    def static_shared_bytes(self) -> int:
        return sum(each.size for each in self.used_variables if each.space == "shared")
