"""Provides `mce.Trainer`, which checks what the user gives, and runs the loop on it."""

import contextlib
import copy
import functools
import os
import warnings
from collections.abc import Callable, Mapping
from typing import Self

import numpy as np
import torch
from torch import Tensor, nn

from mce.core.likelihood import SIGMOID, get_likelihood
from mce.errors import InputError
from mce.methods import DEFAULT_METHOD, get_method, method_name
from mce.methods.base import Method
from mce.methods.twins import TWINS, TwinsConfig
from mce.metrics.collapse import collapse_warning
from mce.metrics.evaluation import Evaluation
from mce.metrics.predictions import Predictions
from mce.metrics.scoring import classification_metrics, score
from mce.storage import Folder, without_credentials
from mce.training.arguments import check_parts, check_setting_names
from mce.training.bar import progress_bar
from mce.training.batch_norm import synchronised
from mce.training.best import Merit
from mce.training.checkpoint import read_file, write_file
from mce.training.collate import CollateFunction, Collator
from mce.training.config import NO_STEP_LIMIT, TrainConfig
from mce.training.dataset import DatasetExamples, explaining_failures
from mce.training.dev import TRAIN, DevSets
from mce.training.devices import choose_device
from mce.training.examples import Examples
from mce.training.fitted import FittedModel, check_evaluation
from mce.training.inference import outputs_in_parts, predictions
from mce.training.inferred_groups import (
    InferredGroups,
    Regrouped,
    infer_groups,
    learning_rates,
    twin_training,
)
from mce.training.learner import Learner, OptimizerFactory, SchedulerFactory
from mce.training.loop import Loop
from mce.training.network import Network
from mce.training.plan import check_label_range
from mce.training.probe import Probe, check_labels, probe, zero_last_layers
from mce.training.progress import Progress
from mce.training.refit import Refit
from mce.training.resume import Checkpoints, defaults_on_resume
from mce.training.runner import BatchRunner
from mce.training.sampling import Sampling, log_prior
from mce.training.seeds import derive, seeded
from mce.training.subset import Subset, fraction_rows
from mce.training.user_data import read_data

Callback = Callable[[int, list[dict[str, float]]], object]


