"""A problem as the plans for rows see it."""

from .problem import ProblemShape

_ROW_INPUTS = ("x", "residual")


class RowShape(ProblemShape):
    """The rows are those of `x`, and of a `residual` of the same shape if there is one."""

    @classmethod
    def of(cls, problem: ProblemShape) -> "RowShape":
        return cls(**vars(problem))

    @property
    def rows(self) -> int:
        return self.items

    @property
    def width(self) -> int:
        return self.sizes["w"]

    @property
    def stride(self) -> int:
        return self.strides["x"][0]

    @property
    def row_strides(self) -> list[int]:
        return [self.strides[name][0] for name in _ROW_INPUTS if name in self.strides]

    @property
    def row_bytes(self) -> int:
        return self.width * self.dtype.itemsize

    @property
    def has_edges(self) -> bool:
        """Whether some row starts or ends between 16-byte boundaries."""
        starts_aligned = self.misaligned.isdisjoint(_ROW_INPUTS)
        return not starts_aligned or (self.width | self.stride) % self.pack_size != 0

    @property
    def is_aligned(self) -> bool:
        """Whether every row of every input is whole packs, and starts on a 16-byte boundary."""
        steps = self.width, *(each[0] for each in self.strides.values() if len(each) > 1)
        return not self.misaligned and all(step % self.pack_size == 0 for step in steps)
