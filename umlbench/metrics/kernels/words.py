"""From code points to what the metrics count: numbered words, or characters without spaces."""

import numpy as np

from umlbench.metrics.kernels.arrays import Coded, Indices, Ints
from umlbench.metrics.kernels.compiling import helper, kernel

# Python's whitespace, which is sacreBLEU's. The last entry stands for all higher code points.
IS_SPACE = np.array([chr(point).isspace() for point in range(0x3002)])
GOLDEN_RATIO = np.uint64(0x9E3779B97F4A7C15)


@helper
def _is_space(symbol: int) -> bool:
    return bool(IS_SPACE[np.uint64(min(symbol, len(IS_SPACE) - 1))])


@kernel
def drop_spaces(texts: Coded, kept: Coded) -> None:
    count = 0
    for text in range(len(texts.offsets) - 1):
        for symbol in texts.symbols[texts.offsets[text] : texts.offsets[text + 1]]:
            kept.symbols[np.uint64(count)] = symbol
            count += not _is_space(symbol)
        kept.offsets[text + 1] = count


@helper
def _same(symbols: Ints, spans: Indices, word: int, start: int, end: int) -> bool:
    if spans[word, 1] != end - start:
        return False
    differences = 0
    for index in range(end - start):
        differences |= symbols[np.uint64(spans[word, 0] + index)] ^ symbols[np.uint64(start + index)]
    return differences == 0


@kernel
def number_words(texts: Coded, words: Coded) -> None:
    """Split at whitespace, and give equal words, and only those, equal numbers."""
    symbols = texts.symbols
    most = (len(symbols) + len(texts.offsets)) // 2 + 1
    slots = 16
    while slots <= most:
        slots *= 2
    table = np.full(slots, -1, np.int32)
    spans = np.empty((most, 2), np.int64)  # where each distinct word first starts, and its length
    count = distinct = 0
    for text in range(len(texts.offsets) - 1):
        start, limit = texts.offsets[text], texts.offsets[text + 1]
        while start < limit:
            end, digest = start, np.uint64(0)
            while end < limit and not _is_space(symbols[np.uint64(end)]):
                digest = (digest + np.uint64(symbols[np.uint64(end)])) * GOLDEN_RATIO
                end += 1
            if end > start:
                slot = np.int64(digest >> np.uint64(36)) & (slots - 1)
                while table[slot] >= 0 and not _same(symbols, spans, table[slot], start, end):
                    slot = (slot + 1) & (slots - 1)
                if table[slot] < 0:
                    table[slot], spans[distinct, 0], spans[distinct, 1] = distinct, start, end - start
                    distinct += 1
                words.symbols[count] = table[slot]
                count += 1
            start = end + 1
        words.offsets[text + 1] = count
