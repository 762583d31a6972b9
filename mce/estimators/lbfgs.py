"""Solves logistic regression for many heads at once.

The heads share their features and labels, and differ in penalty, example weights and offset. A
fold is a head whose held-out rows weigh nothing. Each head runs its own L-BFGS, but a step of all
of them costs two float32 matrix products, and nothing is random.
"""

from collections import deque
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, TypeAlias

import numpy as np
import scipy

from mce.errors import DivergedError

MEMORY = 6  # the steps that L-BFGS remembers
MAX_STEPS = 500
MAX_HALVINGS = 30
ROUNDING = 1e-5  # a rise in the loss this small may be float32's error
TOLERANCE = 2e-6  # a head stops when a step promises to take less than this off its loss
LOGITS_AT_ONCE = 2**21  # bounds the memory, however many heads there are
MOST_ROTATED = 2048
# N×D, dense or sparse.
Matrix: TypeAlias = "np.ndarray | scipy.sparse.csr_array"


@dataclass(frozen=True)
class Head:
    """One problem: the weighted mean of CE(logits + offset, label), plus penalty / 2 · |W|².

    `weights` has shape N and `offset` N×C. The penalty equals scikit-learn's 1 / (C · the sum of
    the weights).
    """

    penalty: float
    weights: np.ndarray | None = None
    offset: np.ndarray | None = None


@dataclass(frozen=True)
class LinearModel:
    coefficients: np.ndarray
    intercept: np.ndarray

    def logits(self, features: Matrix) -> np.ndarray:
        """Return N×C logits. The offset is for training only, so it is no part of them."""
        return np.asarray(features @ self.coefficients.T + self.intercept)


