"""Text as the classifier sees it: without the marks of how a corpus was cased, escaped or tokenised."""

import html
from collections.abc import Sequence

import polars as pl

from umlbench.escaping import printable
from umlbench.normalising import normalise
from umlbench.schema import UNSPACED

MAX_WORDS = 100
# Full stops, commas and quotation marks follow a corpus's conventions. These two follow the speaker.
_WORD = rf"[{UNSPACED}?!]|[\p{{L}}\p{{M}}\p{{N}}--[{UNSPACED}]]+"


def words_of(texts: Sequence[str]) -> pl.Series:
    """A list of words for each text."""
    plain = normalise(
        pl.Series([printable(html.unescape(text).casefold()) for text in texts], dtype=pl.String)
    )
    joined = plain.str.replace_many({"@@ ": "", " n't": "n't", " n ' t": "n't"})
    return joined.str.replace_all(r"\d+", "0").str.extract_all(_WORD).list.head(MAX_WORDS)
