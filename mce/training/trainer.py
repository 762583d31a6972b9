"""`mce.Trainer`: checks what the user gives, and runs the loop on it."""

import contextlib
import copy
import dataclasses
import os
import warnings
from collections.abc import Callable, Mapping
from numbers import Real
from pathlib import Path
from typing import Any, Self

import numpy as np
import torch
from torch import Tensor, nn

from mce.core.likelihood import SIGMOID, get_likelihood
from mce.core.pruning import rule_threshold
from mce.errors import InputError, unknown
from mce.methods import get_method
from mce.methods.base import label_groups
from mce.methods.mce import MCE, many_classes_advice
from mce.metrics.evaluation import Evaluation
from mce.metrics.predictions import Predictions
from mce.metrics.scoring import classification_metrics, group_accuracies, score
from mce.storage import Folder
from mce.training.bar import progress_bar
from mce.training.batch_norm import synchronised
from mce.training.checkpoint import pack, unpack
from mce.training.config import NO_STEP_LIMIT, TrainConfig
from mce.training.dataset import DatasetExamples
from mce.training.examples import Examples
from mce.training.learner import Learner, OptimizerFactory, SchedulerFactory
from mce.training.loop import Loop
from mce.training.network import Network
from mce.training.passes import Passes
from mce.training.plan import check_label_range
from mce.training.probe import check_labels, probe
from mce.training.progress import DEGENERATE, Progress
from mce.training.resume import Checkpoints
from mce.training.sampling import Sampling, log_prior
from mce.training.seeds import derive, seeded
from mce.training.workers import Workers


