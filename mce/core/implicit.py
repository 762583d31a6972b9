"""The gradient of the argmin, by the implicit function theorem."""

from typing import Protocol

import torch
from torch import Tensor
from torch.autograd.function import once_differentiable

from mce.core.problem import Problem
from mce.core.solve import Solution


def differentiable_argmin(problem: Problem, solution: Solution, error: float = 1e-9) -> Tensor:
    """θ*, attached to the graph of the problem's tensors.

    At the optimum the objective's gradient F(θ*, x) is zero for every x, so
    dθ*/dx = −H⁻¹·∂F/∂x. The penalty does not depend on x and enters through H alone. At the
    kink W* stays zero under small changes of x, and only the last row, b*, moves.
    """
    fixed = 0 if not solution.status.at_kink else len(solution.theta) - 1
    stationarity = problem.gradient(problem.scores(solution.theta))[fixed:]
    free = _Argmin.apply(stationarity, solution.theta[fixed:], solution, error)
    return torch.cat([solution.theta[:fixed], free])


class _Context(Protocol):
    solution: Solution
    error: float


class _Argmin(torch.autograd.Function):
    @staticmethod
    def forward(
        ctx: _Context, stationarity: Tensor, theta: Tensor, solution: Solution, error: float
    ) -> Tensor:
        ctx.solution, ctx.error = solution, error
        return theta.clone()

    @staticmethod
    @once_differentiable
    def backward(ctx: _Context, gradient: Tensor) -> tuple[Tensor, None, None, None]:
        found, reached = ctx.solution.inverse(gradient.contiguous(), ctx.error)
        for report in () if reached else ctx.solution.on_failure:
            report()
        return -found, None, None, None
