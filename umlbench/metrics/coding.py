"""Text as integers, which is what the kernels count over."""

from collections.abc import Callable

import numpy as np

from umlbench.metrics.kernels.arrays import Coded, offsets_of
from umlbench.metrics.kernels.words import drop_spaces, number_words


def code_words(hypotheses: list[str], references: list[str]) -> tuple[Coded, Coded]:
    """Whitespace-separated words, numbered alike on both sides."""
    return _code(number_words, hypotheses, references)


def code_characters(hypotheses: list[str], references: list[str]) -> tuple[Coded, Coded]:
    """Code points, without whitespace."""
    return _code(drop_spaces, hypotheses, references)


def _code(kernel: Callable[[Coded, Coded], None], first: list[str], second: list[str]) -> tuple[Coded, Coded]:
    texts = first + second
    points = np.frombuffer("".join(texts).encode("utf-32-le", "surrogatepass"), np.int32)
    symbols, offsets = np.empty_like(points), np.zeros(len(texts) + 1, np.int64)
    kernel(Coded(points, offsets_of(map(len, texts))), Coded(symbols, offsets))
    return Coded(symbols, offsets[: len(first) + 1]), Coded(symbols, offsets[len(first) :])
