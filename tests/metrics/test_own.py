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
    assert metric.signed(value) == pytest.approx(metrics.get_scorer(scorer)(model, inputs, names))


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


def value(function, labels, positive=None, **options):
    """Six examples, of which the first three have the first label and the first four get it."""
    first = torch.tensor([0.9, 0.8, 0.6, 0.7, 0.2, 0.1], dtype=torch.float64)
    found = Predictions(torch.stack([first, 1 - first], 1).log(), torch.arange(6) // 3)
    return make_metric(function, "mine", **options).metric(labels, positive).function(found)


def first_probability(y_true, y_prob):
    return y_prob[0]


@pytest.mark.parametrize(
    ("function", "of_first", "of_second"),
    [
        (metrics.recall_score, 1, 2 / 3),
        (metrics.precision_score, 3 / 4, 1),
        (first_probability, 0.9, 0.1),
    ],
)
def test_a_binary_metric_is_about_the_class_that_is_meant(function, of_first, of_second):
    for labels in ["fraud", "ok"], ["ok", "fraud"], [1, 2]:
        assert value(function, labels, str(labels[0])) == pytest.approx(of_first)
        assert value(function, labels, labels[0], pos_label=labels[1]) == pytest.approx(of_second)
        with pytest.raises(InputError, match=r"--positive LABEL.*pos_label"):
            make_metric(function).metric(labels)
    for labels in ["Yes", "no"], [True, False], [1, 0]:
        assert value(function, labels) == pytest.approx(of_first)


@pytest.mark.parametrize("positive", [None, "fraud", "ok"])
def test_a_symmetric_metric_needs_no_positive_class(positive):
    for function, expected in [
        (metrics.roc_auc_score, 8 / 9),
        (metrics.brier_score_loss, 0.75 / 6),
        (metrics.log_loss, -np.log([0.9, 0.8, 0.6, 0.3, 0.8, 0.9]).mean()),
        (functools.partial(metrics.recall_score, average="macro"), 5 / 6),
    ]:
        assert value(function, ["fraud", "ok"], positive) == pytest.approx(expected)


def test_a_positive_label_is_checked_and_is_part_of_the_code():
    with pytest.raises(InputError, match="Did you mean 'fraud'"):
        value(metrics.f1_score, ["fraud", "ok"], "frauds")
    with pytest.raises(InputError, match="two classes, and there are 3"):
        make_metric(metrics.f1_score, pos_label=1).metric([0, 1, 2])
    assert value(functools.partial(metrics.recall_score, pos_label="b"), ["b", "a"], "a") == 1
    codes = {str(make_metric(metrics.f1_score, pos_label=label).code()) for label in (None, 0, 1)}
    assert len(codes) == 3
