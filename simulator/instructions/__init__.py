"""The instruction set, a module per family. Importing one enters its opcodes in the table."""

from . import atomic, bits, compare, control, convert, floating, integer, transfer, warp

__all__ = [
    "atomic",
    "bits",
    "compare",
    "control",
    "convert",
    "floating",
    "integer",
    "transfer",
    "warp",
]
