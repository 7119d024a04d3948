"""Top-k counts, error rates, preferences and agreement (the paper's Tables 6 and 7, and Figure 2)."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from itertools import combinations
from pathlib import Path
from statistics import fmean

import msgspec
import numpy as np
from scipy.stats import binomtest
from sklearn.metrics import cohen_kappa_score

from umlbench.analysis.human.ratings import Ratings
from umlbench.analysis.human.sampling import ERRORS, Key
from umlbench.analysis.plots import preference_bars
from umlbench.errors import UmlbenchError

FORMAT = 1


class SystemRatings(msgspec.Struct, kw_only=True):
    top: list[int]  # the judgements that rank it first, among the first two, and so on
    mean_rank: float | None
    errors: dict[str, float]  # the % of its rated translations that have each


class Preference(msgspec.Struct, kw_only=True):
    systems: tuple[str, str]
    wins: int  # of the first
    ties: int
    losses: int
    p: float  # of a sign test over items: raters of one item are not independent


class HumanReport(msgspec.Struct, kw_only=True):
    format: int = FORMAT
    raters: list[str]
    items: int
    rankings: int  # one rater's, of one item
    systems: dict[str, SystemRatings]
    preferences: list[Preference]
    agreement: dict[str, float | None]  # Cohen's kappa, as the mean over pairs of raters

    def plot(self, path: str | Path) -> None:
        if not self.preferences:
            raise UmlbenchError("The sheets have no ranks to plot.")
        preference_bars(
            Path(path), {each.systems: (each.wins, each.ties, each.losses) for each in self.preferences}
        )


def summarise(key: Key, raters: Mapping[str, Ratings]) -> HumanReport:
    codes = [{name: code for code, names in item.candidates.items() for name in names} for item in key.items]
    rows = [[of_system[name] for name in key.systems] for of_system in codes]
    ranked = [
        (number, [each.ranks[code] for code in row])
        for each in raters.values()
        for number, row in enumerate(rows)
        if row[0] in each.ranks
    ]
    given = np.array([ranks for _, ranks in ranked]).reshape(-1, len(key.systems))
    ranks = 1 + (given[:, None] < given[:, :, None]).sum(-1)  # 1, 1, 2 and 1, 1, 3 say the same
    errors = np.array(
        [
            [each.errors[code] for code in row]
            for each in raters.values()
            for row in rows
            if row[0] in each.errors
        ]
    )
    systems = {
        name: SystemRatings(
            top=[int((ranks[:, column] <= k).sum()) for k in range(1, len(key.systems) + 1)]
            if ranked
            else [],
            mean_rank=float(ranks[:, column].mean()) if ranked else None,
            errors=dict(zip(ERRORS, (100 * errors[:, column].mean(0)).tolist(), strict=True))
            if len(errors)
            else {},
        )
        for column, name in enumerate(key.systems)
    }
    return HumanReport(
        raters=list(raters),
        items=sum(
            any(row[0] in each.ranks or row[0] in each.errors for each in raters.values()) for row in rows
        ),
        rankings=len(ranked),
        systems=systems,
        preferences=list(_preferences(key.systems, [number for number, _ in ranked], ranks))
        if ranked
        else [],
        agreement=_agreement(key, list(raters.values())) if len(raters) > 1 else {},
    )


def _preferences(systems: Sequence[str], items: Sequence[int], ranks: np.ndarray) -> Iterator[Preference]:
    for (first, one), (second, other) in combinations(zip(systems, ranks.T, strict=True), 2):
        leads = np.sign(other - one)
        by_item = np.bincount(items, leads)
        decided = np.count_nonzero(by_item)
        yield Preference(
            systems=(first, second),
            wins=int((leads > 0).sum()),
            ties=int((leads == 0).sum()),
            losses=int((leads < 0).sum()),
            p=float(binomtest(int((by_item > 0).sum()), int(decided)).pvalue) if decided else 1.0,
        )


def _agreement(key: Key, raters: Sequence[Ratings]) -> dict[str, float | None]:
    """On what raters saw: equal translations tie by construction, and would flatter it."""
    pairs = [pair for item in key.items for pair in combinations(item.candidates, 2)]

    def preferences(each: Ratings) -> dict[object, int]:
        return {(a, b): int(np.sign(each.ranks[a] - each.ranks[b])) for a, b in pairs if a in each.ranks}

    def errors(column: int) -> Callable[[Ratings], dict[object, int]]:
        return lambda each: {code: marks[column] for code, marks in each.errors.items()}

    kinds = {"Preference": preferences, **{name: errors(column) for column, name in enumerate(ERRORS)}}
    return {name: _kappa(list(map(labels, raters))) for name, labels in kinds.items()}


def _kappa(raters: Sequence[Mapping[object, int]]) -> float | None:
    """None if no two raters share a judgement, or all gave the one same answer."""
    kappas = []
    for one, other in combinations(raters, 2):
        labels = [(label, other[name]) for name, label in one.items() if name in other]
        if len({label for pair in labels for label in pair}) > 1:
            kappas.append(cohen_kappa_score(*zip(*labels, strict=True)))
    return fmean(kappas) if kappas else None
