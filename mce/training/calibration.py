"""Rescales a model's probabilities so that they hold on dev data."""

from typing import Self

import numpy as np
import scipy
import torch
from pydantic import BaseModel
from torch import Tensor

LEAST_LOG = -50.0


class Calibration(BaseModel, frozen=True):
    """Makes the probabilities softmax(scale · log p + shift), and leaves the predicted label alone.

    With a shift, as for a class-balanced model, that label need not be the most probable one.
    """

    scale: float
    shift: list[float]

    @classmethod
    def fit(cls, log_p: Tensor, labels: Tensor, shifts: bool) -> Self:
        logits, (rows, classes) = log_p.double().clamp(LEAST_LOG).numpy(), log_p.shape
        # One example's worth of doubt keeps the scale finite where no dev example is wrong.
        truth = np.eye(classes)[labels]
        targets = (rows * truth + truth.mean(0)) / (rows + 1)

        def loss(point: np.ndarray) -> tuple[float, np.ndarray]:
            scale, shift = point[0], point[1:]
            fitted = scipy.special.log_softmax(scale * logits + shift, axis=1)
            residuals = np.exp(fitted) - targets
            # A normal prior on the shifts steadies the classes that have few dev examples.
            value = shift @ shift / 8 - (targets * fitted).sum()
            return value, np.append((residuals * logits).sum(), residuals.sum(0) + shift / 4)

        bounds = [(1e-2, None), *[(None, None) if shifts else (0, 0)] * classes]
        point = scipy.optimize.minimize(loss, np.eye(classes + 1)[0], jac=True, bounds=bounds).x
        return cls(scale=point[0], shift=point[1:].tolist())

    def apply(self, probabilities: Tensor) -> Tensor:
        shift = torch.tensor(self.shift, device=probabilities.device)
        return (self.scale * probabilities.log().clamp(LEAST_LOG) + shift).softmax(1)

    def labels(self, calibrated: Tensor) -> Tensor:
        return (calibrated.log() - torch.tensor(self.shift)).argmax(1)
