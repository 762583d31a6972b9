"""The settings that take the method or the data apart, and those that have no effect."""

import itertools

import numpy as np
import pytest
import torch

from mce import Trainer
from mce.methods import method_names
from mce.spec import resolve_settings
from mce.tasks import OWN_DATA_TASKS, built_in_tasks
from mce.training.subset import fraction_rows
from mce.training.unused import unused_settings
from tests.toy import ToyData, models

DATA = ToyData(100, shares=(0.8, 0.2))
pytestmark = pytest.mark.filterwarnings("ignore::RuntimeWarning")


def predictions(method="mce", data=DATA, **settings):
    common = {"max_steps": 4, "batch_size": 25, "check_every": 2, "progress": False}
    return Trainer(*models(), method=method, **common | settings).fit(data).predict(DATA)


@pytest.mark.parametrize(
    ("switch", "method"), [("inner_classifier", "no-ci"), ("inner_gradient", "no-bp")]
)
def test_a_part_that_is_switched_off_gives_the_papers_ablation(switch, method):
    assert torch.equal(predictions(**{switch: False}), predictions(method))
    assert not torch.equal(predictions(), predictions(method))


@pytest.mark.parametrize("stratify", [True, False])
def test_batches_without_stratification_are_plain_shuffles(stratify):
    high, low = models()
    batches = []
    high.register_forward_pre_hook(
        lambda _, inputs: batches.append(inputs[0]) if torch.is_grad_enabled() else None
    )
    Trainer(high, low, max_steps=4, batch_size=25, stratify=stratify).fit(DATA)
    ids = torch.cdist(torch.cat(batches), DATA.inputs).argmin(1)
    assert sorted(ids.tolist()) == list(range(100))
    assert (DATA.labels[ids].view(4, 25).sum(1).tolist() == [5] * 4) == stratify


def test_fractions_are_stratified_and_nested():
    labels = np.repeat([0, 1, 2], [60, 30, 2])
    small, large = fraction_rows(labels, 0.1), fraction_rows(labels, 0.5)
    assert np.bincount(labels[small]).tolist() == [6, 3, 1]
    assert np.bincount(labels[large]).tolist() == [30, 15, 1]
    assert set(small) < set(large)


@pytest.mark.parametrize("method", ["mce", "lff", "group-dro", "xrm"])
def test_a_fraction_trains_as_that_subset_alone_would(method):
    subset = [DATA[row] for row in fraction_rows(DATA.labels.numpy(), 0.5)]
    found = predictions(method, train_fraction=0.5, epochs=1)
    assert torch.equal(found, predictions(method, subset, epochs=1))


@pytest.mark.parametrize(
    ("method", "settings", "idle"),
    [
        ("none", {"optimizer": "adam"}, {"momentum": 0.1, "decay_biases": False}),
        ("none", {"patience": None}, {"adam_epsilon": 0.1, "min_gain": 9.0, "drop_at": 0.1}),
        ("mce", {"inner_classifier": False}, {"alpha": 0.3, "inner_gradient": False}),
        ("group-dro", {"infer_groups": False}, {"twin_lr": 0.3}),
        ("pretrained-bias", {"combine": "product"}, {"entropy_weight": 3.0}),
    ],
)
def test_a_setting_is_reset_only_if_it_has_no_effect(method, settings, idle):
    assert unused_settings(method, settings | idle).keys() >= idle.keys()
    reset = settings | idle | unused_settings(method, settings | idle)
    assert all(reset[name] != value for name, value in idle.items())
    assert torch.equal(predictions(method, **reset), predictions(method, **settings | idle))


def test_settings_that_are_in_use_are_kept():
    used = {"momentum": 0.5, "schedule": "drop", "drop_at": 0.5, "alpha": 0.1, "min_gain": 0.1}
    used |= {"weight_decay": 0.1, "decay_biases": False}
    assert not unused_settings("mce", used)


def test_no_default_of_a_built_in_task_is_reset():
    tasks = built_in_tasks().keys() - set(OWN_DATA_TASKS)
    for task, method, preset in itertools.product(
        tasks, method_names(), ("smoke", "quick", "paper")
    ):
        given = {"adversary_weight": 0.1}
        settings = resolve_settings(task, method, preset, given)
        assert unused_settings(method, settings).items() <= settings.items(), (task, method, preset)
