"""What `style train` and `style score` report."""

import msgspec

from umlbench.schema import Genre, Task

FORMAT = 1


class Side(msgspec.Struct, kw_only=True):
    name: str
    genres: list[Genre]
    fingerprints: dict[str, str]  # of its training sets
    # On the held-out sentences, from 0 to 100.
    precision: float
    recall: float
    f1: float


class StyleManifest(msgspec.Struct, kw_only=True):
    format: int = FORMAT
    accuracy: float  # on the held-out sentences, from 0 to 100
    yardstick: float  # that of logistic regression on TF-IDF
    confusion: list[list[int]]  # the true side's row, the predicted side's column
    sides: tuple[Side, Side]
    language: str
    sentences: dict[str, int]  # in train, dev and test, half from each side
    seed: int
    digest: str = ""  # of the weights and the vocabulary

    def side_of(self, task: Task) -> int | None:
        """The one that was trained on this task or else, alone, on its genre."""
        by_task = [f"{task.name}/train" in each.fingerprints for each in self.sides]
        found = by_task if any(by_task) else [task.genre in each.genres for each in self.sides]
        return found.index(True) if sum(found) == 1 and task.languages[1] == self.language else None


class Contrast(msgspec.Struct, kw_only=True):
    """Two translations of each segment, one under each side's prompt. All are from 0 to 100."""

    segments: int
    accuracy: float  # the translations that are put on their prompt's side
    ci: tuple[float, float] | None
    by_side: tuple[float, float]
    paired: float  # the segments whose two translations are ordered rightly; a tie counts half
    identical: float


class StyleReport(msgspec.Struct, kw_only=True):
    format: int = FORMAT
    sides: tuple[str, str]
    genres: dict[Genre, Contrast]
    sets: dict[str, Contrast]
    signature: str
