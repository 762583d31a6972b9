"""A model that is left with next to nothing is warned of, and a sound one is not."""

import warnings

import pytest
import torch
from torch import nn

from mce import Trainer
from tests.toy import ToyData, high_model

QUICK = ("--task", "tests.toy:Toy", "--preset", "quick")
pytestmark = pytest.mark.usefixtures("no_figures")


class Blind(nn.Linear):
    def forward(self, inputs):
        return super().forward(0 * inputs)


@pytest.mark.parametrize(
    ("method", "warning"), [("none", "near chance"), ("no-ci", "less accurate than the weak model")]
)
def test_the_trainer_warns(method, warning):
    torch.manual_seed(0)
    settings = {"method": method, "max_steps": 60, "lr": 0.3}
    with pytest.warns(RuntimeWarning, match=warning):
        Trainer(Blind(3, 2), nn.Linear(3, 2), **settings).fit(ToyData())
    with warnings.catch_warnings(action="error"):
        Trainer(high_model(), nn.Linear(3, 2), **settings).fit(ToyData())


def test_a_study_names_the_setting_and_its_seeds(cli, tmp_path):
    command = ("ablate", *QUICK, "--method", "no-ci", "--seeds", 2, "--out", tmp_path)
    assert cli(*command, "--set", "max_steps=20", "no-ci.lr=1e-9", "low_lr=0.3") == 0
    said = " ".join(cli.out.split())
    assert "no-ci w=0.2 (seeds 0, 1) is over 15 points less accurate than the weak model" in said
    assert "none (seed" not in said
