"""A user's metric, written as for scikit-learn: `function(y_true, y_pred)`."""

import functools
import inspect
import numbers
import re
from collections.abc import Callable, Sequence
from dataclasses import dataclass

import numpy as np

from mce import plugins
from mce.errors import InputError, unknown
from mce.metrics.base import UNBOUNDED, Bounds, Metric
from mce.metrics.predictions import Predictions

# scikit-learn's convention for the names of functions of which less is better.
LOSS = re.compile(r"(^|_)(loss|error|deviance)$")
# Pairs of labels of which the second is the positive one by convention.
CONVENTIONS = (("0", "1"), ("-1", "1"), ("0.0", "1.0"), ("false", "true"), ("no", "yes"))
# These give the same value whichever class is the positive one.
SYMMETRIC = re.compile(r"roc_auc_score|(d2_)?(log_loss|brier_score)(_score|_loss)?")


def positive_class(labels: Sequence[object], positive: object = None) -> int | None:
    """Find the positive class among `labels`, or return None if nothing says which it is.

    `positive` names a label, also as text. Without it, 1, true and yes are positive.

    >>> positive_class(["Yes", "No"]), positive_class([1, 2], "2"), positive_class(["cat", "dog"])
    (0, 1, None)
    """
    names = [str(label) for label in labels]
    lowered = [name.lower() for name in names]
    if positive is None:
        pairs = (pair for pair in CONVENTIONS if sorted(pair) == sorted(lowered))
        return next((lowered.index(yes) for _, yes in pairs), None)
    for wanted, known in (
        (positive, labels),
        (str(positive), names),
        (str(positive).lower(), lowered),
    ):
        if wanted in known:
            return list(known).index(wanted)
    raise unknown("positive label", str(positive), names)


@dataclass(frozen=True)
class OwnMetric:
    """Describes a user's metric. `make_metric` returns one, and it calls like its function."""

    function: Callable[..., object]
    name: str
    greater_is_better: bool
    bounds: Bounds
    probabilities: bool
    pos_label: object = None

    def __call__(self, *arguments: object, **keywords: object) -> object:
        return self.function(*arguments, **keywords)

    def code(self) -> list[str | bool]:
        """Identify the metric by values that change whenever its results may have."""
        name = plugins.register(self.function)  # holds the hash, if the function has no file
        plugins.require_unedited(name)
        file = "" if name in plugins.registered() else plugins.code_hash(self.function)
        about = "" if self.pos_label is None else f" about {self.pos_label}"
        return [name, file + about, self.probabilities]

    def metric(self, labels: Sequence[object] = (), positive: object = None) -> Metric:
        """Bind the metric to a task's labels, in class order, or else to class numbers.

        `positive` is the study's positive label. The metric's own `pos_label` comes before it.
        """
        if labels:
            self._positive_class(labels, positive)  # refuses before anything trains
        function = functools.partial(self._score, labels, positive)
        return Metric(
            self.name, self.name, function, self.greater_is_better, self.bounds, needs="classes"
        )

    def _positive_class(self, labels: Sequence[object], positive: object) -> int | None:
        """Return None unless the function must be told which of two classes it is about."""
        if len(labels) != 2 and self.pos_label is not None:
            raise InputError(
                f"pos_label is for two classes, and there are {len(labels)}. "
                f"Leave it out of the metric {self.name}."
            )
        if len(labels) != 2 or not (self.probabilities or self._takes_pos_label()):
            return None
        number = positive_class(labels, positive if self.pos_label is None else self.pos_label)
        if number is not None:
            return number
        inner, keywords = _unwrapped(self.function)
        if self._from_sklearn() and SYMMETRIC.fullmatch(inner.__name__) and not keywords:
            return 1
        raise InputError(
            f"The metric {self.name} is about one class, which could be {labels[0]!r} or "
            f"{labels[1]!r}. Name it with --positive LABEL, or with mce.make_metric(..., "
            "pos_label=LABEL)."
        )

    def _takes_pos_label(self) -> bool:
        """scikit-learn's scores of labels ignore it when they average over the classes."""
        averaged = _unwrapped(self.function)[1].get("average", "binary") != "binary"
        has_it = "pos_label" in inspect.signature(self.function).parameters
        return has_it and (self.probabilities or not averaged)

    def _from_sklearn(self) -> bool:
        return getattr(_unwrapped(self.function)[0], "__module__", "").startswith("sklearn.")

    def _score(self, labels: Sequence[object], positive: object, predictions: Predictions) -> float:
        labels = list(labels or range(predictions.high.shape[1]))
        classes, number = np.array(labels), self._positive_class(labels, positive)
        keywords = {}
        if number is not None and self._takes_pos_label():
            keywords["pos_label"] = labels[number]
        elif number is not None and self._from_sklearn():  # it takes the greater label as positive
            classes = (np.arange(2) == number).astype(int)
        if self.probabilities:
            columns = classes.argsort() if number is None else number
            predicted = predictions.probabilities().numpy()[:, columns]
        else:
            predicted = classes[predictions.high.argmax(1).numpy()]
        with plugins.users_code(f"The metric {self.name}"):
            value = self.function(classes[predictions.labels.numpy()], predicted, **keywords)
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
    pos_label: object = None,
) -> OwnMetric:
    """Describe a metric of your own, where scikit-learn's conventions would get it wrong.

    `function(y_true, y_pred)` gets two arrays of N labels, as the data has them, and returns a
    number. With `probabilities`, its second argument is N×C, in the sorted order of the labels.
    For two classes it is then the positive label's N probabilities.

    `pos_label` is the positive label, and is passed on to a function that has such a parameter. It
    defaults to the study's `positive`, and then to 1, true or yes. If none of these applies, a
    metric that depends on the choice is refused.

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
        known.pos_label if pos_label is None else pos_label,
    )


def _by_convention(function: Callable[..., object]) -> OwnMetric:
    inner, keywords = _unwrapped(function)
    name = getattr(inner, "__name__", type(inner).__name__)
    try:
        arguments = list(inspect.signature(function).bind("y_true", "y_pred").arguments)
    except (TypeError, ValueError) as error:
        raise InputError(
            f"The metric {name} must be a function that takes (y_true, y_pred): {error}."
        ) from None
    # Before version 1.9, scikit-learn's `log_loss` calls its probabilities y_pred.
    probabilities = "log_loss" in name or re.search("prob|score", arguments[-1]) is not None
    greater = LOSS.search(name) is None
    return OwnMetric(function, name, greater, UNBOUNDED, probabilities, keywords.get("pos_label"))


def _unwrapped(function: Callable[..., object]) -> tuple[Callable[..., object], dict[str, object]]:
    if isinstance(function, functools.partial):
        return function.func, function.keywords
    return function, {}
