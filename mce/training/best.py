"""Implements `keep_best`: keeps the weights of the check that scored best on a dev split."""

import copy
import math
from collections.abc import Callable, Collection
from dataclasses import dataclass

import numpy as np
from torch import Tensor, nn

from mce.errors import InputError, unknown
from mce.metrics.predictions import Predictions
from mce.metrics.scoring import measure
from mce.metrics.standard import METRICS, worst_group_accuracy
from mce.training.checkpoint import State, with_layer_versions
from mce.training.examples import Examples
from mce.training.learner import Learner

# The worst pair of label and inferred group. Only a run that infers groups has it.
INFERRED = "worst-inferred-group"
# More is better, and NaN means that the metric is undefined.
Merit = Callable[[Predictions], float]


def read_keep_best(text: str, metric: str, split: str) -> tuple[str, str]:
    """Return the metric and the split of `true`, `METRIC` or `METRIC@SPLIT`, given their defaults.

    >>> read_keep_best("nll", "accuracy", "val"), read_keep_best("true", "accuracy", "val")
    (('nll', 'val'), ('accuracy', 'val'))
    """
    named_metric, _, named_split = text.removeprefix("true").partition("@")
    return named_metric or metric, named_split or split


def check_metric(name: str, infers_groups: bool, own: Collection[str] = ()) -> None:
    known = [*METRICS, INFERRED, *own]
    if name not in known:
        raise unknown("metric for keep_best:", name, known)
    if name == INFERRED and not infers_groups:
        raise InputError(
            f"keep_best={INFERRED} is for xrm, and for runs with infer_groups=true. "
            "Set it for those methods alone, or name another metric."
        )


def standard_merit(name: str) -> Merit:
    """Build the score of a metric that is named as `--select` takes it."""
    metric = METRICS[name]
    return lambda predictions: metric.signed(
        measure([metric], predictions).get(metric.name, math.nan)
    )


def inferred_merit(groups: Tensor) -> Merit:
    def merit(predictions: Predictions) -> float:
        regrouped = predictions._replace(groups=groups)
        return measure([worst_group_accuracy], regrouped)[worst_group_accuracy.name]

    return merit


@dataclass
class BestWeights:
    """Keeps the best weights so far.

    `state` is empty, or that check's step, score and weights. Checkpoints hold it.

    Every worker sees all the predictions, so all of them keep the same step.
    """

    learner: Learner
    examples: Examples
    merit: Merit
    state: State

    def consider(self, step: int, seed: int) -> bool:
        """Keep these weights unless earlier ones scored higher, and say if they beat them all."""
        learner = self.learner
        merit = self.merit(learner.predict(self.examples, np.arange(len(self.examples)), seed))
        if math.isnan(merit):
            raise InputError(
                f"keep_best={learner.runner.config.keep_best} is undefined: that split has no "
                "groups, or only one class. Name another metric or split."
            )
        best = self.state.get("merit", -math.inf)
        if merit >= best:  # of equals, the later has trained for longer
            weights = {"network": _weights(learner.network), "method": _weights(learner.method)}
            self.state.update(step=step, merit=merit, **weights)
        return bool(merit > best)

    def restore(self) -> int:
        """Put the kept weights back, and return their step."""
        modules = {"network": self.learner.network, "method": self.learner.method}
        for name, module in modules.items():
            kept = {**module.state_dict(), **self.state[name]}
            module.load_state_dict(with_layer_versions(kept, module))
        return int(self.state["step"])


def _weights(module: nn.Module) -> State:
    """Copy a module's state, but not a method's counts, which cover the whole run."""
    return {
        name: value.to("cpu", copy=True) if isinstance(value, Tensor) else copy.deepcopy(value)
        for name, value in module.state_dict().items()
        if name != "_extra_state"
    }
