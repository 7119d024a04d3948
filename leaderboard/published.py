"""The papers' own figures. They are shown as reported, and never ranked."""

import math
from collections.abc import Collection, Mapping
from functools import cache
from pathlib import Path
from typing import NamedTuple

import msgspec

from umlbench.scoring.report import Score
from umlbench.typed_toml import read_table, typed

FILE = Path(__file__).with_suffix(".toml")
CHECKPOINTS = {"comet": "wmt20-comet-da", "bleurt": "BLEURT-20|"}


class Table(msgspec.Struct, forbid_unknown_fields=True):
    paper: str
    table: str
    pair: str
    metric: str
    columns: list[str]  # sets, and "Avg."
    rows: dict[str, list[float]]  # nan where the paper has a dash


class Caveat(msgspec.Struct, forbid_unknown_fields=True):
    """It marks the cells that match all of its lists. An empty list matches any, but for `columns`."""

    text: str
    columns: list[str] = []
    rows: list[str] = []
    metrics: list[str] = []
    unusable: bool = False  # the boards leave such cells out


class Figure(NamedTuple):
    value: float
    caveats: list[int]  # counted from 1
    unusable: bool


class Published(msgspec.Struct, forbid_unknown_fields=True):
    papers: dict[str, str]  # citations
    caveats: list[Caveat]
    tables: list[Table]

    def figures(self, table: Table, row: str) -> dict[str, Figure]:
        found = {}
        for column, value in zip(table.columns, table.rows[row], strict=True):
            caveats = {
                number: each
                for number, each in enumerate(self.caveats, 1)
                if column in each.columns
                and all(
                    name in names or not names
                    for name, names in ((row, each.rows), (table.metric, each.metrics))
                )
            }
            if not math.isnan(value):
                found[column] = Figure(value, list(caveats), any(each.unusable for each in caveats.values()))
        return found

    def reported(
        self, sets: Collection[str], metric: str, ours: Mapping[str, Score]
    ) -> dict[str, dict[str, Figure]]:
        """By system and set. A stand-in has another name than the paper's set, and so gets nothing."""
        rows: dict[str, dict[str, Figure]] = {}
        if CHECKPOINTS.get(metric, "") not in ours[metric].signature:
            return rows  # another checkpoint has another scale
        for table in self.tables:
            for row in table.rows if table.metric == metric else ():
                for name, figure in self.figures(table, row).items():
                    if name in sets and not figure.unusable:
                        rows.setdefault(row, {})[name] = figure
        return rows


@cache
def published() -> Published:
    return typed(read_table(FILE), Published, FILE)
