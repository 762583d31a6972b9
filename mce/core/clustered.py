"""The inner problem under sigmoids: a residual scale and a shift for each cluster of answers."""

import torch
import torch.nn.functional as F
from torch import Tensor

OWN_CLUSTERS = 10


def answer_clusters(log_prior: Tensor) -> Tensor:
    """The commonest answers have a cluster each, numbered by rank, and the rest share the last."""
    return log_prior.argsort(descending=True, stable=True).argsort().clamp(max=OWN_CLUSTERS)


class ClusteredProblem:
    """The data term  Σ vᵢ·Σₐ BCE(offsetᵢₐ + sₖ·xᵢₐ + bₖ, targetᵢₐ),  for answer a in cluster k.

    θ is 2×K, s above b; with `x` None it is b alone. Shapes: x, offset and targets N×C; weights N,
    summing to one; members C×K, one-hot.
    """

    def __init__(
        self, x: Tensor | None, offset: Tensor, targets: Tensor, weights: Tensor, members: Tensor
    ) -> None:
        self.x, self.offset, self.targets = x, offset, targets
        self.weights, self.members = weights, members

    def zeros(self) -> Tensor:
        return self.offset.new_zeros(1 + (self.x is not None), self.members.shape[1])

    def shift_only(self) -> "ClusteredProblem":
        return ClusteredProblem(None, self.offset, self.targets, self.weights, self.members)

    def scores(self, theta: Tensor) -> Tensor:
        each = theta @ self.members.T
        shifted = self.offset + each[-1]
        return shifted if self.x is None else torch.addcmul(shifted, self.x, each[0])

    def value(self, scores: Tensor) -> Tensor:
        losses = F.binary_cross_entropy_with_logits(scores, self.targets, reduction="none")
        return self.weights @ losses.sum(1)

    def gradient(self, scores: Tensor) -> Tensor:
        residual = scores.sigmoid() - self.targets
        parts = [residual] if self.x is None else [residual * self.x, residual]
        return torch.stack([self._by_cluster(part) for part in parts])

    def hessian(self, scores: Tensor) -> Tensor:
        """Clusters do not interact, so each block is diagonal."""
        rarer = (-scores.abs()).sigmoid()
        curvature = rarer * (1 - rarer)
        shifts = self._by_cluster(curvature).diag()
        if self.x is None:
            return shifts
        scaled = curvature * self.x
        mixed = self._by_cluster(scaled).diag()
        scales = self._by_cluster(scaled * self.x).diag()
        return torch.cat([torch.cat([scales, mixed], 1), torch.cat([mixed, shifts], 1)])

    def _by_cluster(self, values: Tensor) -> Tensor:
        return self.weights @ values @ self.members
