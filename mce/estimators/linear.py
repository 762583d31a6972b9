"""Fits a logistic regression to a table or to frozen features, with its penalty cross-validated."""

from collections.abc import Sequence

import numpy as np
import scipy
import torch
from torch import nn

from mce.estimators.base import Fit
from mce.estimators.folds import CrossValidated, Problem, Solved
from mce.estimators.lbfgs import Head, LinearModel, Matrix, fit_heads
from mce.methods.linear import LinearConfig
from mce.spec import RunSpec
from mce.tasks.own.heads import FrozenHeads
from mce.tasks.own.table import Features, PreparedTable
from mce.tasks.parts import PreparedTask
from mce.training.examples import Batch, rows_of

# scikit-learn's 1 / C. A penalty is one of these, divided by the number of examples.
PRECISIONS = (1, 3, 10, 30, 100, 300, 1000, 3000)
ROWS_AT_ONCE = 4096


class Linear(CrossValidated):
    def modules(self, task: PreparedTask, spec: RunSpec) -> tuple[nn.Sequential, None]:
        inputs, width = standardiser(task)
        return nn.Sequential(inputs, nn.utils.skip_init(nn.Linear, width, len(task.labels()))), None

    def solve(self, fit: Fit, train: Batch, problem: Problem) -> Solved:
        (module, _), penalty = (
            self.modules(fit.task, fit.spec),
            LinearConfig.pick(fit.spec.settings).penalty,
        )
        features = feature_matrix(fit.task, train)
        model, unseen, penalty = cross_validate(features, problem, [penalty] if penalty else ())
        state = {"weight": torch.tensor(model.coefficients), "bias": torch.tensor(model.intercept)}
        module[1].load_state_dict(state)
        return Solved(module, module.get_parameter("1.bias"), unseen, {"penalty": penalty})


def cross_validate(
    features: Matrix, problem: Problem, penalties: Sequence[float] = ()
) -> tuple[LinearModel, np.ndarray, float]:
    """Return the model, the logits out of fold, and the penalty whose loss there is least.

    Against a bias model, few examples shape the fit. So it takes the strongest penalty whose loss
    is within a standard error of the least.
    """
    labels, offset, _, used = problem
    penalties = penalties or [precision / used.sum() for precision in PRECISIONS]
    held_out = problem.held_out()
    weights = [*(used & ~rows for rows in held_out), used]
    heads = [Head(penalty, rows, offset) for penalty in penalties for rows in weights]
    models = iter(fit_heads(features, labels, problem.classes, heads))
    parts, fits = [features[rows] for rows in held_out], []
    for penalty in penalties:
        unseen = np.zeros(offset.shape, np.float32)
        for rows, part in zip(held_out, parts, strict=True):
            unseen[rows] = next(models).logits(part)
        fits.append((next(models), unseen, float(penalty)))
    losses = np.array([problem.losses(unseen) for _, unseen, _ in fits])
    least = losses[losses.mean(1).argmin()]
    slack = least.std() / len(least) ** 0.5 if np.ptp(offset, axis=0).any() else 0
    return fits[np.flatnonzero(losses.mean(1) <= least.mean() + slack + 1e-9)[-1]]


def standardiser(task: PreparedTask) -> tuple[nn.Module, int]:
    """Give the module that turns a task's inputs into a linear model's, and their number."""
    if isinstance(task, PreparedTable):
        features = Features(task.recipe.columns, task.hidden)
        return features, features.size
    assert isinstance(task, FrozenHeads)
    head = task.high()
    width, head.linear = len(head.mean), nn.Identity()
    return head, width


def feature_matrix(task: PreparedTask, batch: Batch) -> Matrix:
    """A table's features are sparse, since a category may have thousands of levels."""
    module, _ = standardiser(task)
    if isinstance(task, FrozenHeads):
        return np.asarray(module(batch.inputs))
    starts = range(0, len(batch.labels), ROWS_AT_ONCE)
    parts = (module(rows_of(batch.inputs, slice(at, at + ROWS_AT_ONCE))) for at in starts)
    return scipy.sparse.vstack([scipy.sparse.csr_array(part.numpy()) for part in parts], "csr")
