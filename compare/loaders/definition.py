"""Names the file that defines an operation, in a form that can be sent to a worker."""

import math
from dataclasses import dataclass
from functools import cache, lru_cache
from pathlib import Path
from typing import Any

from ...bindings.extensions.loading import has_operators_for_the_gpu
from ...reference.dtypes import DType
from ...reference.fills import Shape
from ..core.errors import Unsuitable
from ..core.parsing import Settings, words_of
from ..core.target import Target
from .arguments import REAL_ELEMENTS, Arguments, Sketching
from .formats import FileFormat, KernelBench, OwnCheck
from .loading import Loaded, load

_MAX_UNSKETCHED = 2**24  # elements that it does no harm to allocate
_PRIMES = (2, 3, 5, 7, 11, 13, 17, 19)


@dataclass(frozen=True)
class Definition:
    label: str  # as the user typed it
    path: Path
    file_format: type[FileFormat]
    settings: Settings = ()
    digest: str = ""  # of its text, so that nothing cached outlives an edit

    @property
    def words(self) -> tuple[str, ...]:
        return self.label, *words_of(self.settings)

    def constants(self, target: Target) -> dict[str, Any]:
        """Gives the names at the top level of the file, with the command line's overrides."""
        return self.load(target).constants | dict(self.settings)

    def own_check(self, target: Target) -> OwnCheck | None:
        """A tolerance on the command line takes its place."""
        is_overridden = any(name in ("RTOL", "ATOL") for name, _ in self.settings)
        return None if is_overridden else self.load(target).own_check

    def load(self, target: Target) -> FileFormat:
        """Runs the file if it has not run yet, so only a worker may call this."""
        # Any C++ beside a KernelBench `Model` is its rival's, and may build only for a GPU.
        needed = self.file_format is not KernelBench
        # So is C++ that this process has already loaded for a GPU.
        needed &= not (target.is_simulated and has_operators_for_the_gpu())
        loaded = load(self.path, target, self.settings, self.digest, needs_host_code=needed)
        return _as_format(self.file_format, loaded)


@cache
def _as_format(file_format: type[FileFormat], loaded: Loaded) -> FileFormat:
    return file_format(loaded)


@lru_cache(maxsize=256)
def count_elements(definition: Definition, shape: Shape, dtype: DType, target: Target) -> int:
    """Finds the size of the largest input or weight, without allocating it."""
    file, mode = definition.load(target.simulated).afresh(), Sketching()
    if not file.can_be_sketched and math.prod(shape) > _MAX_UNSKETCHED:
        return _scaled_from_a_model(file, shape, dtype)
    try:
        tensors = Arguments.make(file, shape, dtype, 0, mode).tensors.values()
    except Unsuitable:
        if mode.largest <= REAL_ELEMENTS:
            raise
        return mode.largest  # the file looks at values, which a sketch does not have
    largest = 0 if file.makes_every_test else mode.largest
    return max(largest, *(tensor.numel() for tensor in tensors))


def _scaled_from_a_model(file: FileFormat, shape: Shape, dtype: DType) -> int:
    """Gives each axis a small size of its own, which shows the axes that each input spans."""
    sizes = dict(zip(_PRIMES, shape, strict=False))
    try:
        tensors = Arguments.make(file, tuple(sizes), dtype, 0).tensors.values()
    except Unsuitable:
        return math.prod(shape)
    if not all(size in sizes or size == 1 for tensor in tensors for size in tensor.shape):
        return math.prod(shape)
    return max(math.prod(sizes.get(size, 1) for size in tensor.shape) for tensor in tensors)
