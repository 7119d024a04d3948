"""Dev BLEU, as `score` computes it, of greedy translations."""

from itertools import chain

import msgspec

from umlbench.baselines.data.inputs import Prompter, features_of, read_segments, spoken_by
from umlbench.baselines.data.vocabulary import Vocabulary
from umlbench.baselines.decoding.engines import engine_for
from umlbench.baselines.decoding.translator import Translator, check_lengths
from umlbench.baselines.model.network import Network
from umlbench.baselines.run import Plan
from umlbench.baselines.training.team import Team
from umlbench.metrics.protocol import Protocol
from umlbench.store import Store


class Validation:
    def __init__(self, plan: Plan, vocabulary: Vocabulary, model: Network, store: Store, team: Team) -> None:
        recipe, self._team, self._protocol = plan.recipe, team, Protocol("bleu")
        prompter = Prompter(vocabulary, recipe.data)
        self._translator = Translator(
            engine_for(model), vocabulary, prompter, msgspec.structs.replace(recipe.search, beam=1)
        )
        self._sets = []
        for name in filter(
            plan.fingerprints.__contains__, (f"{task}/dev" for task in recipe.selection.tasks)
        ):
            manifest = store.manifest(name)
            segments = list(read_segments(store, manifest, recipe.data, "id", "references"))
            segments = list(spoken_by(segments, recipe.data.speakers)) or segments
            count = min(len(segments), recipe.selection.segments)
            spaced = [segments[number * len(segments) // count] for number in range(count)]
            check_lengths(spaced, vocabulary)
            self._sets.append((manifest.task, spaced, features_of(manifest, plan, store)))

    def bleu(self) -> dict[str, float]:
        """By task. Each process translates a part."""
        team, scores = self._team, {}
        for task, segments, features in self._sets:
            parts = [segments[rank :: team.size] for rank in range(team.size)]
            own = self._translator.translate(parts[team.rank], task.genre, features)
            metric = self._protocol.metrics(task.languages[1], task.casing)["bleu"]
            references = [each["references"] for each in chain.from_iterable(parts)]
            vectors = metric.statistics([list(chain.from_iterable(team.gather(own)))], references)
            scores[task.name] = float(metric.score(vectors.sum(1))[0])
        return scores
