"""MNLI's models, protocol and metrics."""

from collections.abc import Mapping
from typing import Any, ClassVar

import pyarrow as pa
import torch
from pydantic import Field
from torch import nn

from mce.methods import get_method
from mce.metrics.predictions import Predictions
from mce.metrics.scoring import classification_metrics
from mce.settings import Settings
from mce.tasks import encoders
from mce.tasks.base import BiasModel, Fit, Prepared, Source, Task, fractions
from mce.tasks.mnli import paper
from mce.tasks.mnli.co_attention import CoAttention, encode_words
from mce.tasks.mnli.hypothesis_only import derive_hard
from mce.tasks.mnli.pairs import HANS_LABELS, HEURISTICS, LABELS
from mce.tasks.mnli.splits import mnli_source
from mce.tasks.mnli.vectors import EncoderVectors, FileVectors
from mce.tasks.parquet import ParquetTable
from mce.training.config import FULL_SCHEDULE
from mce.training.examples import Batch
from mce.training.seeds import seeded

PRESETS: dict[str, dict[str, Any]] = {
    "paper": {"micro_batch_size": 32, "check_every": 500, "checkpoint_every": 500},
    "quick": {
        "encoder": "google/bert_uncased_L-2_H-128_A-2",
        "max_tokens": 64,
        "batch_size": 128,
        "epochs": 2,
        "lr": 3e-4,
        "low_hidden": 100,
        "check_every": 120,
        "fit_examples": 2048,
    },
    "smoke": {
        "encoder": "random-tiny",
        "batch_size": 48,
        "max_steps": 4,
        "lr": 1e-3,
        "low_hidden": 16,
        "check_every": 4,
        "fit_examples": 96,
    },
}
HANS_CASES = {
    f"{heuristic}_{label.replace('-', '_')}_accuracy": (group, index)
    for index, label in enumerate(HANS_LABELS)
    for group, heuristic in enumerate(HEURISTICS)
}


class PairConfig(Settings):
    encoder: str = Field("bert-base-uncased", min_length=1, description="a name or a folder")
    max_tokens: int = Field(128, ge=8, description="of a pair; the longer sentence is cut first")
    low_hidden: int = Field(200, ge=1, description="width of the low-capacity model's layers")
    low_dropout: float = Field(0.1, ge=0, lt=1, description="before each of its linear layers")


class MNLI(Task):
    Config = PairConfig
    tables: ClassVar[dict[str, dict[str, tuple[str, str]]]] = {
        "HANS accuracy": {"Overall": ("hans", "accuracy")},
        **{
            f"HANS accuracy for {label}": {
                HEURISTICS[group].replace("_", " ").capitalize(): ("hans", metric)
                for metric, (group, index) in HANS_CASES.items()
                if HANS_LABELS[index] == label
            }
            for label in HANS_LABELS
        },
    }
    # Set by `open`.
    config: PairConfig
    tokenizer: Any
    vectors: FileVectors | EncoderVectors
    origin: str

    def source(self, preset: str, path: str | None) -> Source:
        return mnli_source(preset, path)

    def derive(
        self, splits: Mapping[str, ParquetTable], recipe: Mapping[str, Any], fit: Fit
    ) -> BiasModel:
        return derive_hard(splits, fit)

    def check(self, settings: Mapping[str, Any]) -> None:
        encoders.check_text_encoder(settings["encoder"], settings["max_tokens"])

    def weights_hash(self, settings: Mapping[str, Any]) -> str:
        return encoders.folder_hash(settings["encoder"])

    def revision(self, settings: Mapping[str, Any]) -> int:
        return encoders.text_revision(settings["encoder"])

    def open(self, prepared: Prepared, config: PairConfig) -> "MNLI":
        opened, words = type(self)(), prepared.side_tables["words"].read()["word"].to_pylist()
        opened.config, opened.tokenizer = config, encoders.tokenizer(config.encoder, words)
        if name := prepared.recipe["vectors"]:
            opened.vectors = FileVectors(prepared.side_tables["vectors"].read())
            opened.origin = name
        else:
            with seeded(0):
                table = opened._encoder(config).get_input_embeddings().weight.detach()
            opened.vectors = EncoderVectors(table, opened.tokenizer)
            opened.origin = f"the embedding table of {config.encoder}"
        return opened

    def about(self) -> dict[str, str]:
        return {"word_vectors": self.origin}

    def decode(self, rows: pa.Table) -> Batch:
        pair = rows["premise"].to_pylist(), rows["hypothesis"].to_pylist()
        most = self.config.max_tokens
        inputs = {
            **encoders.tokenize(self.tokenizer, most, *pair),
            "words": encode_words(*pair, self.vectors, most),
        }
        hans = "heuristic" in rows.column_names
        groups = torch.tensor(rows["heuristic"].to_numpy()) if hans else None
        return Batch(inputs, torch.tensor(rows["label"].to_numpy()), groups)

    def high(self, config: PairConfig) -> nn.Module:
        return encoders.TokenReader(self._encoder(config))

    def low(self, config: PairConfig) -> nn.Module:
        return CoAttention(self.vectors.table.shape[1], config.low_hidden, config.low_dropout)

    def _encoder(self, config: PairConfig) -> Any:
        return encoders.text_classifier(config.encoder, len(LABELS), len(self.tokenizer))

    def defaults(self, preset: str, method: str) -> dict[str, Any]:
        settings = FULL_SCHEDULE | paper.SETTINGS
        if get_method(method).twin:  # a second encoder learns at an encoder's rate
            del settings["low_lr"]
        return settings | PRESETS[preset] | paper.METHODS.get(method, {})

    def metrics(self, predictions: Predictions) -> dict[str, float]:
        """Only HANS has groups. There, neutral and contradiction both mean non-entailment."""
        if predictions.groups is None:
            return classification_metrics(predictions)
        labels, high = predictions.labels, predictions.high
        heads = {"": high, "low_": predictions.low, "ensemble_": predictions.ensemble}
        right = {
            f"{name}accuracy": (scores.argmax(1) > 0) == (labels > 0)
            for name, scores in heads.items()
            if scores is not None
        }
        for metric, (group, label) in HANS_CASES.items():
            right[metric] = right["accuracy"][(predictions.groups == group) & (labels == label)]
        nll = -torch.where(labels > 0, high[:, 1:].logsumexp(1), high[:, 0])
        found = {**right, "nll": nll}
        return {
            name: float(values.double().mean()) for name, values in found.items() if len(values)
        }

    def published(self, method: str, tuned: bool) -> dict[str, float]:
        return fractions(paper.COLUMNS, paper.TABLE_3.get(method))

    def needs(self, preset: str) -> list[str]:
        if preset == "smoke":
            return []
        data = (
            "MNLI's training and two dev sets, and HANS: in --data, or else downloaded (0.25 GB)."
        )
        encoder = f"{self.defaults(preset, 'mce')['encoder']}, from Hugging Face, on every node."
        if preset == "quick":
            return [data, encoder, "One CPU core and 2 GiB of memory a run."]
        return [
            data,
            "fastText's crawl-300d-2M.vec (1.5 GB packed), for the paper's low-capacity model.",
            encoder,
            "A GPU, for 4,602 steps a run. The paper used four of 11 GB, as --workers 4 does.",
            "0.5 GB in --out for each tested run's weights, and 1.3 GB more while it trains.",
        ]
