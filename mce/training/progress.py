"""Tracks how far a training has come, and when it should stop."""

from dataclasses import dataclass, field

import numpy as np

from mce.training.config import TrainConfig


@dataclass
class Progress:
    """Records a training's progress, for checkpoints.

    `step` counts all stages; `stage_step` this one.
    """

    stage: int = 0
    step: int = 0
    stage_step: int = 0
    best_nll: float | None = None
    stale_checks: int = 0
    losses: list[float] = field(default_factory=list)
    gradient_norms: list[float] = field(default_factory=list)
    curve: list[dict[str, float]] = field(default_factory=list)
    checks_since_best: int = 0  # by the metric of `keep_best`
    kept_step: int | None = None  # once a training with `keep_best` has ended

    def observe(self, nll: float, min_gain: float) -> None:
        """Count a check as stale unless it beats the best so far by more than `min_gain`."""
        gained = self.best_nll is None or self.best_nll - nll > min_gain
        self.stale_checks = 0 if gained else self.stale_checks + 1
        self.best_nll = nll if self.best_nll is None else min(nll, self.best_nll)

    def converged(self, config: TrainConfig) -> bool:
        limits = (
            (config.patience, self.stale_checks),
            (config.early_stopping, self.checks_since_best),
        )
        return any(limit is not None and checks >= limit for limit, checks in limits)

    def stage_over(self, config: TrainConfig, steps: int) -> bool:
        return self.converged(config) or self.stage_step >= steps

    def next_stage(self) -> None:
        self.stage += 1
        self.stage_step, self.best_nll, self.stale_checks = 0, None, 0

    def summary(self, config: TrainConfig) -> dict[str, float]:
        """Summarise the training.

        `loss_rise` is the loss's mean rise in a step, and `gradient_spike` the largest gradient
        norm over the median one.
        """
        summary = {"steps": self.step, "converged": float(self.converged(config))}
        if self.kept_step is not None:
            summary["kept_step"] = self.kept_step
        norms = [norm for norm in self.gradient_norms if norm > 0]
        if len(self.losses) > 1 and norms:
            summary["loss_rise"] = float(np.diff(self.losses).clip(min=0).mean())
            summary["gradient_spike"] = float(max(norms) / np.median(norms))
        return summary
