"""How a product's operands lie in memory, and how the kernels are told of it."""

from dataclasses import dataclass, replace
from typing import NamedTuple, Self

from ....reference.dtypes import DType
from ....triton_impl.common.sizes import ceil_div, round_up
from ..config import LaunchConfig
from ..plan import PLAIN_THREADS, KernelLaunch, Plan, PlanArgument, Scratch, TensorMapOver
from ..problem import ProblemShape, instantiate
from ..tensor_map import TensorMapLayout

# In 16-bit elements, as in cuda/matmul/panels.cuh.
PACK = 8
LINE = 64
LINE_BYTES = 128

TMA_MAX_SIZE = 2**31 - 1024  # coordinates have 32 bits, and a tile may reach past the edge


class Sizes(NamedTuple):
    batches: int
    m: int
    n: int
    k: int

    def tiles(self, rows: int, columns: int) -> int:
        return self.batches * ceil_div(self.m, rows) * ceil_div(self.n, columns)

    @property
    def results(self) -> int:
        return self.batches * self.m * self.n

    @property
    def suits_tma(self) -> bool:
        return max(self) <= TMA_MAX_SIZE


@dataclass(frozen=True)
class Operand:
    """a as [m, k], or b as [n, k]. A line is a run that is contiguous in memory."""

    name: str
    dtype: DType
    batches: int
    rows: int
    depth: int
    is_k_major: bool  # whether lines run along k
    batch_stride: int
    line_stride: int
    starts_aligned: bool

    @classmethod
    def of(cls, problem: ProblemShape, name: str) -> Self:
        batch_stride, row_stride, k_stride = problem.strides[name]
        if name == "b":
            row_stride, k_stride = k_stride, row_stride
        rows, depth = problem.sizes["m" if name == "a" else "n"], problem.sizes["k"]
        # If both strides are 1 it is a vector, which is best seen as one long line.
        is_k_major = k_stride == 1 and (row_stride != 1 or rows == 1)
        operand = cls(
            *(name, problem.dtype, problem.items, rows, depth, is_k_major, batch_stride),
            line_stride=row_stride if is_k_major else k_stride,
            starts_aligned=name not in problem.misaligned,
        )
        if operand.lines > 1:
            return operand
        return replace(operand, line_stride=round_up(operand.length, LINE))  # it is never taken

    @property
    def lines(self) -> int:
        return self.rows if self.is_k_major else self.depth

    @property
    def length(self) -> int:
        return self.depth if self.is_k_major else self.rows

    @property
    def bytes(self) -> int:
        return self.batches * self.rows * self.depth * self.dtype.itemsize

    @property
    def strides(self) -> tuple[int, int, int]:
        """From batch to batch, from row to row, and along k."""
        inner = (self.line_stride, 1) if self.is_k_major else (1, self.line_stride)
        return self.batch_stride, *inner

    def is_aligned(self, elements: int = PACK) -> bool:
        """Whether lines start 16-byte aligned, and a multiple of this many elements apart."""
        return self.starts_aligned and (self.batch_stride | self.line_stride) % elements == 0

    def repacked(self) -> Self:
        """Its copy in scratch memory. Lines start on cache lines, unless that would waste much."""
        stride = round_up(self.length, LINE if self.length >= LINE // 2 else PACK)
        return replace(
            self,
            name=f"repacked_{self.name}",
            batch_stride=self.lines * stride,
            line_stride=stride,
            starts_aligned=True,
        )

    def box_lines(self, extent: int, sharers: int = 1) -> int:
        """For a tile of `extent` rows. See Box in cuda/matmul/stage.cuh."""
        if not self.is_k_major:
            return LINE // sharers
        return extent // sharers if sharers > 1 else min(extent, self.rows)

    def tensor_map(self, box_lines: int) -> TensorMapOver:
        sizes = self.batches, self.lines, self.length
        strides = self.batch_stride, self.line_stride, 1
        return swizzled_map(self.name, self.dtype, sizes, strides, box_lines)


def swizzled_map(
    name: str, dtype: DType, sizes: tuple[int, ...], strides: tuple[int, ...], box_lines: int
) -> TensorMapOver:
    box = *(1 for _ in sizes[:-2]), box_lines, LINE
    layout = TensorMapLayout(dtype, sizes, strides, box, LINE_BYTES, l2_promotion=LINE_BYTES)
    return TensorMapOver(name, layout)


@dataclass(frozen=True)
class Product:
    a: Operand
    b: Operand

    @classmethod
    def of(cls, problem: ProblemShape) -> Self:
        return cls(Operand.of(problem, "a"), Operand.of(problem, "b"))

    @property
    def sizes(self) -> Sizes:
        return Sizes(self.a.batches, self.a.rows, self.b.rows, self.a.depth)

    def tall(self) -> "Product":
        """This product or its transpose, whichever has more rows."""
        return self if self.a.rows >= self.b.rows else Product(self.b, self.a)

    def aligned(self) -> "Product":
        """With a copy in place of any operand that TMA and cp.async cannot read."""
        both = self.a, self.b
        return Product(*(x if x.is_aligned() or x.depth == 0 else x.repacked() for x in both))

    def arguments(self, out: str = "out") -> tuple[PlanArgument, ...]:
        """The fields of Operands in cuda/matmul/matrix.cuh."""
        batch_stride, n_stride, k_stride = self.b.strides
        b_strides = batch_stride, k_stride, n_stride
        return self.a.name, self.b.name, out, self.sizes, self.a.strides, b_strides


def after_repacking(given: Product, plan: Plan, used: Product | None = None) -> Plan:
    """Puts first the launches that make the copies in `used`, or else in `given.aligned()`."""
    used, steps, scratch = used or given.aligned(), [], []
    for source, copy in (given.a, used.a), (given.b, used.b):
        if copy == source:
            continue
        elements = copy.batches * copy.batch_stride
        blocks = ceil_div(elements, PACK * PLAIN_THREADS)
        lines = (
            *(source.batches, source.lines, source.length),
            *(source.batch_stride, source.line_stride, copy.line_stride // PACK),
        )
        config = LaunchConfig(blocks, PLAIN_THREADS, programmatic=True)
        kernel = instantiate("matmul_repack", source.dtype)
        steps.append(KernelLaunch(kernel, config, (source.name, copy.name, lines)))
        scratch.append(Scratch(copy.name, elements, copy.dtype))
    return Plan((*steps, *plan.steps), (*scratch, *plan.scratch))
