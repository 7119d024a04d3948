"""Made-up languages, in which a right translation is known, and a model small enough to learn them."""

import json
import random

import numpy as np

import umlbench
from umlbench import features
from umlbench.store import Store

WORDS = dict(
    zip(
        ["baka", "dilo", "fesu", "gopa", "hume", "jiri", "kola", "luvi", "mano", "nepo", "paru", "rita"],
        ["tass", "urk", "vim", "wod", "xen", "yal", "zup", "ost", "ebb", "ach", "irm", "ulf"],
        strict=True,
    )
)
COLOURS = ["rot", "blau", "gelb", "grau"]
SIZES = {"train": 1500, "dev": 30, "test": 60}

RECIPE = """
extends = "fast"
data.vocabulary = 600
model = { width = 32, feed_forward = 64, heads = 2, encoder_layers = 1, decoder_layers = 1 }
training = { steps = 12, batch_tokens = 512, warmup_steps = 4, dropout = 0, precision = "float32" }
selection.every = 1000
"""


def sentence(rng):
    """Too long for a stock phrase."""
    words = rng.sample(sorted(WORDS), rng.randint(5, 6))
    return " ".join(words), " ".join(WORDS[word] for word in words)


def plain(rng, number):
    source, target = sentence(rng)
    return {"source": source, "target": target}


def polite(rng, number):
    row = plain(rng, number)
    return row | {"target": f"bitte {row['target']}"}


def with_antecedent(rng, number, state={}):  # noqa: B006, it carries the colour to the document's next line
    """The second line of a document starts with the colour that only the first names."""
    row = plain(rng, number) | {"doc": number // 2}
    if number % 2 == 0:
        state["colour"] = rng.choice(COLOURS)
        return row | {"source": f"{state['colour']} {row['source']}"}
    return row | {"target": f"{state['colour']} {row['target']}"}


def with_image(rng, number):
    """The translation starts with a colour that only the image shows."""
    row, colour = plain(rng, number), rng.choice(COLOURS)
    return row | {"target": f"{colour} {row['target']}", "image": f"{colour}-{rng.random()}"}


def declare(folder, name, genre, splits):
    """`splits` are rows by split."""
    folder = folder / name
    folder.mkdir(parents=True, exist_ok=True)
    for split, rows in splits.items():
        (folder / f"{split}.jsonl").write_text("".join(f"{json.dumps(row)}\n" for row in rows))
    path = folder / "corpus.toml"
    files = "".join(f'{split} = "{split}.jsonl"\n' for split in splits)
    path.write_text(f'name = "{name}"\ngenre = "{genre}"\n[splits]\n{files}')
    return path


def rows(name, make):
    rng = random.Random(name)
    return {split: [make(rng, number) for number in range(size)] for split, size in SIZES.items()}


def prepare(path, home):
    umlbench.prepare(path, splits=["dev", "test", "train"], home=home)


def prepare_all(folder, home):
    for name, genre, make in (
        ("plain/xx-yy", "SentMT", plain),
        ("polite/xx-yy", "DsMT", polite),
        ("story/xx-yy", "DocMT", with_antecedent),
        ("photo/xx-yy", "MMT", with_image),
    ):
        prepare(declare(folder, name, genre, rows(name, make)), home)
    rng = np.random.default_rng(0)
    for split in SIZES:
        name = f"photo/xx-yy/{split}"
        images = [row["image"] for row in umlbench.export(name, home=home)]
        arrays = [rng.random((rng.integers(1, 4), 8)) * 0.2 for _ in images]
        for image, vectors in zip(images, arrays, strict=True):
            vectors[rng.integers(len(vectors)), COLOURS.index(image.partition("-")[0])] = 3
        features.write_features(Store(home).path(name, features.SUFFIX), images, arrays)


def hypotheses(path):
    return [json.loads(line)["hypothesis"] for line in path.read_text().splitlines()]


def references(name):
    return [row["references"][0] for row in umlbench.export(name, references=True)]
