"""A user's function gets what scikit-learn would give it."""

import functools

import numpy as np
import pytest
import torch
from sklearn import metrics
from sklearn.linear_model import LogisticRegression

from mce import InputError
from mce.metrics.own import make_metric
from mce.metrics.predictions import Predictions


@pytest.mark.parametrize(
    ("function", "scorer", "labels"),
    [
        ("sklearn.metrics:matthews_corrcoef", "matthews_corrcoef", ["a", "B", "c"]),
        ("sklearn.metrics:mean_absolute_error", "neg_mean_absolute_error", [1, 2, 10]),
        (metrics.log_loss, "neg_log_loss", ["a", "B", "c"]),
        (metrics.roc_auc_score, "roc_auc", ["no", "Yes"]),
        (metrics.brier_score_loss, "neg_brier_score", [False, True]),
        (functools.partial(metrics.f1_score, average="weighted"), "f1_weighted", [0, 1, 2]),
    ],
)
def test_a_function_gives_what_its_scorer_does(function, scorer, labels):
    rng = np.random.default_rng(0)
    numbers = rng.integers(len(labels), size=50)
    inputs, names = rng.normal(size=(50, 2)) + numbers[:, None], np.array(labels)[numbers]
    model = LogisticRegression().fit(inputs, names)
    ours = [list(model.classes_).index(label) for label in labels]
    outputs = torch.tensor(model.predict_log_proba(inputs)[:, ours])
    metric = make_metric(function).metric(labels)
    value = metric.function(Predictions(outputs, torch.tensor(numbers)))
    assert metric.merit(value) == pytest.approx(metrics.get_scorer(scorer)(model, inputs, names))


def test_a_changed_function_has_another_code():
    def cost(weight):
        return lambda y_true, y_pred: weight * (y_true != y_pred).mean()

    functions = [cost(1), cost(2), metrics.recall_score, metrics.precision_score]
    functions += [functools.partial(metrics.fbeta_score, beta=beta) for beta in (1, 2)]
    codes = [str(make_metric(function, "mine").code()) for function in functions]
    assert len(set(codes)) == len(codes)
    assert str(make_metric(cost(1), "mine").code()) == codes[0]


@pytest.mark.parametrize(
    ("function", "options", "message"),
    [
        ("f1_score", {}, "package.module:function"),
        (lambda y_true, y_pred: 0, {}, "Give it one"),
        (lambda y: 0, {"name": "mine"}, r"takes \(y_true, y_pred\)"),
        (metrics.get_scorer("f1"), {"name": "mine"}, r"takes \(y_true, y_pred\)"),
        (3, {}, "must be a function"),
        (metrics.confusion_matrix, {}, "one number, not a ndarray"),
        (metrics.accuracy_score, {"bounds": (1, 0)}, r"\(low, high\)"),
        (metrics.accuracy_score, {"bounds": (0, 0.5)}, "Widen"),
    ],
)
def test_a_bad_metric_is_refused(function, options, message):
    found = Predictions(torch.eye(2).log_softmax(1), torch.arange(2))
    with pytest.raises(InputError, match=message):
        make_metric(function, **options).metric().function(found)
