import doctest

import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from scipy import optimize, special

from mce import InputError, MCELoss
from mce.core import pruning
from mce.core.pruning import kept_answers, rule_threshold, wrongly_pruned
from mce.metrics.evaluation import Evaluation
from mce.metrics.predictions import Predictions
from mce.metrics.scoring import classification_metrics, score
from mce.training.shortlist import join, shortlist

ANSWERS = 14
# Answer a is the a-th rarest, so the first four share a cluster.
PRIOR = torch.linspace(-3, -1, ANSWERS, dtype=torch.float64)
CLUSTERS = np.array([10] * 4 + list(range(9, -1, -1)))


def batch(seed, count=40, answers=ANSWERS, rate=0.3):
    rng = torch.Generator().manual_seed(seed)
    draws = torch.rand(2, count, answers, generator=rng, dtype=torch.float64)
    targets = (draws[0] < rate) * (draws[1] * 3).ceil() / 3
    high, low = torch.randn(2, count, answers, generator=rng, dtype=torch.float64) + targets
    return high, low, targets, 0.5 + torch.rand(count, generator=rng, dtype=torch.float64)


def sigmoid_loss(alpha=0.01, prior=PRIOR):
    return MCELoss(len(prior), 0.3, alpha, prior, likelihood="sigmoid")


def test_matches_a_scipy_solve():
    high, low, targets, weights = (part.numpy() for part in batch(0))

    def bce(f):
        z = f + PRIOR.numpy()
        losses = -targets * special.log_expit(z) - (1 - targets) * special.log_expit(-z)
        return np.average(losses.sum(1), weights=weights)

    def classified(x):
        def f(theta):
            return x + theta[CLUSTERS] * x + theta[11 + CLUSTERS]

        def objective(theta):
            return bce(f(theta)) + 0.01 * np.linalg.norm(theta[:11])

        return f(optimize.minimize(objective, np.full(22, 0.1), jac="3-point", tol=1e-10).x)

    expected = bce(classified(high) + classified(low)) + 0.3 * bce(classified(low))
    assert sigmoid_loss()(*batch(0)).item() == pytest.approx(expected, abs=1e-6)


@pytest.mark.parametrize("case", ["smooth", "kink", "absent", "always right", "nothing scores"])
def test_the_gradient_matches_finite_differences(case):
    high, low, targets, weights = batch(1)
    if case != "smooth":
        targets[:, -1] = float(case == "always right")
    targets *= case != "nothing scores"
    loss = sigmoid_loss(alpha=5.0 if case == "kink" else 0.01)
    inputs = (high.requires_grad_(), low.requires_grad_())
    assert torch.autograd.gradcheck(
        lambda *logits: loss(*logits, targets, weights), inputs, atol=1e-7, fast_mode=True
    )
    assert loss.failures == 0 and loss.status[0].at_kink == (case in ("kink", "nothing scores"))


def test_huge_half_precision_logits_give_a_finite_loss():
    high, low, targets, _ = batch(2)
    high, loss = (high * 5e3).half().requires_grad_(), sigmoid_loss()
    loss(high, low.half(), targets).backward()
    assert high.grad.isfinite().all() and loss.failures == 0


def test_labels_must_be_scores():
    high, low, targets, _ = batch(0)
    for labels, message in ((targets.argmax(1), "N×14 scores"), (2 * targets, "from 0 to 1")):
        with pytest.raises(InputError, match=message):
            sigmoid_loss()(high, low, labels)


def test_the_rule_takes_the_largest_threshold_under_a_thousandth():
    given = torch.linspace(0.0001, 0.3, 3000, dtype=torch.float64)
    low, labels = torch.stack([given, 1 - given], 1).log(), torch.zeros(3000, dtype=torch.long)
    threshold = rule_threshold(low, labels)
    assert wrongly_pruned(low, labels, threshold) == 2 / 3000
    assert wrongly_pruned(low, labels, threshold * 1.0001) == 0.001
    assert kept_answers(low, 1.0).all() and wrongly_pruned(low, labels, 1.0) == 0
    assert doctest.testmod(pruning) == (0, 1)


@given(st.integers(0, 10_000), st.floats(0, 1), st.sampled_from([0.0, 0.02, 0.9]))
def test_a_shortlist_scores_as_all_answers_do_at_any_threshold(seed, threshold, rate):
    high, low, targets, _ = batch(seed, answers=200, rate=rate)
    high, low = high.sigmoid().log(), (low - high).sigmoid().log()
    whole = Predictions(high, targets, low, high + low, losses=torch.ones(40, 2))
    parts = [
        Predictions(*(p if p is None else p[i : i + 10] for p in whole)) for i in (0, 10, 20, 30)
    ]
    short = join([shortlist(part, -torch.arange(200.0)) for part in parts])
    found = score(classification_metrics, short, Evaluation.of({"prune": threshold}))
    assert found == score(classification_metrics, whole, Evaluation.of({"prune": threshold}))
    assert short.high.shape[1] < 50 or rate == 0.9

    earned = []
    for ours, theirs, scores in zip(high.tolist(), low.exp().tolist(), targets, strict=True):
        left = [a for a in range(200) if theirs[a] >= threshold] or range(200)
        earned.append(scores[max(left, key=ours.__getitem__)])
    assert found["accuracy"] == pytest.approx(np.mean(earned))
