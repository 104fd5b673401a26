"""Plans the backward of rmsnorm and of layernorm. cuda/norm_backward/rows.cuh has the idea."""

from dataclasses import dataclass
from typing import NamedTuple

from ...reference.dtypes import FLOAT32, DType
from ...triton_impl.common.sizes import Chunking, ceil_div, count_walkers, vector_size
from .config import LaunchConfig
from .plan import WARP, KernelLaunch, Plan, PlanArgument, Scratch
from .problem import C_TYPES, ProblemShape, for_each_dtype, instantiate
from .row_maps import team_size
from .row_shape import RowShape

# As in cuda/norm_backward/sums.cuh.
MAX_THREADS = 512
_ADDING_WARPS = 16
_STATIC_SHARED_BYTES = 1024


class _Ring(NamedTuple):
    packs: int  # of each row, for each thread
    stages: int  # the rows that are in shared memory or on their way there

    def bytes_per_thread(self, tensors: int) -> int:
        return 16 * self.packs * (1 + self.stages * tensors)


def _rings(itemsize: int, has_residual: bool = False) -> tuple[_Ring, ...]:
    """The rings to try, of which the first that holds a whole row is used.

    A thread has registers for the sums of 32 columns, or of 28 beside a third tensor's addresses.
    """
    return (_Ring(4, 2),) if itemsize == 2 else (_Ring(4, 2), _Ring(7 if has_residual else 8, 1))


def switch_widths(itemsize: int) -> tuple[int, ...]:
    """The widest row of a warp, and of each ring where shared memory does not limit it."""
    rings = _rings(itemsize)
    packs = WARP * rings[0].packs, *(MAX_THREADS * ring.packs for ring in rings)
    return tuple((each + 1) * vector_size(itemsize) - 1 for each in packs)


def _choose_ring(problem: ProblemShape, tensors: int, block: int) -> tuple[_Ring, int, Chunking]:
    """Gives the ring, the most threads that it has room for, and the chunks of a row."""
    width, rings = problem.sizes["w"], _rings(problem.dtype.itemsize, "residual" in problem.strides)

    def threads(ring: _Ring) -> int:
        room = problem.arch.max_shared_bytes - _STATIC_SHARED_BYTES
        return min(room // ring.bytes_per_thread(tensors) // WARP * WARP, block)

    for ring in rings:
        if width // problem.pack_size <= threads(ring) * ring.packs:
            return ring, threads(ring), Chunking(1, width)
    ring = rings[0]
    return ring, threads(ring), Chunking.of(width, threads(ring) * ring.packs * problem.pack_size)


def _adding(dtype: DType, count: int, width: int, *pairs: tuple[str, str]) -> KernelLaunch:
    """Adds up `count` rows of partial sums, for one or two pairs of partials and result."""
    grid = ceil_div(width, WARP), len(pairs)
    config = LaunchConfig(grid, (WARP, _ADDING_WARPS), programmatic=True)
    arguments = (*pairs[0], *pairs[-1], count, width)
    return KernelLaunch(instantiate("norm_backward_partials", dtype), config, arguments)


@dataclass(frozen=True)
class NormBackward:
    is_centred: bool  # then it has a bias, and otherwise it may have a residual

    def _kernel(self, dtype: DType, ring: _Ring, has_residual: bool, is_regular: bool) -> str:
        switches = (str(each).lower() for each in (self.is_centred, has_residual, is_regular))
        return instantiate("norm_backward_rows", dtype, *ring, *switches)

    @property
    def kernels(self) -> list[str]:
        return [
            *(
                self._kernel(dtype, ring, has_residual, is_regular)
                for dtype in C_TYPES
                for has_residual in (False, True)[: 1 if self.is_centred else 2]
                for ring in _rings(dtype.itemsize, has_residual)
                for is_regular in (False, True)
            ),
            *for_each_dtype("norm_backward_partials"),
        ]

    def plan(self, problem: ProblemShape, *, block: int = MAX_THREADS) -> Plan:
        rows, width, has_residual = problem.items, problem.sizes["w"], "residual" in problem.strides
        block = min(max(block, WARP), MAX_THREADS)
        ring, threads, cut = _choose_ring(problem, 2 + has_residual, block)
        size = team_size(problem, cut.width, ring.packs)
        # A few rows are spread over the multiprocessors, rather than packed into full blocks.
        most_groups = max(problem.multiprocessors * (MAX_THREADS // block) // cut.per_row, 1)
        to_a_warp = max(WARP // size, 1)
        teams = min(threads // size, ceil_div(rows, most_groups * to_a_warp) * to_a_warp)
        groups = count_walkers(rows, width, problem.dtype.itemsize, teams, most_groups)

        is_regular = cut.per_row == 1 and RowShape.of(problem).is_aligned
        kernel = self._kernel(problem.dtype, ring, has_residual, is_regular)
        shared_bytes = size * teams * ring.bytes_per_thread(2 + has_residual)
        config = LaunchConfig(groups * cut.per_row, (size, teams), shared_bytes, programmatic=True)
        strides = (problem.strides.get(name, (0,))[0] for name in ("x", "d_out", "residual"))
        shape = rows, width, cut.width, cut.per_row, *strides
        inputs = "x", "weight", "d_out", "residual" if has_residual else None
        known: dict[str, str | None] = {"totals": None, "moments": None}

        def walk(*outputs: PlanArgument) -> KernelLaunch:
            return KernelLaunch(kernel, config, (*inputs, *outputs, *known.values(), shape, "eps"))

        steps, scratch = [], []
        if cut.per_row > 1:
            rounds = {"totals": 1, "moments": 4} if self.is_centred else {"moments": 2}
            scratch.append(Scratch("posted", cut.per_row * rows * rounds["moments"]))
            for name, count in rounds.items():
                steps.append(walk(None, None, None, "posted"))
                steps.append(_adding(FLOAT32, cut.per_row, rows * count, ("posted", name)))
                scratch.append(Scratch(name, rows * count))
                known[name] = name

        shared = ("d_weight", "d_bias") if self.is_centred else ("d_weight",)
        sums = {name: f"{name}_sums" for name in shared if name not in problem.skipped}
        steps.append(walk("d_x", sums.get("d_weight"), sums.get("d_bias"), None))
        if sums:
            steps.append(
                _adding(problem.dtype, groups, width, *zip(sums.values(), sums, strict=True))
            )
            scratch += [Scratch(name, groups * width) for name in sums.values()]
        return Plan(tuple(steps), tuple(scratch))
