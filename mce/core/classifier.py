"""The residual classifier on top of each head:  z = x + xW + b.

Under a softmax x = log_softmax(logits). Under sigmoids x is the logits, and W is diagonal.
"""

from collections.abc import Callable
from dataclasses import dataclass

import torch
import torch.nn.functional as F
from torch import Tensor

from mce.core.clustered import ClusteredProblem, answer_clusters
from mce.core.implicit import differentiable_argmin
from mce.core.likelihood import SOFTMAX, Likelihood
from mce.core.problem import SoftmaxProblem
from mce.core.solve import SINGLE_TOLERANCE, TOLERANCE, Status, solve
from mce.core.wide import WideProblem

# Above this many classes, forming the Hessian is slower than conjugate gradients.
MOST_DENSE = 20


@dataclass(frozen=True)
class Fit:
    """The classifier that is optimal for one batch.

    `params` is (C+1)×C in float64: W above b. A diagonal W takes one row. A class that is absent
    from the batch has no finite optimum. Its column is zero and `present` is false there.
    """

    params: Tensor
    present: Tensor
    status: Status
    on_failure: list[Callable[[], None]]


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
    if logits.shape[1] > MOST_DENSE:
        return fit_wide(logits, labels, weights, log_prior, alpha, warm_start)
    x = logits.double().T.contiguous().log_softmax(0)
    classes = len(x)
    present = torch.bincount(labels, minlength=classes) > 0
    inputs = torch.cat([x, torch.ones_like(x[:1])])
    offset, compact = (x + log_prior[:, None])[present], (present.cumsum(0) - 1)[labels]
    problem = SoftmaxProblem(inputs, offset, compact, weights)

    # W = −I cancels the logits. That start is well conditioned however large they are.
    cold = (
        -torch.eye(classes + 1, classes, dtype=x.dtype, device=x.device)[:, present] @ problem.basis
    )
    warm = None if warm_start is None else warm_start.to(x)[:, present] @ problem.basis
    constant = SoftmaxProblem(inputs.detach(), offset.detach(), compact, weights.detach())
    solution = solve(constant, alpha, cold, warm, _tolerance(logits))

    theta = differentiable_argmin(problem, solution) if offset.requires_grad else solution.theta
    params = x.new_zeros(classes + 1, classes)
    params[:, present] = theta @ problem.basis.T
    return Fit(params, present, solution.status, solution.on_failure)


def fit_wide(
    logits: Tensor,
    labels: Tensor,
    weights: Tensor,
    log_prior: Tensor,
    alpha: float,
    warm_start: Tensor | None = None,
    diagonal: bool = False,
) -> Fit:
    """As `fit_classifier`, by conjugate gradients, to about the precision of the logits."""
    x, exact = logits.double().log_softmax(1), logits.dtype == torch.float64
    present = torch.bincount(labels, minlength=x.shape[1]) > 0
    own, compact = x[:, present], (present.cumsum(0) - 1)[labels]
    dtype = torch.float64 if exact else torch.float32
    problem = WideProblem(
        own if diagonal else x, own + log_prior[present], compact, weights, diagonal, dtype
    )

    params = x.new_zeros(2 if diagonal else len(present) + 1, len(present))
    cold = params.clone()
    (cold[0] if diagonal else cold.diagonal()).fill_(-1)
    warm = None if warm_start is None else problem.projected(warm_start.to(x)[:, present])
    solution = solve(problem, alpha, problem.projected(cold[:, present]), warm, _tolerance(logits))
    theta = solution.theta
    if x.requires_grad:
        theta = differentiable_argmin(problem, solution, 1e-9 if exact else 1e-5)
    params[:, present] = theta
    return Fit(params, present, solution.status, solution.on_failure)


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

    warm = None if warm_start is None else warm_start.to(x) @ members / members.sum(0)
    solution = solve(
        problem, alpha, problem.zeros() - x.new_tensor([[1.0], [0.0]]), warm, _tolerance(logits)
    )
    theta = differentiable_argmin(problem, solution) if x.requires_grad else solution.theta
    return Fit(theta @ members.T, present, solution.status, solution.on_failure)


def _tolerance(logits: Tensor) -> float:
    return TOLERANCE if logits.dtype == torch.float64 else SINGLE_TOLERANCE


def apply_classifier(logits: Tensor, params: Tensor, likelihood: Likelihood = SOFTMAX) -> Tensor:
    """z, in float64. Every use takes a softmax or sigmoid of it, so it is left unnormalised."""
    x = likelihood.normalise(logits.double())
    return x + (x * params[0] if len(params) == 2 else x @ params[:-1]) + params[-1]
