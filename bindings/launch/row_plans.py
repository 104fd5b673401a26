"""Plans the CUDA launches of the operations on rows.

The width picks a strategy, and each strategy is a kernel called NAME_strategy in cuda/kernels.cu.
docs/kernels.md compares them.
"""

from dataclasses import dataclass
from typing import NamedTuple

from ...triton_impl.common.sizes import Chunking, ceil_div, next_power_of_2, vector_size
from .config import PORTABLE_CLUSTER_BLOCKS, LaunchConfig
from .plan import (
    PLAIN_THREADS,
    WARP,
    KernelLaunch,
    Plan,
    Scratch,
    single,
    team_config,
)
from .problem import C_TYPES, ProblemShape, for_each_dtype, instantiate
from .row_shape import RowShape

_STAGED_MAX_BYTES = 320  # as in cuda/rows/rows.cuh; a wider row is faster with a team
_STAGED_BYTES = 4 * 1024  # the least that a block copies to shared memory
# A thread walks a staged row by itself. That takes the fewest instructions, but longer than a team
# does, so it pays only if there are many rows.
STAGED_MIN_ROWS = 256
_CACHE_LINE_BYTES = 128
# Blocks start at a limited rate, so one that moves less than this cannot keep up with memory.
_BLOCK_MIN_BYTES = 3 * 1024
# With more threads, a few extra registers would leave room for only one block on a multiprocessor,
# and memory would sit idle while that block reduces.
_TEAM_MAX_THREADS = 512
_REDUCTION_TEAM_MAX_BYTES = 64 * 1024
_TRANSFORM_TEAM_MAX_WIDTH = 16384  # 512 threads of 32 elements
CLUSTER_MAX_SHARE = 32768  # elements to a multiprocessor; with more, partners are faster
_CLUSTER_PACKS = 4  # as in cuda/rows/cluster_row.cuh
_CLUSTER_MAX_WIDTH = 131072  # 8 blocks of 1024 threads of 16 floats
_TWICE_THREADS = 256
_STEP_COLUMNS = 8  # for each thread, in the steps between plain and tuned
_STATE_FLOATS = 2  # room for a SumState, a SoftmaxState or a slot of a BlockExchange


def block_per_row(kernel: str, shape: ProblemShape) -> Plan:
    problem = RowShape.of(shape)
    arguments = ("x", "out", problem.width, problem.stride)
    config = LaunchConfig(problem.rows, PLAIN_THREADS)
    return single(KernelLaunch(problem.kernel(kernel), config, arguments))


def team_per_row(kernel: str, shape: ProblemShape) -> Plan:
    """For the steps between plain and tuned. A team is a power of two, of at most a plain block."""
    problem = RowShape.of(shape)
    size = min(next_power_of_2(ceil_div(problem.width, _STEP_COLUMNS)), PLAIN_THREADS)
    arguments = ("x", "out", problem.rows, problem.width, problem.stride)
    return single(KernelLaunch(problem.kernel(kernel), team_config(problem.rows, size), arguments))


def _is_narrow_and_ragged(problem: RowShape) -> bool:
    # Being ragged also keeps the threads' rows from starting in the same shared-memory bank.
    is_ragged = problem.width % problem.pack_size != 0
    has_gaps = any(stride != problem.width for stride in problem.row_strides)
    return problem.row_bytes <= _STAGED_MAX_BYTES and is_ragged and not has_gaps


def _suits_staging(problem: RowShape) -> bool:
    return _is_narrow_and_ragged(problem) and problem.rows >= STAGED_MIN_ROWS


def _staged(kernel: str, problem: RowShape) -> KernelLaunch:
    threads = 4 * WARP if problem.row_bytes <= 32 else WARP  # so that no thread gets many rows
    rows = threads * ceil_div(_STAGED_BYTES, threads * problem.row_bytes)
    arguments = ("x", "out", problem.rows, problem.width, rows)
    each = rows * problem.row_bytes + 16  # room to start as misaligned as the tensor does
    config = LaunchConfig(ceil_div(problem.rows, rows), threads, each * len(problem.row_strides))
    return KernelLaunch(kernel, config, arguments)


class Team(NamedTuple):
    """The threads that share a row."""

    size: int  # either a power-of-two part of a warp, or whole warps
    packs: int  # for each thread: the smallest power of two that covers the row

    @classmethod
    def of(cls, problem: RowShape, packs_per_thread: int, passes: int) -> "Team":
        """Sizes a team. `passes` is 1 if the row is only read, and 2 if it is also written."""
        # A short row shares its block with other rows, so its team must fit in a warp.
        shares_block = passes * problem.row_bytes <= _BLOCK_MIN_BYTES
        largest = WARP if shares_block else _TEAM_MAX_THREADS
        packs = problem.width // problem.pack_size
        # A row that is written gets at least two threads, so that their stores fill a sector.
        size = max(ceil_div(packs, packs_per_thread), min(packs, passes))
        if passes == 1 and not shares_block:
            # A reduction can read its row in several rounds, which should be equally full.
            size = ceil_div(size, ceil_div(size, largest))
        if problem.has_edges:  # each edge element needs a thread
            size = max(size, min(problem.width, 2 * problem.pack_size - 2))
        size = next_power_of_2(size) if size <= WARP else min(ceil_div(size, WARP) * WARP, largest)
        return cls(size, next_power_of_2(ceil_div(packs, size)))

    def step(self, kernel: str, problem: RowShape) -> KernelLaunch:
        arguments = ("x", "out", problem.rows, problem.width, problem.stride)
        config = team_config(problem.rows, self.size, programmatic=True)
        return KernelLaunch(kernel, config, arguments)


