"""What the browser of segments shows: corpus text, and so only on request."""

from collections.abc import Mapping
from typing import Any

from umlbench.leaderboard.statistics import Statistics
from umlbench.metrics.protocol import Protocol
from umlbench.scoring.scorer import Hypotheses
from umlbench.store import Store


def browsable(
    outputs: Mapping[str, Hypotheses], statistics: Mapping[str, Statistics], store: Store, protocol: Protocol
) -> dict[str, dict[str, Any]]:
    """By set. Segments are scored by the first metric."""
    sets = {}
    for name in dict.fromkeys(name for own in outputs.values() for name in own):
        manifest, table = store.read(name, ["source", "context", "references"])
        key, metric = next(iter(protocol.metrics(manifest.task.languages[1], manifest.task.casing).items()))
        systems = [
            {
                "name": system,
                "texts": own[name],
                "scores": metric.segment_scores(statistics[system][name].vectors[key].astype(float))
                .round(1)
                .tolist(),
            }
            for system, own in outputs.items()
            if name in own
        ]
        sets[name] = {**table.to_pydict(), "set": name, "metric": metric.label, "systems": systems}
    return sets
