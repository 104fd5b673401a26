"""What an access to shared memory costs. It has 32 banks, each 4 bytes wide."""

import numpy as np

from .threads import WARP_SIZE
from .types import Array

BANKS = 32
BANK_BYTES = 4


def conflicts(lanes: Array, offsets: Array, size: int) -> int:
    """The extra passes that one instruction needs, because lanes want different words of a bank.

    A pass serves 128 bytes' worth of lanes: a warp, or for wider accesses a half or a quarter.
    """
    words_each = max(size // BANK_BYTES, 1)
    group = np.repeat(lanes // (WARP_SIZE // words_each), words_each)
    word = ((offsets // BANK_BYTES)[:, None] + np.arange(words_each)).ravel()
    wanted = np.unique(group << 32 | word)
    _, group = np.unique(wanted >> 32, return_inverse=True)
    depth = np.bincount(group * BANKS + wanted % BANKS, minlength=(group[-1] + 1) * BANKS)
    return int((depth.reshape(-1, BANKS).max(axis=1) - 1).sum())
