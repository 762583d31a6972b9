"""`Trainer` with several right answers, and with pruning."""

from unittest import mock

import numpy as np
import pytest
import torch

from mce import InputError, Trainer
from mce.core.likelihood import SIGMOID
from mce.methods import method_names
from mce.methods.none import Plain
from mce.training.config import TrainConfig
from mce.training.sampling import Sampling
from tests.toy import AnswerData, ToyData, answer_models, models, required


def trainer(method="mce", seed=0, **settings):
    common = {"batch_size": 110, "max_steps": 40, "optimizer": "adam", "lr": 0.05}
    common |= {"check_every": 40, "progress": False, **required(method)}
    return Trainer(*answer_models(seed), method=method, likelihood="sigmoid", **common | settings)


NEED_ONE_LABEL = {"dfr", "linear", "product", "trees", "xrm"}


@pytest.mark.parametrize("method", sorted(set(method_names()) - NEED_ONE_LABEL))
def test_every_method_learns_soft_targets(method):
    fitted, test = trainer(method).fit(AnswerData()), AnswerData(seed=1)
    probabilities = fitted.predict(test.inputs)
    earned = test.scores.gather(1, probabilities.argmax(1, keepdim=True))
    found = fitted.evaluate(test)
    assert found["accuracy"] == pytest.approx(earned.mean().item())
    nll = torch.nn.functional.binary_cross_entropy(probabilities, test.scores, reduction="sum")
    assert found["nll"] == pytest.approx(nll.item() / len(test), rel=0.05)
    assert found.get("ensemble_accuracy", found["accuracy"]) > test.scores.mean(0).max() + 0.2


def test_each_cluster_is_a_twentieth_and_the_weights_restore_the_data():
    best = np.repeat(np.arange(-1, 13), [30, 5000, 3000, *[20] * 8, 600, 600, 600])
    clusters = np.arange(13).clip(max=10)
    method = Plain(None, -torch.arange(13.0), 0, SIGMOID)
    plan = Sampling(mock.Mock(labels=lambda: best), method, TrainConfig(), seed=0).natural
    ids = plan.batch(0)
    of_example = np.where(best < 0, 10, clusters[best])
    assert np.bincount(of_example[ids]).min() == 26
    restored = np.bincount(of_example[ids], plan.weights(ids)) / 512
    assert restored == pytest.approx(np.bincount(of_example) / len(best))


def test_a_saved_model_applies_its_threshold(tmp_path):
    fitted, test = trainer().fit(AnswerData()), AnswerData(seed=1)
    plain = fitted.predict(test.inputs)
    assert 0 < fitted.prune_by_rule(test) < 0.3
    assert fitted.evaluate(test)["wrongly_pruned"] == 0
    fitted.prune = 0.3
    fitted.save(tmp_path / "model.safetensors")
    loaded = Trainer(*answer_models(9)).load(tmp_path / "model.safetensors")
    pruned = loaded.predict(test.inputs)
    assert (pruned == 0).any() and torch.equal(pruned[pruned > 0], plain[pruned > 0])
    assert loaded.evaluate(test) == fitted.evaluate(test)


def test_pruning_under_a_softmax_follows_the_low_model():
    fitted = Trainer(*models(), max_steps=60, prune=0.5, progress=False).fit(ToyData())
    found = fitted.evaluate(ToyData(agreement=0.5))
    assert found["accuracy"] == found["low_accuracy"] == pytest.approx(1 - found["wrongly_pruned"])
    assert found["unpruned_accuracy"] != found["accuracy"]
    assert set(fitted.predict(ToyData()).flatten().tolist()) == {0, 1}


@pytest.mark.parametrize(
    ("action", "message"),
    [
        (lambda: trainer("none", prune=0.1), "needs a low-capacity model"),
        (lambda: trainer("dfr"), "needs one label an example"),
        (lambda: trainer("group-dro", infer_groups=True), "Inferring groups needs one label"),
        (lambda: trainer(prune="rule"), "prune_by_rule"),
        (lambda: trainer().fit(ToyData()), "a score from 0 to 1 for each answer"),
        (lambda: Trainer(*models(), likelihood="sigmoid").fit(AnswerData()), "label has 12 scores"),
        (lambda: Trainer(*answer_models()).fit(AnswerData()), 'likelihood="sigmoid"'),
    ],
)
def test_mistakes_are_named(action, message):
    with pytest.raises(InputError, match=message):
        action()
