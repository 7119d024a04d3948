"""DocMT on Chinese dialogue whose dropped pronouns are labelled: TVsub and mZPRT."""

import re
from collections import defaultdict
from collections.abc import Iterator
from pathlib import Path

import pyarrow as pa

from umlbench.errors import UmlbenchError
from umlbench.lines import read_lines
from umlbench.loaders.reading import (
    aligned,
    decode_entities,
    detokenise,
    join_chinese,
    marked_documents,
    require_equal,
)
from umlbench.loaders.records import Document, Loader, Pinned, Turn, github, sizes
from umlbench.loaders.streaming import aligned_columns, read_pairs
from umlbench.schema import Task

TVSUB = github("longyuewangdcu/tvsub", "76a07be477ea311d7ab3becfe7b264936992b20d") + "/data"
MZPRT = github("longyuewangdcu/mZPRT", "5d62d62a80bec7fcda8079404749677d9583d66f") + "/1_testset_mzprt/raw"

EPISODES = 2975
MISSING_EPISODES = {
    768,
    1053,
    1261,
    1262,
    1291,
    1299,
    1300,
    1353,
    1356,
    1358,
    1361,
    1363,
    1371,
    2031,
    2389,
    2583,
}
MZPRT_FILES = {"dev": "Movie_Subtitle_valid", "test": "Movie_Subtitle_test", "qa": "Baidu_knows"}

# <pronoun>_role. A few have no role, and one lacks its underscore.
_DROPPED = re.compile(r"<([^<>]+)>(?:_(?:Pa|UN|[SOPR])|S)?")


def read_tvsub(source: Path, segmented: Path, labelled: Path, sgml: Path) -> Iterator[Document]:
    """Raw Chinese. Only the SGML marks episodes; it lists each once for every tokenised reference."""
    episodes: dict[str, list[list[str]]] = defaultdict(list)
    translation: list[str] = []
    for line in read_lines(sgml):
        if opening := re.match(r'<DOC docid="([^"]*)"', line):
            episodes[opening[1]].append(translation := [])
        elif segment := re.match(r"<seg id=\d+>(.*)</seg>", line):
            translation.append(detokenise(segment[1]))
    references = {episode: list(zip(*versions, strict=True)) for episode, versions in episodes.items()}
    # Pronouns are not tagged. They show as the difference between two segmented copies.
    texts = [
        (text, text if plain == full else join_chinese(decode_entities(full)))
        for text, plain, full in aligned(source, segmented, labelled)
    ]
    require_equal({source: texts, sgml: [row for rows in references.values() for row in rows]}, "segments")
    remaining = iter(texts)
    for episode, rows in references.items():
        pairs = zip(rows, remaining, strict=False)
        yield Document(episode, [Turn(text, row, restored=restored) for row, (text, restored) in pairs])


def read_tvsub_episodes(*paths: Path) -> Iterator[pa.Table]:
    for source, target in zip(paths[::2], paths[1::2], strict=True):
        yield from read_pairs(source, target, doc=source.stem)


def read_tvsub_restored(source: Path, target: Path, labelled: Path) -> Iterator[pa.Table]:
    """The raw pairs, beside a segmented copy of the Chinese that has its pronouns put back automatically."""
    import polars as pl  # slow to import, and the catalogue imports this module

    for columns in aligned_columns([source, target, labelled]):
        turns = pl.DataFrame(pa.Table.from_arrays(columns, ["source", "target", "restored"]))
        rest = turns.select(
            pl.col("source", "restored").str.replace_all(r"\P{Han}|[我你您他她它们的自己]", "")
        )
        if 2 * (rest["source"] == rest["restored"]).sum() < len(rest):
            raise UmlbenchError(f"{labelled} is not line by line the same text as {source}.")
        yield turns.with_columns(
            pl.col("restored").str.replace_all(r" *([\p{Han}[:punct:]]) *", "${1}")
        ).to_arrow()


def read_mzprt(source: Path, target: Path) -> Iterator[Document]:
    for doc, rows in marked_documents(source, target, "[doc]"):
        turns = [
            Turn(_DROPPED.sub("", text), [ref], restored=_DROPPED.sub(r"\1", text)) for text, ref in rows
        ]
        yield Document(doc, turns)


def _tvsub(split: str) -> Pinned:
    processed = [f"{TVSUB}/processed/{split}/{split}_{name}" for name in ("src", "oracle_dp_src", "trg.sgm")]
    return Pinned(read_tvsub, [f"{TVSUB}/orignal/{split}/{split}.orignal.zh", *processed])


_EPISODE_FILES = [
    f"{TVSUB}/orignal/train/separated/{episode}.{side}"
    for episode in range(EPISODES)
    if episode not in MISSING_EPISODES
    for side in ("zh", "en")
]
_RESTORED_FILES = [
    f"{TVSUB}/{name}"
    for name in ("orignal/train/train.zh", "orignal/train/train.en", "processed/train/train.dp.zh")
]

LOADERS = [
    Loader(
        Task(
            name="tvsub/zh-en",
            genre="DocMT",
            title="TVsub television subtitles, from assrt.net and zimuzu.tv",
            licence="CC BY-NC-ND 4.0",
            citation="Wang et al. 2018, Translating pro-drop languages with reconstruction models",
            splits=sizes(1086, 1154, 2_200_000),
            suites=("core", "dialogue"),
            unit="document",
            casing="lowercase",
            stands_in_for="subtitle/zh-en",
            revision=2,
        ),
        {"dev": _tvsub("dev"), "test": _tvsub("test"), "train": Pinned(read_tvsub_episodes, _EPISODE_FILES)},
    ),
    Loader(
        Task(
            name="tvsub-restored/zh-en",
            genre="DocMT",
            title="TVsub's training set with its dropped pronouns restored, without episodes",
            licence="CC BY-NC-ND 4.0",
            citation="Wang et al. 2018, Translating pro-drop languages with reconstruction models",
            splits={"train": None},
            suites=(),
            unit="document",
            casing="lowercase",
            by_name_only=True,
        ),
        {"train": Pinned(read_tvsub_restored, _RESTORED_FILES, is_tested=False)},
    ),
    Loader(
        Task(
            name="mzprt/zh-en",
            genre="DocMT",
            title="mZPRT: subtitles and a Q&A forum, with zero pronouns",
            licence="research use",
            citation="Xu et al. 2022, A benchmark for zero pronoun recovery and translation",
            splits={"dev": 1049, "test": 1156, "qa": 1171},
            suites=("dialogue",),
            unit="document",
            casing="lowercase-bleu",
        ),
        {
            split: Pinned(read_mzprt, [f"{MZPRT}/{name}.zh", f"{MZPRT}/{name}.en"])
            for split, name in MZPRT_FILES.items()
        },
    ),
]
