"""VQA-CP's batches, protocol and metrics."""

from collections.abc import Mapping
from typing import Any, ClassVar

import numpy as np
import pyarrow as pa
import torch
from torch import Tensor, nn

from mce.metrics.predictions import Predictions
from mce.metrics.scoring import classification_metrics, group_accuracies
from mce.tasks import encoders
from mce.tasks.base import Prepared, Source, Task, fractions
from mce.tasks.vqa import paper
from mce.tasks.vqa.corpus import WHERE
from mce.tasks.vqa.models import RANDOM_SIZES, Lxmert, LxmertSettings
from mce.tasks.vqa.questions import ANSWER_TYPES
from mce.tasks.vqa.regions import StoredRegions
from mce.tasks.vqa.splits import vqa_source
from mce.training.config import FULL_SCHEDULE
from mce.training.examples import Batch

PRESETS: dict[str, dict[str, Any]] = {
    "paper": {"micro_batch_size": 32, "check_every": 250, "checkpoint_every": 250},
    "quick": {
        "lxmert": "random-small",
        "low_units": 128,
        "batch_size": 256,
        "epochs": 6,
        "lr": 3e-3,
        "check_every": 150,
        "fit_examples": 2048,
    },
    "smoke": {
        "lxmert": "random-tiny",
        "low_units": 16,
        "batch_size": 66,
        "max_steps": 4,
        "lr": 1e-3,
        "check_every": 4,
        "fit_examples": 132,
    },
}
LEAK = (
    "The published LXMERT was pretrained on VQA v2's answers, and VQA-CP's test set is drawn from "
    "those. Its out-of-domain accuracy is not that of a model that never saw them."
)
BY_TYPE = {name: f"{name.replace('/', '_')}_accuracy" for name in ANSWER_TYPES}


class VQA(Task):
    Config = LxmertSettings
    likelihood = "sigmoid"
    tables: ClassVar[dict[str, dict[str, tuple[str, str]]]] = {
        "OOD accuracy by answer type": {
            name.capitalize(): ("ood_test", metric) for name, metric in BY_TYPE.items()
        }
    }
    # Set by `open`.
    config: LxmertSettings
    tokenizer: Any
    regions: StoredRegions
    type_bias: Tensor

    def source(self, preset: str, path: str | None) -> Source:
        return vqa_source(preset, path)

    def check(self, settings: Mapping[str, Any]) -> None:
        encoders.check_text_encoder(
            settings["lxmert"], settings["question_tokens"], list(RANDOM_SIZES)
        )

    def cautions(self, settings: Mapping[str, Any]) -> list[str]:
        return [LEAK] if settings["lxmert"].startswith("unc-nlp/lxmert") else []

    def weights_hash(self, settings: Mapping[str, Any]) -> str:
        return encoders.folder_hash(settings["lxmert"])

    def open(self, prepared: Prepared, config: LxmertSettings) -> "VQA":
        opened, side = type(self)(), prepared.side_tables
        words = side["words"].read()["word"].to_pylist()
        opened.config, opened.tokenizer = config, encoders.tokenizer(config.lxmert, words)
        opened.regions = StoredRegions(side["regions"])
        opened.type_bias = torch.tensor(np.stack(side["types"].read()["log_odds"].to_numpy()))
        return opened

    def about(self) -> dict[str, str]:
        random = self.config.lxmert.startswith(encoders.RANDOM)
        return {"starting_weights": "random" if random else self.config.lxmert}

    def decode(self, rows: pa.Table) -> Batch:
        texts, most = rows["question"].to_pylist(), self.config.question_tokens
        boxes, features = self.regions.take(rows["image"].to_numpy())
        tokens = encoders.tokenize(self.tokenizer, most, texts)
        answers, scores = (rows[name].combine_chunks() for name in ("answers", "scores"))
        targets = np.zeros((len(rows), self.type_bias.shape[1]), np.float32)
        targets[answers.value_parent_indices(), answers.flatten()] = scores.flatten()
        return Batch(
            {"tokens": tokens, "boxes": boxes, "features": features},
            torch.from_numpy(targets),
            torch.tensor(rows["answer_type"].to_numpy()),
            self.type_bias[rows["question_type"].to_pylist()],
        )

    def high(self, config: LxmertSettings) -> nn.Module:
        sizes = len(self.tokenizer), self.regions.feature_size, self.type_bias.shape[1]
        return Lxmert(config.lxmert, *sizes)

    def pair(self, high: nn.Module, config: LxmertSettings) -> tuple[nn.Module, None]:
        assert isinstance(high, Lxmert)
        high.grow_branch(config.low_units)
        return high, None

    def defaults(self, preset: str, method: str) -> dict[str, Any]:
        return FULL_SCHEDULE | paper.SETTINGS | PRESETS[preset] | paper.METHODS.get(method, {})

    def metrics(self, predictions: Predictions) -> dict[str, float]:
        """An answer's target is its official accuracy, and an example's group its answer type."""
        assert predictions.groups is not None
        by_type = group_accuracies(predictions, predictions.groups)
        named = {BY_TYPE[ANSWER_TYPES[group]]: value for group, value in by_type.items()}
        return classification_metrics(predictions) | named

    def published(self, method: str, tuned: bool) -> dict[str, float]:
        return fractions(paper.COLUMNS, (paper.TUNED if tuned else paper.TABLE_2).get(method))

    def needs(self, preset: str) -> list[str]:
        if preset != "paper":
            return []
        return [
            f"--data with VQA-CP v2 and about 25 GB of packed features. {WHERE}",
            f"{paper.SETTINGS['lxmert']}, from Hugging Face, on every node. {LEAK}",
            "A GPU, for 2,300 steps a run. The paper used four of 11 GB, as --workers 4 does.",
            "Up to 18 GB in --out for the features, 1 GB for each tested run, and 2.6 GB more "
            "while it trains.",
        ]
