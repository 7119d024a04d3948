"""Clipped n-gram matches, for BLEU over words and for chrF over characters."""

import numpy as np

from umlbench.metrics.kernels.arrays import Coded, Indices, Ints
from umlbench.metrics.kernels.compiling import helper, kernel

# The n-grams of a group of references form a trie inside a hash table. An n-gram's key is its
# last symbol and the slot of its prefix, so equal keys mean equal n-grams: nothing can collide.
KEY, ALLOWED, SEEN, SEEN_IN = range(4)
GOLDEN_RATIO = np.uint64(0x9E3779B97F4A7C15)


@helper
def _walk(text: Ints, number: int, is_reference: bool, table: Indices, live: Indices, matches: Ints) -> None:
    """Enter a reference's n-grams in the table, or count a hypothesis's matches by order."""
    mask = np.uint64(len(table) - 1)
    alive = len(text)
    for position in range(alive):
        live[position, 0], live[position, 1] = position, 0  # where an n-gram ends; its prefix
    for order in range(len(matches)):
        survivors = matched = 0
        for index in range(alive):
            position = live[index, 0]
            if position == len(text):
                break
            key = (live[index, 1] << 32) + text[position] + 1
            slot = (np.uint64(key) * GOLDEN_RATIO >> np.uint64(36)) & mask
            while table[slot, KEY] != key and table[slot, KEY] != 0:
                slot = (slot + np.uint64(1)) & mask
            if is_reference:
                table[slot, KEY] = key
            elif table[slot, KEY] == 0:
                continue  # no longer n-gram from here can match either
            seen = table[slot, SEEN] * (table[slot, SEEN_IN] == number) + 1
            table[slot, SEEN], table[slot, SEEN_IN] = seen, number
            if is_reference:
                table[slot, ALLOWED] = max(table[slot, ALLOWED], seen)
            matched += seen <= table[slot, ALLOWED]
            live[survivors, 0], live[survivors, 1] = position + 1, np.int64(slot) + 1
            survivors += 1
        alive = survivors
        matches[order] = matched


@kernel
def clipped_matches(
    hypotheses: Coded, references: Coded, groups: Indices, segments: Indices, matches: Ints
) -> None:
    """Fill `matches` (systems, groups, orders).

    Group `g` is the references `groups[g]:groups[g + 1]`, of segment `segments[g]`. An n-gram counts
    at most as often as it occurs in any one of them. `hypotheses` holds system after system.
    """
    systems = len(matches)
    stride = (len(hypotheses.offsets) - 1) // systems
    for group in range(len(segments)):
        first, last = groups[group], groups[group + 1]
        longest = references.offsets[last] - references.offsets[first]
        slots = 16
        while slots < 2 * longest * matches.shape[2]:
            slots *= 2
        for system in range(systems):
            text = system * stride + segments[group]
            longest = max(longest, hypotheses.offsets[text + 1] - hypotheses.offsets[text])
        table = np.zeros((slots, 4), np.int64)
        live = np.empty((longest, 2), np.int64)
        for turn in range(first - last, systems):  # the references, then each system
            is_reference = turn < 0
            coded = references if is_reference else hypotheses
            text = last + turn if is_reference else turn * stride + segments[group]
            symbols = coded.symbols[coded.offsets[text] : coded.offsets[text + 1]]
            _walk(symbols, turn, is_reference, table, live, matches[max(turn, 0), group])
