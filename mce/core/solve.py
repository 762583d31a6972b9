"""Damped Newton for  min_θ data(θ) + α·‖W‖,  with the kink at W = 0 handled exactly."""

import math
from collections.abc import Callable
from dataclasses import dataclass, field, replace

import torch
from torch import Tensor

from mce.core.curvature import Inverse, along, invert
from mce.core.problem import Problem

MAX_ITERATIONS = 100
# On the squared Newton decrement: about twice the distance of the objective from its minimum.
# The second leaves an error in the gradient at about the rounding of single-precision logits.
TOLERANCE, SINGLE_TOLERANCE = 1e-15, 1e-11
WARM_ITERATIONS, ROUGH = 20, 0.2
# A W with less norm than this may be at the kink.
LEAST_NORM = 1e-3


@dataclass(frozen=True)
class Status:
    """How one inner solve ended. `at_kink` means that W* is exactly zero."""

    converged: bool
    iterations: int
    at_kink: bool = False


@dataclass(frozen=True)
class Solution:
    """The argmin, and the inverse of the Hessian in the rows of θ that are free there."""

    theta: Tensor
    inverse: Inverse
    status: Status
    # Called if the backward pass cannot solve with that Hessian.
    on_failure: list[Callable[[], None]] = field(default_factory=list)


@torch.no_grad()
def solve(
    problem: Problem, alpha: float, cold: Tensor, warm: Tensor | None, tolerance: float = TOLERANCE
) -> Solution:
    """Minimise the problem. The guesses `cold` and `warm` change the time taken, not the answer."""
    # The objective is convex, so a stationary point with W ≠ 0 needs no look at the kink.
    if warm is not None and warm[:-1].any():
        solution = _newton(problem, alpha, warm, tolerance, WARM_ITERATIONS)
        if solution.status.converged and float(solution.theta[:-1].norm()) > LEAST_NORM:
            return solution
        warm = solution.theta
    guesses = [cold] if warm is None else [cold, warm]
    shift = _newton(problem.shift_only(), 0.0, problem.zeros()[-1:], tolerance)
    origin = torch.cat([problem.zeros()[:-1], shift.theta])
    slope = problem.gradient(problem.scores(origin))
    slope[-1] = 0
    if float(slope.norm()) <= alpha:
        return Solution(origin, shift.inverse, replace(shift.status, at_kink=True))

    # Starting below every point with W = 0, and only descending, keeps Newton off the kink.
    floor = _evaluate(problem, alpha, origin)[0]
    value, start = min(
        ((_evaluate(problem, alpha, guess)[0], guess) for guess in guesses if guess[:-1].any()),
        key=lambda pair: pair[0],
        default=(math.inf, origin),
    )
    if not value < floor:
        start = _leave_kink(problem, alpha, origin, slope)
    solution = _newton(problem, alpha, start, tolerance)
    return (
        solution if solution.status.converged else _follow_path(problem, alpha, solution, tolerance)
    )


def _follow_path(problem: Problem, alpha: float, stuck: Solution, tolerance: float) -> Solution:
    """Approach a tiny effective penalty from above, as interior-point methods do.

    Huge, separable logits make the data term a set of walls, along which Newton crawls.
    """
    theta, iterations = stuck.theta, stuck.status.iterations
    penalty = max(alpha, 1 / float(theta[:-1].norm()))
    while True:
        solution = _newton(problem, penalty, theta, tolerance)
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
    curvature = along(problem.hessian(scores), direction)
    length = gain / max(curvature, gain)
    found = _line_search(problem, alpha, origin, value, length * direction, length * gain)
    return origin + length * direction if found is None else found[0]


def _newton(
    problem: Problem, alpha: float, theta: Tensor, tolerance: float, most: float = math.inf
) -> Solution:
    value, scores = _evaluate(problem, alpha, theta)
    error, decrement, reused, dense = ROUGH, math.inf, True, False
    for iteration in range(1, int(min(most, MAX_ITERATIONS)) + 1):
        gradient, unit, ridge = problem.gradient(scores), None, 0.0
        if alpha:
            norm = max(float(theta[:-1].norm()), 1e-150)
            unit, ridge = theta[:-1] / norm, alpha / norm
            gradient[:-1].add_(unit, alpha=alpha)
        # Near the optimum the Hessian hardly moves, so every other step reuses the last one. The
        # step that is likely the last does not, since the backward pass needs a current Hessian.
        reused = dense and not reused and tolerance**0.5 < decrement < 1e-3
        if not reused:
            hessian = problem.hessian(scores)
            dense = isinstance(hessian, Tensor)
            inverse = invert(hessian, unit, ridge)
        step = -inverse(gradient, error)[0]
        decrement = -float(gradient.flatten() @ step.flatten())
        if decrement <= tolerance and not reused:
            return Solution(theta + step, inverse, Status(True, iteration))
        found = _line_search(problem, alpha, theta, value, step, decrement)
        if found is None:
            break
        theta, value, scores = found
        # An iterative step need be no more exact than Newton's own progress, or than the goal.
        goal = 0.3 * math.sqrt(tolerance / max(decrement, tolerance)) / error
        error = min(ROUGH, max(decrement**0.25, goal))
    return Solution(theta, inverse, Status(False, iteration))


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
            drop = (value - new_value) / gain if gain > 1e-4 else 0.0
            if halvings == 0 and drop > 0.54:
                # The curvature fell along the step, as in a softmax's tails: try a cubic's minimum.
                further = theta + 2 / (1 + math.sqrt(max(0, 7 - 12 * drop))) * step
                further_value, further_scores = _evaluate(problem, alpha, further)
                if further_value < new_value:
                    return further, further_value, further_scores
            return candidate, new_value, scores
    return None
