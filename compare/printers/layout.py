"""What a printer produces, before it is rendered for a terminal or as Markdown."""

from collections.abc import Callable, Hashable, Iterable, Sequence
from dataclasses import dataclass, field
from typing import TypeVar

from rich.text import Text

from ...reference.cases import format_shape

Item = TypeVar("Item")


@dataclass
class Listing:
    """Text whose lines must stay as they are."""

    text: str | Text
    lexer: str = "text"


@dataclass
class Section:
    title: str | None
    headers: Sequence[str] = ()
    rows: Sequence[Sequence[str]] = ()
    notes: list[str] = field(default_factory=list)
    numeric: Sequence[str] = ()  # the headers of the columns to align on the right
    listing: Listing | None = None


def grouped(items: Iterable[Item], key: Callable[[Item], Hashable]) -> list[list[Item]]:
    groups: dict[Hashable, list[Item]] = {}
    for item in items:
        groups.setdefault(key(item), []).append(item)
    return list(groups.values())


def unique(lines: Iterable[str]) -> list[str]:
    return list(dict.fromkeys(lines))


def counted(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'' if count == 1 else 's'}"


def describe_input(shape: Sequence[int], dtype: str, row_stride: int | None, offset: int) -> str:
    stride = f", row stride {row_stride}" if row_stride is not None else ""
    return f"{format_shape(shape)} {dtype}{stride}{f', offset {offset}' if offset else ''}"


def microseconds(time: float | None) -> str:
    if time is None:
        return "-"
    return f"{time:.2f}" if time < 10 else f"{time:.1f}"
