"""A trained model as one module from inputs to probabilities, which `torch.export` can trace."""

from typing import Any

import torch
from torch import Tensor, nn

from mce.core.pruning import kept_answers
from mce.methods.base import Method, Stage
from mce.training.network import Network


class Predictor(nn.Module):
    """The fitted classifier and the prior are applied. The low model stays only if it prunes."""

    def __init__(self, network: Network, method: Method, prune: float | None) -> None:
        super().__init__()
        self.method, self.prune = method, prune
        if prune is None:
            network = Network(network.high, None, network.features)
            network.enter(Stage(low="off"))
        self.network = network.eval()

    def forward(self, inputs: Any) -> Tensor:
        outputs = self.network(inputs)
        # No method's prediction reads the low head, so the high one may stand in for it.
        scores = self.method.scores(outputs._replace(low=outputs[self.prune is not None]), None)
        high, likelihood = scores.high, self.method.likelihood
        if self.prune is not None and scores.low is not None:
            kept = kept_answers(likelihood.log_probabilities(scores.low).float(), self.prune)
            high = high.where(kept, -torch.inf)
        return likelihood.probabilities(high).float()
