"""The softmax inner problem for many classes, whose Hessian is too large to form."""

from collections.abc import Callable

import torch
from torch import Tensor

from mce.core.curvature import Operator

TINY = 1e-30


class WideProblem:
    """The data term  Σ vᵢ·CE(offsetᵢ + xᵢW + b, yᵢ).

    θ is W above b. x is N×D and W is D×K; or, if `diagonal`, x is N×K and W is one row; or x is
    None, and θ is b. Steps are kept out of the directions that a softmax ignores. Hessian products
    are taken in `dtype`, which sets their speed but not where the optimum is.
    """

    def __init__(
        self,
        x: Tensor | None,
        offset: Tensor,
        labels: Tensor,
        weights: Tensor,
        diagonal: bool,
        dtype: torch.dtype,
    ) -> None:
        self.x, self.offset, self.labels, self.weights = x, offset, labels, weights
        self.diagonal, self.dtype = diagonal, dtype

    def zeros(self) -> Tensor:
        rows = 0 if self.x is None else 1 if self.diagonal else self.x.shape[1]
        return self.offset.new_zeros(rows + 1, self.offset.shape[1])

    def shift_only(self) -> "WideProblem":
        return WideProblem(None, self.offset, self.labels, self.weights, False, self.dtype)

    def scores(self, theta: Tensor) -> Tensor:
        return (self.offset + self._apply(self.x, theta[:-1], theta[-1])).log_softmax(1)

    def value(self, log_probs: Tensor) -> Tensor:
        return -(self.weights @ log_probs.gather(1, self.labels[:, None])[:, 0])

    def gradient(self, log_probs: Tensor) -> Tensor:
        weights = self.weights[:, None]
        residual = (log_probs.exp() * weights).scatter_add(1, self.labels[:, None], -weights)
        return self._adjoint(self.x, residual)

    def hessian(self, log_probs: Tensor) -> Operator:
        # The floor keeps products clear of subnormal numbers, on which a CPU is very slow.
        probs = log_probs.clamp(-40 if self.dtype == torch.float32 else -200).exp()
        weighted = probs * self.weights[:, None]
        # Log-probabilities have a large mean, which would swamp their spread in single precision.
        mean = None if self.x is None else (self.weights @ self.x)[:, None]
        x = None if self.x is None or mean is None else (self.x - mean.T).to(self.dtype)
        mean = mean.T if self.diagonal and mean is not None else mean
        own = (weighted * (1 - probs)).to(self.dtype)
        probs, weighted = probs.to(self.dtype), weighted.to(self.dtype)

        def times(step: Tensor) -> Tensor:
            shift = step[-1] if mean is None else step[-1] + (mean * step[:-1]).sum(0)
            moved = self._apply(x, step[:-1].to(self.dtype), shift.to(self.dtype))
            moved = moved - (probs * moved).sum(1, keepdim=True)
            product = self._adjoint(x, moved.mul_(weighted)).to(step)
            if mean is not None:
                product[:-1].addcmul_(mean, product[-1])
            return product

        return Operator(times, lambda ridge: self._preconditioner(x, mean, own, ridge))

    def _preconditioner(
        self, x: Tensor | None, mean: Tensor | None, own: Tensor, ridge: float
    ) -> Callable[[Tensor], Tensor]:
        """Each class's own block of the Hessian, with one covariance of x pooled over classes.

        `own` is v·p·(1 − p). Eliminating a class's b centres x on that class's mean.
        """
        mass = own.sum(0).double().clamp(TINY)
        if x is None or mean is None:
            return lambda residual: _centred(_centred(residual) / mass)
        means = self._adjoint(x, own)[:-1].double() / mass
        if self.diagonal:
            axes, spread = None, (own * (x - means.to(x)).square()).sum(0, keepdim=True).double()
        else:
            between = (means * mass).to(x) @ means.to(x).T
            variances, axes = torch.linalg.eigh(x.T @ (x * own.sum(1, keepdim=True)) - between)
            spread = variances.double().clamp(0)[:, None] * (mass / mass.sum())
        scale, means = (1 / (spread + ridge).clamp(TINY)).to(x), means + mean

        def precondition(residual: Tensor) -> Tensor:
            residual = self.projected(residual)
            rest = torch.addcmul(residual[:-1], means, residual[-1], value=-1).to(x)
            step = (scale * rest if axes is None else axes @ (axes.T @ rest).mul_(scale)).double()
            shift = residual[-1] / mass - (means * step).sum(0)
            return self.projected(torch.cat([step, shift[None]]))

        return precondition

    def projected(self, theta: Tensor) -> Tensor:
        return torch.cat([theta[:1], _centred(theta[1:])]) if self.diagonal else _centred(theta)

    def _apply(self, x: Tensor | None, scales: Tensor, shift: Tensor) -> Tensor:
        if x is None:
            return shift[None]
        return torch.addcmul(shift, x, scales) if self.diagonal else torch.addmm(shift, x, scales)

    def _adjoint(self, x: Tensor | None, residual: Tensor) -> Tensor:
        total = residual.sum(0, keepdim=True)
        if x is None:
            return total
        return torch.cat(
            [(x * residual).sum(0, keepdim=True) if self.diagonal else x.T @ residual, total]
        )


def _centred(rows: Tensor) -> Tensor:
    return rows - rows.mean(1, keepdim=True)
