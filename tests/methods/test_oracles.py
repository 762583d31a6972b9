"""Each rival's loss and gradient against other libraries, or against its authors' code."""

import numpy as np
import pytest
import torch
from scipy.optimize import approx_fprime, minimize
from scipy.special import expit, softmax
from sklearn.metrics import log_loss
from sklearn.utils.class_weight import compute_sample_weight

from mce.methods import get_method
from mce.methods.base import Outputs, Targets
from mce.training.config import TrainConfig
from mce.training.dataset import DatasetExamples
from mce.training.sampling import Sampling
from mce.training.user_data import UserData

CLASSES = [0, 1, 2]
LABELS = np.repeat(CLASSES, [12, 8, 4])
GROUPS = (np.arange(24) % 4 == 0).astype(int)
ALL = np.arange(24)


def build(name, labels=LABELS, **settings):
    cls = get_method(name)
    method = cls(cls.Config(**settings), torch.zeros(labels.max() + 1), 4)
    method.begin(torch.tensor(labels), seed=0)
    return method


def random_logits(seed, count=24):
    """Two models'."""
    return 2 * np.random.RandomState(seed).randn(2, count, 3)


def cross_entropies(logits, labels):
    return np.array([-np.log(softmax(row)[y]) for row, y in zip(logits, labels, strict=True)])


def assert_matches(method, logits, oracle, ids=ALL):
    """One step's loss, and its gradient by finite differences of `oracle(logits)`."""
    given = torch.tensor(logits, requires_grad=True)
    targets = Targets(*map(torch.tensor, (ids, LABELS[ids], np.ones(len(ids)), GROUPS[ids])))
    loss = method.loss(Outputs(*given), targets)
    loss.backward()
    gradient = approx_fprime(logits.ravel(), lambda flat: oracle(flat.reshape(logits.shape)))
    assert loss.item() == pytest.approx(oracle(logits), abs=1e-6)
    assert given.grad.numpy().ravel() == pytest.approx(gradient, abs=1e-6)


@pytest.mark.parametrize(
    ("name", "strata"), [("class-balanced", LABELS), ("group-balanced", 2 * LABELS + GROUPS)]
)
def test_balanced_batches_average_to_scikit_learns_balanced_loss(name, strata):
    logits, method = random_logits(0)[0], build(name)
    items = [(torch.zeros(1), y, {"group": g}) for y, g in zip(LABELS, GROUPS, strict=True)]
    examples = DatasetExamples(UserData(items), torch.stack, workers=0, labelled=True, soft=False)
    (plan,) = Sampling(examples, method, TrainConfig(batch_size=12), seed=0).stages
    losses = []
    for step in range(18):  # every stratum is then read a whole number of times
        ids = plan.batch(step)
        targets = Targets(*map(torch.tensor, (ids, LABELS[ids], plan.weights(ids))))
        losses.append(method.loss(Outputs(torch.tensor(logits[ids])), targets).item())
    balanced = compute_sample_weight("balanced", strata)
    expected = log_loss(LABELS, softmax(logits, 1), sample_weight=balanced)
    assert np.mean(losses) == pytest.approx(expected)


@pytest.mark.parametrize("name", ["group-dro", "xrm"])
def test_group_dro_is_exponentiated_gradient_ascent_on_the_groups(name):
    def by_group(logits):
        losses = cross_entropies(logits[0], LABELS)
        pairs = [(y, g) for y in CLASSES for g in (0, 1)]
        return np.array([losses[(y == LABELS) & (g == GROUPS)].mean() for y, g in pairs])

    method, q = build(name, group_lr=0.3), np.ones(6) / 6
    for step in range(3):
        logits = random_logits(step)
        q = q * np.exp(0.3 * by_group(logits))
        q = q / q.sum()
        assert_matches(method, logits, lambda logits, q=q: q @ by_group(logits))


def test_jtt_is_plain_training_with_the_errors_repeated():
    logits = random_logits(0)
    errors = ALL[logits[1].argmax(1) != LABELS]
    rows = np.concatenate([ALL, *[errors] * 5])
    assert 0 < len(errors) < 24

    def oracle(logits):
        return cross_entropies(logits[0][rows], LABELS[rows]).mean()

    assert_matches(build("jtt", upweight=6), logits, oracle)


