"""The segments on which two systems differ most."""

import heapq
import re
from collections.abc import Iterator
from difflib import SequenceMatcher

import msgspec

from umlbench.errors import UmlbenchError
from umlbench.scoring.report import Report

# Chinese and Japanese are compared character by character.
_TOKEN = re.compile(r"[\u3040-\u30ff\u4e00-\u9fff]|[^\W\u3040-\u30ff\u4e00-\u9fff]+|\s+|.")

Runs = list[tuple[str, bool]]  # pieces of a text, and whether the other text lacks each


class Difference(msgspec.Struct, kw_only=True):
    id: str
    source: str | None
    reference: str
    hypotheses: dict[str, str]  # by system
    scores: dict[str, float]
    delta: float  # the second's score less the first's

    def runs(self) -> tuple[Runs, Runs]:
        one, other = (_TOKEN.findall(text) for text in self.hypotheses.values())
        # Spaces must not anchor a match, or unrelated sentences would alternate word by word.
        steps = SequenceMatcher(str.isspace, one, other, autojunk=len(other) > 2000).get_opcodes()
        return (
            [run for tag, start, end, _, _ in steps for run in _runs(one[start:end], tag != "equal")],
            [run for tag, _, _, start, end in steps for run in _runs(other[start:end], tag != "equal")],
        )


def _runs(tokens: list[str], differs: bool) -> Runs:
    """The spaces around a difference are no part of it."""
    text = "".join(tokens)
    before, core, after = text.partition(text.strip() or " ")
    pieces = [(before, False), (core, differs and not core.isspace()), (after, False)]
    return [(piece, flag) for piece, flag in pieces if piece]


def largest_differences(report: Report, top: int) -> list[Difference]:
    """By the report's first metric, between its two systems. Equal hypotheses are left out."""
    first, second = report.systems
    if not first.sets.keys() & second.sets.keys():
        raise UmlbenchError(f"{first.name} and {second.name} have no set in common.")
    metric = next(iter(report.metrics))

    def differences() -> Iterator[Difference]:
        earlier = {}
        for row in report.segments():
            if row[metric] is None:
                continue
            if row["system"] == first.name:
                earlier[row["id"]] = row
            elif (other := earlier.pop(row["id"], None)) and other["hypothesis"] != row["hypothesis"]:
                yield Difference(
                    id=row["id"],
                    source=row["source"],
                    reference=row["reference"],
                    hypotheses={each["system"]: each["hypothesis"] for each in (other, row)},
                    scores={each["system"]: each[metric] for each in (other, row)},
                    delta=row[metric] - other[metric],
                )

    return heapq.nlargest(top, differences(), key=lambda each: abs(each.delta))
