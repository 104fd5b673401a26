"""What the columns and rows of the tables mean. The terminal and the report share these words."""

from collections.abc import Iterable

_MEANINGS = {
    # verdicts
    "pass": "every case gave the reference's result, with no race or stray access",
    "fail": "it gave wrong values, made an illegal access or hung",
    "error": "it raised an exception, did not compile or crashed",
    "todo": "the kernel is not written yet",
    "unavailable": "it cannot run on that machine",
    "gradients": "the inputs whose gradients were also held against the reference's",
    "cases": "the inputs that passed, of those tried",
    "worst error / bound": "above 1, an error is too large to be rounding",
    "each other": "whether their results lie within rounding of each other",
    # counts
    "sectors": "the 32-byte pieces of memory that warps ask for",
    "instructions": "PTX, counted once per warp",
    "barriers": "waits of a whole block",
    "FLOPs": "the additions and multiplications that ran, padding included",
    "FLOPs a byte": "those over the bytes loaded and stored",
    # times
    "cold, warm": "device time without and with the input in L2",
    "host": "Python's time",
    "GB/s": "counts each tensor once",
    "TFLOP/s": "counts only the arithmetic that the result needs",
    "bare": "a bare copy's time over this one's",
    "vs torch": "its time over this one's",
    "vs best peer": "the fastest library's time over this one's",
    # maps
    "masked off": "the last block's threads that touch none of these elements",
    "sectors a request": "the 32-byte pieces that a warp's instruction fetches",
    "bytes": "what a lane moves at once",
    "requests": "one for each warp that runs the instruction",
    "sectors each": "the 32-byte pieces of global memory that a request fetches",
    "conflicts": "extra passes over the banks of shared memory",
    "head": "the elements of a row that come before its first aligned vector",
    "top, left": "the corner of the block's tile, or of all that it loads",
    "tiles": "the parts of the result that blocks store",
    "used": "the share of the fetched bytes that lanes asked for",
    "pipeline": "how far loads run ahead of the arithmetic",
    "sums": "the instruction that accumulates the products",
    "formula": "the elements of the result that a thread computes",
    # ladders
    "first wave": "the first block on each multiprocessor",
    # compiled code
    "specialised": "what this compilation may assume",
    "registers, spilled and local bytes": "per thread",
    "shared bytes": "per block",
    "occupancy": "the share of a multiprocessor's warps that can be resident",
    "loads, stores": "of global memory, by the bytes that a thread moves",
}


def meaning(name: str) -> str:
    return _MEANINGS[name]


def explain(names: Iterable[str]) -> str:
    return " ".join(f"{name}: {_MEANINGS[name]}." for name in names)