class Block(NamedTuple):
    """The threads that take a chunk of a wide row, and the packs that each one loads."""

    threads: int
    packs: int

    def cut(self, problem: RowShape) -> Chunking:
        return Chunking.of(problem.width, self.threads * self.packs * problem.pack_size)


def _chunks(
    kernel: str, problem: RowShape, cut: Chunking, threads: int, *operands: str, early: bool = True
) -> KernelLaunch:
    """Launches a block for each chunk of each row."""
    sizes = (problem.width, problem.stride, cut.width, cut.per_row)
    config = LaunchConfig(problem.rows * cut.per_row, threads, programmatic=early)
    return KernelLaunch(kernel, config, (*operands, *sizes))


def _suits_a_cluster(problem: RowShape) -> bool:
    has_clusters = problem.arch.max_cluster_blocks > 0
    is_small = problem.rows * problem.width <= CLUSTER_MAX_SHARE * problem.multiprocessors
    return has_clusters and is_small and problem.width <= _CLUSTER_MAX_WIDTH


def _cluster(kernel: str, problem: RowShape) -> KernelLaunch:
    cut = Chunking.of(problem.width, ceil_div(problem.width, PORTABLE_CLUSTER_BLOCKS))
    threads = WARP * ceil_div(cut.width, WARP * _CLUSTER_PACKS * problem.pack_size)
    grid = cut.per_row, problem.rows
    config = LaunchConfig(grid, threads, cluster=PORTABLE_CLUSTER_BLOCKS, programmatic=True)
    return KernelLaunch(kernel, config, ("x", "out", problem.width, problem.stride, cut.width))


def _partials(step: KernelLaunch, zeroed: bool = False) -> tuple[Scratch]:
    """Room for a partial result from each block."""
    return (Scratch("scratch", _STATE_FLOATS * step.config.blocks, zeroed=zeroed),)


@dataclass(frozen=True, kw_only=True)
class _Strategies:
    name: str
    # Each of a team's threads takes `light_packs` packs, or twice as many in a row that is wider
    # than `light_max_bytes`.
    light_packs: int = 2
    light_max_bytes: int = 8 * 1024

    def _packs(self, problem: RowShape, asked: int | None) -> int:
        return asked or self.light_packs * (1 + (problem.row_bytes > self.light_max_bytes))

    @staticmethod
    def _narrow_switch_widths(itemsize: int, passes: int) -> tuple[int, int]:
        """The widest row that is staged, and the widest that one warp takes."""
        return _STAGED_MAX_BYTES // itemsize, _BLOCK_MIN_BYTES // passes // itemsize


@dataclass(frozen=True, kw_only=True)
class RowReduction(_Strategies):
    """The strategies of a reduction: an operation that turns each row into one number."""

    chunk: Block  # its packs are also the most that a team's thread loads in one round
    chunk_rounds: int = 1  # a chunk's thread loads its packs in this many rounds

    @property
    def _chunk_packs(self) -> int:
        return self.chunk.packs // self.chunk_rounds

    @property
    def kernels(self) -> list[str]:
        rounds = [packs for packs in (1, 2, 4, 8) if packs <= self.chunk.packs]
        return [
            *for_each_dtype(f"{self.name}_staged"),
            *(each for packs in rounds for each in for_each_dtype(f"{self.name}_team", packs)),
            *for_each_dtype(f"{self.name}_chunks", self._chunk_packs),
            f"{self.name}_partials",
        ]

    def switch_widths(self, itemsize: int) -> tuple[int, ...]:
        """The widest row of each strategy but the last."""
        return *self._narrow_switch_widths(itemsize, 1), _REDUCTION_TEAM_MAX_BYTES // itemsize

    def plan(self, shape: ProblemShape, *, packs: int | None = None) -> Plan:
        problem = RowShape.of(shape)
        if _suits_staging(problem):
            return single(_staged(problem.kernel(f"{self.name}_staged"), problem))
        if problem.row_bytes <= _REDUCTION_TEAM_MAX_BYTES:
            team = Team.of(problem, self._packs(problem, packs), passes=1)
            in_a_round = min(team.packs, self.chunk.packs)
            return single(team.step(problem.kernel(f"{self.name}_team", in_a_round), problem))

        cut = self.chunk.cut(problem)
        kernel = problem.kernel(f"{self.name}_chunks", self._chunk_packs)
        first = _chunks(kernel, problem, cut, self.chunk.threads, "x", "scratch")
        team_size = min(WARP * ceil_div(cut.per_row, 4 * WARP), 1024)
        config = team_config(problem.rows, team_size, programmatic=True)
        arguments = ("scratch", "out", problem.rows, cut.per_row)
        second = KernelLaunch(f"{self.name}_partials", config, arguments)
        return Plan((first, second), _partials(first))


