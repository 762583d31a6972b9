"""A user's metric, written as for scikit-learn: `function(y_true, y_pred)`."""

import functools
import inspect
import numbers
import re
from collections.abc import Callable, Sequence
from dataclasses import dataclass

import numpy as np

from mce import plugins
from mce.errors import InputError
from mce.metrics.base import UNBOUNDED, Bounds, Metric
from mce.metrics.predictions import Predictions

# scikit-learn's convention for the names of functions of which less is better.
LOSS = re.compile(r"(^|_)(loss|error|deviance)$")


@dataclass(frozen=True)
class OwnMetric:
    """What `make_metric` returns. It can still be called as its function can."""

    function: Callable[..., object]
    name: str
    greater_is_better: bool
    bounds: Bounds
    probabilities: bool

    def __call__(self, *arguments: object, **keywords: object) -> object:
        return self.function(*arguments, **keywords)

    def code(self) -> list[str | bool]:
        """Changes whenever the function's values may have."""
        name = plugins.register(self.function)  # holds the hash, if the function has no file
        plugins.require_unedited(name)
        file = "" if name in plugins.registered() else plugins.code_hash(self.function)
        return [name, file, self.probabilities]

    def metric(self, labels: Sequence[object] = ()) -> Metric:
        """For a task with these labels, in class order. Without any, they are class numbers."""
        function = functools.partial(self._score, labels)
        return Metric(
            self.name, self.name, function, self.greater_is_better, self.bounds, needs="classes"
        )

    def _score(self, labels: Sequence[object], predictions: Predictions) -> float:
        classes = np.array(labels or range(predictions.high.shape[1]))
        if self.probabilities:
            predicted = predictions.probabilities().numpy()[:, classes.argsort()]
            predicted = predicted[:, 1] if len(classes) == 2 else predicted
        else:
            predicted = classes[predictions.high.argmax(1).numpy()]
        with plugins.users_code(f"The metric {self.name}"):
            value = self.function(classes[predictions.labels.numpy()], predicted)
        if getattr(value, "shape", None) == ():  # a NumPy or torch scalar
            value = np.asarray(value).item()
        if not isinstance(value, numbers.Real):
            raise InputError(
                f"The metric {self.name} must return one number, not a {type(value).__name__}."
            )
        low, high = self.bounds
        if float(value) < low - 1e-9 or float(value) > high + 1e-9:
            raise InputError(
                f"The metric {self.name} gave {value}, outside {self.bounds}. Widen its bounds."
            )
        return float(value)


def make_metric(
    function: Callable[..., object] | str,
    name: str | None = None,
    *,
    greater_is_better: bool | None = None,
    probabilities: bool | None = None,
    bounds: Bounds | None = None,
) -> OwnMetric:
    """Describe a metric of your own, where scikit-learn's conventions would get it wrong.

    `function(y_true, y_pred)` gets two arrays of N labels, as the data has them, and returns a
    number. With `probabilities`, its second argument is N×C, in the sorted order of the labels.
    For two classes it is then the second label's N probabilities.

    By default, lower is better if the function's name ends in `_loss`, `_error` or `_deviance`,
    and it gets probabilities if its second parameter has `prob` or `score` in its name. Intervals
    stay inside `bounds`, and (0, 1) shows the metric in percent.

    >>> def cost(y_true, y_pred):
    ...     return ((y_true != y_pred) * (1 + 4 * y_true)).mean()
    >>> make_metric(cost, greater_is_better=False).name
    'cost'
    >>> brier = make_metric("sklearn.metrics:brier_score_loss")
    >>> brier.greater_is_better, brier.probabilities
    (False, True)
    """
    if isinstance(function, str):
        if not plugins.is_import_path(function):
            raise InputError(f"Write the metric {function!r} as package.module:function.")
        function = plugins.load_function(function)
    known = function if isinstance(function, OwnMetric) else _by_convention(function)
    name = name or known.name
    if not re.fullmatch(r"[A-Za-z_]\w*", name):
        raise InputError(
            f"A metric needs a name of letters, digits and underscores, not {name!r}. "
            'Give it one, as in metrics={"cost": function}.'
        )
    low, high = bounds or known.bounds
    if not low < high:
        raise InputError(f"The bounds of {name} must be (low, high), not {bounds}.")
    return OwnMetric(
        known.function,
        name,
        known.greater_is_better if greater_is_better is None else greater_is_better,
        (float(low), float(high)),
        known.probabilities if probabilities is None else probabilities,
    )


def _by_convention(function: Callable[..., object]) -> OwnMetric:
    inner = function.func if isinstance(function, functools.partial) else function
    name = getattr(inner, "__name__", type(inner).__name__)
    try:
        arguments = list(inspect.signature(function).bind("y_true", "y_pred").arguments)
    except (TypeError, ValueError) as error:
        raise InputError(
            f"The metric {name} must be a function that takes (y_true, y_pred): {error}."
        ) from None
    # Before version 1.9, scikit-learn's `log_loss` calls its probabilities y_pred.
    probabilities = "log_loss" in name or re.search("prob|score", arguments[-1]) is not None
    return OwnMetric(function, name, LOSS.search(name) is None, UNBOUNDED, probabilities)
