"""Two things that Triton must do differently for the simulator: autotune, and compile."""

import copy
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any

from ..simulator import TooSlow

# Compile time grows faster than this number. No thread has the registers for half as many.
_MAX_ELEMENTS_PER_THREAD = 512


@dataclass
class Autotuning:
    """With no clock there is no best configuration, so the caller picks one by its position."""

    choice: int = 0
    available: int = 1  # the most that any autotuned kernel offered
    chosen: str | None = None


@contextmanager
def choosing_configs(autotuning: Autotuning) -> Iterator[None]:
    """Each autotuner runs as a copy that has one configuration, so it learns and stores nothing."""
    from triton.runtime.autotuner import Autotuner

    original = Autotuner.run
    run_unpatched = getattr(original, "unpatched", original)

    def run(tuner: Any, *args: object, **kwargs: object) -> Any:
        single = copy.copy(tuner)
        single.nargs = dict(zip(tuner.arg_names, args, strict=False))
        configs = single.prune_configs(kwargs)
        single.configs = [configs[autotuning.choice % len(configs)]]
        autotuning.available = max(autotuning.available, len(configs))
        settings = {**single.configs[0].kwargs, "num_warps": single.configs[0].num_warps}
        autotuning.chosen = ", ".join(f"{name}={value}" for name, value in settings.items())
        return run_unpatched(single, *args, **kwargs)

    vars(run)["unpatched"] = run_unpatched
    Autotuner.run = run
    try:
        yield
    finally:
        Autotuner.run = original


@contextmanager
def refusing_huge_blocks() -> Iterator[None]:
    """Raises TooSlow rather than spend minutes compiling a whole 65537-wide row for four warps."""
    from triton import knobs

    def inspect(*, compile: dict[str, Any], **_: object) -> None:  # noqa: A002 (Triton's name)
        sizes = [value for value in compile["constants"].values() if type(value) is int]
        block = max((size for size in sizes if size & size - 1 == 0), default=0)
        if block >= _MAX_ELEMENTS_PER_THREAD * 32 * compile["num_warps"] and block <= 2**20:
            warps = compile["num_warps"]
            raise TooSlow(f"a block of {block} on {warps} warps takes too long to compile")

    previous, knobs.runtime.jit_cache_hook = knobs.runtime.jit_cache_hook, inspect
    try:
        yield
    finally:
        knobs.runtime.jit_cache_hook = previous
