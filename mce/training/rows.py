"""Holds the logits and labels that `MCEHead` is given, and gathers them from all processes."""

from typing import NamedTuple

import torch
from torch import Tensor

from mce.training.labels import IGNORED
from mce.training.workers import Workers


class Rows(NamedTuple):
    """Holds what the loss needs of some examples."""

    high: Tensor
    low: Tensor
    labels: Tensor
    weights: Tensor


def with_float64_support(tensor: Tensor) -> Tensor:
    """Move a tensor from Apple's MPS, which has no float64, to the CPU. Gradients flow back."""
    return tensor.cpu() if tensor.is_mps else tensor


def ready_to_solve(rows: Rows) -> Rows:
    """Give rows the device and the types that the solver needs."""
    high, low, labels, weights = map(with_float64_support, rows)
    return Rows(high, low, labels.long() if labels.ndim == 1 else labels, weights.double())


def without_ignored(rows: Rows) -> Rows:
    """Drop the rows that are labelled −100 or weigh nothing."""
    ignored = rows.labels == IGNORED
    keep = ~(ignored if ignored.ndim == 1 else ignored.any(1)) & (rows.weights != 0)
    return Rows(*(part[keep] for part in rows))


def of_all_workers(rows: Rows) -> Rows:
    """Gather all workers' rows.

    DDP averages the workers' gradients where their sum is wanted, so ours are scaled up.
    """
    workers = Workers()
    if workers.count == 1:
        return rows
    size = len(rows.labels)
    sizes = torch.tensor([size], device=rows.high.device)
    sizes = workers.gather_rows(sizes, workers.rank, workers.count)
    start, total = int(sizes[: workers.rank].sum()), int(sizes.sum())

    def whole(part: Tensor) -> Tensor:
        gathered = workers.gather_rows(part.detach(), start, total)
        if part.requires_grad:  # adds zero, and the gradient
            gathered[start : start + size] += workers.count * (part - part.detach())
        return gathered

    return Rows(*map(whole, rows))
