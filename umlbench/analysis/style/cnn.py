"""The text-CNN: embeddings, convolutions of several widths, the maximum over time, and one logit."""

from collections.abc import Sequence

import numpy as np
import polars as pl
import torch
from torch import Tensor, nn
from torch.nn import functional

from umlbench.metrics.kernels.arrays import Floats, Indices, offsets_of

PAD, UNKNOWN = 0, 1
WIDTHS, FILTERS, DIMENSIONS = (3, 4, 5), 100, 64
MARGIN = max(WIDTHS) - 1  # of padding on each side, so that every word meets every place of a filter
BATCH_WORDS = 16_384  # when classifying


class Sentences:
    """Word ids, laid end to end."""

    def __init__(self, words: pl.Series, vocabulary: Sequence[str]) -> None:
        self.lengths = words.list.len().to_numpy().astype(np.int64)
        flat = words.filter(self.lengths > 0).explode().cast(pl.String)
        numbers = range(UNKNOWN + 1, UNKNOWN + 1 + len(vocabulary))
        ids = flat.replace_strict(vocabulary, numbers, default=UNKNOWN, return_dtype=pl.Int64)
        self._ids, self._starts = np.append(ids.to_numpy(), PAD), offsets_of(self.lengths)

    def padded(self, rows: Indices) -> Tensor:
        lengths = self.lengths[rows, None]
        columns = np.arange(-MARGIN, lengths.max() + MARGIN)
        ids = self._ids.take(self._starts[rows, None] + columns, mode="clip")
        return torch.from_numpy(np.where((columns >= 0) & (columns < lengths), ids, PAD))


class TextCnn(nn.Module):
    def __init__(self, vocabulary: int) -> None:
        super().__init__()
        self.embeddings = nn.Embedding(UNKNOWN + 1 + vocabulary, DIMENSIONS, PAD)
        self.embeddings.weight.data *= 0.05
        # Without a bias, a window of padding gives the 0 that the ReLU allows anyway: batches change nothing.
        self.convolutions = nn.ModuleList(
            nn.Conv1d(DIMENSIONS, FILTERS, width, bias=False) for width in WIDTHS
        )
        self.output = nn.Linear(len(WIDTHS) * FILTERS, 1)

    def forward(self, ids: Tensor) -> Tensor:
        """(B, T) to the logits (B) of the second side."""
        x = self.embeddings(ids).mT
        features = torch.cat([convolution(x).max(-1).values for convolution in self.convolutions], 1).relu()
        return self.output(functional.dropout(features, 0.5, self.training))[:, 0]

    @torch.inference_mode()
    def logits(self, sentences: Sentences) -> Floats:
        self.eval()
        order, found = np.argsort(-sentences.lengths, kind="stable"), np.empty(len(sentences.lengths))
        while len(order):
            rows, order = np.split(order, [BATCH_WORDS // (sentences.lengths[order[0]] + 2 * MARGIN)])
            found[rows] = self(sentences.padded(rows)).numpy()
        return found
