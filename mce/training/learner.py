"""Holds the models, the method and their optimiser: all that one step changes."""

import functools
from collections.abc import Callable, Sequence

import numpy as np
import torch
from torch import Tensor, nn

from mce.errors import DivergedError
from mce.methods.base import Method, Targets
from mce.metrics.predictions import Predictions
from mce.training.checkpoint import State, with_layer_versions
from mce.training.examples import Batch, Examples, Request
from mce.training.inference import predictions
from mce.training.optimizer import build_optimizer, build_scheduler
from mce.training.runner import BatchRunner

OptimizerFactory = Callable[[list[nn.Parameter]], torch.optim.Optimizer]
SchedulerFactory = Callable[[torch.optim.Optimizer], torch.optim.lr_scheduler.LRScheduler]


class Learner:
    def __init__(
        self,
        runner: BatchRunner,
        method: Method,
        make_optimizer: OptimizerFactory | None,
        make_scheduler: SchedulerFactory | None,
    ) -> None:
        self.runner, self.network, self.method = runner, runner.network, method
        self._make_optimizer, self._make_scheduler = make_optimizer, make_scheduler
        self.enter(0)

    def enter(self, stage: int) -> None:
        """Start a stage of the method, with a fresh optimiser."""
        network, config = self.network, self.runner.config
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
        if self.method.stages[stage].own_schedule:
            steps = self.method.stage_steps(stage, config.max_steps)
            config = config.model_copy(update={"max_steps": steps})
        make_scheduler = self._make_scheduler or functools.partial(build_scheduler, config)
        self.scheduler = make_scheduler(self.optimizer)
        device = self.runner.device.type
        self.scaler = torch.amp.GradScaler(device, enabled=self.runner.half == torch.float16)

    def step(
        self,
        batches: Sequence[Batch],
        requests: Sequence[Request],
        ids: np.ndarray,
        weights: Tensor,
    ) -> tuple[float, float]:
        """Take one optimiser step on the whole batch `ids`.

        Returns the loss and the gradient norm.
        """
        workers, config = self.runner.workers, self.runner.config
        for parameter in self.parameters:
            parameter.grad = None
        with self.runner.whole_batch(batches, requests, len(ids)) as (outputs, known):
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
    def calibrate(self, examples: Examples, ids: np.ndarray, weights: Tensor, seed: int) -> None:
        """Fit the prediction classifier."""
        if self.method.calibrated:
            outputs, known = self.runner.infer(examples, ids, seed, dropout=True)
            self.method.calibrate(outputs, _targets(known, ids, weights))

    def predict(self, examples: Examples, ids: np.ndarray, seed: int) -> Predictions:
        return predictions(self.runner, self.method, examples, ids, seed)

    def state(self) -> State:
        state = {
            "network": self.network.state_dict(),
            "method": self.method.state_dict(),
            "optimizer": self.optimizer.state_dict(),
        }
        if self.scheduler is not None:
            state["scheduler"] = self.scheduler.state_dict()
        if self.method.memory:
            state["memory"] = self.method.memory
        return state | {"scaler": self.scaler.state_dict()}

    def restore(self, state: State, stage: int) -> None:
        self.enter(stage)
        self.network.load_state_dict(with_layer_versions(state["network"], self.network))
        self.method.load_state_dict(with_layer_versions(state["method"], self.method))
        self.method.memory.update(state.get("memory", {}))
        self.optimizer.load_state_dict(state["optimizer"])
        if self.scheduler is not None:
            self.scheduler.load_state_dict(state["scheduler"])
        # A training that scaled no loss, such as a mixed one on a CPU, saved no scale.
        if state["scaler"]:
            self.scaler.load_state_dict(state["scaler"])


def _targets(known: Batch, ids: np.ndarray, weights: Tensor) -> Targets:
    weights = weights.to(known.labels.device)
    return Targets(torch.from_numpy(ids), known.labels, weights, known.groups, known.bias)
