"""Damped Newton for  min_θ data(θ) + α·‖W‖,  with the kink at W = 0 handled exactly."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace

import torch
from torch import Tensor

from mce.core.problem import Problem

MAX_ITERATIONS = 100
# On the squared Newton decrement: about twice the distance of the objective from its minimum.
TOLERANCE = 1e-15


@dataclass(frozen=True)
class Status:
    """How one inner solve ended. `at_kink` means that W* is exactly zero."""

    converged: bool
    iterations: int
    at_kink: bool = False


@dataclass(frozen=True)
class Solution:
    """The argmin, and the Cholesky factor of the Hessian in the rows of θ that are free there."""

    theta: Tensor
    factor: Tensor
    status: Status


@torch.no_grad()
def solve(problem: Problem, alpha: float, guesses: Sequence[Tensor]) -> Solution:
    """Minimise the problem. `guesses` change the time taken, not the answer."""
    shift = _newton(problem.shift_only(), 0.0, problem.zeros()[-1:])
    origin = torch.cat([problem.zeros()[:-1], shift.theta])
    slope = problem.gradient(problem.scores(origin))
    slope[-1] = 0
    if float(slope.norm()) <= alpha:
        return Solution(origin, shift.factor, replace(shift.status, at_kink=True))

    # Starting below every point with W = 0, and only descending, keeps Newton off the kink.
    floor = _evaluate(problem, alpha, origin)[0]
    value, start = min(
        ((_evaluate(problem, alpha, guess)[0], guess) for guess in guesses if guess[:-1].any()),
        key=lambda pair: pair[0],
        default=(math.inf, origin),
    )
    if not value < floor:
        start = _leave_kink(problem, alpha, origin, slope)
    solution = _newton(problem, alpha, start)
    return solution if solution.status.converged else _follow_path(problem, alpha, solution)


def _follow_path(problem: Problem, alpha: float, stuck: Solution) -> Solution:
    """Approach a tiny effective penalty from above, as interior-point methods do.

    Huge, separable logits make the data term a set of walls, along which Newton crawls.
    """
    theta, iterations = stuck.theta, stuck.status.iterations
    penalty = max(alpha, 1 / float(theta[:-1].norm()))
    while True:
        solution = _newton(problem, penalty, theta)
        theta, iterations = solution.theta, iterations + solution.status.iterations
        if penalty == alpha:
            break
        penalty = max(alpha, penalty / 10)
    return replace(solution, status=replace(solution.status, iterations=iterations))


def _evaluate(problem: Problem, alpha: float, theta: Tensor) -> tuple[float, Tensor]:
    scores = problem.scores(theta)
    return float(problem.value(scores) + alpha * theta[:-1].norm()), scores


def _leave_kink(problem: Problem, alpha: float, origin: Tensor, slope: Tensor) -> Tensor:
    """One damped Newton step from W = 0 along the direction of steepest descent."""
    value, scores = _evaluate(problem, alpha, origin)
    direction = -slope / slope.norm()
    gain = float(slope.norm()) - alpha
    curvature = float(direction.flatten() @ problem.hessian(scores) @ direction.flatten())
    length = gain / max(curvature, gain)
    found = _line_search(problem, alpha, origin, value, length * direction, length * gain)
    return origin + length * direction if found is None else found[0]


def _newton(problem: Problem, alpha: float, theta: Tensor) -> Solution:
    value, scores = _evaluate(problem, alpha, theta)
    for iteration in range(1, MAX_ITERATIONS + 1):
        gradient, hessian = problem.gradient(scores).flatten(), problem.hessian(scores)
        if alpha:
            weights = theta[:-1].flatten()
            norm, count = weights.norm(), len(weights)
            unit = weights / norm
            gradient[:count] += alpha * unit
            hessian[:count, :count] -= torch.outer(unit, unit * (alpha / norm))
            hessian.diagonal()[:count] += alpha / norm
        factor = _factorise(hessian)
        step = -torch.cholesky_solve(gradient[:, None], factor).view_as(theta)
        decrement = -float(gradient @ step.flatten())
        if decrement <= TOLERANCE:
            return Solution(theta + step, factor, Status(True, iteration))
        found = _line_search(problem, alpha, theta, value, step, decrement)
        if found is None:
            break
        theta, value, scores = found
    return Solution(theta, factor, Status(False, iteration))


def _factorise(hessian: Tensor) -> Tensor:
    """Cholesky. It is damped only where a saturated softmax has left no curvature at all."""
    factor, failed = torch.linalg.cholesky_ex(hessian)
    if not failed and bool((factor.diagonal() > 1e-9).all()):
        return factor
    for relative in (1e-14, 1e-10, 1e-6, 1e-2):
        damping = relative * (hessian.diagonal().abs() + 1)
        factor, failed = torch.linalg.cholesky_ex(hessian + damping.diag())
        if not failed:
            return factor
    return torch.ones_like(damping).diag()


def _line_search(
    problem: Problem, alpha: float, theta: Tensor, value: float, step: Tensor, gain: float
) -> tuple[Tensor, float, Tensor] | None:
    """Halve `step` until it earns some of its predicted `gain`, give or take rounding."""
    rounding = 1e-11 * (1 + value) if gain < 1e-8 else 0.0
    for halvings in range(80):
        scale = 0.5**halvings
        candidate = theta + scale * step
        new_value, scores = _evaluate(problem, alpha, candidate)
        if new_value <= value - 0.1 * scale * gain + rounding:
            return candidate, new_value, scores
    return None
