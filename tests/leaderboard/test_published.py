"""Every published figure, against the papers' text."""

import math
import re

import pytest

from tests import shared
from umlbench.leaderboard.published import published
from umlbench.loaders.catalogue import BENCHMARK

PRINTED = {
    "UMLNMT (base)": r"UMLNMT(?: \(base\))?",
    "UMLNMT without prompt": "– Prompt",
    "UMLNMT from scratch": "Training UMLNMT From Scratch",
}


def text_of(paper):
    path = shared.DATA.parent / "papers" / {"UMLNMT": "umlnmt.txt", "Survey": "dialogue-survey.txt"}[paper]
    if not path.exists():
        pytest.skip(f"the papers are not in {path.parent}")
    return re.sub(r"\s+", " ", path.read_text(encoding="utf-8").replace("^†", ""))


@pytest.mark.parametrize("table", published().tables, ids=lambda each: f"{each.table}-{each.metric}")
def test_each_row_is_printed_under_its_name_metric_and_table(table):
    text, number = text_of(table.paper), table.table.partition("(")[0]
    for name, values in table.rows.items():
        cells = " ".join("-" if math.isnan(each) else f"{each:.2f}" for each in values)
        if table.paper == "Survey":
            system, data = name.split(", ")[:2]
            assert re.search(rf"(?i) {system}(?: \S*(?:In|Out) [\d.]+)* {re.escape(data)} {cells} ", text), (
                name
            )
            continue
        label = PRINTED.get(name, re.escape(name))
        places = [
            each.start() for each in re.finditer(rf"{label} (?:\w+ (?:et al\.|and Feng) \w+ )?{cells} ", text)
        ]
        found = {
            (
                re.search(r"Table (\d+):", text[place:])[1],
                re.findall(r"(BLEU|BLEURT|ChrF2|TER|COMET) \$?\\(?:up|down)arrow", text[:place])[-1].lower(),
            )
            for place in places
        }
        # Table 3 is all BLEU, and says so only in its caption.
        assert any(
            each == number and (number == "3" or metric.startswith(table.metric)) for each, metric in found
        ), name


def test_columns_are_sets_and_no_stand_in_gets_a_figure():
    named = {name for each in (*published().tables, *published().caveats) for name in each.columns} - {"Avg."}
    assert named <= {each.name for each in BENCHMARK.sets if not each.task.stands_in_for}
