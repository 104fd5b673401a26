"""A launch plan: which kernels of cuda/kernels.cu serve a shape, and with what geometry.

A plan is plain data, so the torch extension, CuPy and the simulator all follow the same one.
"""

from collections.abc import Callable
from dataclasses import dataclass
from typing import NamedTuple

from ..reference.dtypes import BFLOAT16, FLOAT16, FLOAT32, DType
from ..triton_impl.sizes import Chunking, ceil_div, next_power_of_2, vector_size

C_TYPES = {FLOAT32: "float", FLOAT16: "__half", BFLOAT16: "__nv_bfloat16"}

WARP = 32
PLAIN_THREADS = 256
STAGED_MAX_BYTES = 256  # a wider row is worth a team

_STAGED_BYTES = 4 * 1024
_TEAM_BLOCK_THREADS = 128
# Blocks start at a limited rate, so one that moves less than this cannot keep up with memory.
_BLOCK_MIN_BYTES = 3 * 1024
_LIGHT_TEAM_MAX_BYTES = 8 * 1024  # up to here, 2 packs to a thread beat 4 by a percent or so


class Problem(NamedTuple):
    """All that a plan may depend on. A vector is one row."""

    dtype: DType
    rows: int
    width: int
    stride: int
    multiprocessors: int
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
    overlaps: bool = False  # may start early, because it waits for the step before by itself


@dataclass(frozen=True)
class Plan:
    steps: tuple[Step, ...]
    scratch_floats: int = 0
    zeroes_scratch: bool = False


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
    threads = 4 * WARP if problem.row_bytes <= 32 else WARP  # so that none has many rows
    rows = threads * ceil_div(_STAGED_BYTES, threads * problem.row_bytes)
    arguments = ("x", "out", problem.rows, problem.width, rows)
    blocks = ceil_div(problem.rows, rows)
    shared_bytes = rows * problem.row_bytes + 16  # room to start as misaligned as x does
    return Step(problem.kernel(kernel), blocks, (threads, 1), arguments, shared_bytes)


class Team(NamedTuple):
    """The threads that share a row."""

    size: int  # a power-of-two part of a warp, or whole warps
    packs: int  # the power of two that each must take to cover the row

    @classmethod
    def of(
        cls, problem: Problem, packs_per_thread: int | None, largest: int, passes: int
    ) -> "Team":
        """`passes` is 1 if the row is only read, and 2 if it is written too."""
        if passes * problem.row_bytes <= _BLOCK_MIN_BYTES:
            largest = WARP  # so that several rows share a block
        packs = problem.width // problem.pack_size
        each = packs_per_thread or (2 if problem.row_bytes <= _LIGHT_TEAM_MAX_BYTES else 4)
        size = max(ceil_div(packs, each), min(packs, 2))  # two threads use a whole sector
        if problem.has_edges:  # each needs a thread
            size = max(size, min(problem.width, 2 * problem.pack_size - 2))
        size = next_power_of_2(size) if size <= WARP else min(ceil_div(size, WARP) * WARP, largest)
        return cls(size, next_power_of_2(ceil_div(packs, size)))

    def step(self, kernel: str, problem: Problem) -> Step:
        arguments = ("x", "out", problem.rows, problem.width, problem.stride)
        return Step(
            problem.kernel(kernel, self.packs), *team_grid(problem.rows, self.size), arguments
        )


def team_grid(rows: int, size: int) -> tuple[int, tuple[int, int]]:
    """The blocks, and the threads of each, for a team of this size to every row."""
    per_block = _TEAM_BLOCK_THREADS // size if size <= WARP else 1
    return ceil_div(rows, per_block), (size, per_block)


def chunks(kernel: str, problem: Problem, cut: Chunking, threads: int, *operands: str) -> Step:
    """A block for each piece of each row."""
    sizes = (problem.width, problem.stride, cut.width, cut.per_row)
    return Step(kernel, problem.rows * cut.per_row, (threads, 1), (*operands, *sizes))


def narrow_switch_widths(itemsize: int, passes: int) -> tuple[int, int]:
    """The widest row that is staged, and the widest that one warp takes."""
    return STAGED_MAX_BYTES // itemsize, _BLOCK_MIN_BYTES // passes // itemsize
