"""The bias-only model: linear in the hypothesis's words and word pairs. Its errors are Hard."""

import itertools
import zlib
from collections.abc import Mapping

import pyarrow as pa
import torch
from torch import Tensor, nn

from mce.tasks.parquet import ParquetTable, TableExamples
from mce.tasks.parts import Fit
from mce.tasks.source import BiasModel
from mce.tasks.word_splitting import split_words
from mce.training.examples import Batch

BUCKETS = 1 << 18
# One pass, since a second learns rare word pairs by heart and makes q too sure on `train`.
SETTINGS = {
    "method": "none",
    "optimizer": "adam",
    "lr": 0.01,
    "schedule": "linear",
    "epochs": 1,
    "batch_size": 128,
    "check_every": 1000,
    "checkpoint_every": 1000,
    "patience": None,
}


class HypothesisOnly(nn.Module):
    def __init__(self) -> None:
        super().__init__()
        zeros = torch.zeros(BUCKETS + 1, 3)
        self.weights = nn.EmbeddingBag(BUCKETS + 1, 3, mode="sum", padding_idx=0, _weight=zeros)

    def forward(self, features: Tensor) -> Tensor:
        logits: Tensor = self.weights(features)
        return logits


def decode(rows: pa.Table) -> Batch:
    features = []
    for text in rows["hypothesis"].to_pylist():
        words = ["<s>", *split_words(text.lower())]
        grams = [*words, *map(" ".join, itertools.pairwise(words))]
        features.append(torch.tensor([zlib.crc32(g.encode()) % BUCKETS + 1 for g in grams]))
    padded = nn.utils.rnn.pad_sequence(features, batch_first=True)
    return Batch(padded, torch.tensor(rows["label"].to_numpy()))


def derive_hard(splits: Mapping[str, ParquetTable], fit: Fit) -> BiasModel:
    examples = {
        name: TableExamples(table.read(["hypothesis", "label"]), decode)
        for name, table in splits.items()
    }
    log_q = fit(HypothesisOnly, examples, SETTINGS)
    wrong = {
        name: log_q[name].argmax(1) != torch.tensor(examples[name].labels())
        for name in ("id_dev", "id_test")
    }
    hard = {name.replace("id", "ood"): (name, rows.nonzero()[:, 0]) for name, rows in wrong.items()}
    note = (
        f"The hypothesis-only model scores {1 - wrong['id_dev'].double().mean():.1%} on id_dev. "
        f"Its errors are Hard: {int(wrong['id_dev'].sum()):,} matched pairs (ood_dev) and "
        f"{int(wrong['id_test'].sum()):,} mismatched ones (ood_test)."
    )
    return BiasModel(log_q, hard, [note])
