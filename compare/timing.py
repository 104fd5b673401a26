"""Device time with a cold L2 cache, measured alike for every contender.

Each contender's calls are captured in a CUDA graph, which leaves out Python and launch costs.
The calls rotate through copies of the inputs, so that none finds its data in the cache.
"""

import statistics
from collections.abc import Callable, Sequence
from dataclasses import dataclass

import torch

ROUNDS = 15
_CACHES_OF_DATA = 4  # after this many times the L2's size, nothing earlier is left in it
_MIN_CALLS = 8  # to a graph, so that starting it is a small part of the time
_MAX_COPIES = 200

Call = Callable[[int], torch.Tensor]  # runs on this copy of the inputs


@dataclass(frozen=True)
class Timing:
    median_us: float
    spread: float  # the interquartile range, as a share of the median


def _eviction_bytes() -> int:
    properties = torch.cuda.get_device_properties(torch.cuda.current_device())
    return _CACHES_OF_DATA * int(properties.L2_cache_size)


def copies_needed(input_bytes: int) -> int:
    return min(-(-_eviction_bytes() // input_bytes), _MAX_COPIES)


def time_interleaved(calls: Sequence[Call], input_bytes: int) -> list[Timing]:
    """The contenders take turns, so that a drifting clock treats them all the same."""
    copies = copies_needed(input_bytes)
    sequence = list(range(copies)) * -(-_MIN_CALLS // copies)
    pool = torch.cuda.graph_pool_handle()
    graphs = [_capture(call, sequence, pool) for call in calls]
    too_small_to_evict = copies * input_bytes < _eviction_bytes()
    filler = torch.ones(_eviction_bytes() // 4, device="cuda") if too_small_to_evict else None

    samples: list[list[float]] = [[] for _ in calls]
    for _ in range(1 + ROUNDS):
        for graph, times in zip(graphs, samples, strict=True):
            start, end = (torch.Event("cuda", enable_timing=True) for _ in range(2))
            # Either keeps the GPU busy while the timed replay is queued.
            graph.replay() if filler is None else filler.sum()
            start.record()
            graph.replay()
            end.record()
            end.synchronize()
            times.append(1000 * start.elapsed_time(end) / len(sequence))
    return [_summarise(times[1:]) for times in samples]  # the first replay uploads the graph


def _capture(call: Call, sequence: list[int], pool: object) -> torch.cuda.CUDAGraph:
    graph = torch.cuda.CUDAGraph()
    outputs = {}  # kept, or every call would write to the same memory, which stays in the cache
    with torch.cuda.graph(graph, pool=pool):  # type: ignore[arg-type]
        for copy in sequence:
            outputs[copy] = call(copy)
    return graph


def can_capture(call: Callable[[], torch.Tensor]) -> bool:
    """Whether a replay really does the work: an empty graph would look infinitely fast.

    A capture that fails may leave torch's allocator unusable in this process.
    """
    graph = torch.cuda.CUDAGraph()
    try:
        with torch.cuda.graph(graph):
            output = call()
    except RuntimeError:
        return False
    torch.cuda.synchronize()
    output.fill_(torch.nan)
    graph.replay()
    return not output.isnan().any()


def _summarise(times: list[float]) -> Timing:
    lower, median, upper = statistics.quantiles(times, n=4)
    return Timing(median, (upper - lower) / median)
