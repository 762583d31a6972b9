"""Runs the training loop, the same for one process and for many workers."""

import contextlib
import copy
import itertools
import math
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field

import numpy as np
import torch
from torch import Tensor

from mce.errors import DivergedError
from mce.methods.base import Method
from mce.metrics.predictions import Predictions
from mce.training.best import BestWeights
from mce.training.examples import Examples, Request
from mce.training.learner import Learner
from mce.training.progress import Progress
from mce.training.sampling import Sampling
from mce.training.seeds import derive, generator

# Learning curves use a fixed sample of each monitored split, to keep the checks cheap.
CURVE_EXAMPLES = 500


@dataclass
class Loop:
    learner: Learner
    train: Examples
    sampling: Sampling
    seed: int
    monitor: Mapping[str, Examples] = field(default_factory=dict)
    progress: Progress = field(default_factory=Progress)
    best: BestWeights | None = None
    pause_at: float = 1.0
    # What the weights that are kept said of a training sample, unless that was before a resume.
    kept_outputs: Predictions | None = None

    @property
    def most_steps(self) -> int:
        return sum(map(self._steps_of, range(len(self.learner.method.stages))))

    def _steps_of(self, stage: int) -> int:
        method = self.learner.method
        steps = method.stage_steps(stage, self.learner.runner.config.max_steps)
        return math.ceil(self.pause_at * steps) if stage + 1 == len(method.stages) else steps

    def run(self, after_step: Callable[[Progress], bool], save: Callable[[Progress], None]) -> None:
        """Train from `self.progress` to the end of the last stage, then fit the classifier.

        A stage ends early when `after_step` returns True on any worker.
        """
        config, progress = self.learner.runner.config, self.progress
        try:
            self._stage(after_step, save)
            while progress.stage + 1 < len(self.learner.method.stages):
                progress.next_stage()
                self.learner.enter(progress.stage)
                self._stage(after_step, save)
            # After the last checkpoint, so that training on from it equals an unbroken run.
            if progress.stage_step % config.check_every:
                self._check()
            if self.best is not None:
                progress.kept_step = self.best.restore()
        except DivergedError as error:
            raise DivergedError(f"Training diverged at step {progress.step}. {error}") from None

    def _stage(
        self, after_step: Callable[[Progress], bool], save: Callable[[Progress], None]
    ) -> None:
        config, progress = self.learner.runner.config, self.progress
        plan = self.sampling.stages[progress.stage]
        limit = self._steps_of(progress.stage)
        steps = range(progress.step, progress.step + limit - progress.stage_step)
        planned, upcoming = itertools.tee(map(self._planned, steps))
        ahead = (request for _, requests in upcoming for request in requests)
        with contextlib.closing(self.train.stream(ahead)) as stream:
            while not progress.stage_over(config, limit):
                ids, requests = next(planned)
                batches = [next(stream) for _ in requests]
                weights = torch.from_numpy(plan.weights(ids))
                loss, norm = self.learner.step(batches, requests, ids, weights)
                progress.step += 1
                progress.stage_step += 1
                progress.losses.append(loss)
                progress.gradient_norms.append(norm)
                if progress.stage_step % config.check_every == 0:
                    progress.observe(self._check(), config.min_gain)
                due = progress.step % config.checkpoint_every == 0
                if due or progress.stage_over(config, limit):
                    save(progress)
                if self.learner.runner.workers.any(
                    after_step(progress), self.learner.runner.device
                ):
                    save(progress)
                    break

    def _planned(self, step: int) -> tuple[np.ndarray, list[Request]]:
        ids = self.sampling.stages[self.progress.stage].batch(step)
        return ids, self.learner.runner.split(ids, derive(self.seed, "step", step))

    def calibrate(self, learner: Learner) -> tuple[np.ndarray, Tensor, int]:
        """Fit a learner's prediction classifier. Return the sample, its weights and the seed."""
        size = learner.runner.config.fit_examples
        ids, sample_weights = self.sampling.natural.sample(size, derive(self.seed, "sample"))
        weights = torch.from_numpy(sample_weights)
        seed = derive(self.seed, "check", self.progress.step)
        learner.calibrate(self.train, ids, weights, seed)
        return ids, weights / weights.sum(), seed

    def calibrated_method(self) -> Method:
        """Return a copy of the method that is ready to predict now, and leave training as it is."""
        learner = copy.copy(self.learner)
        learner.method = copy.deepcopy(learner.method)
        self.calibrate(learner)
        return learner.method

    def _check(self) -> float:
        """Refit the classifier, add a point to the curve, and return the ensemble's NLL."""
        learner, progress = self.learner, self.progress
        ids, weights, seed = self.calibrate(learner)
        on_train = learner.predict(self.train, ids, seed)
        nll = float(weights @ on_train.nll(ensemble=True))
        since = int(progress.curve[-1]["step"]) if progress.curve else 0
        point = {
            "step": progress.step,
            "lr": float(learner.optimizer.param_groups[0]["lr"]),
            "loss": float(np.mean(progress.losses[since:])),
            "train_nll": nll,
            "train_accuracy": float(weights @ on_train.credit()),
        }
        for name, examples in self.monitor.items():
            sample_ids = generator(0, "curve").permutation(len(examples))[:CURVE_EXAMPLES]
            on_sample = learner.predict(examples, np.sort(sample_ids), seed)
            point[f"{name}_accuracy"] = float(on_sample.credit().mean())
            # Data that is monitored as "train" must not replace the NLL that stopping follows.
            point.setdefault(f"{name}_nll", float(on_sample.nll().mean()))
        progress.curve.append(point)
        if self.best is not None and progress.stage + 1 == len(learner.method.stages):
            improved = self.best.consider(progress.step, seed)
            if progress.stage_step % learner.runner.config.check_every == 0:
                progress.checks_since_best = 0 if improved else progress.checks_since_best + 1
        if self.best is None or self.best.state.get("step") == progress.step:
            self.kept_outputs = on_train
        return nll
