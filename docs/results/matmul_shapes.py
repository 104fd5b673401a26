"""Times matmul beside cuBLAS on shapes outside the suite. It needs a GPU.

python docs/results/matmul_shapes.py

Each time is the median of five replays of a CUDA graph over rotating inputs. A ratio is cuBLAS's
time over ours, and counts for at most 1.1 in a mean.
"""

import itertools
import math
import random
import statistics
from collections.abc import Iterator
from functools import partial
from typing import NamedTuple

import torch

import abreast
from abreast.compare.bench.timing.clocks import GraphClock, Run, capture
from abreast.compare.bench.timing.rounds import copies_needed

CHOSEN = """
8x11008x4096 1000x1000x1000 5x50257x768 176x3776x7504 512x512x512 1536x1536x1536 3072x3072x3072
5120x5120x5120 768x3072x768 4096x11008x4096 4096x4096x11008 1x4096x4096 32x4096x14336
64x8192x8192 128x4096x4096 256x14336x4096 384x384x32768 128x128x131072 8192x768x768
16384x1024x256 2000x2000x2000 1800x2200x1400 4097x4097x4097 1023x1025x1027 333x4099x777
8192x8192x128 2304x2304x2304 4096x16x4096 640x5120x2560 3000x1000x5000
"""
LAYOUTS, DTYPES = ("nn", "nt", "tn", "tt"), (torch.bfloat16, torch.float16)
OURS = "triton", "cuda"
FLOOR, MOST_CREDIT = 0.8, 1.1
_LEAST_CALLS, _MOST_COPIES, _REPLAYS = 10, 64, 5


class Case(NamedTuple):
    shape: tuple[int, ...]
    layout: str
    dtype: torch.dtype

    def __str__(self) -> str:
        return f"{'x'.join(map(str, self.shape))} {self.layout} {self.dtype}"

    def draw_inputs(self) -> list[torch.Tensor]:
        m, n, k = self.shape
        normal = partial(torch.randn, device="cuda", dtype=self.dtype)
        return [
            normal(rows, columns) if major == "n" else normal(columns, rows).T
            for major, (rows, columns) in zip(self.layout, ((m, k), (k, n)), strict=True)
        ]


def chosen() -> Iterator[Case]:
    shapes = (tuple(map(int, shape.split("x"))) for shape in CHOSEN.split())
    return itertools.starmap(Case, itertools.product(shapes, LAYOUTS, DTYPES))


def drawn(unit: int, count: int = 60) -> Iterator[Case]:
    """Sizes from 256 to 8192, evenly on a logarithmic scale, in multiples of `unit`."""
    rng = random.Random(unit)
    for _ in range(count):
        shape = tuple(round(2 ** rng.uniform(8, 13) / unit) * unit for _ in range(3))
        yield Case(shape, rng.choice(LAYOUTS), torch.bfloat16)


GROUPS = {"chosen": chosen(), "multiples of 64": drawn(64), "multiples of 8": drawn(8)}


def ratios(case: Case, pool: object) -> list[float]:
    m, n, k = case.shape
    copies = min(max(copies_needed((m + n) * k * case.dtype.itemsize), 2), _MOST_COPIES)
    inputs = [case.draw_inputs() for _ in range(copies)]
    rotation = list(range(copies)) * math.ceil(_LEAST_CALLS / copies)
    clocks = []
    for multiply in torch.matmul, *(partial(abreast.matmul, backend=name) for name in OURS):
        run = Run(lambda copy, multiply=multiply: multiply(*inputs[copy]), rotation, copies)
        run()
        clocks.append(GraphClock(run, pool))
    times: list[list[float]] = [[] for _ in clocks]
    for _, (clock, own) in itertools.product(range(_REPLAYS), zip(clocks, times, strict=True)):
        clock.run()
        own.append(clock.microseconds())
    cublas, *ours = map(statistics.median, times)
    return [cublas / time for time in ours]


def main() -> None:
    founder, _ = capture(lambda: torch.zeros(1, device="cuda"))
    print(torch.cuda.get_device_name(), *OURS, sep="\t")
    for group, cases in GROUPS.items():
        results = []
        for case in cases:
            results.append(ratios(case, founder.pool()))
            print(case, *(f"{ratio:.3f}" for ratio in results[-1]), sep="\t")
        for name, own in zip(OURS, zip(*results, strict=True), strict=True):
            mean = statistics.geometric_mean(min(ratio, MOST_CREDIT) for ratio in own)
            under = f"{sum(ratio < FLOOR for ratio in own)} of {len(own)} under {FLOOR}"
            print(f"{group}, {name}: mean {mean:.3f}, lowest {min(own):.3f}, {under}")


if __name__ == "__main__":
    main()
