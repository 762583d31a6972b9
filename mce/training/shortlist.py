"""Cuts predictions over thousands of answers to the few columns that any metric can depend on."""

from collections.abc import Sequence

import torch
from torch import Tensor

from mce.core.clustered import OWN_CLUSTERS
from mce.metrics.predictions import Predictions

WIDE = ("high", "labels", "low", "ensemble", "answers")


def shortlist(predicted: Predictions, log_prior: Tensor) -> Predictions:
    """Keep the commonest answers, each predictor's choice, and each answer that scores.

    Each of the last also keeps its rival: of the answers that the high-capacity model prefers to
    it, the one that is pruned last. So accuracy stays exact at every pruning threshold.
    """
    high, low, count = predicted.high, predicted.low, len(predicted.high)
    common = log_prior.argsort(descending=True, stable=True)[:OWN_CLUSTERS].cpu().expand(count, -1)
    heads = [head for head in (high, low, predicted.ensemble) if head is not None]
    scoring = predicted.labels.topk(int((predicted.labels > 0).sum(1).max())).indices
    columns = [common, *(head.argmax(1, keepdim=True) for head in heads), scoring]
    if 2 * scoring.shape[1] >= high.shape[1]:
        columns = [common, torch.arange(high.shape[1]).expand(count, -1)]
    elif low is not None:
        for answer in scoring.T:
            behind = high <= high.gather(1, answer[:, None])
            columns.append(low.masked_fill(behind, -torch.inf).argmax(1, keepdim=True))
    answers = torch.cat(columns, 1)
    wide = {name: getattr(predicted, name) for name in WIDE}
    cut = {name: part.gather(1, answers) for name, part in wide.items() if part is not None}
    return predicted._replace(**cut, answers=answers.int())


def join(parts: Sequence[Predictions]) -> Predictions:
    """Concatenate predictions.

    A narrower shortlist repeats its last column, which changes no metric.
    """
    width = max(part.high.shape[1] for part in parts)
    joined = {}
    for name, column in zip(Predictions._fields, zip(*parts, strict=True), strict=True):
        if column[0] is not None:
            padded = name in WIDE and parts[0].answers is not None
            joined[name] = torch.cat([_widen(p, width) if padded else p for p in column])
    return parts[0]._replace(**joined)


def _widen(part: Tensor, width: int) -> Tensor:
    return torch.cat([part, part[:, -1:].expand(-1, width - part.shape[1])], 1)
