"""Above 20 classes `mce` has other defaults, and what was trained without them still opens."""

import warnings

import pytest
import torch
from torch import nn
from torch.utils.data import TensorDataset

from mce import Trainer
from mce.designs.train import SingleRun

PAPERS = {"alpha": 0.002, "diagonal": False}
pytestmark = pytest.mark.filterwarnings("ignore::RuntimeWarning")


def data(classes=30):
    torch.manual_seed(0)
    return TensorDataset(torch.randn(90, 2), torch.arange(90) % classes)


def trainer(classes=30, max_steps=2, **settings):
    torch.manual_seed(0)
    return Trainer(nn.Linear(2, classes), nn.Linear(2, classes), max_steps=max_steps, **settings)


@pytest.mark.parametrize(
    ("classes", "given", "meant"),
    [
        (20, {}, PAPERS),
        (21, {}, {"alpha": 0.5, "diagonal": True}),
        (21, {"alpha": 0.2}, {"alpha": 0.2, "diagonal": True}),
        (21, PAPERS, PAPERS),
    ],
)
def test_a_trainer_and_a_study_fill_in_the_same(classes, given, meant):
    config = trainer(classes, **given).fit(data(classes)).model.method.config
    assert config.model_dump(include=set(meant)) == meant
    declared = {"tasks": ["tests.toy:Miscounted"], "data": str(classes), "settings": given}
    for preset, expected in ("quick", meant), ("paper", PAPERS | given):
        (candidate,) = SingleRun(preset=preset, **declared).plan().state.candidates
        assert candidate.settings.items() >= expected.items()


def test_only_a_small_alpha_is_warned_of():
    with pytest.warns(RuntimeWarning, match="30 classes and alpha=0.002"):
        trainer(alpha=0.002).fit(data())
    with warnings.catch_warnings():
        warnings.filterwarnings("error", message=".*30 classes")
        trainer().fit(data())


@pytest.mark.parametrize("began", [PAPERS, {}], ids=["the paper's", "suited"])
def test_a_saved_model_and_a_checkpoint_go_on_as_they_began(tmp_path, began):
    fitted = trainer(checkpoint_dir=tmp_path, **began).fit(data())
    fitted.save(tmp_path / "model")
    assert torch.equal(trainer().load(tmp_path / "model").predict(data()), fitted.predict(data()))

    resumed = trainer(max_steps=4, checkpoint_dir=tmp_path).fit(data())
    unbroken = trainer(max_steps=4, **began).fit(data())
    torch.testing.assert_close(resumed.predict(data()), unbroken.predict(data()))
