"""The property that defines each remedy from outside the paper."""

import numpy as np
import pytest
import torch
import torch.nn.functional as F

from mce import InputError, Trainer
from mce.methods import get_method
from mce.methods.base import Outputs, Targets
from mce.methods.dfr import DFR, DFRConfig
from mce.training.config import TrainConfig
from mce.training.dataset import DatasetExamples
from mce.training.sampling import Sampling
from mce.training.user_data import UserData
from tests.toy import ToyData, models

DATA = ToyData(400, shares=(0.8, 0.2))
CELLS = (2 * DATA.labels + DATA.marks).numpy()
LOGITS = torch.randn(2, 8, 2, generator=torch.Generator().manual_seed(0), dtype=torch.float64)
LABELS = torch.arange(8) % 2
TARGETS = Targets(torch.arange(8), LABELS, torch.ones(8), groups=torch.arange(8) // 4)
CE = [F.cross_entropy(logits, LABELS, reduction="none") for logits in LOGITS]


def build(name, **settings):
    cls = get_method(name)
    return cls(cls.Config(**settings), torch.zeros(2), 3)


def sampling(name):
    examples = DatasetExamples(UserData(DATA), torch.stack, workers=0, labelled=True, soft=False)
    return Sampling(examples, build(name), TrainConfig(batch_size=40), seed=0)


@pytest.mark.parametrize(
    ("name", "strata"), [("class-balanced", CELLS // 2), ("group-balanced", CELLS)]
)
def test_balanced_batches_hold_each_equally(name, strata):
    (plan,) = sampling(name).stages
    assert len(set(np.bincount(strata[plan.batch(3)]))) == 1
    assert (plan.weights(plan.batch(3)) == 1).all()


def test_group_dro_moves_its_weight_to_the_worst_group():
    method = build("group-dro", group_lr=0.5)
    means = torch.stack([CE[0][list(rows)].mean() for rows in ((0, 2), (1, 3), (4, 6), (5, 7))])
    losses = [method.loss(Outputs(LOGITS[0]), TARGETS) for _ in range(300)]
    assert losses[1] == pytest.approx(means.softmax(0) @ means)
    assert losses[-1] == pytest.approx(means.max().item(), abs=1e-3)


def test_jtt_upweights_the_errors_of_a_short_first_run():
    weights = 1 + 4 * (LOGITS[1].argmax(1) != LABELS).double()
    loss = build("jtt", upweight=5).loss(Outputs(*LOGITS), TARGETS)
    assert loss == pytest.approx(weights @ CE[0] / weights.sum()) and len(weights.unique()) == 2
    trainer = Trainer(*models(), method="jtt", max_steps=10, first_share=0.3, progress=False)
    assert trainer.fit(DATA).summary["steps"] == 13


def test_lff_scales_each_models_gradient():
    logits = LOGITS.clone().requires_grad_()
    build("lff").loss(Outputs(*logits), TARGETS).backward()
    plain = (LOGITS.softmax(2) - F.one_hot(LABELS)) / 8
    scales = torch.stack([CE[1] / (CE[0] + CE[1]), (-CE[1]).exp() ** 0.7])
    torch.testing.assert_close(logits.grad, scales[..., None] * plain)


def test_dfr_refits_the_last_layer_on_unseen_groups_of_equal_weight():
    plans = sampling("dfr")
    ids, weights = plans.held_out
    assert np.bincount(CELLS[ids], weights) == pytest.approx([1] * 4)
    trained = np.concatenate([plans.natural.batch(step) for step in range(20)])
    assert sorted([*set(trained), *ids]) == list(range(400))

    def worst(method):
        fitted = Trainer(*models(), method=method, max_steps=40, lr=0.05, progress=False)
        found = fitted.fit(ToyData(1000, 0.95)).evaluate(ToyData(1000, 0.5, seed=1))
        return found["worst_group_accuracy"]

    assert worst("dfr") > worst("none") + 0.2


def test_dfrs_penalty_is_l1():
    """Under the ℓ2 that scikit-learn before 1.8 would use, no weight is exactly 0."""
    labels = torch.arange(200) % 2
    features = torch.randn(200, 6, generator=torch.Generator().manual_seed(0))
    features[:, 0] += 2 * labels
    method = DFR(DFRConfig(l1=0.1), torch.zeros(2), 6)
    method.calibrate(Outputs(None, None, features), Targets(labels, labels, torch.ones(200)))
    assert (method.layer[:-1, 1] != 0).tolist() == [True] + [False] * 5


def test_a_method_that_needs_groups_says_so():
    with pytest.raises(InputError, match="needs each training example's group"):
        Trainer(*models(), method="group-dro").fit([item[:2] for item in DATA])
