"""The arrays that kernels take and give."""

import itertools
from collections.abc import Iterable
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

Ints = NDArray[np.int32]
Indices = NDArray[np.int64]
Floats = NDArray[np.float64]


class Coded(NamedTuple):
    """Several texts end to end: text `i` is `symbols[offsets[i]:offsets[i + 1]]`."""

    symbols: Ints
    offsets: Indices

    @property
    def lengths(self) -> Indices:
        return np.diff(self.offsets)


def offsets_of(sizes: Iterable[int]) -> Indices:
    return np.fromiter(itertools.accumulate(sizes, initial=0), np.int64)
