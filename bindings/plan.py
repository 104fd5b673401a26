"""A launch plan: which kernels of cuda/kernels.cu serve a shape, and with what geometry.

A plan is plain data, so the torch extension, CuPy and the simulator all follow the same one.
"""

from collections.abc import Callable
from dataclasses import dataclass
from typing import NamedTuple

from ..reference.dtypes import BFLOAT16, FLOAT16, FLOAT32, DType
from ..triton_impl.sizes import ceil_div, next_power_of_2, vector_size

C_TYPES = {FLOAT32: "float", FLOAT16: "__half", BFLOAT16: "__nv_bfloat16"}

WARP = 32
PLAIN_THREADS = 256
PACKS_PER_THREAD = 4
STAGED_MAX_BYTES = 256  # a wider row is worth a team
ONE_BLOCK_MAX_BYTES = 128 * 1024  # what 1024 threads hold in 8 packs each

_STAGED_THREADS = 128
_STAGED_BYTES = 8 * 1024
_TEAM_BLOCK_THREADS = 128
_CHUNK_THREADS = 256
_CHUNK_BYTES = 32 * 1024
_MAX_CHUNKS = 512  # every block of a row may read all of that row's partial results


class Problem(NamedTuple):
    """All that a plan may depend on. A vector is one row."""

    dtype: DType
    rows: int
    width: int
    stride: int
    starts_aligned: bool = True  # whether the first element lies on a 16-byte boundary

    @property
    def row_bytes(self) -> int:
        return self.width * self.dtype.itemsize

    @property
    def pack_size(self) -> int:
        return vector_size(self.dtype.itemsize)

    @property
    def has_edges(self) -> bool:
        """Whether some row starts or ends between 16-byte boundaries."""
        return not self.starts_aligned or (self.width | self.stride) % self.pack_size != 0

    def kernel(self, name: str, *template_arguments: int) -> str:
        return instantiate(name, self.dtype, *template_arguments)


def instantiate(name: str, dtype: DType, *template_arguments: int) -> str:
    return f"{name}<{', '.join([C_TYPES[dtype], *map(str, template_arguments)])}>"


def for_each_dtype(name: str, *template_arguments: int) -> list[str]:
    return [instantiate(name, dtype, *template_arguments) for dtype in C_TYPES]


@dataclass(frozen=True)
class Step:
    kernel: str
    blocks: int
    threads: tuple[int, int]
    arguments: tuple[str | int, ...]  # a size, or the name of an operand, "out" or "scratch"
    shared_bytes: int = 0


@dataclass(frozen=True)
class Plan:
    steps: tuple[Step, ...]
    scratch_floats: int = 0


def single(step: Step) -> Plan:
    return Plan((step,))


def elementwise(kernel: str, operands: tuple[str, ...], packed: bool) -> Callable[..., Plan]:
    """The planner of a kernel that gives each thread one element, or one pack of them."""

    def plan(problem: Problem, *, block: int = PLAIN_THREADS) -> Plan:
        per_block = block * (problem.pack_size if packed else 1)
        blocks = ceil_div(problem.width, per_block)
        return single(Step(problem.kernel(kernel), blocks, (block, 1), (*operands, problem.width)))

    return plan


def block_per_row(kernel: str) -> Callable[..., Plan]:
    def plan(problem: Problem) -> Plan:
        arguments = ("x", "out", problem.width, problem.stride)
        return single(Step(problem.kernel(kernel), problem.rows, (PLAIN_THREADS, 1), arguments))

    return plan


def suits_staging(problem: Problem) -> bool:
    # Being ragged also keeps the threads' rows from starting in the same shared-memory bank.
    is_ragged = problem.width % problem.pack_size != 0
    return is_ragged and problem.stride == problem.width and problem.row_bytes <= STAGED_MAX_BYTES


def staged(kernel: str, problem: Problem) -> Step:
    rows = _STAGED_THREADS * ceil_div(_STAGED_BYTES, _STAGED_THREADS * problem.row_bytes)
    arguments = ("x", "out", problem.rows, problem.width, rows)
    blocks, shared_bytes = ceil_div(problem.rows, rows), rows * problem.row_bytes
    return Step(problem.kernel(kernel), blocks, (_STAGED_THREADS, 1), arguments, shared_bytes)


def team_size(problem: Problem, packs_per_thread: int, largest: int) -> int:
    """Threads to a row: a power-of-two part of a warp, or whole warps."""
    packs = problem.width // problem.pack_size
    one_cache_line = min(packs, 8)
    size = max(ceil_div(packs, packs_per_thread), one_cache_line)
    if problem.has_edges:  # each needs a thread
        size = max(size, min(problem.width, 2 * problem.pack_size - 2))
    return next_power_of_2(size) if size <= WARP else min(ceil_div(size, WARP) * WARP, largest)


def teams(kernel: str, problem: Problem, size: int, source: str = "x") -> Step:
    per_block = _TEAM_BLOCK_THREADS // size if size <= WARP else 1
    arguments = (source, "out", problem.rows, problem.width, problem.stride)
    return Step(kernel, ceil_div(problem.rows, per_block), (size, per_block), arguments)


class Chunks(NamedTuple):
    """How a wide row is shared between blocks."""

    problem: Problem
    width: int
    per_row: int

    @classmethod
    def of(cls, problem: Problem) -> "Chunks":
        unit = _CHUNK_BYTES // problem.dtype.itemsize
        width = unit * ceil_div(problem.width, unit * _MAX_CHUNKS)
        return cls(problem, width, ceil_div(problem.width, width))

    @property
    def blocks(self) -> int:
        return self.problem.rows * self.per_row

    def step(self, kernel: str, *operands: str) -> Step:
        sizes = (self.problem.width, self.problem.stride, self.width, self.per_row)
        return Step(
            self.problem.kernel(kernel), self.blocks, (_CHUNK_THREADS, 1), (*operands, *sizes)
        )


def row_switch_widths(itemsize: int) -> dict[str, tuple[int, ...]]:
    """For each version, the widest row of each strategy but the last."""
    one_warp = (WARP * PACKS_PER_THREAD + 1) * vector_size(itemsize) - 1
    return {
        "plain": (),
        "tuned": (STAGED_MAX_BYTES // itemsize, one_warp, ONE_BLOCK_MAX_BYTES // itemsize),
    }