class Trainer:
    """Trains `high` beside `low`, in place, and predicts with `high` alone.

    Give two modules that return logits, or one that returns `(high_logits, low_logits)`.
    `**settings` takes the training settings (`lr`, `patience`, `micro_batch_size`, ...) and the
    method's own (`w`, `alpha`, ...); docs/settings.md lists them. `optimizer` is a name, or a
    function from parameters to an optimiser, and `scheduler` a function from that optimiser to a
    scheduler that is stepped after every step. With `checkpoint_dir`, `fit` resumes exactly.
    With `likelihood="sigmoid"`, a label is a score from 0 to 1 for each answer. `prune` is the
    threshold for answer pruning; it plays no part in training, and may be set at any time.
    """

    def __init__(
        self,
        high: nn.Module,
        low: nn.Module | None = None,
        *,
        method: str = "mce",
        batch_size: int = 512,
        max_steps: int | None = None,
        seed: int = 0,
        likelihood: str = "softmax",
        prune: float | None = None,
        optimizer: str | OptimizerFactory = "sgd",
        scheduler: SchedulerFactory | None = None,
        device: str | torch.device | None = None,
        checkpoint_dir: str | os.PathLike[str] | Folder | None = None,
        collate_fn: Callable[[list[Any]], Any] | None = None,
        loader_workers: int = 0,
        progress: bool = True,
        **settings: Any,
    ) -> None:
        self._name, self._method, self._seed = method, get_method(method), seed
        self._likelihood, self.prune = get_likelihood(likelihood), prune
        if self._method.softmax_only and self._likelihood is SIGMOID:
            raise InputError(f"The method {method!r} needs one label an example. Choose another.")
        if not all(isinstance(model, nn.Module) for model in (high, high if low is None else low)):
            raise InputError("The models must be torch.nn.Module instances, not classes or names.")
        own = {*TrainConfig.model_fields, *self._method.Config.model_fields}
        for name in settings.keys() - own - get_method("mce").Config.model_fields.keys():
            raise unknown("setting", name, own)
        settings["batch_size"] = batch_size
        if max_steps is not None or settings.get("epochs") is not None:
            settings["max_steps"] = NO_STEP_LIMIT if max_steps is None else max_steps
        if isinstance(optimizer, str):
            settings["optimizer"] = optimizer
        self._config = self._asked = TrainConfig.pick(settings)
        if scheduler is not None and self._config.scheduled:
            raise InputError("Give either a `scheduler`, or `schedule` and `warmup`, not both.")
        self._method_config = self._method.Config.pick(settings)
        self._factories = (None if isinstance(optimizer, str) else optimizer, scheduler)
        self._collate_fn, self._loader_workers, self._show = collate_fn, loader_workers, progress
        if not isinstance(checkpoint_dir, Folder | None):
            checkpoint_dir = Folder.open(checkpoint_dir)
        self._checkpoints = checkpoint_dir

        if self._method.twin:
            low = _twin(high, low)
        where = torch.device(device or ("cuda" if torch.cuda.is_available() else "cpu"))
        network = Network(high, low, self._method.needs_features(self._method_config)).to(where)
        self._passes = Passes(network, self._config, where, Workers())
        self._learner: Learner | None = None
        self._feature_size = 0
        self._progress = Progress()

    def fit(
        self,
        train: Any,
        monitor: Mapping[str, Any] | None = None,
        *,
        labels: Any = None,
        callback: Callable[[int, list[dict[str, float]]], None] | None = None,
    ) -> Self:
        """Train on a map-style `Dataset` of `(input, label)`.

        `monitor` names datasets whose accuracy joins `history`; they never affect training.
        `labels` saves the first pass over the data. `callback(step, history)` follows each step.
        """
        examples = self._examples(train, labels)
        self._config = self._passes.config = self._asked.for_examples(len(examples))
        watched = {name: self._examples(data) for name, data in (monitor or {}).items()}
        classes, self._feature_size, data_hash = probe(self._passes, examples, self._name)
        for data in (examples, *watched.values()):
            check_labels(data, classes, self._likelihood)
        learner = self._build(log_prior(examples, classes, self._likelihood))
        sampling = Sampling(examples, learner.method, self._config, self._seed)
        workers = self._passes.workers
        if sampling.natural.size < workers.count:
            raise InputError(
                f"A batch of {sampling.natural.size} cannot feed {workers.count} workers."
            )
        has_classifier = isinstance(learner.method, MCE) and self._likelihood is not SIGMOID
        if has_classifier and (advice := many_classes_advice(learner.method.config.alpha, classes)):
            warnings.warn(advice, RuntimeWarning, stacklevel=2)
        workers.copy_first(nn.ModuleList([learner.network, learner.method]))
        checkpoints = Checkpoints(self._checkpoints, learner, self._identity(data_hash))
        self._progress = checkpoints.resume()

        total = sum(
            learner.method.stage_steps(i, self._config.max_steps)
            for i in range(len(self._method.stages))
        )
        several_gpus = workers.count > 1 and self._passes.device.type == "cuda"
        with (
            synchronised(learner.network) if several_gpus else contextlib.nullcontext(),
            progress_bar(self._name, total, self._show and workers.rank == 0) as update,
        ):

            def after_step(progress: Progress) -> None:
                update(progress)
                if callback is not None:
                    callback(progress.step, progress.curve)

            loop = Loop(learner, examples, sampling, self._seed, watched, self._progress)
            loop.run(after_step, checkpoints.save)
        self._learner = learner
        if self.summary.get("degenerate"):
            warnings.warn(DEGENERATE, RuntimeWarning, stacklevel=2)
        return self

    def predict(self, dataset: Any) -> Tensor:
        """Probabilities, N×C; 0 where pruned. Items are inputs, or tuples that start with one."""
        found = self._predictions(self._examples(dataset, labelled=False))
        high = Evaluation.of({"prune": self.prune}).adjust(found.high, found.low)
        whole = self.prune is None or self._likelihood is SIGMOID
        return high.exp() if whole else high.softmax(1)

    def evaluate(self, dataset: Any) -> dict[str, float]:
        """`accuracy` and `nll`, with the diagnostics that the method and the data allow."""
        return score(_metrics, self._scored(dataset), Evaluation.of({"prune": self.prune}))

    def prune_by_rule(self, held_out: Any) -> float:
        """Set `prune` to the largest threshold that drops under 0.1% of these right answers."""
        self.prune, found = 0.0, self._scored(held_out)
        assert found.low is not None
        self.prune = rule_threshold(found.low, found.labels)
        return self.prune

    @property
    def prune(self) -> float | None:
        return self._prune

    @prune.setter
    def prune(self, threshold: float | None) -> None:
        if threshold is not None and not self._method.uses_low():
            raise InputError(f"Pruning needs a low-capacity model, and {self._name!r} has none.")
        if threshold is not None and not (isinstance(threshold, Real) and 0 <= threshold <= 1):
            raise InputError(
                f"prune must be from 0 to 1, not {threshold!r}. `prune_by_rule` picks one."
            )
        self._prune = None if threshold is None else float(threshold)

    @property
    def history(self) -> list[dict[str, float]]:
        """The learning curve: one point for each check."""
        return self._progress.curve

    @property
    def summary(self) -> dict[str, float]:
        """Steps taken, whether training converged, its smoothness and the solver's counts."""
        return self._progress.summary(self._config, self._fitted().method.counters())

    def save(self, path: str | os.PathLike[str]) -> None:
        """Write the weights, fitted classifiers, prior and `prune` as one safetensors file."""
        Folder.open(Path(path).parent).write(Path(path).name, self._weights())

    def load(self, path: str | os.PathLike[str]) -> Self:
        """Read what `save` wrote into these models, ready to predict."""
        data = Folder.open(Path(path).parent).read(Path(path).name)
        if data is None:
            raise InputError(f"There is no file {path}. Give a path that `save` wrote.")
        return self._restore(data, str(path))

    def _restore(self, data: bytes, path: str) -> Self:
        saved = unpack(data, path)
        if saved.get("method") != self._name:
            raise InputError(f"{path} is not a saved model of the method {self._name!r}.")
        self._feature_size, self.prune = saved["feature_size"], saved.get("prune", self.prune)
        self._likelihood = get_likelihood(saved.get("likelihood", "softmax"))
        learner = self._build(saved["learner"]["method"]["log_prior"])
        try:
            learner.restore(saved["learner"], len(self._method.stages) - 1)
        except RuntimeError as error:
            raise InputError(f"{path} was saved from other models. {error}") from error
        self._learner, self._progress = learner, Progress(**saved["progress"])
        return self

    def _weights(self) -> bytes:
        about: dict[str, Any] = {"method": self._name, "feature_size": self._feature_size}
        about["likelihood"] = self._likelihood.name
        about |= {} if self.prune is None else {"prune": self.prune}
        progress = dataclasses.asdict(self._progress)
        return pack({**about, "progress": progress, "learner": self._fitted().state(False)})

    def _predictions(self, examples: Examples) -> Predictions:
        return self._fitted().predict(examples, np.arange(len(examples)), self._seed)

    def _scored(self, dataset: Any) -> Predictions:
        examples = self._examples(dataset)
        if self._likelihood is SIGMOID:
            check_labels(examples, len(self._fitted().method.log_prior), SIGMOID)
            return self._predictions(examples)
        predictions = self._predictions(examples)
        check_label_range(predictions.labels.numpy(), predictions.high.shape[1])
        return predictions

    def _fitted(self) -> Learner:
        if self._learner is None:
            raise InputError("This trainer has not been trained. Call fit or load first.")
        return self._learner

    def _examples(self, data: Any, labels: Any = None, labelled: bool = True) -> Examples:
        if isinstance(data, Examples):
            return data
        soft = self._likelihood is SIGMOID
        return DatasetExamples(data, labels, self._collate_fn, self._loader_workers, labelled, soft)

    def _build(self, prior: Tensor) -> Learner:
        with seeded(derive(self._seed, "method")):
            method = self._method(self._method_config, prior, self._feature_size, self._likelihood)
        return Learner(self._passes, method.to(self._passes.device), *self._factories)

    def _identity(self, data_hash: str) -> dict[str, Any]:
        """What a checkpoint must share with this training. Its length may be free to grow."""
        may_grow = len(self._method.stages) == 1 and not self._config.scheduled
        free = {"checkpoint_every", "epochs"} | ({"max_steps"} if may_grow else set())
        return {
            "method": self._name,
            "seed": self._seed,
            "data": data_hash,
            "models": [list(p.shape) for p in self._passes.network.parameters()],
            "custom optimiser or scheduler": [factory is not None for factory in self._factories],
            **self._config.model_dump(exclude=free),
            **self._method_config.model_dump(),
        }


def _metrics(predictions: Predictions) -> dict[str, float]:
    metrics = classification_metrics(predictions)
    if predictions.groups is not None:
        groups = label_groups(predictions.labels, predictions.groups)
        metrics["worst_group_accuracy"] = min(group_accuracies(predictions, groups).values())
    return metrics


def _twin(high: nn.Module, low: nn.Module | None) -> nn.Module:
    """`low` if it is already built like `high`, and otherwise a copy of `high`."""
    shapes = [None if m is None else [p.shape for p in m.parameters()] for m in (high, low)]
    return low if low is not None and shapes[0] == shapes[1] else copy.deepcopy(high)
