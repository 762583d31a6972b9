"""The gradient of the argmin, by the implicit function theorem."""

import warnings
from typing import Any

import torch
from torch import Tensor
from torch.autograd.function import once_differentiable

from mce.core.curvature import Inverse
from mce.core.problem import Problem
from mce.core.solve import Solution

INEXACT = (
    "The inner solve did not converge, so this gradient is inexact. A larger alpha or batch helps."
)


def differentiable_argmin(problem: Problem, solution: Solution, error: float = 1e-9) -> Tensor:
    """θ*, attached to the graph of the problem's tensors.

    At the optimum the objective's gradient F(θ*, x) is zero for every x, so
    dθ*/dx = −H⁻¹·∂F/∂x. The penalty does not depend on x and enters through H alone. At the
    kink W* stays zero under small changes of x, and only the last row, b*, moves.
    """
    fixed = 0 if not solution.status.at_kink else len(solution.theta) - 1
    stationarity = problem.gradient(problem.scores(solution.theta))[fixed:]
    free = _Argmin.apply(stationarity, solution.theta[fixed:], solution.inverse, error)
    return torch.cat([solution.theta[:fixed], free])


class _Argmin(torch.autograd.Function):
    @staticmethod
    def forward(
        ctx: Any, stationarity: Tensor, theta: Tensor, inverse: Inverse, error: float
    ) -> Tensor:
        ctx.inverse, ctx.error = inverse, error
        return theta.clone()

    @staticmethod
    @once_differentiable
    def backward(ctx: Any, gradient: Tensor) -> tuple[Tensor, None, None, None]:
        found, reached = ctx.inverse(gradient.contiguous(), ctx.error)
        if not reached:
            warnings.warn(INEXACT, RuntimeWarning, stacklevel=1)
        return -found, None, None, None
