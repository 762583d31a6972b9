"""The standard metrics, against scikit-learn and pandas."""

import numpy as np
import pandas as pd
import pytest
import torch
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy.special import softmax
from sklearn import metrics
from sklearn.calibration import calibration_curve

from mce.metrics.evaluation import Evaluation
from mce.metrics.predictions import Predictions
from mce.metrics.scoring import classification_metrics, score

pytestmark = pytest.mark.filterwarnings("ignore:::sklearn")


@st.composite
def outputs(draw):
    """Few examples leave classes absent, and rows drawn from a small pool make ties."""
    rng = np.random.default_rng(draw(st.integers(0, 2**32)))
    count, classes = draw(st.sampled_from([1, 3, 8, 60])), draw(st.sampled_from([2, 3, 7]))
    pool = rng.normal(size=(draw(st.sampled_from([1, 4, 200])), classes)) * 2
    high, low = pool[rng.integers(len(pool), size=count)], rng.normal(size=(count, classes))
    return Predictions(
        high=torch.tensor(high).float().log_softmax(1),
        labels=torch.tensor(rng.integers(classes, size=count)),
        low=torch.tensor(low).float().log_softmax(1),
        groups=torch.tensor(rng.integers(2, size=count)),
    )


def auroc(labels, probabilities):
    present = np.unique(labels)
    if probabilities.shape[1] == 2:
        return metrics.roc_auc_score(labels, probabilities[:, 1])
    if len(present) == probabilities.shape[1]:
        return metrics.roc_auc_score(labels, probabilities, multi_class="ovr")
    return np.mean([metrics.roc_auc_score(labels == c, probabilities[:, c]) for c in present])


def calibration_error(right, confidence):
    accuracies, confidences = calibration_curve(right, confidence, n_bins=15, pos_label=True)
    sizes = np.bincount(np.digitize(confidence, np.linspace(0, 1, 16)[1:-1], right=True))
    return np.average(abs(accuracies - confidences), weights=sizes[sizes > 0])


@settings(max_examples=80)
@given(outputs(), st.sampled_from([None, 0.3, 0.45]))
def test_each_metric_is_scikit_learns(found, threshold):
    labels, scores = found.labels.numpy(), found.high.double().numpy()
    dropped = found.low.double().exp().numpy() < (threshold or 0)
    dropped[dropped.all(1)] = False
    probabilities = torch.tensor(np.where(dropped, -np.inf, scores)).log_softmax(1).softmax(1)
    probabilities = probabilities.numpy()
    chosen = probabilities.argmax(1)
    right = pd.Series(chosen == labels)
    expected = {
        "accuracy": metrics.accuracy_score(labels, chosen),
        "balanced_accuracy": metrics.balanced_accuracy_score(labels, chosen),
        "f1": metrics.f1_score(labels, chosen, average="macro"),
        "nll": metrics.log_loss(labels, softmax(scores, 1), labels=range(scores.shape[1])),
        "calibration_error": calibration_error(right, probabilities.max(1)),
        "worst_group_accuracy": right.groupby([labels, found.groups.numpy()]).mean().min(),
    }
    if len(set(labels)) > 1:
        expected["auroc"] = auroc(labels, probabilities)
    ours = score(classification_metrics, found, Evaluation.of({"prune": threshold}))
    assert ("auroc" in ours) == ("auroc" in expected)
    assert {name: ours[name] for name in expected} == pytest.approx(expected, abs=1e-5)


def test_many_answers_have_only_the_metrics_that_need_no_single_label():
    scores = torch.tensor([[1.0, 0.3], [0.0, 0.6], [0.3, 1.0]])
    found = Predictions(
        torch.tensor([[0.9, 0.1]] * 3).log(),
        labels=scores,
        groups=torch.tensor([0, 1, 1]),
        losses=torch.ones(3, 2),
    )
    expected = {"accuracy": 1.3 / 3, "worst_group_accuracy": 0.15, "nll": 1}
    expected["worst_large_group_accuracy"] = expected["accuracy"]
    assert classification_metrics(found) == pytest.approx(expected)


def test_pruning_changes_a_tasks_own_metric_whatever_its_name_but_not_the_dependence():
    torch.manual_seed(0)
    high, low = torch.randn(2, 40, 2).log_softmax(2)
    found = Predictions(high, torch.arange(40) % 2, low)

    def metrics(predictions):
        return classification_metrics(predictions) | {"second": predictions.high[:, 1].exp().mean()}

    plain, pruned = (score(metrics, found, Evaluation.of({"prune": t})) for t in (None, 0.5))
    assert pruned["second"] == pytest.approx(float(low.argmax(1).float().mean()))
    assert pruned["second"] != pytest.approx(plain["second"])
    assert pruned["dependence"] == plain["dependence"]
