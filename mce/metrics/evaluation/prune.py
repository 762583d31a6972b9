"""Answer pruning, at a given threshold or at the one that the paper's rule picks."""

from typing import Annotated, Literal

import torch
from pydantic import Field
from torch import Tensor

from mce.core.pruning import kept_answers, rule_threshold, wrongly_pruned
from mce.methods.base import Scores
from mce.metrics.evaluation.base import EvaluationSetting
from mce.metrics.predictions import Predictions


class Prune(EvaluationSetting):
    values = Annotated[float, Field(ge=0, le=1)] | Literal["rule"]
    description = "threshold for answer pruning; rule takes the 0.1% rule's on id_dev"
    needs_low = True
    rules_out = True

    def adjust(self, scores: Scores, value: float) -> Tensor:
        assert scores.low is not None
        return scores.high.where(kept_answers(scores.low, value), -torch.inf)

    def resolve(self, value: float | str, id_dev: Predictions) -> float:
        if value != "rule":
            return float(value)
        assert id_dev.low is not None
        return rule_threshold(id_dev.low, id_dev.labels)

    def diagnostics(self, predictions: Predictions, value: float) -> dict[str, float]:
        assert predictions.low is not None
        return {
            "unpruned_accuracy": float(predictions.credit().mean()),
            "wrongly_pruned": wrongly_pruned(predictions.low, predictions.labels, value),
            "threshold": value,
        }


SETTING = Prune()
