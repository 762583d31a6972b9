"""The usual step, quickly: both heads' small, warm-started problems as one batched Newton solve.

Single precision does the work: the Hessians, and the steps that come near the optimum. Gradients
in double precision then decide where the solve ends, so the answer is as exact as `solve`'s.
Whatever is unusual, such as an absent class or the kink, is left to `solve`.
"""

import functools
import math
from collections.abc import Callable
from typing import NamedTuple, Protocol

import torch
from torch import Tensor
from torch.autograd.function import once_differentiable

from mce.core.problem import sum_zero_basis
from mce.core.solve import LEAST_NORM, SINGLE_TOLERANCE, Status

MOST_ROUGH, MOST_FINE, MOST_REFINEMENTS = 9, 6, 30
# On the backward solve's squared relative error, before a last correction.
BACKWARD_TOLERANCE, TINY = 1e-10, 1e-300
# The squared Newton decrement at which single precision hands over.
NEAR = 2e-3
# Newton is quickest from scores that are too unsure, so the warm start's are scaled by this.
CAUTION = 0.65
# Each head takes the best of these multiples of its Newton step.
LENGTHS = (0.25, 1.0, 1.5)
# On a GPU, reading a number waits for the device, so that is done only every so many iterations.
BETWEEN_READS = 3


