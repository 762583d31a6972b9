"""An estimator that takes the nearest class mean of a table's numbers, and its method."""

import numpy as np
import torch
from torch import nn

from mce.estimators.base import Estimator, fitted_in_one_go
from mce.methods.none import Plain


class NearestMean(Estimator):
    def modules(self, task, spec):
        return nn.Linear(len(task.recipe.inputs), len(task.labels())), None

    @torch.no_grad()
    def fit(self, fit):
        layer, _ = self.modules(fit.task, fit.spec)
        rows = fit.train.load(np.arange(len(fit.train)))
        means = torch.stack([rows.inputs[rows.labels == c].mean(0) for c in range(len(layer.bias))])
        layer.weight.copy_(means)
        layer.bias.copy_(-means.square().sum(1) / 2)
        return fitted_in_one_go(layer, fit, {})


class Centroids(Plain):
    estimator = f"{__name__}:NearestMean"
