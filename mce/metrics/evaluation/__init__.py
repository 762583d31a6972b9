"""Settings that change only how a trained model is scored. Each is one file here."""

import functools
import importlib
import pkgutil
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any, Self

from pydantic import create_model
from torch import Tensor

from mce.errors import InputError
from mce.methods.base import Scores
from mce.metrics.evaluation.base import EvaluationSetting
from mce.metrics.predictions import Predictions
from mce.settings import Settings, optional_field


@functools.cache
def evaluation_settings() -> dict[str, EvaluationSetting]:
    """By name, in the order in which they are applied."""
    names = sorted(module.name for module in pkgutil.iter_modules(__path__))
    modules = {name: importlib.import_module(f"{__name__}.{name}") for name in names}
    return {name: module.SETTING for name, module in modules.items() if hasattr(module, "SETTING")}


@functools.cache
def evaluation_config() -> type[Settings]:
    """The evaluation settings as one group, which checks their values."""
    fields: dict[str, Any] = {  # as `create_model` takes them
        name: (setting.values | None, optional_field(None, description=setting.description))  # type: ignore[operator]
        for name, setting in evaluation_settings().items()
    }
    return create_model("EvaluationConfig", __base__=Settings, **fields)


@dataclass(frozen=True)
class Evaluation:
    """The evaluation settings that are on, by name.

    >>> str(Evaluation.of({"prune": "0.25", "lr": 0.1}))
    '0.25'
    """

    values: Mapping[str, float | str] = field(default_factory=dict)

    @classmethod
    def of(cls, settings: Mapping[str, object]) -> Self:
        """Those among `settings`, checked."""
        if all(settings.get(name) is None for name in evaluation_settings()):
            return cls()  # as for most runs, of which a report reads thousands
        return cls(evaluation_config().pick(settings).model_dump(exclude_none=True))

    @classmethod
    def parse(cls, text: str) -> Self:
        """The reverse of `str`."""
        parts = [part.rpartition("=") for part in text.split(",") if part]
        return cls.of({name or "prune": value for name, _, value in parts})

    def __str__(self) -> str:
        """As it stands in a run's id, where `prune` goes without its name."""
        parts = [f"{name}={value}".removeprefix("prune=") for name, value in self.values.items()]
        return ",".join(parts)

    @property
    def needs_low(self) -> bool:
        return any(evaluation_settings()[name].needs_low for name in self.values)

    def keeping_every_answer(self) -> Self:
        """Without the settings that rule answers out, as pruning does."""
        settings = evaluation_settings()
        return type(self)({k: v for k, v in self.values.items() if not settings[k].rules_out})

    def resolved(self, id_dev: Predictions) -> Self:
        """With a number in place of each rule. The methods below need that."""
        settings = evaluation_settings()
        return type(self)(
            {name: settings[name].resolve(value, id_dev) for name, value in self.values.items()}
        )

    def check_likelihood(self, name: str) -> None:
        """Under sigmoids, a stored split has too little to weigh the two models anew."""
        for setting in self.values:
            if evaluation_settings()[setting].needs_ensemble and name != "softmax":
                raise InputError(f"{setting} needs one label an example. Leave it out.")

    def adjust(self, scores: Scores) -> Tensor:
        """The scores to predict from, given log-probabilities. They may not be normalised."""
        for name, value in self.values.items():
            scores = scores._replace(high=evaluation_settings()[name].adjust(scores, float(value)))
        return scores.high

    def apply(self, predictions: Predictions) -> Predictions:
        scores = Scores(predictions.high, predictions.low, predictions.ensemble)
        return predictions._replace(high=self.adjust(scores))

    def diagnostics(self, predictions: Predictions) -> dict[str, float]:
        found: dict[str, float] = {}
        for name, value in self.values.items():
            found |= evaluation_settings()[name].diagnostics(predictions, float(value))
        return found
