"""The Mixed Capacity Ensemble loss."""

import math
import warnings
from collections.abc import Sequence

import torch
from torch import Tensor, nn

from mce.core.classifier import (
    MOST_DENSE,
    Fit,
    apply_classifier,
    fit_classifier,
    fit_clustered,
    fit_wide,
)
from mce.core.likelihood import SIGMOID, SOFTMAX, Likelihood, get_likelihood
from mce.core.paired import fit_pair
from mce.core.solve import Status
from mce.errors import InputError

MAX_CLASSES = 1_000
# Above this many, a full W at the paper's alpha overfits its batch.
FEW_CLASSES = 20


def ensemble_loss(
    high: Tensor,
    low: Tensor,
    log_prior: Tensor,
    labels: Tensor,
    weights: Tensor,
    w: float,
    likelihood: Likelihood,
) -> Tensor:
    """mean_v CE(high + low + log p, y) + w·mean_v CE(low + log p, y)."""
    alone = low + log_prior.to(low)
    together = likelihood.loss(high + alone, labels, weights)
    return together + w * likelihood.loss(alone, labels, weights)


def many_classes_advice(alpha: float, classes: int) -> str | None:
    """A warning, if under a softmax the inner classifier has too much freedom."""
    if classes <= FEW_CLASSES or alpha >= 0.1:
        return None
    return (
        f"With {classes:,} classes and alpha={alpha:g}, MCE can do far worse than plain training. "
        "Set diagonal=true and alpha=0.5."
    )


