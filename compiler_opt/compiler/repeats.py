"""The instruction sequences that a module repeats. Repeats.h says what they are for."""

from __future__ import annotations

import numpy as np

_COUNT_MASK = np.uint64(0xFFFF)


def repeats_table(sequences: bytes) -> bytes:
    """Counts listSequences' hashes, for countInModule. One that stands just once is left out."""
    pairs = np.frombuffer(sequences, np.uint64).reshape(-1, 2) & ~_COUNT_MASK
    _, place, counts = np.unique(pairs[:, 0], return_inverse=True, return_counts=True)
    hashes, counts = np.unique(pairs[counts[place] > 1], return_counts=True)
    return (hashes | np.minimum(counts.astype(np.uint64), _COUNT_MASK)).tobytes()
