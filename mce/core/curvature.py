"""Solving with the Hessian of  data(θ) + α·‖W‖:  by Cholesky, or without forming it."""

from collections.abc import Callable
from dataclasses import dataclass

import torch
from torch import Tensor

MOST_PRODUCTS = 2_000
# From a vector shaped like θ, and the relative error that will do, to H⁻¹ times it and whether
# that error was reached.
Inverse = Callable[[Tensor, float], tuple[Tensor, bool]]


@dataclass(frozen=True)
class Operator:
    """A data term's Hessian as a product. `preconditioner(λ)` nearly inverts it plus λ on W."""

    times: Callable[[Tensor], Tensor]
    preconditioner: Callable[[float], Callable[[Tensor], Tensor]]


def along(hessian: Tensor | Operator, direction: Tensor) -> float:
    if isinstance(hessian, Operator):
        return _dot(direction, hessian.times(direction))
    return float(direction.flatten() @ hessian @ direction.flatten())


def invert(hessian: Tensor | Operator, unit: Tensor | None, ridge: float) -> Inverse:
    """The penalty adds ridge·(I − uuᵀ) on W, where u is W's direction and ridge is α/‖W‖."""
    if isinstance(hessian, Operator):
        return _conjugate_gradients(hessian, unit, ridge)
    if unit is not None:
        flat = unit.flatten()
        hessian[: len(flat), : len(flat)].addr_(flat, flat, alpha=-ridge).diagonal().add_(ridge)
    factor = _factorise(hessian)
    return lambda vector, _: (
        torch.cholesky_solve(vector.reshape(-1, 1), factor).view_as(vector),
        True,
    )


def _factorise(hessian: Tensor) -> Tensor:
    """Cholesky. It is damped only where a saturated softmax has left no curvature at all."""
    factor, failed = torch.linalg.cholesky_ex(hessian)
    if bool((failed == 0) & (factor.diagonal() > 1e-9).all()):
        return factor
    for relative in (1e-14, 1e-10, 1e-6, 1e-2):
        damping = relative * (hessian.diagonal().abs() + 1)
        factor, failed = torch.linalg.cholesky_ex(hessian + damping.diag())
        if not failed:
            return factor
    return torch.ones_like(damping).diag()


def _conjugate_gradients(hessian: Operator, unit: Tensor | None, ridge: float) -> Inverse:
    precondition = hessian.preconditioner(ridge)

    def times(vector: Tensor) -> Tensor:
        product = hessian.times(vector)
        if unit is not None:
            radial = vector[:-1].flatten() @ unit.flatten()
            product[:-1].add_(vector[:-1], alpha=ridge).addcmul_(unit, radial, value=-ridge)
        return product

    def inverse(vector: Tensor, error: float) -> tuple[Tensor, bool]:
        found, residual = torch.zeros_like(vector), vector.clone()
        direction = precondition(residual)
        size = _dot(residual, direction)
        enough = max(error**2 * size, 1e-300)
        for count in range(MOST_PRODUCTS):
            if size <= enough:
                return found, True
            product = times(direction)
            curvature = _dot(direction, product)
            if not curvature > 0:  # flat, to rounding
                return (found if count else direction), False
            found.add_(direction, alpha=size / curvature)
            residual.sub_(product, alpha=size / curvature)
            turned = precondition(residual)
            size, previous = _dot(residual, turned), size
            direction = turned.add_(direction, alpha=size / previous)
        return found, False

    return inverse


def _dot(first: Tensor, second: Tensor) -> float:
    return float(first.flatten() @ second.flatten())
