"""What every method must do. A new file in mce/methods is tested here without being listed."""

import pytest
import torch
from torch import nn

from mce import Trainer
from mce.methods import method_names
from tests.toy import ToyData, flat, models, required

pytestmark = pytest.mark.parametrize("method", method_names())


def trainer(method, *modules, **settings):
    common = {"batch_size": 50, "max_steps": 12, "check_every": 5, "progress": False}
    return Trainer(*modules, method=method, **required(method), **common | settings)


def test_it_learns_and_predicts_without_labels(method):
    fitted = trainer(method, *models(), max_steps=120, check_every=60, lr=0.05, batch_size=100)
    fitted.fit(ToyData())
    test = ToyData(300, seed=1)
    probabilities = fitted.predict(test.inputs)
    torch.testing.assert_close(probabilities.sum(1), torch.ones(300))
    accuracy = fitted.evaluate(test)["accuracy"]
    assert accuracy == (probabilities.argmax(1) == test.labels).double().mean()
    assert accuracy > (0.5 if method == "same-capacity" else 0.7)


def test_a_seed_fixes_the_result(method):
    def train(seed, noise):
        modules = models(dropout=0.3)
        torch.manual_seed(noise)
        return trainer(method, *modules, seed=seed).fit(ToyData()).predict(ToyData())

    assert torch.equal(train(1, noise=5), train(1, noise=6))
    assert not torch.equal(train(1, noise=5), train(2, noise=5))


def test_resume_is_exact_wherever_it_stopped(method, tmp_path):
    unbroken = trainer(method, *models(dropout=0.3)).fit(ToyData())
    steps = []

    def interrupt(step, history):
        steps.append(step)
        if step % 7 == 0 and steps.count(step) == 1:
            raise KeyboardInterrupt

    for attempt in range(5):
        modules = models(dropout=0.3, seed=attempt)
        resumed = trainer(method, *modules, checkpoint_dir=tmp_path, checkpoint_every=3)
        try:
            resumed.fit(ToyData(), callback=interrupt)
            break
        except KeyboardInterrupt:
            pass
    assert steps[:9] == [1, 2, 3, 4, 5, 6, 7, 7, 8]
    assert torch.equal(resumed.predict(ToyData()), unbroken.predict(ToyData()))
    assert (resumed.history, resumed.summary) == (unbroken.history, unbroken.summary)
    assert [path.name for path in tmp_path.iterdir()] == ["checkpoint.safetensors"]


def test_a_saved_model_predicts_the_same(method, tmp_path):
    fitted = trainer(method, *models()).fit(ToyData(shares=(0.7, 0.3)))
    fitted.save(tmp_path / "model.safetensors")
    loaded = trainer(method, *models(seed=9)).load(tmp_path / "model.safetensors")
    assert loaded.evaluate(ToyData()) == fitted.evaluate(ToyData())


class TwoHeads(nn.Module):
    def __init__(self):
        super().__init__()
        self.trunk, self.low = nn.Linear(3, 8), nn.Linear(8, 2)
        self.high = nn.Sequential(nn.ReLU(), nn.Linear(8, 2))

    def forward(self, inputs):
        hidden = self.trunk(inputs)
        return self.high(hidden), self.low(hidden)


def test_two_heads_may_share_a_trunk(method):
    torch.manual_seed(0)
    model = TwoHeads()
    before = flat(model.trunk), flat(model.high)
    trainer(method, model).fit(ToyData())
    assert not torch.equal(before[0], flat(model.trunk))
    assert not torch.equal(before[1], flat(model.high))
