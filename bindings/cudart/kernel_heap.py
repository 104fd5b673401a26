"""malloc and free in a kernel, and so new and delete. No memory is ever given out twice."""

import re
from functools import cache

import numpy as np
import torch

from ... import simulator
from .heap import Allocation, Heap

VARIABLE, _BYTES = "abreast_heap", 1 << 28
UNCHECKED = (
    "what a kernel takes from malloc or new was not checked for overruns, leaks or use after free; "
    f"free gives nothing back, so malloc fails after {_BYTES >> 20} MiB in all"
)

_DECLARED = re.compile(r"\.extern\s+\.func\s+(?:\([^()]*\)\s*)?(malloc|free)\s*\([^()]*\)\s*;")
# The variable holds the heap's address, and the bytes that have been taken.
_DEFINITIONS = {
    "malloc": f""".global .align 8 .b64 {VARIABLE}[2];
.func (.param .b64 result) malloc(.param .b64 size)
{{
\t.reg .b64 %rd<6>;
\t.reg .pred %p<2>;
\tld.param.u64 %rd1, [size];
\tmin.u64 %rd1, %rd1, {2 * _BYTES};
\tadd.u64 %rd1, %rd1, 15;
\tand.b64 %rd1, %rd1, -16;
\tsetp.le.u64 %p1, %rd1, {_BYTES};
\tselp.b64 %rd2, %rd1, 0, %p1;
\tatom.global.add.u64 %rd2, [{VARIABLE}+8], %rd2;
\tadd.u64 %rd3, %rd2, %rd1;
\tsetp.le.u64 %p1, %rd3, {_BYTES};
\tld.global.u64 %rd4, [{VARIABLE}];
\tadd.u64 %rd4, %rd4, %rd2;
\tselp.b64 %rd5, %rd4, 0, %p1;
\tst.param.b64 [result], %rd5;
\tret;
}}""",
    "free": ".func free(.param .b64 address)\n{\n\tret;\n}",
}


def with_allocator(ptx: str) -> str:
    """Defines the functions that a card's driver would supply."""
    return _DECLARED.sub(lambda found: _DEFINITIONS[found[1]], ptx)


@cache
def _memory(module: simulator.Module) -> torch.Tensor:
    return torch.from_numpy(np.zeros(_BYTES, np.uint8))


def open_for(module: simulator.Module, heap: Heap) -> None:
    memory, variable = _memory(module), module.variables[VARIABLE].data
    assert variable is not None
    variable.view("u8")[0] = address = memory.data_ptr()
    if not heap.find(address):
        heap.add(Allocation("symbol", address, _BYTES, memory, given_name="malloc's heap"))
