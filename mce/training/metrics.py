"""The names that a task's `metrics` imported from here in the first release."""

from mce.metrics.predictions import Predictions
from mce.metrics.scoring import classification_metrics, group_accuracies

__all__ = ["Predictions", "classification_metrics", "group_accuracies"]
