"""Each example adds few lines to ordinary training, and does as well as `mce.Trainer`."""

import os
import re
import subprocess
import sys

import pytest
import torch
from torch import nn

import mce
from tests.processes import ROOT

EXAMPLES = sorted((ROOT / "examples").glob("*.py"))
pytestmark = pytest.mark.parametrize("example", EXAMPLES, ids=lambda path: path.stem)


def readme_data(n, agreement):
    x = torch.randn(n, 2)
    y = (x[:, 0] * x[:, 1] > 0).long()
    shortcut = torch.where(torch.rand(n) < agreement, y, 1 - y)
    return torch.cat([x, 4.0 * shortcut[:, None] - 2], 1), y


@pytest.fixture(scope="module")
def trainers_accuracy():
    torch.manual_seed(0)
    train, test = readme_data(2000, 0.95), readme_data(2000, 0.5)
    high = nn.Sequential(nn.Linear(3, 64), nn.ReLU(), nn.Linear(64, 2))
    trainer = mce.Trainer(high, nn.Linear(3, 2), max_steps=200, device="cpu")
    return trainer.fit(*train).evaluate(*test)["accuracy"]


def test_at_most_ten_lines_are_marked_and_no_other_uses_mce(example):
    lines = example.read_text().splitlines()[1:]
    unmarked = [line for line in lines if not line.endswith("# mce")]
    assert len(lines) - len(unmarked) <= 10
    assert not re.search(r"mce|head|low|sampler|Stratified", "\n".join(unmarked))


@pytest.mark.slow
def test_it_comes_within_two_points_of_the_trainer(example, trainers_accuracy, tmp_path):
    environment = os.environ | {"HF_HUB_OFFLINE": "1", "CUDA_VISIBLE_DEVICES": ""}
    done = subprocess.run(
        [sys.executable, example], cwd=tmp_path, env=environment, capture_output=True, text=True
    )
    assert done.returncode == 0, done.stderr
    assert trainers_accuracy > 0.85
    assert float(done.stdout.split()[-1]) == pytest.approx(trainers_accuracy, abs=0.02)
    assert not list(tmp_path.iterdir())
