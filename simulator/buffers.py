"""The memory that a kernel is given."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
from numpy.lib.stride_tricks import as_strided

from .types import Array


@dataclass(eq=False)
class Buffer:
    """A pointer argument. The kernel may touch the elements of `array` and nothing else."""

    name: str
    array: Array  # any dtype, any non-negative strides; stores change it in place
    unwritten: int | None = None  # the value that marks an element as never written
    start: int = 0  # bytes into the array that the pointer points

    @cached_property
    def has_unwritten(self) -> bool:
        return self.unwritten is not None and bool((self.array == self.unwritten).any())

    def is_unwritten(self, offsets: Array) -> Array:
        """Whether the elements at these byte offsets hold that mark."""
        if not self.has_unwritten:
            return np.zeros(len(offsets), np.bool_)
        elements = self.bytes.view(self.array.dtype)
        return np.asarray(elements[offsets // self.array.itemsize] == self.unwritten)

    @property
    def host_address(self) -> int:
        return int(self.array.ctypes.data)

    @cached_property
    def span(self) -> int:
        """Bytes from the first element to the end of the last, gaps included."""
        if self.array.size == 0:
            return 0
        dimensions = zip(self.array.shape, self.array.strides, strict=True)
        return int(
            sum((length - 1) * stride for length, stride in dimensions) + self.array.itemsize
        )

    @cached_property
    def bytes(self) -> Array:
        if self.span == 0:
            return np.empty(0, np.uint8)
        first = as_strided(self.array, (1,), (self.array.itemsize,)).view(np.uint8)
        return as_strided(first, (self.span,), (1,))

    @cached_property
    def gaps(self) -> Array | None:
        """For each element-sized slot of the span, whether it is outside the array."""
        if self.array.flags.c_contiguous:
            return None
        itemsize = self.array.itemsize
        gaps = np.ones(self.span // itemsize, np.bool_)
        strides = [stride // itemsize for stride in self.array.strides]
        as_strided(gaps, self.array.shape, strides)[...] = False
        return gaps
