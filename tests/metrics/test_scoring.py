import numpy as np
import pytest
import torch

from mce.metrics.predictions import Predictions
from mce.metrics.scoring import classification_metrics, dependence


def test_dependence_is_zero_when_only_the_label_is_shared():
    torch.manual_seed(0)
    labels = torch.arange(60) % 3
    signal = 5 * torch.eye(3)[labels]
    found = [dependence(*(signal + torch.randn(2, 60, 3)), labels) for _ in range(200)]
    assert abs(np.mean(found)) < 0.01


def test_dependence_matches_the_textbook_estimator():
    torch.manual_seed(0)
    x = torch.randn(30, 4).double()
    y = x + torch.randn(30, 4)

    def hsic(a, b):
        a, b = (z - z.mean(1, keepdim=True) for z in (a, b))
        k, m, n = (a @ a.T).fill_diagonal_(0), (b @ b.T).fill_diagonal_(0), 30
        return (k * m).sum() + k.sum() * m.sum() / (n - 1) / (n - 2) - 2 * (k @ m).sum() / (n - 2)

    labels = torch.zeros(30).long()
    torch.testing.assert_close(
        dependence(x, y, labels), hsic(x, y) / (hsic(x, x) * hsic(y, y)).sqrt()
    )
    assert dependence(x, 3 * x + 1, labels) == pytest.approx(1)


def test_accuracy_is_split_by_agreement_with_the_bias():
    guesses = torch.eye(2)[[0, 0, 1, 1]].log_softmax(1)
    agrees = torch.tensor([True, False, False, False])
    found = classification_metrics(Predictions(guesses, torch.tensor([0, 1, 1, 0]), agrees=agrees))
    assert (found["accuracy"], found["agree_accuracy"]) == (0.5, 1)
    assert found["conflict_accuracy"] == pytest.approx(1 / 3)
