"""Balanced training, dev and held-out sentences, split by document."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import polars as pl
from sklearn.model_selection import GroupShuffleSplit
from sklearn.utils import resample

from umlbench.analysis.style.words import words_of
from umlbench.errors import UmlbenchError
from umlbench.metrics.kernels.arrays import Indices
from umlbench.significance.units import find_units
from umlbench.store import Manifest, Store

SHARES = 0.8, 0.1, 0.1
MIN_SENTENCES = 100  # of each side
SURPLUS = 1.5  # for what is lost to repeats and to uneven documents


class Examples(NamedTuple):
    words: pl.Series
    labels: Indices  # 0 for the first side, 1 for the second


def split_examples(
    sides: Sequence[Sequence[Manifest]], store: Store, sentences: int, seed: int
) -> list[Examples]:
    """The first holds at most `sentences`."""
    random = np.random.default_rng(seed)
    drawn = [_draw(sets, store, sentences / 2 / SHARES[0] * SURPLUS, random) for sets in sides]
    # A sentence that both sides have says nothing, and one that recurs could be held out and known too.
    pool = (
        pl.concat(each.with_columns(label=label) for label, each in enumerate(drawn))
        .filter(pl.col("text") != "", pl.col("label").n_unique().over("text") == 1)
        .unique("text", keep="first", maintain_order=True)
    )
    parts = []
    for label, sets in enumerate(sides):
        own = pool.filter(label=label)
        if len(own) < MIN_SENTENCES:
            raise UmlbenchError(
                f"{', '.join(each.name for each in sets)}: {len(own):,} sentences that the other side lacks. "
                f"A classifier needs at least {MIN_SENTENCES}."
            )
        parts.append(_by_document(own, seed))
    examples = []
    for share, frames in zip(SHARES, zip(*parts, strict=True), strict=True):
        size = min(*map(len, frames), round(sentences / 2 * share / SHARES[0]))
        both = pl.concat(
            each[resample(np.arange(len(each)), replace=False, n_samples=size, random_state=seed)]
            for each in frames
        )
        examples.append(Examples(both["words"], both["label"].to_numpy().astype(np.int64)))
    return examples


def _draw(sets: Sequence[Manifest], store: Store, wanted: float, random: np.random.Generator) -> pl.DataFrame:
    """From all over the sets, which may be far too large to hold."""
    chance = wanted / sum(each.segments for each in sets)
    rows = pl.concat(
        pl.DataFrame(batch)
        .filter(random.random(len(batch)) < chance)
        .select(pl.col("references").list.first(), doc=each.name + pl.col("doc"))
        for each in sets
        for batch in store.batches(each.name, ["references", "doc"])
    )
    words = words_of(rows["references"].to_list())
    return pl.DataFrame({"words": words, "text": words.list.join(" "), "doc": rows["doc"]})


def _by_document(rows: pl.DataFrame, seed: int) -> list[pl.DataFrame]:
    groups = find_units("document", rows["doc"].to_list(), len(rows)).of_segment
    parts, rest = [], np.arange(len(rows))
    for share in (SHARES[2], SHARES[1] / (1 - SHARES[2])):
        splitter = GroupShuffleSplit(1, test_size=share, random_state=seed)
        kept, taken = next(splitter.split(rest, groups=groups[rest]))
        parts.append(rows[rest[taken]])
        rest = rest[kept]
    return [rows[rest], *reversed(parts)]
