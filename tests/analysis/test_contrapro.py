"""Contrastive accuracy, from scores whose outcome is known."""

import json
import re
from collections import Counter

import pytest

import umlbench
from tests import shared


@pytest.fixture
def lines(mirror, monkeypatch):
    monkeypatch.setenv("UMLBENCH_MIRROR", str(mirror))
    return list(umlbench.export_contrapro())


def ideal(lines):
    return [2 + (number and line["item"] == lines[number - 1]["item"]) for number, line in enumerate(lines)]


def test_the_items_are_upstreams(lines, cli):
    assert Counter(Counter(each["item"] for each in lines).values()) == {3: 11_969, 4: 31}
    assert [json.loads(line) for line in cli("contrapro", "--export").splitlines()] == lines
    references = {
        (each["source"].lower()[:20], each["translation"].lower()[:20])
        for each, cost in zip(lines, ideal(lines), strict=True)
        if cost == 2
    }
    records = json.loads((shared.DATA / "samples/contrapro/contrapro.sample.json").read_text())
    assert (
        sum(
            (each["src segment"].lower()[:20], each["ref segment"].lower()[:20]) in references
            for each in records
        )
        >= 27
    )


def test_known_models(lines):
    perfect = umlbench.score_contrapro(ideal(lines))
    assert perfect.accuracy == 100
    assert {name: each.items for name, each in perfect.pronouns.items()} == {
        "er": 4000,
        "es": 4000,
        "sie": 4000,
    }
    assert umlbench.score_contrapro([5] * len(lines)).accuracy == 0
    assert umlbench.score_contrapro(ideal(lines), higher_is_better=True).accuracy == 0
    likes_sie = umlbench.score_contrapro(
        [50 - len(re.findall(r"(?i)\bsie\b", each["translation"])) for each in lines]
    )
    assert [each.accuracy for each in likes_sie.pronouns.values()] == pytest.approx([0, 0, 100], abs=0.5)


def test_files_of_scores(lines, cli, write):
    costs = ideal(lines)
    saved = write("saved.txt", ("\ufeff" + "".join(f" {cost}.0e0\r\n" for cost in costs) + "\r\n").encode())
    assert re.search(r"all +12,000 +100.00", cli("contrapro", saved))
    logs = write("logs.txt", [-cost for cost in costs])
    assert "--higher-is-better" in cli.error("contrapro", logs)
    assert cli.json("contrapro", logs, "--higher-is-better")["accuracy"] == 100
    assert "has 36,030 scores, but there are 36,031" in cli.error("contrapro", write("short.txt", costs[1:]))
    for bad in ("nan", "2,5"):
        assert f"line 2: '{bad}'" in cli.error("contrapro", write("bad.txt", [2, bad, *costs[2:]]))