@dataclass(frozen=True, kw_only=True)
class RowTransform(_Strategies):
    """The strategies of a transform, which reduces a row and then writes a row, as softmax does."""

    # For each element size, the blocks to try. The first that needs few enough partners is used.
    partners: dict[int, tuple[Block, ...]]
    variant: tuple[str, ...] = ()  # template arguments that all its kernels take last
    # Kernels for small inputs, which take no such arguments.
    has_warp: bool = False  # for a few narrow rows
    has_cluster: bool = False  # for a few wide rows
    has_aligned_team: bool = False  # its team kernels are told, last, whether all is aligned
    team_max_bytes: int = 4 * _TRANSFORM_TEAM_MAX_WIDTH

    def _team_max_width(self, itemsize: int) -> int:
        return min(_TRANSFORM_TEAM_MAX_WIDTH, self.team_max_bytes // itemsize)

    def _team_variant(self, is_aligned: bool) -> tuple[str, ...]:
        return (*self.variant, str(is_aligned).lower()) if self.has_aligned_team else self.variant

    @property
    def kernels(self) -> list[str]:
        teams = (
            for_each_dtype(f"{self.name}_team", packs, *variant)
            for packs in (1, 2, 4, 8)
            for variant in dict.fromkeys(map(self._team_variant, (False, True)))
        )
        partners = {
            (dtype, each.packs): None for dtype in C_TYPES for each in self.partners[dtype.itemsize]
        }
        return [
            *for_each_dtype(f"{self.name}_staged", *self.variant),
            *(kernel for kernels in teams for kernel in kernels),
            *(
                instantiate(f"{self.name}_partners", dtype, packs, *self.variant)
                for dtype, packs in partners
            ),
            *for_each_dtype(f"{self.name}_twice", *self.variant),
            *(for_each_dtype(f"{self.name}_warp") if self.has_warp else ()),
            *(for_each_dtype(f"{self.name}_cluster") if self.has_cluster else ()),
        ]

    def switch_widths(self, itemsize: int) -> tuple[int, ...]:
        """The widest row of each strategy whose limit does not depend on the GPU's size."""
        staged, one_warp = self._narrow_switch_widths(itemsize, 2)
        if itemsize == 2:  # `_packs` doubles each thread's packs, and the edges add to that
            one_warp = (2 * self.light_packs * WARP + 1) * vector_size(itemsize) - 1
        cluster = (_CLUSTER_MAX_WIDTH,) if self.has_cluster else ()
        return staged, one_warp, self._team_max_width(itemsize), *cluster

    def _packs(self, problem: RowShape, asked: int | None) -> int:
        """Gives the threads of a 16-bit row twice as many packs, if its team might have idle lanes.

        Such rows cost twice the instructions for each byte, so they cannot afford to waste any.
        """
        fills_lanes = problem.width.bit_count() == 1 and 2 * problem.row_bytes <= _BLOCK_MIN_BYTES
        splits_sectors = problem.row_bytes < _CACHE_LINE_BYTES  # as a team of two would
        if asked or fills_lanes or splits_sectors or problem.dtype.itemsize == 4:
            return super()._packs(problem, asked)
        return 2 * self.light_packs

    def plan(self, shape: ProblemShape, *, packs: int | None = None) -> Plan:
        problem = RowShape.of(shape)

        def kernel(strategy: str, *packs: int) -> str:
            return problem.kernel(f"{self.name}_{strategy}", *packs, *self.variant)

        if _suits_staging(problem):
            return single(_staged(kernel("staged"), problem))
        if self.has_warp and _is_narrow_and_ragged(problem):
            config = LaunchConfig(problem.rows, WARP, programmatic=True)
            return single(KernelLaunch(kernel("warp"), config, ("x", "out", problem.width)))
        if problem.width <= self._team_max_width(problem.dtype.itemsize):
            team = Team.of(problem, self._packs(problem, packs), passes=2)
            variant = self._team_variant(problem.is_aligned)
            name = problem.kernel(f"{self.name}_team", team.packs, *variant)
            return single(team.step(name, problem))
        if self.has_cluster and _suits_a_cluster(problem):
            return single(_cluster(problem.kernel(f"{self.name}_cluster"), problem))

        operands = "x", "scratch", "out"
        for block in self.partners[problem.dtype.itemsize]:
            if (cut := block.cut(problem)).can_be_partners(problem.multiprocessors):
                step = _chunks(
                    kernel("partners", block.packs), problem, cut, block.threads, *operands
                )
                return Plan((step,), _partials(step, zeroed=True))

        cut = Chunking.for_two_passes(problem.width)
        step = _chunks(kernel("twice"), problem, cut, _TWICE_THREADS, *operands, early=False)
        steps = tuple(step.with_more(is_second) for is_second in (0, 1))
        return Plan(steps, _partials(step))
