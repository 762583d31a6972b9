"""The low-capacity model of appendix B.3.1: a bag of words with co-attention."""

from collections.abc import Callable, Mapping, Sequence

import numpy as np
import torch
from torch import Tensor, nn

from mce.tasks.word_splitting import split_words

CHARACTERS, CHARACTER_SIZE, FILTERS, FILTER_WIDTH = 16, 24, 100, 5


def encode_words(
    premises: Sequence[str],
    hypotheses: Sequence[str],
    vectors: Callable[[Sequence[str]], Tensor],
    most: int,
) -> dict[str, Tensor]:
    """Each distinct word once, and the sentences as rows of its number, padded with -1."""
    numbers: dict[str, int] = {}
    encoded = {}
    for name, texts in (("premise", premises), ("hypothesis", hypotheses)):
        sentences = [split_words(text)[:most] or [""] for text in texts]
        rows = np.full((len(sentences), max(map(len, sentences))), -1)
        for row, words in zip(rows, sentences, strict=True):
            row[: len(words)] = [numbers.setdefault(word, len(numbers)) for word in words]
        encoded[name] = torch.from_numpy(rows)
    spelt = np.array([word.encode()[:CHARACTERS] for word in numbers], f"S{CHARACTERS}")
    characters = torch.from_numpy(spelt.view(np.uint8).reshape(-1, CHARACTERS))
    return encoded | {"characters": characters, "vectors": vectors(list(numbers))}


class CoAttention(nn.Module):
    def __init__(self, vector_size: int, width: int, dropout: float) -> None:
        super().__init__()
        self.characters = nn.Embedding(256, CHARACTER_SIZE, padding_idx=0)
        self.filters = nn.Conv1d(CHARACTER_SIZE, FILTERS, FILTER_WIDTH)
        self.embed = _layer(vector_size + FILTERS, width, dropout)
        # Seo et al.'s similarity: a linear map of p, of h and of their product.
        self.similarity = nn.Parameter(torch.randn(3, width) / (3 * width) ** 0.5)
        self.compare = _layer(3 * width, width, dropout)
        self.classify = nn.Sequential(nn.Dropout(dropout), nn.Linear(2 * width, 3))

    def forward(self, inputs: Mapping[str, Mapping[str, Tensor]]) -> Tensor:
        batch = inputs["words"]
        spelt = self.characters(batch["characters"].long()).transpose(1, 2)
        spelt = self.filters(spelt).relu().amax(2)
        words = torch.cat([batch["vectors"].to(spelt), spelt], 1)
        in_p, in_h = batch["premise"] >= 0, batch["hypothesis"] >= 0
        p, h = (
            _padded(self.embed(words.index_select(0, batch[name][real])), real)
            for name, real in (("premise", in_p), ("hypothesis", in_h))
        )
        of_p, of_h, of_both = self.similarity
        scores = (p @ of_p)[:, :, None] + (h @ of_h)[:, None] + (p * of_both) @ h.mT
        pooled = [self._pool(p, in_p, h, in_h, scores), self._pool(h, in_h, p, in_p, scores.mT)]
        logits: Tensor = self.classify(torch.cat(pooled, 1))
        return logits

    def _pool(
        self, own: Tensor, real: Tensor, other: Tensor, other_real: Tensor, scores: Tensor
    ) -> Tensor:
        attention = scores.masked_fill(~other_real[:, None], -torch.inf).softmax(2)
        words, context = own[real], (attention @ other)[real]
        compared = self.compare(torch.cat([words, context, words * context], 1))
        return _padded(compared, real).amax(1)  # after a ReLU, padding's zeros never win


def _layer(inputs: int, outputs: int, dropout: float) -> nn.Module:
    return nn.Sequential(nn.Dropout(dropout), nn.Linear(inputs, outputs), nn.ReLU())


def _padded(rows: Tensor, real: Tensor) -> Tensor:
    return rows.new_zeros(*real.shape, rows.shape[1]).index_put((real,), rows)
