"""A new method is one new file: it is found, and passes the contract, with no other change."""

import inspect
import sys

import pytest

from mce import Trainer, methods
from mce.spec import setting_fields
from tests.methods import test_contract
from tests.toy import ToyData, models

FILE = """
import torch
from pydantic import Field
from torch import nn

from mce.methods.base import Method
from mce.methods.base import Scores
from mce.settings import Settings


class Config(Settings):
    start: float = Field(0.5, description="the low model's first weight")


class LearnedProduct(Method):
    Config = Config
    problems = {"reversed": "The low model is reversed."}

    def build(self):
        self.weight = nn.Parameter(torch.tensor(self.config.start))

    @classmethod
    def cautions(cls, config, classes, likelihood):
        return ["start is negative."] if config.start < 0 else []

    def loss(self, outputs, targets):
        high, low = outputs.both()
        together = high + self.weight * low.detach()
        return self.plain_loss(together, targets) + self.plain_loss(low, targets)

    def scores(self, outputs, bias):
        return Scores(outputs.high, outputs.low)

    def summary(self, train_accuracy):
        return {"reversed": float(self.weight < -5)}


METHOD = LearnedProduct
"""
NAME = "learned-product"
CONTRACT = [test for name, test in vars(test_contract).items() if name.startswith("test_")]


@pytest.fixture(autouse=True)
def new_file(tmp_path_factory, monkeypatch):
    folder = tmp_path_factory.mktemp("methods")
    (folder / "learned_product.py").write_text(FILE)
    monkeypatch.setattr(methods, "__path__", [*methods.__path__, str(folder)])
    yield
    del sys.modules["mce.methods.learned_product"], methods.learned_product


@pytest.mark.parametrize("test", CONTRACT, ids=lambda test: test.__name__)
def test_it_passes_the_contract(test, request):
    fixtures = [name for name in inspect.signature(test).parameters if name != "method"]
    test(NAME, *map(request.getfixturevalue, fixtures))


def test_what_it_declares_reaches_the_user():
    assert NAME in methods.method_names() and "start" in setting_fields("mnist-patch", NAME)
    trainer = Trainer(*models(), method=NAME, start=-9, max_steps=1)
    with pytest.warns(RuntimeWarning) as seen:
        trainer.fit(ToyData())
    said = [str(warning.message) for warning in seen]
    assert said == ["start is negative.", "The low model is reversed."]
    assert trainer.summary["reversed"] == 1