def fit_heads(
    features: Matrix, labels: np.ndarray, classes: int, heads: Sequence[Head]
) -> list[LinearModel]:
    """Fit each head to finite features and to labels from 0 to `classes` - 1."""
    mean, design, variances, axes = _principal_axes(features)
    at_once = max(1, LOGITS_AT_ONCE // (len(labels) * classes))
    models = []
    for start in range(0, len(heads), at_once):
        for solution in _solve(design, variances, labels, classes, heads[start : start + at_once]):
            if classes == 2:
                solution = np.concatenate([-solution, solution]) / 2
            coefficients = solution[:, :-1] @ axes
            models.append(LinearModel(coefficients, solution[:, -1] - coefficients @ mean))
    return models


def _principal_axes(features: Matrix) -> tuple[np.ndarray, Matrix, np.ndarray, Matrix]:
    """Centre and rotate the features: the penalty is the same, and the Hessian nearly diagonal.

    Returns the mean, the rotated features beside a column of ones, their variances, and the axes.
    Wide sparse features stay as they are.
    """
    (rows, width), sparse = features.shape, scipy.sparse
    ones = np.ones((rows, 1), np.float32)
    if sparse.issparse(features) and width > MOST_ROTATED:
        design = sparse.hstack([features, ones], "csr", np.float32)
        return np.zeros(width), design, design.power(2).mean(0), sparse.eye_array(width)
    dense = features if isinstance(features, np.ndarray) else features.toarray()
    mean = dense.mean(0, dtype=np.float64).astype(np.float32)
    if not np.isfinite(mean).all():
        raise DivergedError("A linear model cannot be fitted to features that are not finite.")
    centred = (dense - mean).astype(np.float32, copy=False)
    variances, axes = np.linalg.eigh(centred.T @ centred / rows)
    return mean, np.hstack([centred @ axes, ones]), np.append(variances.clip(0), ones[0]), axes.T


def _solve(
    design: Matrix,
    variances: np.ndarray,
    labels: np.ndarray,
    classes: int,
    heads: Sequence[Head],
) -> np.ndarray:
    """Minimise the heads' losses. Every array's first axis is the heads that are still running."""
    rows, width = design.shape
    # Two classes have one logit between them, as in scikit-learn.
    truth = (labels == np.arange(classes == 2, classes)[:, None]).astype(np.float32)
    weights = np.ones((len(heads), 1, rows), np.float32)
    logits = np.zeros((len(heads), len(truth), rows), np.float32)
    penalty = np.zeros((len(heads), 1, width), np.float32)
    for index, head in enumerate(heads):
        penalty[index, :, :-1] = head.penalty
        if head.weights is not None:
            weights[index] = head.weights
        if head.offset is not None:
            logits[index] = np.diff(head.offset.T, axis=0) if classes == 2 else head.offset.T
    weights /= weights.sum(2, keepdims=True)

    point = step = gradient = np.zeros((len(heads), len(truth), width), np.float32)
    solutions, running = point.copy(), np.arange(len(heads))
    loss, probabilities = _cross_entropy(logits, truth, weights)
    history: deque[tuple[np.ndarray, np.ndarray]] = deque(maxlen=MEMORY)
    for _ in range(MAX_STEPS):
        curvature = np.vecdot(probabilities * (1 - probabilities), weights)[..., None]
        residuals = np.subtract(probabilities, truth, out=probabilities)
        residuals *= weights
        previous = gradient
        gradient = (residuals.reshape(-1, rows) @ design).reshape(point.shape) + penalty * point
        history.append((step, gradient - previous))
        step = -_inverse_hessian(gradient, history, curvature * variances + penalty + 1e-6)

        going = -_dot(gradient, step).ravel() > TOLERANCE
        if not going.any():
            break
        if not going.all():
            state: list[Any] = [running, point, gradient, step, loss, logits, weights, penalty]
            running, point, gradient, step, loss, logits, weights, penalty = (
                array[going] for array in state
            )
            history = deque(((s[going], y[going]) for s, y in history), MEMORY)

        # The logits are linear in the step, so backtracking needs no further matrix product.
        change = (step.reshape(-1, width) @ design.T).reshape(logits.shape)
        logits += change
        allowed = loss + _dot(penalty * point, point) / 2 + ROUNDING
        loss, probabilities = _cross_entropy(logits, truth, weights)
        for _ in range(MAX_HALVINGS):
            reached = loss + _dot(penalty * (point + step), point + step) / 2
            far = (reached > allowed + 1e-4 * _dot(gradient, step)).ravel()
            if not far.any():
                break
            step[far] /= 2
            change[far] /= 2
            logits[far] -= change[far]
            loss[far], probabilities[far] = _cross_entropy(logits[far], truth, weights[far])
        point = point + step
        solutions[running] = point
    return solutions


def _cross_entropy(
    logits: np.ndarray, truth: np.ndarray, weights: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """Return each head's weighted loss and its probabilities, from H×C×N or H×1×N logits."""
    # The clipping keeps out subnormal numbers, which slow a matrix product many times over.
    if len(truth) == 1:
        odds = logits.clip(-30, 30)
        true = odds * truth
        total = np.exp(odds, out=odds) + 1
    else:
        odds = logits - logits.max(1, keepdims=True)
        true = np.einsum("hcn,cn->hn", odds, truth)[:, None]
        total = np.exp(odds.clip(-30, out=odds), out=odds).sum(1, keepdims=True)
    odds /= total
    losses = np.subtract(np.log(total, out=total), true, out=total)
    return np.vecdot(losses, weights)[..., None], odds


def _inverse_hessian(
    gradient: np.ndarray, history: Sequence[tuple[np.ndarray, np.ndarray]], diagonal: np.ndarray
) -> np.ndarray:
    """Apply L-BFGS's two loops to the gradient, starting from a diagonal guess at the Hessian."""
    result, terms = gradient.copy(), []
    for step, change in reversed(history):
        curvature = _dot(step, change)
        inverse = 1 / np.where(curvature > 1e-20, curvature, np.inf)
        amount = inverse * _dot(step, result)
        result -= amount * change
        terms.append((step, change, inverse, amount))
    result /= diagonal
    _, change, inverse, _ = terms[0]
    misfit = inverse * _dot(change, change / diagonal)
    result /= np.where(misfit > 0, misfit, 1)
    for step, change, inverse, amount in reversed(terms):
        result += (amount - inverse * _dot(change, result)) * step
    return result


def _dot(first: np.ndarray, second: np.ndarray) -> np.ndarray:
    """Return each head's inner product, with the shape H×1×1."""
    return np.vecdot(first, second).sum(1)[:, None, None]
