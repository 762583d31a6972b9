"""How VQA-CP's models are trained and scored."""

from typing import ClassVar

from mce.metrics.predictions import Predictions
from mce.metrics.scoring import classification_metrics
from mce.tasks.parts import TaskProtocol, fractions
from mce.tasks.vqa import paper
from mce.tasks.vqa.corpus import WHERE
from mce.tasks.vqa.questions import ANSWER_TYPES
from mce.training.config import FULL_SCHEDULE

PRESETS: dict[str, dict[str, object]] = {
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


class VQAProtocol(TaskProtocol):
    tables: ClassVar[dict[str, dict[str, tuple[str, str]]]] = {
        "OOD accuracy by answer type": {
            name.capitalize(): ("ood_test", metric) for name, metric in BY_TYPE.items()
        }
    }

    def defaults(self, preset: str, method: str) -> dict[str, object]:
        return FULL_SCHEDULE | paper.SETTINGS | PRESETS[preset] | paper.METHODS.get(method, {})

    def metrics(self, predictions: Predictions) -> dict[str, float]:
        """An answer's target is its official accuracy, and an example's group its answer type."""
        assert predictions.groups is not None
        by_type = predictions.accuracy_by(predictions.groups)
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
