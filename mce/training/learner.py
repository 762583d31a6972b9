"""The models, the method and their optimiser: all that one step changes."""

import functools
from collections.abc import Callable, Sequence
from typing import Any, cast

import numpy as np
import torch
from torch import Tensor, nn

from mce.core.likelihood import credit
from mce.errors import DivergedError
from mce.methods.base import Method, Outputs, Targets
from mce.metrics.predictions import Predictions
from mce.training.examples import Batch, Examples, Request, map_tensors
from mce.training.optimizer import build_optimizer, build_scheduler
from mce.training.passes import Passes
from mce.training.shortlist import join, shortlist

SCORES_AT_ONCE = 1 << 24
OptimizerFactory = Callable[[list[nn.Parameter]], torch.optim.Optimizer]
SchedulerFactory = Callable[[torch.optim.Optimizer], torch.optim.lr_scheduler.LRScheduler]


class Learner:
    def __init__(
        self,
        passes: Passes,
        method: Method,
        make_optimizer: OptimizerFactory | None,
        make_scheduler: SchedulerFactory | None,
    ) -> None:
        self.passes, self.network, self.method = passes, passes.network, method
        self._make_optimizer, self._make_scheduler = make_optimizer, make_scheduler
        self.enter(0)

    def enter(self, stage: int) -> None:
        """Start a stage of the method, with a fresh optimiser."""
        network, config = self.network, self.passes.config
        network.enter(self.method.stages[stage])
        trained = [*network.parameters(), *self.method.parameters()]
        self.parameters = [p for p in trained if p.requires_grad]
        if self._make_optimizer is not None:
            self.optimizer = self._make_optimizer(self.parameters)
        else:
            main = {*network.high.parameters(), *self.method.parameters()}
            self.optimizer = build_optimizer(
                config,
                [p for p in self.parameters if p in main],
                [p for p in self.parameters if p not in main],
            )
        make_scheduler = self._make_scheduler or functools.partial(build_scheduler, config)
        self.scheduler = make_scheduler(self.optimizer)
        device = self.passes.device.type
        self.scaler = torch.amp.GradScaler(device, enabled=self.passes.half == torch.float16)

    def step(
        self,
        batches: Sequence[Batch],
        requests: Sequence[Request],
        ids: np.ndarray,
        weights: Tensor,
    ) -> tuple[float, float]:
        """One optimiser step on the whole batch `ids`. Returns the loss and the gradient norm."""
        workers, config = self.passes.workers, self.passes.config
        for parameter in self.parameters:
            parameter.grad = None
        with self.passes.whole_batch(batches, requests, len(ids)) as (outputs, known):
            loss = self.method.loss(outputs, _targets(known, ids, weights))
            if not loss.isfinite():
                raise DivergedError("The loss is not finite. Lower the learning rate.")
            self.scaler.scale(loss).backward()
        for parameter in self.method.parameters():  # every worker holds these gradients whole
            if parameter.grad is not None:
                parameter.grad /= workers.count
        workers.sum_gradients(self.parameters)
        workers.average_statistics(self.network)

        self.scaler.unscale_(self.optimizer)
        gradients = [p.grad for p in self.parameters if p.grad is not None]
        norm = nn.utils.get_total_norm(
            [g.coalesce().values() if g.is_sparse else g for g in gradients]
        )
        if not (norm.isfinite() or self.scaler.is_enabled()):  # the scaler skips such a step
            raise DivergedError("The gradient is not finite. Lower the learning rate.")
        if config.clip_norm is not None:
            nn.utils.clip_grads_with_norm_(self.parameters, config.clip_norm, norm)
        self.scaler.step(self.optimizer)
        self.scaler.update()
        if self.scheduler is not None:
            self.scheduler.step()
        return loss.item(), norm.nan_to_num(0.0, 0.0).item()

    @torch.no_grad()
    def calibrate(
        self, examples: Examples, ids: np.ndarray, weights: Tensor, seed: int, dropout: bool
    ) -> None:
        """Fit the prediction classifier."""
        if self.method.calibrated:
            outputs, known = self.passes.infer(examples, ids, seed, dropout)
            self.method.calibrate(outputs, _targets(known, ids, weights))

    @torch.no_grad()
    def predict(self, examples: Examples, ids: np.ndarray, seed: int) -> Predictions:
        size = max(self.passes.config.batch_size, SCORES_AT_ONCE // len(self.method.log_prior))
        parts = (ids[start : start + size] for start in range(0, len(ids), size))
        return join([self._predict(*self.passes.infer(examples, part, seed)) for part in parts])

    def _predict(self, outputs: Outputs, known: Batch) -> Predictions:
        likelihood, labels = self.method.likelihood, known.labels
        scores = self.method.scores(outputs, known.bias)
        high, low, ensemble = map_tensors(lambda s: likelihood.log_probabilities(s).float(), scores)
        found = Predictions(high, labels, low, ensemble, known.groups)
        if known.bias is not None and labels is not None:
            found = found._replace(agrees=credit(known.bias, labels) > 0.5)
        if labels is None or labels.ndim == 1:
            return cast(Predictions, map_tensors(Tensor.cpu, found))
        heads = (scores.high, scores.high if scores.ensemble is None else scores.ensemble)
        losses = torch.stack([likelihood.losses(head, labels).float() for head in heads], 1)
        found = map_tensors(Tensor.cpu, found._replace(losses=losses))
        return shortlist(found, self.method.log_prior)

    def state(self, optimizer: bool) -> dict[str, Any]:
        names = ["network", "method"] + ["optimizer", "scheduler", "scaler"] * optimizer
        parts = {name: getattr(self, name) for name in names}
        return {name: part.state_dict() for name, part in parts.items() if part is not None}

    def restore(self, state: dict[str, Any], stage: int) -> None:
        self.enter(stage)
        for name, saved in state.items():
            part = getattr(self, name)
            if isinstance(part, nn.Module):
                saved = _with_layer_versions(saved, part)
            # A training that scaled no loss, such as a mixed one on a CPU, saved no scale.
            if saved or part is not self.scaler:
                part.load_state_dict(saved)


def _with_layer_versions(saved: dict[str, Any], module: nn.Module) -> dict[str, Any]:
    """Our files lack the versions that torch keeps beside a state dict, and MNASNet needs its."""
    state: Any = module.state_dict()
    state.clear()
    state.update(saved)
    return cast(dict[str, Any], state)


def _targets(known: Batch, ids: np.ndarray, weights: Tensor) -> Targets:
    weights = weights.to(known.labels.device)
    return Targets(torch.from_numpy(ids), known.labels, weights, known.groups, known.bias)
