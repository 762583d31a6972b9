"""Answer pruning (section 2.6): the low-capacity model rules out the answers it finds absurd."""

import math

import torch
from torch import Tensor

RULE_RATE = 0.001


def kept_answers(low: Tensor, threshold: float) -> Tensor:
    """Where the probability is at least t, from log-probabilities; everywhere in a row with none.

    >>> kept_answers(torch.tensor([[0.7, 0.3], [0.5, 0.5]]).log(), 0.6).tolist()
    [[True, False], [True, True]]
    """
    kept = low.double().exp() >= threshold
    return kept | ~kept.any(1, keepdim=True)


def right_answers(labels: Tensor, classes: int) -> Tensor:
    """N×C: the label, or of soft targets the best-scoring answers. A row may have none."""
    if labels.ndim == 1:
        return labels[:, None] == torch.arange(classes, device=labels.device)
    return (labels == labels.amax(1, keepdim=True)) & (labels > 0)


def wrongly_pruned(low: Tensor, labels: Tensor, threshold: float) -> float:
    """The share of examples with a right answer that lose it."""
    right = right_answers(labels, low.shape[1])
    lost = right.any(1) & ~(right & kept_answers(low, threshold)).any(1)
    return int(lost.sum()) / max(1, int(right.any(1).sum()))


def rule_threshold(low: Tensor, labels: Tensor) -> float:
    """The largest t that drops the right answer on under 0.1% of these held-out examples."""
    right = right_answers(labels, low.shape[1])
    given = low.double().exp().masked_fill(~right, 0).amax(1)[right.any(1)].sort().values
    return float(given[math.ceil(RULE_RATE * len(given)) - 1]) if len(given) else 0.0
