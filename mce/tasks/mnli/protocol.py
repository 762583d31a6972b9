"""How MNLI's models are trained and scored."""

from typing import ClassVar

import torch

from mce.methods import get_method
from mce.metrics.predictions import Predictions
from mce.metrics.scoring import classification_metrics
from mce.tasks.mnli import paper
from mce.tasks.mnli.pairs import HANS_LABELS, HEURISTICS
from mce.tasks.parts import TaskProtocol, fractions
from mce.training.config import FULL_SCHEDULE

PRESETS: dict[str, dict[str, object]] = {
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


def _hans_metric(heuristic: str, label: str) -> str:
    return f"{heuristic}_{label.replace('-', '_')}_accuracy"


def _hans_table(label: str) -> dict[str, tuple[str, str]]:
    return {
        heuristic.replace("_", " ").capitalize(): ("hans", _hans_metric(heuristic, label))
        for heuristic in HEURISTICS
    }


class MNLIProtocol(TaskProtocol):
    tables: ClassVar[dict[str, dict[str, tuple[str, str]]]] = {
        "HANS accuracy": {"Overall": ("hans", "accuracy")},
        "HANS accuracy for entailment": _hans_table("entailment"),
        "HANS accuracy for non-entailment": _hans_table("non-entailment"),
    }

    def defaults(self, preset: str, method: str) -> dict[str, object]:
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
        for number, label in enumerate(HANS_LABELS):
            for group, heuristic in enumerate(HEURISTICS):
                case = (predictions.groups == group) & (labels == number)
                right[_hans_metric(heuristic, label)] = right["accuracy"][case]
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
