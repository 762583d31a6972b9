"""Fits a method's last layer again after training, on examples that the models never saw."""

import copy

import numpy as np
import torch
from torch import Tensor

from mce.errors import InputError
from mce.methods.base import Method, Targets, label_groups
from mce.metrics.predictions import Predictions
from mce.training.examples import Examples, rows_of
from mce.training.inference import batch_predictions
from mce.training.runner import BatchRunner
from mce.training.seeds import generator
from mce.training.shortlist import join

FOLDS = 3


class Refit:
    """Holds the models' outputs for the examples `ids`, once training has ended.

    With `groups`, the method is fitted on those, and predictions still carry the examples' own.
    """

    @torch.no_grad()
    def __init__(
        self,
        runner: BatchRunner,
        examples: Examples,
        ids: np.ndarray,
        seed: int,
        groups: Tensor | None = None,
    ) -> None:
        self.outputs, self.known = runner.infer(examples, ids, seed)
        self.groups = self.known.groups if groups is None else groups[ids].to(runner.device)
        self.ids, self.seed = torch.from_numpy(ids), seed

    def fit(self, method: Method, rows: np.ndarray | slice = slice(None)) -> None:
        labels, groups, bias = rows_of((self.known.labels, self.groups, self.known.bias), rows)
        weights = torch.ones(len(labels), device=labels.device)
        targets = Targets(self.ids[rows], labels, weights, groups, bias)
        method.refit(rows_of(self.outputs, rows), targets)

    @torch.no_grad()
    def out_of_fold(self, method: Method) -> Predictions:
        """Predict each example by a fit that left it out. `method` stays as it is."""
        if len(self.ids) < FOLDS:
            raise InputError(f"A dev split needs {FOLDS} examples to refit on. Set holdout=0.2.")
        labels, groups = self.known.labels, self.groups
        strata = label_groups(labels, labels if groups is None else groups).cpu().numpy()
        order = generator(self.seed, "folds").permutation(len(strata))
        order = order[np.argsort(strata[order], kind="stable")]
        folds, parts = [order[fold::FOLDS] for fold in range(FOLDS)], []
        for rows in folds:
            other = copy.deepcopy(method)
            self.fit(other, np.setdiff1d(order, rows))
            parts.append(batch_predictions(other, *rows_of((self.outputs, self.known), rows)))
        return rows_of(join(parts), np.argsort(np.concatenate(folds)))
