"""The residual classifier on top of each head:  z = x + xW + b,  x = log_softmax(logits)."""

from dataclasses import dataclass

import torch
from torch import Tensor

from mce.core.implicit import differentiable_argmin
from mce.core.problem import SoftmaxProblem
from mce.core.solve import Status, solve


@dataclass(frozen=True)
class Fit:
    """The classifier that is optimal for one batch.

    `params` is (C+1)×C in float64: W above b. A class that is absent from the batch has no
    finite optimum. Its column is zero and `present` is false there.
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


def apply_classifier(logits: Tensor, params: Tensor) -> Tensor:
    """z, in float64. Every use takes a softmax of it, so it is left unnormalised."""
    x = logits.double().log_softmax(1)
    return x + x @ params[:-1] + params[-1]
