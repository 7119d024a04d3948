"""The paper's prompt (section 3.2 and Table 9)."""

import re
from collections import deque
from collections.abc import Iterable, Iterator, Sequence
from itertools import groupby
from typing import Any, Literal

from umlbench.schema import GENRES, Genre

CONTEXT_SIZE = 3
SEPARATOR = " <sep> "
NO_CONTEXT = "NULL"

Context = Literal["task", "document", "none"]
PromptFormat = Literal["1", "2", "3", "none", "plain"]
TEMPLATES: dict[PromptFormat, str] = {
    "1": "<translate the sentence> <bos> {source} <eos> <given the context> {context}",
    "2": "<given the context> {context} <translate the sentence> <bos> {source} <eos>",
    "3": "<{genre}> <bos> {source} <eos> <context> {context}",
    "none": "<bos> {source} <eos> <context> {context}",
    "plain": "<bos> {source} <eos>",
}


def prompt(genre: Genre, source: str, context: Sequence[str], format: PromptFormat = "3") -> str:
    return TEMPLATES[format].format(genre=genre, source=source, context=SEPARATOR.join(context) or NO_CONTEXT)


def layout(genre: Genre, format: PromptFormat) -> list[str]:
    """A template's marks, `{source}` and `{context}`, in order."""
    return re.findall(r"<.*?>|\{\w+\}", TEMPLATES[format].replace("{genre}", genre))


def target_mark(genre: Genre) -> str:
    return f"<{genre}>:"


# All that a model reads as a token of its own, so that the same characters in a text stay text.
MARKS = (
    *sorted({part for genre in GENRES for each in TEMPLATES for part in layout(genre, each) if "<" in part}),
    *map(target_mark, GENRES),
    SEPARATOR.strip(),
    NO_CONTEXT,
)


def with_context(rows: Iterator[dict[str, Any]], genre: Genre, context: Context) -> Iterator[dict[str, Any]]:
    """The task's own context, the preceding sources of the document, or none."""
    if context == "none":
        return (row | {"context": []} for row in rows)
    return _with_document_context(rows) if context == "document" and genre != "DocMT" else rows


def _with_document_context(rows: Iterable[dict[str, Any]]) -> Iterator[dict[str, Any]]:
    """Give each row the sources just before it in its document. Without a document there are none.

    Where cleaning has dropped a row, an earlier one does not move up in its place.
    """
    for doc, group in groupby(rows, lambda row: row["doc"]):
        before: deque[tuple[int, str]] = deque(maxlen=0 if doc is None else CONTEXT_SIZE)
        for place, row in enumerate(group):
            line = place if row["line"] is None else row["line"]
            row["context"] = [source for earlier, source in before if line - earlier <= CONTEXT_SIZE]
            before.append((line, row["source"]))
            yield row