def _products(first: Tensor, second: Tensor, least: int) -> Tensor:
    """Each row of `first` times those of `second` that follow it, around a ring of the rows.

    The distances run from `least` to half the ring, so every pair is met, and without a gather.
    """
    rows = first.shape[1]
    ring = torch.cat([second[:, least:], second[:, : rows // 2]], 1)
    shifted = ring.unfold(1, rows, 1).mT
    return torch.mul(first[:, None], shifted, out=first.new_empty(shifted.shape)).flatten(1, 2)


def _ring(rows: int, least: int, device: torch.device) -> tuple[Tensor, Tensor]:
    """The two rows of each of `_products`. In an even ring, opposite rows are met twice."""
    first = torch.arange(rows, device=device)
    distances = torch.arange(least, rows // 2 + 1, device=device)[:, None]
    return first.repeat(len(distances)), ((first + distances) % rows).flatten()


class _Tables(NamedTuple):
    basis: Tensor  # Q, which is C×K with K = C − 1
    differences: Tensor  # for each pair of classes, (q_k − q_l)(q_k − q_l)ᵀ, flat
    rows: Tensor  # for each K cells of both Hessians, where they lie among the blocks' rows


@functools.cache
def _tables(classes: int, device: torch.device) -> _Tables:
    basis = sum_zero_basis(classes, torch.zeros((), dtype=torch.float64, device=device))
    first, second = _ring(classes, 1, device)
    apart, twice = basis[first] - basis[second], 2 * (first - second).abs() == classes
    differences = (apart[:, :, None] * apart[:, None]).flatten(1) / (1 + twice[:, None])

    inputs, free = classes + 1, classes - 1
    first, second = _ring(inputs, 0, device)
    pair = first.new_zeros(inputs, inputs)
    pair[first, second] = torch.arange(len(first), device=device)
    pair = torch.maximum(pair, pair.T)
    rows = pair[:, None] * free + torch.arange(free, device=device)[:, None]
    rows = torch.cat([rows.flatten(), rows.flatten() + len(first) * free])
    return _Tables(basis, differences.float(), rows)


class _Heads:
    """Both heads' data terms, as in `SoftmaxProblem`, in one precision. θ is 2×(C+1)×K."""

    def __init__(
        self, inputs: Tensor, offset: Tensor, one_hot: Tensor, weights: Tensor, alpha: float
    ) -> None:
        self.inputs, self.offset, self.one_hot, self.weights = inputs, offset, one_hot, weights
        self.alpha, self.tables = alpha, _tables(len(one_hot), inputs.device)
        self.basis, self.weighted = self.tables.basis.to(inputs), inputs * weights

    def single(self) -> "_Heads":
        parts = (self.inputs, self.offset, self.one_hot, self.weights)
        inputs, offset, one_hot, weights = (part.float() for part in parts)
        return _Heads(inputs, offset, one_hot, weights, self.alpha)

    def change(self, direction: Tensor) -> Tensor:
        """In the scores, as θ moves by `direction`."""
        return (direction @ self.basis.T).mT @ self.inputs

    def scores(self, theta: Tensor) -> Tensor:
        return self.change(theta).add_(self.offset)

    def value(self, theta: Tensor, log_probs: Tensor) -> Tensor:
        """Both may have a further axis in front."""
        data = log_probs.flatten(-2) @ self._weighted_labels
        return self.alpha * _norm(theta[..., :-1, :])[..., 0, 0] - data

    def penalty(self, theta: Tensor) -> tuple[Tensor, Tensor]:
        """W's direction, with zeros for b, and α/‖W‖."""
        norm = _norm(theta[:, :-1])
        unit = theta / norm
        unit[:, -1] = 0
        return unit, self.alpha / norm

    def gradient(self, probs: Tensor, unit: Tensor) -> Tensor:
        data = self.weighted @ (probs - self.one_hot).mT @ self.basis
        return data.add_(unit, alpha=self.alpha)

    def factor(self, probs: Tensor, unit: Tensor, ridge: Tensor) -> Tensor:
        """The Hessian's upper Cholesky factor, with a NaN if it has none. For single precision."""
        size, free = unit[0].numel(), unit.shape[2]
        blocks = self._input_products @ _products(probs, probs, 1).mT @ self.tables.differences
        hessian = blocks.view(-1, free).index_select(0, self.tables.rows).view(2, size, size)
        flat = unit.reshape(-1, size, 1)
        hessian.baddbmm_(flat * ridge, flat.mT, alpha=-1)
        hessian.diagonal(dim1=1, dim2=2)[:, :-free] += ridge[:, 0]
        factor: Tensor
        factor, failed = torch.linalg.cholesky_ex(hessian, upper=True)
        factor[:, 0, 0].masked_fill_(failed > 0, torch.nan)
        return factor

    def moved(self, probs: Tensor, direction: Tensor) -> Tensor:
        """How the probabilities change as θ moves along `direction`."""
        change = self.change(direction).mul_(probs)
        return change.addcmul_(probs, change.sum(1, keepdim=True), value=-1)

    def hessian_times(
        self, probs: Tensor, unit: Tensor, ridge: Tensor, direction: Tensor
    ) -> Tensor:
        moved = self.moved(probs, direction)
        across = direction.addcmul(unit, _dot(unit, direction), value=-1)
        across[:, -1] = 0
        return (self.weighted @ moved.mT @ self.basis).addcmul_(ridge, across)

    @functools.cached_property
    def _weighted_labels(self) -> Tensor:
        return (self.one_hot * self.weights).flatten()

    @functools.cached_property
    def _input_products(self) -> Tensor:
        return _products(self.weighted, self.inputs, 0)


class _Optimum(NamedTuple):
    """`factor` is that of a Hessian near θ, and `probs` are at θ."""

    heads: _Heads
    theta: Tensor
    probs: Tensor
    factor: Tensor
    iterations: int


class Pair(NamedTuple):
    """Both heads' log-probabilities `x`, 2×C×N, and their optimal `params`, as in a `Fit`."""

    x: Tensor
    params: Tensor
    status: Status

    def scores(self) -> Tensor:
        return torch.baddbmm(self.x + self.params[:, -1:].mT, self.params[:, :-1].mT, self.x)


def fit_pair(
    high: Tensor,
    low: Tensor,
    labels: Tensor,
    weights: Tensor,
    log_prior: Tensor,
    alpha: float,
    warm: Tensor,
    on_failure: Callable[[], None],
) -> Pair | None:
    """As `fit_classifier` for both heads, from their `warm` starts. None if the case is unusual.

    `on_failure` is called if the backward pass cannot solve with the Hessian.
    """
    x = torch.stack([high.T, low.T]).double().log_softmax(1)
    # Centring the inputs only moves b, and spares single precision a nearly singular Hessian.
    warm, mean = warm.to(x), (x.detach() @ weights)[:, None]
    with torch.inference_mode():
        one_hot = torch.zeros_like(x[0]).scatter_(0, labels[None], 1.0)
        if not ((one_hot @ weights).min() > 0) & (_norm(warm[:, :-1]).min() > LEAST_NORM):
            return None
        inputs = torch.cat([x - mean.mT, torch.ones_like(x[:, :1])], 1)
        heads = _Heads(inputs, x + log_prior[:, None], one_hot, weights, alpha)
        start = CAUTION * warm
        start.diagonal(dim1=1, dim2=2).add_(CAUTION - 1)
        start[:, -1:] += mean @ start[:, :-1]
        single = heads.single()
        near = _approach(single, (start @ heads.basis).float())
        optimum = None if near is None else _finish(heads, single, *near)
    if optimum is None:
        return None
    centred = _Argmin.apply(x, optimum, on_failure)
    shift = centred[:, -1:] - mean @ centred[:, :-1]
    return Pair(x, torch.cat([centred[:, :-1], shift], 1), Status(True, optimum.iterations))


def _approach(heads: _Heads, theta: Tensor) -> tuple[Tensor, int] | None:
    """Newton's method in single precision, to near the optimum."""
    scores, both = heads.scores(theta), torch.arange(2, device=theta.device)
    probs, lengths = scores.softmax(1), _lengths(theta.device)
    for iteration in range(1, MOST_ROUGH + 1):
        unit, ridge = heads.penalty(theta)
        gradient = heads.gradient(probs, unit)
        step = _solved(heads.factor(probs, unit, ridge), gradient)
        if _may_read(theta, iteration):
            decrement = float(_dot(gradient, step).max())
            if decrement < NEAR:
                return theta - step, iteration
            if not math.isfinite(decrement):
                return None
        tried = theta - lengths * step
        log_probs = torch.addcmul(scores, lengths, heads.change(step), value=-1).log_softmax(2)
        best = heads.value(tried, log_probs).argmin(0)
        theta, scores = tried[best, both], log_probs[best, both]
        probs = scores.exp()
    return None


def _finish(heads: _Heads, single: _Heads, theta: Tensor, so_far: int) -> _Optimum | None:
    """Exact gradients, with one more Hessian for them all."""
    factor = single.factor(single.scores(theta).softmax(1), *single.penalty(theta))
    theta = theta.double()
    for iteration in range(1, MOST_FINE + 1):
        probs = heads.scores(theta).softmax(1)
        gradient = heads.gradient(probs, heads.penalty(theta)[0])
        step = _solved(factor, gradient)
        theta = theta - step
        if iteration > 1 and _may_read(theta, iteration):
            away_from_kink = _norm(theta[:, :-1]) > LEAST_NORM
            if ((_dot(gradient, step) <= SINGLE_TOLERANCE) & away_from_kink).all():
                probs -= heads.moved(probs, step)
                return _Optimum(heads, theta, probs, factor, so_far + iteration)
    return None


class _Context(Protocol):
    optimum: _Optimum
    on_failure: Callable[[], None]


class _Argmin(torch.autograd.Function):
    """As in `implicit`: with u = H⁻¹·∂L/∂θ, the gradient in x is −∂(u·F)/∂x, here written out."""

    @staticmethod
    def forward(
        ctx: _Context, x: Tensor, optimum: _Optimum, on_failure: Callable[[], None]
    ) -> Tensor:
        ctx.optimum, ctx.on_failure = optimum, on_failure
        return optimum.theta @ optimum.heads.basis.T

    @staticmethod
    @once_differentiable
    def backward(ctx: _Context, gradient: Tensor) -> tuple[Tensor, None, None]:
        heads, theta, probs, *_ = ctx.optimum
        with torch.inference_mode(), torch.autocast(theta.device.type, enabled=False):
            found, reached = _inverse_times(ctx.optimum, gradient @ heads.basis)
        if not reached:
            ctx.on_failure()
        moved = heads.moved(probs, found)
        through_scores = torch.baddbmm(moved, theta[:, :-1] @ heads.basis.T, moved)
        total = through_scores.baddbmm_(found[:, :-1] @ heads.basis.T, probs - heads.one_hot)
        return total.mul_(-heads.weights), None, None


def _inverse_times(optimum: _Optimum, vector: Tensor) -> tuple[Tensor, bool]:
    """H⁻¹·vector by conjugate gradients, which the factor all but solves, and whether it did."""
    heads, theta, probs, factor, _ = optimum
    found, residual, (unit, ridge) = torch.zeros_like(vector), vector, heads.penalty(theta)
    direction = _solved(factor, residual)
    size = first = _dot(residual, direction)
    for iteration in range(1, MOST_REFINEMENTS + 1):
        product = heads.hessian_times(probs, unit, ridge, direction)
        length = size / _dot(direction, product).clamp(min=TINY)
        found, residual = found + length * direction, residual - length * product
        turned = _solved(factor, residual)
        size, previous = _dot(residual, turned), size
        if _may_read(theta, iteration) and not (size > BACKWARD_TOLERANCE * first).any():
            return found + turned, True
        direction = turned + size / previous.clamp(min=TINY) * direction
    return found, False


@functools.cache
def _lengths(device: torch.device) -> Tensor:
    return torch.tensor(LENGTHS, dtype=torch.float32, device=device).view(-1, 1, 1, 1)


def _may_read(like: Tensor, iteration: int) -> bool:
    return like.device.type == "cpu" or iteration % BETWEEN_READS == 0


def _solved(factor: Tensor, vector: Tensor) -> Tensor:
    """Two triangular solves, since `cholesky_solve` would wait for a GPU."""
    column = vector.to(factor).flatten(1)[:, :, None]
    half = torch.linalg.solve_triangular(factor.mT, column, upper=False)
    found: Tensor = torch.linalg.solve_triangular(factor, half, upper=True)
    return found.view_as(vector).to(vector)


def _dot(first: Tensor, second: Tensor) -> Tensor:
    return (first * second).sum((1, 2), keepdim=True)


def _norm(matrices: Tensor) -> Tensor:
    norm: Tensor = torch.linalg.vector_norm(matrices, dim=(-2, -1), keepdim=True)
    return norm
