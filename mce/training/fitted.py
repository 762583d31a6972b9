"""Defines the trained model that `Trainer`, the store, prediction and export share."""

import dataclasses
from typing import Self

import torch
from torch import Tensor, nn

from mce.core.likelihood import SOFTMAX, Likelihood, get_likelihood
from mce.errors import InputError
from mce.methods import get_method, method_name
from mce.methods.base import Method, Outputs
from mce.metrics.evaluation import Evaluation, evaluation_settings
from mce.settings import Settings
from mce.training.calibration import Calibration
from mce.training.checkpoint import State, pack, unpack, with_layer_versions
from mce.training.examples import map_tensors, to_device
from mce.training.network import Network
from mce.training.progress import Progress
from mce.training.seeds import seeded

# Every other entry of a saved file is an evaluation setting, under its own name.
SAVED_ENTRIES = {"method", "feature_size", "likelihood", "columns", "progress", "learner"}


class FittedModel(nn.Module):
    """Maps a batch of inputs to probabilities, N×C. `torch.export` can trace it.

    `network` holds the models, and `method` the fitted classifiers and the prior. `evaluation`
    says how their outputs become a prediction, and may be replaced at any time. `progress` is the
    record of the training, and `columns` names the inputs if they came from a table. If the
    models are heads on frozen features, `encoder` may be set to the module that computes those.
    """

    def __init__(
        self,
        name: str,
        network: Network,
        method: Method,
        evaluation: Evaluation,
        progress: Progress,
        columns: list[str] | None = None,
    ) -> None:
        super().__init__()
        self.method_name, self.network, self.method = name, network, method
        self.evaluation, self.progress, self.columns = evaluation, progress, columns
        self.encoder: nn.Module = nn.Identity()
        self.calibration: Calibration | None = None

    @property
    def evaluation(self) -> Evaluation:
        return self._evaluation

    @evaluation.setter
    def evaluation(self, evaluation: Evaluation) -> None:
        check_evaluation(evaluation, type(self.method))
        evaluation.check_likelihood(self.method.likelihood.name)
        self._evaluation = evaluation

    def forward(self, inputs: object) -> Tensor:
        probabilities = self.uncalibrated(inputs)
        return probabilities if self.calibration is None else self.calibration.apply(probabilities)

    def uncalibrated(self, inputs: object) -> Tensor:
        """Predict, and run the low-capacity model only if an evaluation setting reads it."""
        outputs = self.network(self.encoder(inputs), with_low=self.evaluation.needs_low)
        return self.probabilities(outputs)

    def probabilities(self, outputs: Outputs) -> Tensor:
        """Apply the classifiers, the prior and the evaluation settings to the models' logits."""
        likelihood = self.method.likelihood
        if outputs.low is None and self.method.uses_low():
            # No method's prediction reads the low head, so the high one may stand in for it.
            outputs = outputs._replace(low=outputs.high)
        # In single precision, as in the store, so that a threshold cuts at the same examples.
        scores = map_tensors(
            lambda head: likelihood.log_probabilities(head).float(),
            self.method.scores(outputs, None),
        )
        if not self.evaluation.values:
            return scores.high.exp()
        adjusted = self.evaluation.adjust(scores)
        return adjusted.softmax(1) if likelihood is SOFTMAX else adjusted.exp()

    @torch.no_grad()
    def predict(self, inputs: object) -> Tensor:
        """Return probabilities for one batch, without dropout, from any device and on the CPU."""
        probabilities: Tensor = self.eval()(to_device(inputs, self.method.log_prior.device))
        return probabilities.cpu()

    @torch.no_grad()
    def predict_low(self, inputs: object) -> Tensor:
        """Predict with the low-capacity model, in float64. It runs alone if it is separate."""
        encoded = self.eval().encoder(to_device(inputs, self.method.log_prior.device))
        return self.low_probabilities(self.network.low_logits(encoded))

    @torch.no_grad()
    def predict_both(self, inputs: object) -> tuple[Tensor, Tensor]:
        """Return `predict` and `predict_low`, with one pass of any encoder."""
        encoded = self.eval().encoder(to_device(inputs, self.method.log_prior.device))
        outputs = self.network(encoded)
        return self.probabilities(outputs).cpu(), self.low_probabilities(outputs.both()[1])

    @torch.no_grad()
    def low_probabilities(self, logits: Tensor) -> Tensor:
        """Turn the low-capacity model's logits into its probabilities."""
        scores = self.method.scores(Outputs(logits, logits), None).low
        if scores is None:
            raise InputError(f"The method {self.method_name!r} has no low-capacity model.")
        return self.method.likelihood.probabilities(scores.double()).cpu()

    def for_export(self) -> Self:
        """Return the same predictor in evaluation mode, without the models that it does not run."""
        network = self.network if self.evaluation.needs_low else self.network.without_low()
        parts = (self.method_name, network, self.method, self.evaluation, self.progress)
        predictor = type(self)(*parts, self.columns)
        predictor.encoder, predictor.calibration = self.encoder, self.calibration
        return predictor.eval()

    def to_bytes(self) -> bytes:
        """Serialise the model as one safetensors file."""
        saved: State = {
            "method": self.method_name,
            "feature_size": self.method.feature_size,
            "likelihood": self.method.likelihood.name,
            **self.evaluation.values,
            "progress": dataclasses.asdict(self.progress),
            "learner": {"network": self.network.state_dict(), "method": self.method.state_dict()},
        }
        if self.columns is not None:
            saved["columns"] = self.columns
        return pack(saved)

    @classmethod
    def from_bytes(
        cls, data: bytes, source: str, network: Network, kind: str | type[Method], config: Settings
    ) -> Self:
        """Read `to_bytes` into the models of `network`. If it is refused, they stay as they were.

        `config` is the method's settings, and `source` names the file in messages.
        """
        saved, name = unpack(data, source), method_name(kind)
        # A class may have moved, as from a notebook to a module.
        if str(saved.get("method")).rpartition(":")[2] != name.rpartition(":")[2]:
            raise InputError(
                f"{source} is not a saved model of the method {name!r}. "
                "Give the method that it was trained with, and a file that `save` wrote."
            )
        strange = sorted(saved.keys() - SAVED_ENTRIES - evaluation_settings().keys())
        if strange:
            raise InputError(f"{source} sets {strange[0]}, which this mce lacks. Upgrade mce.")

        states, likelihood = saved["learner"], get_likelihood(saved.get("likelihood", "softmax"))
        method = _method_as_saved(get_method(kind), config, saved, likelihood)
        network = network.with_same_models()
        network.enter(method.stages[-1])
        progress = Progress(**saved["progress"])
        model = cls(name, network, method, Evaluation.of(saved), progress, saved.get("columns"))
        try:
            _load_all_or_nothing(method, states["method"])
            _load_all_or_nothing(network, states["network"])
        except RuntimeError as error:
            raise InputError(
                f"{source} was saved from other models or settings. Build them as they were "
                f"trained. {error}"
            ) from error
        return model


