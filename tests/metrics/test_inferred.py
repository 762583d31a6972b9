"""The inferred objective, against its definition and against a simulated shift."""

import numpy as np
import pytest
import torch
from sklearn.metrics import accuracy_score

from mce.metrics.inferred import estimates
from mce.metrics.predictions import Predictions


def draw(count, classes, agreement, leaning, seed=0, skill=2.0):
    """A model that sees the label through noise and leans on a cue, and the cue's reader."""
    rng = torch.Generator().manual_seed(seed)
    labels = (classes * torch.rand(count, generator=rng) ** 1.5).long()
    others = (labels + torch.randint(1, classes, (count,), generator=rng)) % classes
    cues = labels.where(torch.rand(count, generator=rng) < agreement, others)
    of_cue = 3 * torch.eye(classes)[cues] + 0.3 * torch.randn(count, classes, generator=rng)
    high = skill * torch.eye(classes)[labels] + torch.randn(count, classes, generator=rng)
    return Predictions((high + leaning * of_cue).log_softmax(1), labels), of_cue.log_softmax(1)


@pytest.mark.parametrize("classes", [2, 5])
def test_it_is_the_accuracy_with_the_conflicts_reweighted(classes):
    found, reference = draw(600, classes, 0.9, leaning=0.5)
    labels, chosen = found.labels.numpy(), found.high.argmax(1).numpy()
    agrees = reference.argmax(1).numpy() == labels

    def reweighted(rows):
        share = agrees[rows].mean()
        weights = np.where(agrees[rows], 1 / share, (classes - 1) / (1 - share))
        return accuracy_score(labels[rows], chosen[rows], sample_weight=weights)

    scores = estimates(found, reference.argmax(1))
    assert scores["accuracy"] == pytest.approx(reweighted(labels >= 0))
    by_class = [reweighted(labels == label) for label in range(classes)]
    assert scores["balanced_accuracy"] == pytest.approx(np.mean(by_class))
    assert scores["conflict_accuracy"] == pytest.approx((labels == chosen)[~agrees].mean())


@pytest.mark.parametrize("leaning", [0, 0.4, 1])
def test_in_domain_examples_foretell_the_accuracy_without_the_cue(leaning):
    shifted, _ = draw(20_000, 2, 0.5, leaning, seed=1)
    found, reference = draw(20_000, 2, 0.9, leaning)
    estimated = estimates(found, reference.argmax(1))["accuracy"]
    assert estimated == pytest.approx(float(shifted.credit().mean()), abs=0.02)


def test_neither_a_constant_model_nor_the_reference_beats_chance():
    found, reference = draw(4000, 4, 0.9, 0)
    for high in (reference, torch.eye(4)[0].expand(4000, 4)):
        scores = estimates(found._replace(high=high), reference.argmax(1))
        assert scores["balanced_accuracy"] == pytest.approx(0.25)


def test_without_conflicts_or_with_pruned_answers_it_is_still_a_number():
    found, reference = draw(50, 3, 1.0, 0)
    pruned = found._replace(high=found.high.where(found.high > -2, -torch.inf))
    scores = estimates(pruned, reference.argmax(1))
    assert scores["accuracy"] == pytest.approx(float(found.credit().mean()))
