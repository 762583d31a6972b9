import pytest
import torch
from torch import nn

from mce import Trainer
from mce.training.config import TrainConfig
from mce.training.optimizer import build_optimizer, build_scheduler
from tests.toy import ToyData, flat, models


@pytest.mark.parametrize(
    ("settings", "expected"),
    [
        ({"schedule": "linear", "warmup": 0.4}, [0.5, 1, 1, 2 / 3, 1 / 3]),
        ({"schedule": "drop", "drop_at": 0.6, "drop_to": 0.3}, [1, 1, 1, 0.3, 0.3]),
    ],
)
def test_the_schedule_leaves_the_low_rate_alone(settings, expected):
    config = TrainConfig(max_steps=5, lr=1, low_lr=0.1, **settings)
    optimizer = build_optimizer(config, *(list(model.parameters()) for model in models()))
    scheduler, rates = build_scheduler(config, optimizer), []
    for _ in range(5):
        rates += scheduler.get_last_lr()
        optimizer.step()
        scheduler.step()
    assert rates[::2] == pytest.approx(expected) and rates[1::2] == [0.1] * 5


def test_biases_can_be_spared_the_decay():
    layer = nn.Linear(2, 2)
    weight, bias = (parameter.detach().clone() for parameter in layer.parameters())
    config = TrainConfig(optimizer="adamw", lr=0.5, weight_decay=1, decay_biases=False)
    optimizer = build_optimizer(config, list(layer.parameters()), [])
    (0 * layer(torch.ones(2))).sum().backward()
    optimizer.step()
    assert torch.equal(layer.weight, weight / 2) and torch.equal(layer.bias, bias)


def test_epochs_end_a_scheduled_training_that_resumes_exactly(tmp_path):
    def train(callback=None, **more):
        modules = models()
        settings = {"epochs": 2.5, "batch_size": 50, "schedule": "linear", "warmup": 0.2}
        fitted = Trainer(*modules, progress=False, **settings, **more)
        assert fitted.fit(ToyData(200), callback=callback).summary["steps"] == 10
        return flat(*modules)

    with pytest.raises(ZeroDivisionError):
        train(lambda step, _: 1 / (step - 7), checkpoint_dir=tmp_path, checkpoint_every=3)
    assert torch.equal(train(checkpoint_dir=tmp_path), train())