def with_evaluation(data: bytes, source: str, evaluation: Evaluation) -> bytes:
    """Add these evaluation settings to a saved model, without building its models."""
    if not evaluation.values:
        return data
    saved = unpack(data, source)
    check_evaluation(evaluation, saved["method"])
    return pack({**saved, **evaluation.values})


def check_evaluation(evaluation: Evaluation, kind: str | type[Method]) -> None:
    """Refuse settings that a model of this method could not predict with."""
    method, shown = get_method(kind), repr(method_name(kind))
    for name, value in evaluation.values.items():
        if evaluation_settings()[name].needs_low and not method.uses_low():
            raise InputError(f"{name} needs a low-capacity model, and {shown} has none.")
        if not evaluation_settings()[name].suits(method):
            raise InputError(
                f"{name} needs an ensemble of two models, and {shown} has none. "
                "Use 'mce' or 'no-ci'."
            )
        if isinstance(value, str):
            raise InputError(
                f"{name}={value} is a rule, which needs held-out examples. Give a number. "
                "For pruning, `prune_by_rule` picks one."
            )


def _method_as_saved(
    cls: type[Method], config: Settings, saved: State, likelihood: Likelihood
) -> Method:
    """Build the method with its suited defaults if the file fits those, and else without."""
    state = saved["learner"]["method"]
    prior = state["log_prior"]
    for tried in (config.with_defaults(cls.suited_defaults(len(prior), likelihood.name)), config):
        with seeded(0):  # a method's own layers would draw on the caller's random numbers
            method = cls(tried, prior, saved["feature_size"], likelihood)
        if all(state.get(name, own).shape == own.shape for name, own in method.named_buffers()):
            break
    return method


def _load_all_or_nothing(module: nn.Module, state: State) -> None:
    """Load a state, or change nothing.

    torch copies every tensor that fits before it complains of those that do not.
    """
    before = module.state_dict()
    for name, value in before.items():
        if isinstance(value, Tensor) and not nn.parameter.is_lazy(value):
            before[name] = value.to("cpu", copy=True)
    try:
        module.load_state_dict(with_layer_versions(state, module))
    except BaseException:
        module.load_state_dict(before)
        raise
