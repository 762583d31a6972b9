"""How models of users' own data are trained and scored."""

from collections.abc import Mapping
from dataclasses import dataclass

from mce.methods import get_method
from mce.metrics.predictions import Predictions
from mce.metrics.scoring import classification_metrics
from mce.tasks.parts import TaskProtocol

ADAM = {"optimizer": "adamw", "weight_decay": 0.01, "schedule": "linear", "patience": None}
SMOKE = {"batch_size": 64, "max_steps": 8, "check_every": 8}


@dataclass(frozen=True)
class OwnProtocol(TaskProtocol):
    presets: Mapping[str, Mapping[str, object]]

    def defaults(self, preset: str, method: str) -> dict[str, object]:
        settings: dict[str, object] = {**ADAM, "warmup": 0.05}
        if preset == "smoke":
            settings.update(SMOKE)
        if not get_method(method).twin:
            settings["low_lr"] = 0.01
        return {**settings, **self.presets[preset]}

    def metrics(self, predictions: Predictions) -> dict[str, float]:
        """Without a group column, the groups are the classes."""
        groups = predictions.labels if predictions.groups is None else predictions.groups
        if predictions.members is None:
            each = predictions.accuracy_by(groups)
        else:
            each = predictions.accuracy_by_membership()
        named = {f"group_{number}_accuracy": value for number, value in each.items()}
        named["classes_predicted"] = len(predictions.high.argmax(1).unique())
        return classification_metrics(predictions._replace(groups=groups)) | named
