"""Zero-pronoun recall: of the pronouns that Chinese drops and the reference has, those translated."""

import re
from collections import Counter
from collections.abc import Callable, Sequence

import numpy as np

from umlbench.metrics.base import Annotations, Rate
from umlbench.metrics.kernels.arrays import Floats

# Possessives and reflexives start with the plain pronoun in Chinese, and count as its person.
PERSONS = {
    "我们 咱们": "we us our ours ourselves let's",
    "他们 她们 它们": "they them their theirs themselves",
    "你们 你 您 妳": "you your yours yourself yourselves",
    "我": "i me my mine myself",
    "他": "he him his himself",
    "她": "she her hers herself",
    "它": "it its itself",
}
_PERSON = {form: person for person, english in PERSONS.items() for form in f"{person} {english}".split()}
_CHINESE = re.compile(f"(?<![其吉])(?:{'|'.join(' '.join(PERSONS).split())})")  # not "other" or "guitar"
_ENGLISH = re.compile(r"let's|[a-z]+")


class ZeroPronounRecall(Rate):
    label = "ZP recall"
    needs = "dropped pronouns, which the dev and test sets of tvsub and mzprt mark"

    def __init__(self, restored: Sequence[str] = ()) -> None:
        self._restored = restored

    def for_set(self, about: Annotations) -> "ZeroPronounRecall | None":
        is_chinese_to_english = about.task and about.task.languages == ("zh", "en")
        return ZeroPronounRecall(about.restored) if about.restored and is_chinese_to_english else None

    def statistics(
        self,
        systems: Sequence[Sequence[str]],
        references: Sequence[Sequence[str]],
        sources: Sequence[str] | None = None,
        advance: Callable[[int], None] = lambda _: None,
    ) -> Floats:
        """A person's first pronouns in English are put down to those that the source spells out."""
        vectors = np.zeros((len(systems), len(references), 2))
        for place, (source, restored) in enumerate(zip(sources or (), self._restored, strict=True)):
            spoken = _in_chinese(source)
            dropped = _in_chinese(restored or source) - spoken
            if wanted := dropped and dropped & (_in_english(references[place][0]) - spoken):
                for number, system in enumerate(systems):
                    found = wanted & (_in_english(system[place]) - spoken)
                    vectors[number, place] = found.total(), wanted.total()
        return vectors

    def signature(self, references: Sequence[Sequence[str]]) -> str:
        return "by:person|ref:first"


def _in_chinese(text: str) -> Counter[str]:
    return Counter(map(_PERSON.__getitem__, _CHINESE.findall(text)))


def _in_english(text: str) -> Counter[str]:
    words = _ENGLISH.findall(text.lower().replace("’", "'"))
    return Counter(_PERSON[word] for word in words if word in _PERSON)
