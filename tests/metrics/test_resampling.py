"""The vectorised bootstrap against each metric's function, and groups too small to choose by."""

import numpy as np
import pytest
import torch

from mce.metrics.predictions import Predictions
from mce.metrics.resampled_metrics import resampled_metrics
from mce.metrics.resampling import Resamples
from mce.metrics.scoring import classification_metrics
from mce.metrics.standard import WORST_LARGE_GROUP, worst_group_accuracy
from mce.training.examples import rows_of


@pytest.mark.parametrize(("classes", "overlap"), [(2, False), (3, True)])
def test_each_resample_scores_as_its_rows_do(classes, overlap):
    torch.manual_seed(0)
    labels, groups = torch.randint(classes, (300,)), torch.randint(2, (300,))
    high, low = (torch.randn(2, 300, classes) + torch.eye(classes)[labels]).round().log_softmax(2)
    members = torch.rand(300, 2) < 0.5 if overlap else None
    found = Predictions(high, labels, low, groups=groups, agrees=groups > 0, members=members)
    resamples = Resamples(np.arange(300) // 3, np.random.RandomState(0))

    fast = resampled_metrics(found, resamples, {})
    slow = resamples.apply(lambda rows: classification_metrics(rows_of(found, rows)))
    assert slow.keys() - fast.keys() == {"nll", "dependence"}
    for name in slow.keys() & fast.keys():
        assert fast[name].values[0] == pytest.approx(slow[name].values[0])
        tolerance = 0.01 if name == "auroc" else 1e-9  # which is linearised
        assert fast[name].values == pytest.approx(slow[name].values, abs=tolerance), name
    assert (fast["accuracy"].examples, fast["accuracy"].subjects) == (300, 100)


def chosen_score(*groups):
    """Each group is its label, its size and how many of it are right."""
    labels = torch.tensor([label for label, size, _ in groups for _ in range(size)])
    numbers = torch.tensor([n for n, (_, size, _) in enumerate(groups) for _ in range(size)])
    right = torch.tensor([n < hits for _, size, hits in groups for n in range(size)])
    high = torch.eye(2)[labels.where(right, 1 - labels)].log_softmax(1)
    scores = classification_metrics(Predictions(high, labels, groups=numbers))
    assert scores["worst_group_accuracy"] == pytest.approx(min(h / n for _, n, h in groups))
    assert (WORST_LARGE_GROUP in scores) == any(size < 5 for _, size, _ in groups)
    return scores[worst_group_accuracy.chosen_by(scores)]


def test_a_group_of_two_does_not_decide_but_many_of_them_or_a_rare_class_count():
    assert chosen_score((0, 100, 90), (1, 100, 80)) == pytest.approx(0.8)
    assert chosen_score((0, 100, 90), (1, 100, 80), (1, 2, 0)) == pytest.approx(0.8)
    assert chosen_score((0, 100, 90), (1, 100, 80), *[(1, 2, 1)] * 4) == pytest.approx(0.5)
    assert chosen_score((0, 100, 100), (1, 3, 0)) == pytest.approx(0.5)
