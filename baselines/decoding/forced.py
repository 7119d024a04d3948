"""The log-probabilities of given translations."""

from collections.abc import Callable, Sequence

import torch
from torch.nn import functional

from umlbench.baselines.data.vocabulary import PAD
from umlbench.baselines.decoding.beam import padded
from umlbench.baselines.model.network import Network

BATCH_TOKENS = 1024  # of the targets. Their logits are all held.

Ids = list[int]


@torch.inference_mode()
def log_probabilities(
    model: Network,
    inputs: Sequence[Ids],
    targets: Sequence[Sequence[Ids]],
    prefix: int,
    advance: Callable[[int], None],
) -> list[list[float]]:
    """Of each input's targets, without their first `prefix` tokens.

    An input is encoded once for all of them.
    """

    scores: list[list[float]] = [[] for _ in inputs]
    for count in set(map(len, targets)):
        alike = (place for place, own in enumerate(targets) if len(own) == count)
        order = sorted(alike, key=lambda place: (-len(targets[place][0]), len(inputs[place])))
        while order:
            size = max(1, BATCH_TOKENS // (count * len(targets[order[0]][0])))
            places, order = order[:size], order[size:]
            target = padded([each for place in places for each in targets[place]], model.softmax.device)
            memory = model.encode(padded([inputs[place] for place in places], target.device))
            states = model.states_for(target, memory)[:, prefix:]
            losses = functional.cross_entropy(
                states.flatten(0, 1) @ model.softmax.T,
                target[:, prefix:].flatten(),
                ignore_index=PAD,
                reduction="none",
            )
            for place, own in zip(
                places, (-losses.view(len(places), count, -1).sum(-1)).tolist(), strict=True
            ):
                scores[place] = own
            advance(len(places))
    return scores
