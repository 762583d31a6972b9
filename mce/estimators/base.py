"""Defines an estimator: what builds a run's models, fits them, and loads them again."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field

import numpy as np
from torch import nn

from mce.core.likelihood import SOFTMAX
from mce.methods import get_method
from mce.metrics.evaluation import Evaluation
from mce.metrics.predictions import Predictions
from mce.settings import Settings
from mce.spec import RunSpec
from mce.storage import Folder
from mce.tasks.parts import PreparedTask
from mce.training.best import Merit
from mce.training.devices import choose_device
from mce.training.examples import Examples
from mce.training.fitted import FittedModel
from mce.training.inference import predictions
from mce.training.inferred_groups import InferredGroups
from mce.training.network import CueHead, Network
from mce.training.progress import Progress
from mce.training.runner import BatchRunner
from mce.training.sampling import log_prior
from mce.training.seeds import derive, seeded
from mce.training.trainer import Callback


@dataclass(frozen=True)
class Fit:
    """Holds all that an estimator may use. `dev` has the dev splits, and never a test split.

    An estimator that takes steps adds its points to `curve`, and calls `callback` after each.
    """

    task: PreparedTask
    spec: RunSpec
    train: Examples
    dev: Mapping[str, Examples] = field(default_factory=dict)
    device: str | None = None
    checkpoints: Folder | None = None
    callback: Callback | None = None
    checkpoint_score: Merit | None = None
    groups: InferredGroups | None = None
    subjects: np.ndarray | None = None
    curve: list[dict[str, float]] = field(default_factory=list)


@dataclass(frozen=True)
class Fitted:
    """Holds a fitted model, and a function that gives its outputs on any split.

    `out_of_fold` has the outputs on each dev split that the model was fitted to, from fits that
    left each example out. It may add the split `folds`.
    """

    model: FittedModel
    outputs: Callable[[Examples], Predictions]
    summary: Mapping[str, float]
    out_of_fold: Mapping[str, Predictions] = field(default_factory=dict)


class Estimator(ABC):
    @abstractmethod
    def fit(self, fit: Fit) -> Fitted: ...

    def modules(self, task: PreparedTask, spec: RunSpec) -> tuple[nn.Module, nn.Module | None]:
        """Build the run's high- and low-capacity model, before any training."""
        method = get_method(spec.method)
        # Separate streams, so that one seed gives every method the same high-capacity model.
        with seeded(derive(spec.seed, "high")):
            high = task.high()
        with seeded(derive(spec.seed, "low")):
            if method.twin:
                return high, task.high()
            if method.uses_low() and spec.settings.get("use_reference"):
                return high, CueHead(len(task.labels()))
            return task.pair(high) if method.uses_low() else (high, None)

    def network(self, task: PreparedTask, spec: RunSpec) -> Network:
        high, low = self.modules(task, spec)
        return Network.for_method(high, low, get_method(spec.method), method_config(spec))

    def load(
        self, task: PreparedTask, spec: RunSpec, weights: bytes, device: str | None, source: str
    ) -> FittedModel:
        """Read what the fitted model's `to_bytes` gave. `source` names the file in messages."""
        network, config = self.network(task, spec), method_config(spec)
        model = FittedModel.from_bytes(weights, source, network, spec.method, config)
        return model.to(choose_device(device)).eval()


def fitted_in_one_go(module: nn.Module, fit: Fit, summary: Mapping[str, float]) -> Fitted:
    """Wrap a module whose weights an estimator has worked out without the training loop."""
    spec, device, ids = fit.spec, choose_device(fit.device), np.arange(len(fit.train))
    cls, config = get_method(spec.method), method_config(spec)
    network = Network.for_method(module, None, cls, config).to(device)
    network.enter(cls.stages[-1])
    runner = BatchRunner(network, spec.training, device)
    classes = runner.infer(fit.train, ids[:1], 0)[0].high.shape[1]
    method = cls(config, log_prior(fit.train, classes, SOFTMAX), 0).to(device)

    def outputs(examples: Examples) -> Predictions:
        return predictions(runner, method, examples, np.arange(len(examples)), spec.seed)

    return Fitted(
        FittedModel(spec.method, network, method, Evaluation(), Progress()), outputs, summary
    )


def method_config(spec: RunSpec) -> Settings:
    return get_method(spec.method).Config.pick(spec.settings)
