"""Predicts a whole split, in the form that is scored and stored."""

from collections.abc import Iterator

import numpy as np
import torch
from torch import Tensor

from mce.core.likelihood import credit
from mce.methods.base import Method, Outputs
from mce.metrics.predictions import Predictions
from mce.training.examples import Batch, Examples, map_tensors
from mce.training.runner import BatchRunner
from mce.training.shortlist import join, shortlist

SCORES_AT_ONCE = 1 << 24


def outputs_in_parts(
    runner: BatchRunner, method: Method, examples: Examples, ids: np.ndarray, seed: int
) -> Iterator[tuple[Outputs, Batch]]:
    """Yield the models' outputs in parts that fit in memory even with thousands of answers."""
    size = max(runner.config.batch_size, SCORES_AT_ONCE // len(method.log_prior))
    for start in range(0, len(ids), size):
        yield runner.infer(examples, ids[start : start + size], seed)


@torch.no_grad()
def predictions(
    runner: BatchRunner, method: Method, examples: Examples, ids: np.ndarray, seed: int
) -> Predictions:
    """Predict the labelled examples `ids`, before any evaluation setting."""
    parts = outputs_in_parts(runner, method, examples, ids, seed)
    return join([batch_predictions(method, outputs, known) for outputs, known in parts])


def batch_predictions(method: Method, outputs: Outputs, known: Batch) -> Predictions:
    likelihood, labels = method.likelihood, known.labels
    scores = method.scores(outputs, known.bias)
    high, low, ensemble = map_tensors(lambda s: likelihood.log_probabilities(s).float(), scores)
    agrees = None if known.bias is None else credit(known.bias, labels) > 0.5
    predicted = Predictions(high, labels, low, ensemble, known.groups, agrees)
    if labels.ndim == 1:
        return map_tensors(Tensor.cpu, predicted)
    heads = (scores.high, scores.high if scores.ensemble is None else scores.ensemble)
    losses = torch.stack([likelihood.losses(head, labels).float() for head in heads], 1)
    return shortlist(map_tensors(Tensor.cpu, predicted._replace(losses=losses)), method.log_prior)