class MCELoss(nn.Module):
    """The loss of Clark, Yatskar and Zettlemoyer (2020), with its exact gradient.

    For each model, with class prior p and example weights v:

        x = log_softmax(logits)
        f = x + xW* + b*,  (W*, b*) = argmin  mean_v CE(x + xW + b + log p, y) + α·‖W‖_F
        loss = mean_v CE(f_high + f_low + log p, y) + w·mean_v CE(f_low + log p, y)

    The argmin is taken over the batch, in float64 on the logits' device, and the gradient passes
    through it. Logits are N×C; labels and weights are N.

    With `diagonal`, W has one scale a class. Above 20 classes, use it with `alpha=0.5`.

    With `likelihood="sigmoid"`, labels are N×C scores from 0 to 1, `log_prior` is each answer's
    log-odds, x is the logits and CE is the sum of binary cross-entropies. W is diagonal, and the
    answers outside the ten likeliest under the prior share one scale and one shift.

    After a call, `status` holds the high and the low model's solve status. `solves` and
    `failures` count all solves so far, and a solve that does not converge also warns.

    >>> import torch, mce
    >>> logits = torch.zeros(4, 2, requires_grad=True)
    >>> loss = mce.MCELoss(num_classes=2)(logits, logits, torch.tensor([0, 1, 0, 1]))
    >>> round(loss.item(), 4)  # (1 + w)·log 2
    0.8318
    """

    def __init__(
        self,
        num_classes: int,
        w: float = 0.2,
        alpha: float = 0.002,
        log_prior: Tensor | None = None,
        *,
        likelihood: str = "softmax",
        diagonal: bool = False,
    ) -> None:
        super().__init__()
        self.likelihood = get_likelihood(likelihood)
        if num_classes < 2 or (self.likelihood is SOFTMAX and num_classes > MAX_CLASSES):
            raise InputError(
                f"The MCE loss takes 2 to {MAX_CLASSES:,} classes, not {num_classes}. "
                "With more, merge classes or use the method 'no-ci'."
            )
        if not 0 <= w < math.inf:
            raise InputError(f"w must be zero or more, not {w}. The paper uses 0.2.")
        if not 0 < alpha < math.inf:
            raise InputError(f"alpha must be above zero, not {alpha}. The paper uses 0.002.")
        prior = torch.zeros(num_classes) if log_prior is None else torch.as_tensor(log_prior)
        if prior.shape != (num_classes,) or not prior.isfinite().all():
            raise InputError(
                f"log_prior must hold {num_classes} finite numbers, one a class. "
                "A class with no examples has no prior: remove it."
            )
        self.num_classes, self.w, self.alpha, self.diagonal = num_classes, w, alpha, diagonal
        # Not buffers: `.half()` on a model that holds this loss must not round them.
        self.log_prior = self.likelihood.normalise(prior.detach().double()[None])[0]
        self.warm_starts: list[Tensor | None] = [None, None]
        self.status: tuple[Status, ...] = ()
        self.solves = self.failures = 0

    def forward(
        self, high_logits: Tensor, low_logits: Tensor, labels: Tensor, weights: Tensor | None = None
    ) -> Tensor:
        self.check_shapes(high_logits, low_logits, labels, weights)
        self.check_values(high_logits, low_logits, labels, weights)
        precise = torch.float64 in (high_logits.dtype, low_logits.dtype)
        labels = labels.long() if labels.ndim == 1 else labels
        if weights is None:
            weights = torch.ones(len(labels), device=labels.device)
        elif not weights.all():
            keep = weights > 0
            high_logits, low_logits = high_logits[keep], low_logits[keep]
            labels, weights = labels[keep], weights[keep]
        weights = weights.double() / weights.double().sum()
        with torch.autocast(high_logits.device.type, enabled=False):
            batch = (high_logits, low_logits, labels, weights)
            loss = None if precise else self._paired_loss(*batch)
            if loss is None:
                loss = self._loss(*batch)
        return loss if precise else loss.float()

    def _loss(self, high: Tensor, low: Tensor, labels: Tensor, weights: Tensor) -> Tensor:
        high_fit, low_fit = self.fit(high, low, labels, weights)
        present = high_fit.present
        return ensemble_loss(
            apply_classifier(high, self._as_used(high_fit.params), self.likelihood)[:, present],
            apply_classifier(low, self._as_used(low_fit.params), self.likelihood)[:, present],
            self.log_prior[present],
            (present.cumsum(0) - 1)[labels] if labels.ndim == 1 else labels[:, present],
            weights,
            self.w,
            self.likelihood,
        )

    def _paired_loss(
        self, high: Tensor, low: Tensor, labels: Tensor, weights: Tensor
    ) -> Tensor | None:
        """The same in a fraction of the time, or None unless this is a usual step."""
        warm = [start for start in self.warm_starts if start is not None]
        dense = self.likelihood is SOFTMAX and not self.diagonal and self.num_classes <= MOST_DENSE
        if len(warm) < 2 or not dense or weights.requires_grad:
            return None
        prior = self.log_prior = self.log_prior.to(high.device)
        pair = fit_pair(
            high, low, labels, weights, prior, self.alpha, torch.stack(warm), self._fail
        )
        if pair is None:
            return None
        self._record(list(pair.params.detach()), (pair.status, pair.status))
        # As one example with N positions: a softmax over few classes is slow along the last axis.
        high, low = pair._replace(params=self._as_used(pair.params)).scores().chunk(2)
        return ensemble_loss(high, low, prior[:, None], labels[None], weights, self.w, SOFTMAX)

    def fit(self, high: Tensor, low: Tensor, labels: Tensor, weights: Tensor) -> list[Fit]:
        """Both models' optimal classifiers, for positive float64 weights that sum to one."""
        fits = [
            self.fit_one(logits, labels, weights, warm)
            for logits, warm in zip((high, low), self.warm_starts, strict=True)
        ]
        self._record([fit.params.detach() for fit in fits], tuple(fit.status for fit in fits))
        return fits

    def _record(self, params: Sequence[Tensor], status: tuple[Status, ...]) -> None:
        self.warm_starts, self.status = list(params), status
        self.solves += len(status)

    def fit_one(
        self, logits: Tensor, labels: Tensor, weights: Tensor, warm: Tensor | None = None
    ) -> Fit:
        """One model's, which leaves the warm starts as they are."""
        self.log_prior = self.log_prior.to(logits.device)
        problem = (logits, labels, weights, self.log_prior, self.alpha, warm)
        if self.likelihood is SIGMOID:
            fit = fit_clustered(*problem)
        elif self.diagonal:
            fit = fit_wide(*problem, diagonal=True)
        else:
            fit = fit_classifier(*problem)
        if fit.status.converged:
            fit.on_failure.append(self._fail)
        else:
            self._fail()
        return fit

    def identity_classifiers(self) -> Tensor:
        """Both models' parameters with W and b at zero, where the classifiers change nothing."""
        rows = 2 if self.likelihood is SIGMOID or self.diagonal else self.num_classes + 1
        return torch.zeros(2, rows, self.num_classes, dtype=torch.float64)

    def _fail(self) -> None:
        self.failures += 1
        warnings.warn(
            "The inner solve did not converge, so this gradient is inexact. "
            "A larger alpha or batch helps.",
            RuntimeWarning,
            stacklevel=3,
        )

    def _as_used(self, params: Tensor) -> Tensor:
        return params

    def check_shapes(
        self, high: Tensor, low: Tensor, labels: Tensor, weights: Tensor | None
    ) -> None:
        given = {"high_logits": high, "low_logits": low, "labels": labels}
        for name, value in given.items():
            if not isinstance(value, Tensor):
                raise InputError(f"{name} must be a tensor, not a {type(value).__name__}.")
        found = f"{labels.dtype} of shape {tuple(labels.shape)}"
        if self.likelihood is SIGMOID:
            if labels.shape[1:] != (self.num_classes,):
                raise InputError(f"labels must be N×{self.num_classes} scores, not {found}.")
        elif labels.ndim != 1 or labels.is_floating_point():
            raise InputError(f"labels must be a vector of integer class numbers, not {found}.")
        shape = (len(labels), self.num_classes)
        for name, logits in (("high_logits", high), ("low_logits", low)):
            if logits.shape != shape:
                raise InputError(f"{name} must have shape {shape}, not {tuple(logits.shape)}.")
        if weights is not None and weights.shape != labels.shape[:1]:
            raise InputError(f"weights must be {len(labels)} numbers, one for each example.")

    def check_values(
        self, high: Tensor, low: Tensor, labels: Tensor, weights: Tensor | None
    ) -> None:
        if not len(labels):
            raise InputError("labels must be non-empty. Give at least one example.")
        if self.likelihood is SIGMOID:
            if not ((labels >= 0) & (labels <= 1)).all():
                raise InputError("Under sigmoids, every label must be a score from 0 to 1.")
        elif labels.min() < 0 or labels.max() >= self.num_classes:
            outside = (labels < 0) | (labels >= self.num_classes)
            raise InputError(
                f"The label {int(labels[outside][0])} is out of range: "
                f"labels must run from 0 to {self.num_classes - 1}."
            )
        for name, logits in (("high_logits", high), ("low_logits", low)):
            if not logits.isfinite().all():
                raise InputError(
                    f"{name} holds non-finite values (NaN or infinity). "
                    "Check the inputs, or lower the learning rate."
                )
        if weights is not None and not (
            (weights.isfinite() & (weights >= 0)).all() and weights.any()
        ):
            raise InputError("weights must be finite, non-negative numbers, not all zero.")
