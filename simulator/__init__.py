"""A SIMT machine in NumPy: PTX in; memory effects, a trace and faults out."""

from .buffers import Buffer
from .errors import Fault, TooSlow, UnsupportedPtx
from .machine import run
from .parser import parse
from .program import Kernel, SourceLine, Variable
from .threads import Dim3
from .trace import Access, Cost, Trace

__all__ = [
    "Access",
    "Buffer",
    "Cost",
    "Dim3",
    "Fault",
    "Kernel",
    "SourceLine",
    "TooSlow",
    "Trace",
    "UnsupportedPtx",
    "Variable",
    "parse",
    "run",
]
