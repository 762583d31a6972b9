"""Reads a user's labels, in any container, as a checked tensor."""

import numpy as np
import torch
from torch import Tensor

from mce.errors import InputError

# The label of an example that is left out, as in torch's cross-entropy.
IGNORED = -100


def class_numbers(labels: object) -> Tensor:
    """Read labels as N integers."""
    values = _numbers(labels)
    if values.shape[1:] == (1,):
        values = values[:, 0]
    if values.ndim != 1 or not (values.isfinite() & (values == values.round())).all():
        raise InputError(
            "Labels must be whole class numbers from 0. "
            "Map names to numbers, and replace one-hot vectors by their argmax. "
            'For several right answers, pass likelihood="sigmoid".'
        )
    return values.long()


def answer_scores(labels: object) -> Tensor:
    """Read labels as N×C numbers from 0 to 1."""
    scores = _numbers(labels).float()
    if scores.ndim != 2 or not ((scores >= 0) & (scores <= 1)).all():
        raise InputError(
            "Under sigmoids, each label must hold a score from 0 to 1 for each answer."
        )
    return scores


def _numbers(labels: object) -> Tensor:
    """Convert labels to float64, or to a single NaN if they are not an array of numbers."""
    try:
        if isinstance(labels, list) and any(isinstance(item, Tensor) for item in labels):
            labels = torch.stack([torch.as_tensor(item) for item in labels])
        if isinstance(labels, Tensor):
            return labels.detach().cpu().double()
        return torch.from_numpy(np.array(labels, dtype=np.float64, order="C"))
    except (TypeError, ValueError, RuntimeError):
        return torch.tensor(torch.nan)