class Trainer:
    """Trains `high` beside `low`, in place, and predicts with `high` alone.

    Give two modules that return logits, or one that returns `(high_logits, low_logits)`.
    `**settings` takes the training settings (`lr`, `patience`, `micro_batch_size`, ...) and the
    method's own (`w`, `alpha`, ...); docs/settings.md lists them. `optimizer` is a name, or a
    function from parameters to an optimiser, and `scheduler` a function from that optimiser to a
    scheduler that is stepped after every step. With `checkpoint_dir`, `fit` resumes exactly.
    With `likelihood="sigmoid"`, a label is a score from 0 to 1 for each answer. `prune` is the
    threshold for answer pruning; it plays no part in training, and may be set at any time.
    So may `low_weight`, which lets `low` back into the prediction.

    >>> import torch, mce
    >>> from torch import nn
    >>> _ = torch.manual_seed(0)
    >>> X = torch.randn(200, 3)
    >>> y = (X[:, 0] * X[:, 1] > 0).long()
    >>> high = nn.Sequential(nn.Linear(3, 16), nn.ReLU(), nn.Linear(16, 2))
    >>> trainer = mce.Trainer(high, low=nn.Linear(3, 2), max_steps=40, lr=0.1).fit(X, y)
    >>> trainer.predict(X).shape, trainer.evaluate(X, y)["accuracy"] > 0.9
    (torch.Size([200, 2]), True)
    """

    def __init__(
        self,
        high: nn.Module,
        low: nn.Module | None = None,
        *,
        method: str | type[Method] = DEFAULT_METHOD,
        batch_size: int = 512,
        max_steps: int | None = None,
        seed: int = 0,
        likelihood: str = "softmax",
        prune: float | None = None,
        optimizer: str | OptimizerFactory = "sgd",
        scheduler: SchedulerFactory | None = None,
        device: str | torch.device | None = None,
        checkpoint_dir: str | os.PathLike[str] | Folder | None = None,
        collate_fn: CollateFunction | None = None,
        loader_workers: int = 0,
        progress: bool = True,
        **settings: object,
    ) -> None:
        self._method, self._name, self._seed = get_method(method), method_name(method), seed
        self._likelihood = get_likelihood(likelihood)
        check_parts(high, low, optimizer, scheduler)
        check_setting_names(settings, self._method)
        self._model: FittedModel | None = None
        self._model_so_far: Callable[[], FittedModel] | None = None
        self.evaluation = Evaluation.of(settings | {"prune": prune})
        settings["batch_size"] = batch_size
        if max_steps is not None or settings.get("epochs") is not None:
            settings["max_steps"] = NO_STEP_LIMIT if max_steps is None else max_steps
        if settings.get("early_stopping") is not None:
            settings.setdefault("keep_best", True)
        if isinstance(optimizer, str):
            settings["optimizer"] = optimizer
        self._config = self._asked = TrainConfig.pick(settings)
        if scheduler is not None and self._config.scheduled:
            raise InputError("Give either a `scheduler`, or `schedule` and `warmup`, not both.")
        self._method_config = self._method.Config.pick(settings)
        self._infers = self._method.infers_groups(self._method_config)
        if (self._method.softmax_only or self._infers) and self._likelihood is SIGMOID:
            what = "Inferring groups" if self._infers else f"The method {self._name!r}"
            raise InputError(f"{what} needs one label an example. Choose another method.")
        self._factories = (None if isinstance(optimizer, str) else optimizer, scheduler)
        self._collate_fn, self._loader_workers, self._show = collate_fn, loader_workers, progress
        if not isinstance(checkpoint_dir, Folder | None):
            checkpoint_dir = Folder.open(checkpoint_dir)
        self._checkpoints = checkpoint_dir

        self._device = choose_device(device)
        self._network = Network.for_method(high, low, self._method, self._method_config)
        self._network.to(self._device)
        self._progress = Progress()
        self._refit: Refit | None = None
        self._trained_on: tuple[str, int | None] | None = None

    def fit(
        self,
        train: object,
        y: object = None,
        *,
        monitor: Mapping[str, object] | None = None,
        labels: object = None,
        callback: Callback | None = None,
        merit: Merit | None = None,
        inferred: InferredGroups | None = None,
        pause_at: float | None = None,
    ) -> Self:
        """Train on inputs and their labels `y`, or on data that holds its labels.

        That is a map-style `Dataset` of `(input, label)`, or a frame or Hugging Face dataset with
        a column `label`; `y` may name another column. `monitor` names data whose accuracy and NLL
        join `history`, and may also be given in the place of `y`. `labels` saves the first pass
        over a `Dataset`. `callback(step, history)` follows each step. It may evaluate, predict or
        save with this trainer, and ends the training by returning True.

        `keep_best` and `early_stopping` read monitored data. `merit` then scores its `Predictions`
        in place of the named metric, and more is better.
        `inferred` saves training the twins that infer groups.
        `pause_at` ends after that share of the last stage's steps, on the whole run's schedule.
        """
        if pause_at is not None and not 0 < pause_at <= 1:
            raise InputError(
                f"pause_at is a share of the steps, above 0 and up to 1: not {pause_at}."
            )
        if isinstance(y, Mapping) and monitor is None:
            y, monitor = None, y
        if not isinstance(monitor, Mapping | None):
            raise InputError("`monitor` must be a dict from names to data: monitor={'val': val}.")
        examples = self._examples(train, y, columns=None, labels=labels)
        columns = examples.columns if isinstance(examples, DatasetExamples) else None
        monitored = {
            name: self._examples(data, None, columns) for name, data in (monitor or {}).items()
        }
        one_module = self._network.low is None and self._method.uses_low()
        if self._asked.low_lr and one_module and not isinstance(train, Examples):
            raise InputError("low_lr needs two separate models. Pass an `optimizer` function.")
        loop, dev, checkpoints = self._prepare(examples, monitored, merit, inferred)
        loop.pause_at = pause_at or 1.0

        def fitted(method: Method) -> FittedModel:
            parts = (loop.learner.network, method, self.evaluation, self._progress, columns)
            return FittedModel(self._name, *parts)

        method_at = functools.lru_cache(1)(lambda step: loop.calibrated_method())
        self._model, self._model_so_far = None, lambda: fitted(method_at(self._progress.step))
        try:
            self._run(loop, checkpoints, callback)
        finally:
            self._model_so_far = None

        runner, method = loop.learner.runner, loop.learner.method
        if dev.refit_on:
            unseen, groups = monitored[dev.refit_on], checkpoints.extras.get("groups", {})
            ids = np.arange(len(unseen))
            self._refit = Refit(runner, unseen, ids, self._seed, groups.get(dev.refit_on))
            self._refit.fit(method)
        elif loop.sampling.held_out is not None:
            Refit(runner, loop.train, loop.sampling.held_out, self._seed).fit(method)
        self._model = fitted(method)

        problems = [text for name, text in method.problems.items() if self.summary.get(name)]
        if loop.kept_outputs is not None and not isinstance(train, Examples):  # a study reads dev
            collapse = collapse_warning(classification_metrics(loop.kept_outputs))
            problems += [f"On training data, the model {collapse}"] if collapse else []
        for problem in problems:
            warnings.warn(problem, RuntimeWarning, stacklevel=2)
        return self

    @torch.no_grad()
    def predict(self, dataset: object) -> Tensor:
        """Return probabilities, N×C, for data of any form that `fit` takes. Labels are optional."""
        model = self.model
        examples = self._examples(dataset, None, model.columns, labelled=False)
        ids = np.arange(len(examples))
        parts = outputs_in_parts(
            self._runner(model.network), model.method, examples, ids, self._seed
        )
        with explaining_failures(examples):
            return torch.cat([model.probabilities(outputs).cpu() for outputs, _ in parts])

    def evaluate(self, dataset: object, y: object = None) -> dict[str, float]:
        """Return `accuracy` and `nll`, with the other metrics that method and data allow."""
        return score(classification_metrics, self.outputs(dataset, y), self.evaluation)

    def outputs(self, dataset: object, y: object = None) -> Predictions:
        """Return each predictor's log-probabilities for labelled data, before any pruning."""
        method, examples = self.model.method, self._examples(dataset, y, self.model.columns)
        if method.likelihood is SIGMOID:
            check_labels(examples, len(method.log_prior), SIGMOID)
        ids = np.arange(len(examples))
        with explaining_failures(examples):
            outputs = predictions(
                self._runner(self.model.network), method, examples, ids, self._seed
            )
        if method.likelihood is not SIGMOID:
            check_label_range(outputs.labels.numpy(), len(method.log_prior))
        return outputs

    def out_of_fold(self) -> Predictions | None:
        """Return `outputs` for the data that `dfr` refitted on, from fits that left each out."""
        return None if self._refit is None else self._refit.out_of_fold(self.model.method)

    def prune_by_rule(self, held_out: object, y: object = None) -> float:
        """Set `prune` to the largest threshold that drops under 0.1% of these right answers."""
        check_evaluation(Evaluation({"prune": 0.0}), self._method)
        rule = Evaluation({"prune": "rule"}).resolved(self.outputs(held_out, y))
        self.prune = float(rule.values["prune"])
        return self.prune

    @property
    def model(self) -> FittedModel:
        """The trained model: a module from a batch of inputs to probabilities."""
        if self._model_so_far is not None:
            return self._model_so_far()
        if self._model is None:
            raise InputError("This trainer has not been trained. Call fit or load first.")
        return self._model

    @property
    def evaluation(self) -> Evaluation:
        """The evaluation settings that are on. They play no part in training."""
        return self._evaluation if self._model is None else self._model.evaluation

    @evaluation.setter
    def evaluation(self, evaluation: Evaluation) -> None:
        check_evaluation(evaluation, self._method)
        evaluation.check_likelihood(self._likelihood.name)
        self._evaluation = evaluation
        if self._model is not None:
            self._model.evaluation = evaluation

    @property
    def prune(self) -> float | None:
        """The threshold for answer pruning. It may be set at any time."""
        threshold = self.evaluation.values.get("prune")
        return None if threshold is None else float(threshold)

    @prune.setter
    def prune(self, threshold: float | None) -> None:
        self.evaluation = Evaluation.of({**self.evaluation.values, "prune": threshold})

    @property
    def low_weight(self) -> float | None:
        """How much the low-capacity model counts, from 0 to 1. It may be set at any time."""
        weight = self.evaluation.values.get("low_weight")
        return None if weight is None else float(weight)

    @low_weight.setter
    def low_weight(self, weight: float | None) -> None:
        self.evaluation = Evaluation.of({**self.evaluation.values, "low_weight": weight})

    @property
    def history(self) -> list[dict[str, float]]:
        """The learning curve: one point for each check."""
        return self._progress.curve

    @property
    def summary(self) -> dict[str, float]:
        """Steps taken, whether training converged, its smoothness and the solver's counts."""
        accuracy = self.history[-1]["train_accuracy"] if self.history else 0.0
        reported = self.model.method.summary(accuracy)
        return self._progress.summary(self._config) | reported

    def save(self, path: str | os.PathLike[str]) -> None:
        """Write the fitted model as one safetensors file, at a local path or a URI."""
        write_file(path, self.model.to_bytes())

    def load(self, path: str | os.PathLike[str]) -> Self:
        """Read what `save` wrote into these models. If it is refused, nothing changes."""
        source = without_credentials(os.fspath(path))
        model = FittedModel.from_bytes(
            read_file(path), source, self._network, self._method, self._method_config
        )
        model.evaluation = Evaluation.of({**self.evaluation.values, **model.evaluation.values})
        self._model, self._trained_on = model.to(self._device), None
        self._likelihood, self._progress = model.method.likelihood, model.progress
        return self

    def _runner(self, network: Network) -> BatchRunner:
        return BatchRunner(network, self._config, self._device)

    def _examples(
        self,
        data: object,
        y: object,
        columns: list[str] | None,
        labels: object = None,
        labelled: bool = True,
    ) -> Examples:
        if isinstance(data, Examples):
            return data
        read = read_data(data, y, labelled, self._network.argument_names(), columns)
        collate, soft = Collator(self._network, self._collate_fn), self._likelihood is SIGMOID
        return DatasetExamples(read, collate, self._loader_workers, labelled, soft, labels)

    def _prepare(
        self,
        whole: Examples,
        monitored: Mapping[str, Examples],
        merit: Merit | None,
        inferred: InferredGroups | None,
    ) -> tuple[Loop, DevSets, Checkpoints]:
        """Check the models against the data, and build the loop from any checkpoint."""
        rows, fraction = None, self._asked.train_fraction
        if fraction < 1:  # under sigmoids most answers are too rare to be strata
            strata = np.zeros(len(whole)) if self._likelihood is SIGMOID else whole.labels()
            rows = fraction_rows(strata, fraction)
        train = whole if rows is None else Subset(whole, rows)
        config = self._asked.for_examples(len(train))
        runner = BatchRunner(self._network.with_same_models(), config, self._device)
        with explaining_failures(whole):
            probed = probe(
                runner, whole, self._method, self._method.needs_groups and not self._infers
            )
        fingerprint = (probed.data_hash, getattr(whole, "checksum", None))
        if self._trained_on not in (None, fingerprint):
            raise InputError(
                "These weights are already trained, on other data. To start again, as in "
                "cross-validation, build new models and a new Trainer. To fine-tune them, give "
                "the same models to a new Trainer."
            )
        for examples in (whole, *monitored.values()):
            check_labels(examples, probed.classes, self._likelihood)
        dev = DevSets.of(config, self._method, self._method_config, monitored, merit)

        self._config = config
        if self._method.starts_at_zero and self._trained_on is None:
            zero_last_layers(runner, train)
        learner = Learner(runner, self._build_method(runner, train, probed), *self._factories)
        runner.workers.copy_first(nn.ModuleList([learner.network, learner.method]))
        identity = self._identity(*fingerprint, dev, learner)
        checkpoints = Checkpoints(self._checkpoints, learner, identity)
        self._progress = checkpoints.resume()

        groups: dict[str, Tensor] = {}
        if self._infers:
            if "groups" not in checkpoints.extras:
                inferred = inferred or self._infer_groups({**dev.splits, TRAIN: whole})
                checkpoints.extras["groups"] = inferred.groups
            groups = checkpoints.extras["groups"]
            train = Regrouped(train, groups[TRAIN] if rows is None else groups[TRAIN][rows])
        sampling = Sampling(train, learner.method, config, self._seed, not dev.refit_on)
        if sampling.stages[0].size < runner.workers.count:
            raise InputError(
                f"A batch of {sampling.stages[0].size} cannot feed {runner.workers.count} workers."
            )
        self._trained_on = fingerprint
        best = dev.best_weights(learner, groups, checkpoints.extras)
        loop = Loop(learner, train, sampling, self._seed, monitored, self._progress, best)
        return loop, dev, checkpoints

    def _build_method(self, runner: BatchRunner, train: Examples, probed: Probe) -> Method:
        classes, likelihood = probed.classes, self._likelihood
        prior = log_prior(train, classes, likelihood)
        suited = self._method.suited_defaults(classes, likelihood.name)
        config = self._method_config.with_defaults(
            defaults_on_resume(suited, self._method.Config, self._checkpoints, runner.workers)
        )
        with seeded(derive(self._seed, "method")):
            method = self._method(config, prior, probed.feature_size, likelihood).to(self._device)
        method.begin(torch.tensor(train.labels()), derive(self._seed, "begin"))
        for caution in method.cautions(config, classes, likelihood.name):
            warnings.warn(caution, RuntimeWarning, stacklevel=4)
        return method

    def _run(self, loop: Loop, checkpoints: Checkpoints, callback: Callback | None) -> None:
        workers = loop.learner.runner.workers
        several_gpus = workers.count > 1 and self._device.type == "cuda"
        with (
            synchronised(loop.learner.network) if several_gpus else contextlib.nullcontext(),
            progress_bar(self._name, loop.most_steps, self._show and workers.rank == 0) as update,
        ):

            def after_step(progress: Progress) -> bool:
                update(progress)
                answer = None if callback is None else callback(progress.step, progress.curve)
                # Only a truth value stops it: a lambda may return whatever its last call did.
                if isinstance(answer, np.generic | Tensor) and answer.ndim == 0:
                    answer = answer.item()
                return answer is True

            loop.run(after_step, checkpoints.save)

    def _infer_groups(self, splits: Mapping[str, Examples]) -> InferredGroups:
        """Infer groups with twins that are copies of the high-capacity model as it was given."""
        twins, (optimizer, scheduler) = TwinsConfig.pick(dict(self._method_config)), self._factories
        settings = twin_training(self._config, twins)
        settings |= {"optimizer": optimizer or self._config.optimizer, "scheduler": scheduler}
        settings |= {"method": TWINS, "seed": self._seed, "device": self._device}

        def train_twins(rate: float) -> Trainer:
            model, options = copy.deepcopy(self._network.high), settings | {"lr": rate}
            return Trainer(model, progress=self._show, **options).fit(splits[TRAIN])  # type: ignore[arg-type]

        count = twins.twin_trials if optimizer is None else 1  # a user's optimiser has its own rate
        return infer_groups(
            train_twins, learning_rates(twins.twin_lr or self._config.lr, count), splits
        )

    def _identity(
        self, data_hash: str, checksum: int | None, dev: DevSets, learner: Learner
    ) -> dict[str, object]:
        """Describe what a checkpoint must share with this training.

        Its length may be free to grow.
        """
        may_grow = len(self._method.stages) == 1 and not self._config.scheduled
        free = {"checkpoint_every", "epochs"} | ({"max_steps"} if may_grow else set())
        return {
            "method": self._name,
            "seed": self._seed,
            "data": data_hash + dev.labels_hash(),
            **({} if checksum is None else {"inputs": checksum}),
            "models": [list(p.shape) for p in self._network.parameters()],
            "custom optimiser or scheduler": [factory is not None for factory in self._factories],
            **self._config.model_dump(exclude=free),
            **learner.method.config.model_dump(),
        }
