"""The GPU generations that kernels are compiled for."""

from dataclasses import dataclass

from ..reference.dtypes import BFLOAT16, DType
from .errors import Unavailable

# The most shared memory that one block can ask for, in KiB.
_SHARED_KIB = {75: 64, 80: 163, 86: 99, 87: 163, 89: 99, 90: 227, 100: 227, 103: 227, 120: 99}
# What the simulator claims: those of a well-known card of each kind.
_MULTIPROCESSORS = {75: 40, 80: 108, 86: 82, 87: 16, 89: 128, 90: 132, 100: 148, 103: 148, 120: 170}


@dataclass(frozen=True)
class Architecture:
    capability: int  # 90 for compute capability 9.0

    @property
    def name(self) -> str:
        return f"sm_{self.capability}"

    @property
    def max_shared_bytes(self) -> int:
        return 1024 * _SHARED_KIB.get(self.capability, min(_SHARED_KIB.values()))

    @property
    def multiprocessors(self) -> int:
        return _MULTIPROCESSORS.get(self.capability, _MULTIPROCESSORS[90])

    def supports(self, dtype: DType) -> bool:
        return dtype != BFLOAT16 or self.capability >= 80

    def require(self, dtype: DType) -> None:
        if self.capability < min(_SHARED_KIB):
            raise Unavailable(f"this GPU is {self.name}, and abreast needs sm_75 or newer")
        if not self.supports(dtype):
            raise Unavailable(f"{self.name} has no {dtype}", "use float16, or sm_80 or newer")


ARCHITECTURES = {arch.name: arch for arch in map(Architecture, _SHARED_KIB)}
DEFAULT_ARCHITECTURE = ARCHITECTURES["sm_90"]


def parse_architecture(text: str) -> Architecture:
    name = "sm_" + text.lower().removeprefix("sm").removeprefix("_").replace(".", "")
    if name not in ARCHITECTURES:
        raise ValueError(f"unknown architecture '{text}': choose from {', '.join(ARCHITECTURES)}")
    return ARCHITECTURES[name]
