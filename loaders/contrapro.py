"""ContraPro (Müller et al., 2018), from the text export of ContraCAT (Stojanovski et al., 2020)."""

from collections.abc import Iterator
from itertools import groupby
from pathlib import Path

from umlbench.loaders.downloads import Downloads
from umlbench.loaders.reading import aligned
from umlbench.loaders.records import github
from umlbench.schema import ContrastiveItem

FOLDER = github("BennoKrojer/ContraCAT", "c8b1f6a266ff9ae7074057cfc2391f91e126fa7c")
URLS = [f"{FOLDER}/data/adversarial_ContraPro/{language}.txt" for language in ("en", "de")]
# Nothing marks an item but its repeated English line. Most have 3 lines; these runs of 7 hold one of 4.
UNEVEN_RUNS = {1526: [3, 4], 3683: [4, 3]}


def load_contrapro(cache: Path, mirror: str | None) -> list[ContrastiveItem]:
    downloads = Downloads(cache, mirror, None)
    downloads.locate(dict.fromkeys(URLS, "contrapro"))
    downloads.fetch(url for url in URLS if url not in downloads.errors)
    for error in downloads.errors.values():
        raise error
    return list(_items(*map(downloads.paths.__getitem__, URLS)))


def _items(english: Path, german: Path) -> Iterator[ContrastiveItem]:
    line = 1
    for source, rows in groupby(aligned(english, german), lambda row: row[0]):
        targets = [_split(target) for _, target in rows]
        for size in UNEVEN_RUNS.get(line, [4] if len(targets) == 4 else [3] * (len(targets) // 3)):
            own, targets, line = targets[:size], targets[size:], line + size
            context, sentence = _split(source)
            yield ContrastiveItem(sentence, context, own[0][0], [text for _, text in own])


def _split(line: str) -> tuple[list[str], str]:
    before, _, sentence = map(str.strip, line.partition("<SEP>"))
    return [before] * bool(before), sentence
