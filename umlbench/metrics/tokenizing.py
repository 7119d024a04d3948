"""sacreBLEU's tokenizers, asked about each distinct run of text just once.

They are slow, but they treat most characters alike: 13a passes letters through, and the Chinese ones
make a token of every ideograph. No rule looks across such a character. So only the runs in between
need a tokenizer, and those are few and recur: `,` and `(2020).` for 13a, `，“` for Chinese.
"""

import functools
import re
from collections.abc import Callable
from typing import NamedTuple


class Script(NamedTuple):
    """How a tokenizer divides text into plain characters and the runs between them."""

    run: re.Pattern[str]
    plain: str  # a plain character, to stand for a run's neighbours
    spaced: bool  # whether each plain character is a token
    spanning: tuple[str, ...]  # a text that holds one of these goes to the tokenizer whole


_ERASED_BY_13A = ("\n", "<skipped>", "&quot;", "&amp;", "&lt;", "&gt;")
# ASCII digits and punctuation. `re` finds a first character faster if it is not in a `+`.
LATIN = Script(re.compile(r"([!-@\[-`{-~][!-@\[-`{-~]*)"), "a", False, _ERASED_BY_13A)
CHINESE = Script(re.compile("([^\u4e00-\u9fa5]+)"), "中", True, ("\n",))


def in_bulk(tokenize: Callable[[str], str], script: Script | None) -> Callable[[list[str]], list[str]]:
    """A function that puts whitespace exactly where `tokenize` does, for many texts at a time."""

    def whole(text: str) -> str:
        return tokenize(text.rstrip())

    if script is None:
        return lambda texts: list(map(whole, texts))

    @functools.lru_cache(maxsize=1 << 16)
    def between_plain(run: str) -> str:
        # A newline in a run is the end of one text and the start of the next.
        return "\n".join(map(whole, f"{script.plain}{run}{script.plain}".split("\n")))[1:-1]

    def by_runs(texts: list[str]) -> list[str]:
        everything = "".join(texts)
        marks = [mark for mark in script.spanning if mark in everything]
        awkward = {index for mark in marks for index, text in enumerate(texts) if mark in text}
        lines = ["" if index in awkward else text for index, text in enumerate(texts)]
        parts = script.run.split("\n".join(["", *lines, ""]))
        parts[1::2] = map(between_plain, parts[1::2])
        if script.spaced:
            parts[::2] = map(" ".join, parts[::2])
        tokenised = "".join(parts).split("\n")[1:-1]
        for index in awkward:
            tokenised[index] = whole(texts[index])
        return tokenised

    return by_runs
