"""Launches the kernels of access_patterns.cu.

abreast map relu -i examples/access_patterns.py:strided --shape 4096 --memory
"""

from pathlib import Path

import torch

import abreast

DTYPES = ["float32"]
SOURCE = Path(__file__).with_suffix(".cu")


def _launch(name: str, x: torch.Tensor, threads: int, each: int = 1) -> torch.Tensor:
    out, n = torch.empty_like(x), x.numel()
    if n:
        abreast.cuda_kernel(SOURCE, name)[-(-n // (threads * each)), threads](x, out, n)
    return out


def coalesced(x: torch.Tensor) -> torch.Tensor:
    return _launch("coalesced", x, 256)


def strided(x: torch.Tensor) -> torch.Tensor:
    return _launch("strided", x, 256, each=8)


def conflicting(x: torch.Tensor) -> torch.Tensor:
    return _launch("conflicting", x, 1024)
