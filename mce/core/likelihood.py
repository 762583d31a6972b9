"""How scores become probabilities: one softmax over the classes, or a sigmoid for each answer."""

from abc import ABC, abstractmethod

import torch
import torch.nn.functional as F
from torch import Tensor

from mce.errors import unknown


class Likelihood(ABC):
    """Scores are N×C, and those of independent predictors add."""

    name: str

    def __reduce__(self) -> str:
        """A copy of a module must hold the same object, since likelihoods are compared by `is`."""
        return self.name.upper()

    @abstractmethod
    def normalise(self, scores: Tensor) -> Tensor:
        """Log-probabilities under a softmax, and log-odds under sigmoids."""

    @abstractmethod
    def log_probabilities(self, scores: Tensor) -> Tensor: ...

    @abstractmethod
    def losses(self, scores: Tensor, targets: Tensor) -> Tensor:
        """Each example's negative log-likelihood. Targets may be soft."""

    @abstractmethod
    def entropies(self, scores: Tensor) -> Tensor: ...

    @abstractmethod
    def smooth(self, scores: Tensor, amount: Tensor) -> Tensor:
        """Add `amount` to every outcome's probability, and normalise."""

    def loss(self, scores: Tensor, targets: Tensor, weights: Tensor) -> Tensor:
        return weighted_mean(self.losses(scores, targets), weights)

    def probabilities(self, scores: Tensor) -> Tensor:
        return self.log_probabilities(scores).exp()


class Softmax(Likelihood):
    name = "softmax"

    def normalise(self, scores: Tensor) -> Tensor:
        return scores.log_softmax(1)

    def log_probabilities(self, scores: Tensor) -> Tensor:
        return scores.log_softmax(1)

    def probabilities(self, scores: Tensor) -> Tensor:
        return scores.softmax(1)

    def losses(self, scores: Tensor, targets: Tensor) -> Tensor:
        return F.cross_entropy(scores, targets, reduction="none")

    def entropies(self, scores: Tensor) -> Tensor:
        return self.losses(scores, scores.softmax(1))

    def smooth(self, scores: Tensor, amount: Tensor) -> Tensor:
        return (scores.exp() + amount).log().log_softmax(1)


class Sigmoid(Likelihood):
    """The loss is summed over the answers, and the entropy is averaged over them."""

    name = "sigmoid"

    def normalise(self, scores: Tensor) -> Tensor:
        return scores

    def log_probabilities(self, scores: Tensor) -> Tensor:
        return F.logsigmoid(scores)

    def losses(self, scores: Tensor, targets: Tensor) -> Tensor:
        each = F.binary_cross_entropy_with_logits(scores, targets.to(scores), reduction="none")
        return each.sum(1)

    def entropies(self, scores: Tensor) -> Tensor:
        return (F.softplus(scores) - scores * scores.sigmoid()).mean(1)

    def smooth(self, scores: Tensor, amount: Tensor) -> Tensor:
        return torch.log((scores.sigmoid() + amount) / ((-scores).sigmoid() + amount))


SOFTMAX, SIGMOID = Softmax(), Sigmoid()


def get_likelihood(name: str) -> Likelihood:
    known = {likelihood.name: likelihood for likelihood in (SOFTMAX, SIGMOID)}
    if name not in known:
        raise unknown("likelihood", name, known)
    return known[name]


def weighted_mean(values: Tensor, weights: Tensor) -> Tensor:
    return (values * weights.to(values)).sum() / weights.to(values).sum()


def credit(scores: Tensor, labels: Tensor) -> Tensor:
    """What each example's top choice earns: 1 or 0, or under sigmoids that answer's score."""
    chosen = scores.argmax(1)
    return (
        chosen == labels if labels.ndim == 1 else labels.gather(1, chosen[:, None])[:, 0]
    ).double()
