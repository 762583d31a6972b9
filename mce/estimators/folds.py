"""Shares the work of the estimators that fit in one solve, and score themselves out of fold."""

from abc import abstractmethod
from dataclasses import replace
from typing import NamedTuple

import numpy as np
import torch
from threadpoolctl import threadpool_limits
from torch import nn

from mce.data.splits import FOLDS
from mce.estimators.base import Estimator, Fit, Fitted, fitted_in_one_go
from mce.methods.linear import OffsetConfig
from mce.metrics.predictions import Predictions
from mce.training.examples import Batch
from mce.training.seeds import generator
from mce.training.subset import fraction_rows

FOLD_COUNT = 5


class Problem(NamedTuple):
    """Asks for the logits that minimise the cross-entropy of `logits + offset` on the `used` rows.

    Every row is in one of the `folds`, and gets logits from a fit that left its fold out.
    """

    labels: np.ndarray
    offset: np.ndarray
    folds: np.ndarray
    used: np.ndarray

    @classmethod
    def plain(cls, labels: np.ndarray, classes: int, folds: np.ndarray) -> "Problem":
        """Its logits leave out the class prior, which is the offset."""
        offset = np.tile(log_prior(labels, classes), (len(labels), 1))
        return cls(labels, offset, folds, np.ones(len(labels), bool))

    @property
    def classes(self) -> int:
        return int(self.offset.shape[1])

    def held_out(self) -> list[np.ndarray]:
        """Give a mask of each fold that leaves some rows to fit."""
        masks = (self.folds == fold for fold in np.unique(self.folds))
        return [rows for rows in masks if self.used[~rows].any()]

    def losses(self, logits: np.ndarray) -> np.ndarray:
        scores = torch.from_numpy(logits + self.offset).log_softmax(1).numpy()
        return np.asarray(-scores[np.arange(len(logits)), self.labels][self.used])


class Solved(NamedTuple):
    """`intercept` is the module's last bias, and `unseen` the training rows' logits out of fold."""

    module: nn.Module
    intercept: torch.Tensor
    unseen: np.ndarray
    summary: dict[str, float]


class CrossValidated(Estimator):
    @abstractmethod
    def solve(self, fit: Fit, train: Batch, problem: Problem) -> Solved: ...

    def fit(self, fit: Fit) -> Fitted:
        config, classes = OffsetConfig.pick(fit.spec.settings), len(fit.task.labels())
        train = fit.train.load(np.arange(len(fit.train)))
        labels = train.labels.numpy()
        problem = Problem.plain(labels, classes, deal_folds(labels, fit.subjects))
        prior = problem.offset[0].copy()
        if config.bias != "none":
            assert train.bias is not None
            problem.offset[:] += config.strength * (train.bias.numpy() - prior)
        problem.used[:] = False
        problem.used[fraction_rows(labels, fit.spec.training.train_fraction)] = True
        with threadpool_limits(1):  # so that the result is the same on any layout
            module, intercept, unseen, summary = self.solve(fit, train, problem)

        kept = torch.tensor((1 - config.balance) * prior).float()
        intercept.detach().add_(kept)
        fitted = fitted_in_one_go(module, fit, summary)
        dev, scores = fitted.outputs(fit.dev["id_dev"]), torch.tensor(unseen).float() + kept
        both = zip((scores.log_softmax(1), train.labels), (dev.high, dev.labels), strict=True)
        pooled = Predictions(*map(torch.cat, both))
        if train.groups is not None and dev.groups is not None:
            pooled = pooled._replace(groups=torch.cat([train.groups, dev.groups]))
        return replace(fitted, out_of_fold={FOLDS: pooled})


def deal_folds(
    labels: np.ndarray, subjects: np.ndarray | None = None, count: int = FOLD_COUNT
) -> np.ndarray:
    """Deal each class out to the folds in turn. A subject's examples stay together."""
    units = np.arange(len(labels)) if subjects is None else subjects
    _, first, unit_of = np.unique(units, return_index=True, return_inverse=True)
    if len(first) < count <= len(labels):  # too few subjects to fill the folds
        return deal_folds(labels, None, count)
    shuffled = generator(0, "folds").permutation(len(first))
    by_class = shuffled[labels[first][shuffled].argsort(kind="stable")]
    return np.asarray(by_class.argsort()[unit_of] % count)


def log_prior(labels: np.ndarray, classes: int) -> np.ndarray:
    counts = np.bincount(labels, minlength=classes).clip(0.5)
    return np.asarray(np.log(counts / counts.sum()))
