"""`low_weight`: the formula, a search that trains nothing, and the saved model."""

import json

import pandas as pd
import pytest
import torch

import mce
from mce import InputError, Trainer
from tests.cli.test_own_data import flags
from tests.processes import rows
from tests.tasks.own_files import write_data
from tests.toy import TOY, ToyData, answer_models, models

SKEWED = ToyData(shares=(0.8, 0.2))


@pytest.mark.parametrize("weight", [0, 0.3, 1])
def test_it_weighs_the_low_logits_and_counts_the_prior_once(weight):
    high, low = models()
    fitted = Trainer(high, low, method="no-ci", max_steps=20, low_weight=weight).fit(SKEWED)
    logits = high(SKEWED.inputs) + weight * low(SKEWED.inputs) + torch.tensor([0.8, 0.2]).log()
    torch.testing.assert_close(fitted.predict(SKEWED), logits.softmax(1))
    nll = torch.nn.functional.cross_entropy(logits, SKEWED.labels).item()
    assert fitted.evaluate(SKEWED)["nll"] == pytest.approx(nll, abs=1e-5)


def test_it_may_be_set_after_training_and_is_saved(tmp_path):
    fitted = Trainer(*models(), max_steps=20).fit(SKEWED)
    alone = fitted.evaluate(SKEWED)
    fitted.low_weight = 1
    assert fitted.evaluate(SKEWED)["accuracy"] == alone["ensemble_accuracy"] != alone["accuracy"]
    fitted.save(tmp_path / "model")
    loaded = Trainer(*models(seed=1)).load(tmp_path / "model")
    assert loaded.low_weight == 1 and torch.equal(loaded.predict(SKEWED), fitted.predict(SKEWED))


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"method": "none"}, "needs a low-capacity model"),
        ({"method": "lff"}, "needs an ensemble"),
        ({"likelihood": "sigmoid"}, "one label an example"),
        ({"low_weight": 1.5}, "less than or equal to 1"),
    ],
)
def test_it_is_refused_where_it_means_nothing(settings, message):
    with pytest.raises(InputError, match=message):
        Trainer(*answer_models(), **{"low_weight": 0.5} | settings)


def test_a_search_trains_each_seed_once_and_draws_the_curve(cli, tmp_path):
    search = ("--search", "low_weight=0.25,0.5,1", "--sampler", "grid", "--seeds", 2)
    assert cli("sweep", *TOY, *search, "--confirm-seeds", 1, "--out", tmp_path) == 0
    assert sorted(spec.seed for spec in cli.trained) == [0, 0, 10**6, 10**6 + 1]
    found = {
        (json.loads(row["params"]).get("low_weight"), row["metric"]): row["value"]
        for row in rows(tmp_path)
        if (row["seed"], row["split"]) == (10**6, "id_dev")
    }
    assert found[1, "accuracy"] == found[None, "ensemble_accuracy"] != found[None, "accuracy"]
    assert list(tmp_path.glob("studies/*/figures/dial.png"))


def test_the_saved_model_and_its_export_keep_it(cli, no_figures, tmp_path):
    data, found = write_data(tmp_path, "table"), {}
    for weight in (0, 1, 0.5):
        out = tmp_path / "out"
        assert (
            cli(
                "train",
                *flags("table", data, out),
                "--method",
                "mce",
                "--set",
                f"low_weight={weight}",
            )
            == 0
        )
        assert len(cli.trained) == (weight == 0)
        predicted = mce.load(out).predict_proba(pd.read_csv(data))
        assert cli("predict", out, "--export", tmp_path / f"{weight}.pt2") == 0
        program = torch.export.load(tmp_path / f"{weight}.pt2")
        inputs = program.example_inputs[0][0]
        found[weight] = torch.cat([torch.tensor(predicted).float(), program.module()(inputs)])
    assert not torch.allclose(found[0], found[1], atol=0.01)
    between = (found[0] * found[1]).sqrt()
    torch.testing.assert_close(
        found[0.5], between / between.sum(1, keepdim=True), atol=1e-5, rtol=0
    )
