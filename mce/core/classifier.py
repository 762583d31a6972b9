"""The residual classifier on top of each head:  z = x + xW + b.

Under a softmax x = log_softmax(logits). Under sigmoids x is the logits, and W is diagonal.
"""

from dataclasses import dataclass

import torch
import torch.nn.functional as F
from torch import Tensor

from mce.core.clustered import ClusteredProblem, answer_clusters
from mce.core.implicit import differentiable_argmin
from mce.core.likelihood import SOFTMAX, Likelihood
from mce.core.problem import SoftmaxProblem
from mce.core.solve import Status, solve


@dataclass(frozen=True)
class Fit:
    """The classifier that is optimal for one batch.

    `params` is (C+1)×C in float64: W above b. A diagonal W takes one row. A class that is absent
    from the batch has no finite optimum. Its column is zero and `present` is false there.
    """

    params: Tensor
    present: Tensor
    status: Status


def fit_classifier(
    logits: Tensor,
    labels: Tensor,
    weights: Tensor,
    log_prior: Tensor,
    alpha: float,
    warm_start: Tensor | None = None,
) -> Fit:
    """argmin over (W, b) of  Σ vᵢ·CE(zᵢ + log p, yᵢ) + α·‖W‖_F,  differentiable in `logits`.

    Shapes: logits N×C; labels N; weights N, positive, summing to one; log_prior C.
    """
    x = logits.double().T.contiguous().log_softmax(0)
    classes = len(x)
    present = torch.bincount(labels, minlength=classes) > 0
    inputs = torch.cat([x, torch.ones_like(x[:1])])
    offset, compact = (x + log_prior[:, None])[present], (present.cumsum(0) - 1)[labels]
    problem = SoftmaxProblem(inputs, offset, compact, weights)

    # W = −I cancels the logits. That start is well conditioned however large they are.
    guesses = [-torch.eye(classes + 1, classes, dtype=x.dtype, device=x.device)]
    if warm_start is not None:
        guesses.append(warm_start.to(x))
    constant = SoftmaxProblem(inputs.detach(), offset.detach(), compact, weights.detach())
    solution = solve(constant, alpha, [guess[:, present] @ problem.basis for guess in guesses])

    theta = differentiable_argmin(problem, solution) if offset.requires_grad else solution.theta
    params = x.new_zeros(classes + 1, classes)
    params[:, present] = theta @ problem.basis.T
    return Fit(params, present, solution.status)


def fit_clustered(
    logits: Tensor,
    targets: Tensor,
    weights: Tensor,
    log_prior: Tensor,
    alpha: float,
    warm_start: Tensor | None = None,
) -> Fit:
    """argmin over (s, b) of  Σ vᵢ·Σₐ BCE(zᵢₐ + logit pₐ, targetᵢₐ) + α·‖s‖.

    Targets are N×C and `log_prior` is log-odds. A cluster whose targets are all 0, or all 1, is
    absent: its b tends to infinity, where it has no loss.
    """
    x, targets = logits.double(), targets.double()
    members = F.one_hot(answer_clusters(log_prior)).double()
    members = members[:, (targets.sum(0) @ members > 0) & ((1 - targets).sum(0) @ members > 0)]
    present = members.any(1)
    if not present.all():
        x, targets, log_prior = x[:, present], targets[:, present], log_prior[present]
    problem = ClusteredProblem(x, x + log_prior, targets, weights, members[present])

    guesses = [problem.zeros() - x.new_tensor([[1.0], [0.0]])]
    if warm_start is not None:
        guesses.append(warm_start.to(x) @ members / members.sum(0))
    solution = solve(problem, alpha, guesses)
    theta = differentiable_argmin(problem, solution) if x.requires_grad else solution.theta
    return Fit(theta @ members.T, present, solution.status)


def apply_classifier(logits: Tensor, params: Tensor, likelihood: Likelihood = SOFTMAX) -> Tensor:
    """z, in float64. Every use takes a softmax or sigmoid of it, so it is left unnormalised."""
    x = likelihood.normalise(logits.double())
    return x + (x * params[0] if len(params) == 2 else x @ params[:-1]) + params[-1]