def loss_and_slopes(method, logits, ids):
    """One step's loss, and its derivative along a fixed direction in each model's logits."""
    given = torch.tensor(logits, requires_grad=True)
    targets = Targets(*map(torch.tensor, (ids, LABELS[ids], np.ones(len(ids)))))
    loss = method.loss(Outputs(*given), targets)
    loss.backward()
    return [loss.item(), *(given.grad.numpy() * random_logits(99, len(ids))).sum((1, 2))]


def test_lff_gives_what_its_authors_code_does():
    """The numbers are from running train.py's step in github.com/alinlab/LfF at e66796e."""
    method = build("lff")
    theirs = [
        [1.033965, 0.08376, -0.069567],
        [0.687062, 0.028299, 0.019161],
        [1.312425, 0.207466, 0.160308],
        [1.100277, -0.139291, 0.191473],
    ]
    for step, expected in enumerate(theirs):
        ids, logits = np.random.RandomState(step).permutation(24)[:14], random_logits(step, 14)
        assert loss_and_slopes(method, logits, ids) == pytest.approx(expected, abs=2e-6)


def test_the_twins_give_what_their_authors_code_does_on_the_flipped_labels():
    """The numbers are from running XRM.update in github.com/facebookresearch/XRM at 5e90815."""
    method = build("twins")
    assert method.of_first.sum() == 12
    method.of_first = torch.arange(24) % 3 == 0
    theirs = [[6.622218, 0.150906, 2.0976], [7.792748, -0.528405, 0.165773]]
    for step, expected in enumerate(theirs):
        method.memory["labels"] = torch.tensor(np.roll(LABELS, 5 * step))
        found = loss_and_slopes(method, random_logits(step), ALL)
        assert found == pytest.approx(expected, abs=2e-6)


def test_a_label_flips_to_the_other_twins_choice_as_often_as_the_paper_says():
    labels = np.arange(9000) % 3
    method, ids = build("twins", labels), torch.arange(9000)
    first, second = torch.tensor([[0.1, 0.8, 0.1], [0.25, 0.25, 0.5]]).log()[:, None]
    outputs = Outputs(first.expand(9000, 3), second.expand(9000, 3))
    method.loss(outputs, Targets(ids, torch.tensor(labels), torch.ones(9000)))
    flipped, of_first = method.memory["labels"].numpy(), method.of_first.numpy()
    shares = [
        np.bincount(flipped[half & (labels == 0)], minlength=3) / (half & (labels == 0)).sum()
        for half in (of_first, ~of_first)
    ]
    # (0.5 − 1/3)·3/2 and (0.8 − 1/3)·3/2
    assert np.array(shares) == pytest.approx(np.array([[0.75, 0, 0.25], [0.3, 0.7, 0]]), abs=0.03)


def test_dfr_minimises_the_group_balanced_l1_logistic_loss():
    """Each weight is written as the difference of two that are not negative, which is smooth."""
    rng, cells = np.random.RandomState(0), np.repeat([0, 1, 2, 3], [20, 6, 9, 18])
    labels, groups = cells // 2, cells % 2
    features = rng.randn(53, 4) * [1, 5, 0.2, 1] + np.outer(labels, [2, 3, 0, 0]) + 7
    standard = np.c_[(features - features.mean(0)) / features.std(0), np.ones(53)]
    balanced = compute_sample_weight("balanced", cells)

    def objective(parts):
        right = expit((2 * labels - 1) * (standard @ (parts[:5] - parts[5:])))
        return np.average(-np.log(right), weights=balanced) + 0.08 * parts.sum()

    parts = minimize(objective, np.zeros(10), bounds=[(0, None)] * 10, tol=1e-12).x
    method, outputs = (
        build("dfr", labels, l1=0.08),
        Outputs(torch.zeros(53, 2), None, torch.tensor(features)),
    )
    method.refit(outputs, Targets(*map(torch.tensor, (np.arange(53), labels, np.ones(53), groups))))
    found = method.scores(outputs, None).high.softmax(1)[:, 1].numpy()
    assert found == pytest.approx(expit(standard @ (parts[:5] - parts[5:])), abs=2e-3)
    assert (method.layer[:-1, 1] != 0).tolist() == [True, True, False, False]
