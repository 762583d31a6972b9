"""A new metric is one function, and a new evaluation setting one file. Neither trains anything."""

import json
import sys

import pandas as pd
import pytest
import torch

from mce.metrics import evaluation
from mce.metrics.standard import METRICS, standard
from mce.spec import setting_fields
from mce.storage import Folder
from mce.store.layout import Store
from mce.store.scorer import read_outputs
from tests.toy import TOY

pytestmark = pytest.mark.usefixtures("no_figures")
GRID = ("sweep", *TOY, "--sampler", "grid", "--seeds", 1, "--confirm-seeds", 2)
TEMPERATURE = """
from pydantic import PositiveFloat

from mce.metrics.evaluation.base import EvaluationSetting


class Temperature(EvaluationSetting):
    values = PositiveFloat
    description = "divides the scores"

    def adjust(self, scores, value):
        return scores.high / value


SETTING = Temperature()
"""


def searched(out, metric):
    """The search's rows of this metric on ood_dev, each with its settings and stored outputs."""
    frame = pd.read_parquet(out / "results.parquet")
    frame = frame.query("phase == 'search' and split == 'ood_dev' and metric == @metric")
    store = Store(Folder.open(out))
    for row in frame.itertuples():
        run = store.find(row.run_id, tested=False)
        outputs = read_outputs(store.run_folder(run.spec.key), run)["ood_dev"]
        yield row.value, json.loads(row.params), outputs


def test_a_new_metric_is_one_function(cli, tmp_path, request):
    command = (*GRID, "--search", "lr=0.001", "--out", tmp_path)
    assert cli(*command) == 0
    first = {spec.key for spec in cli.trained}

    @standard("confidence", greater_is_better=False)
    def confidence(predictions):
        return float(predictions.probabilities().amax(1).mean())

    request.addfinalizer(lambda: METRICS.pop("confidence"))
    assert cli("report", tmp_path) == 0
    assert "Confidence" in (tmp_path / "report.html").read_text()
    assert cli(*command, "--select", "confidence") == 0
    assert all(spec.seed < 2 and spec.key not in first for spec in cli.trained)  # a new winner's
    by_rate = {}
    for value, settings, outputs in searched(tmp_path, "confidence"):
        assert value == pytest.approx(float(outputs.high.exp().amax(1).mean()))
        by_rate[settings["lr"]] = value
    best = min(by_rate, key=by_rate.get)
    assert len(by_rate) == 2
    assert f"by confidence (lower is better), the best setting is mce lr={best:g}" in cli.out


@pytest.fixture
def add_setting(tmp_path, monkeypatch):
    def forget():
        for cached in (
            evaluation.evaluation_settings,
            evaluation.evaluation_config,
            setting_fields,
        ):
            cached.cache_clear()

    def add(name, text):
        (tmp_path / f"{name}.py").write_text(text)
        monkeypatch.setattr(evaluation, "__path__", [*evaluation.__path__, str(tmp_path)])
        forget()

    yield add
    sys.modules.pop(f"{evaluation.__name__}.temperature", None)
    forget()


def test_a_new_evaluation_setting_is_one_file(cli, tmp_path, add_setting):
    out = tmp_path / "out"
    assert cli(*GRID, "--search", "w=0.2", "--out", out) == 0
    add_setting("temperature", TEMPERATURE)
    assert cli(*GRID, "--search", "temperature=0.25,0.5,2,4", "--select", "nll", "--out", out) == 0
    assert not cli.trained
    by_temperature = {}
    for value, settings, outputs in searched(out, "nll"):
        temperature = settings.get("temperature")
        logits = outputs.high / (temperature or 1)
        assert value == pytest.approx(float(torch.nn.CrossEntropyLoss()(logits, outputs.labels)))
        by_temperature[temperature] = value
    best = min(by_temperature, key=by_temperature.get)
    assert len(by_temperature) == 5 and best is not None
    assert f"the best setting is mce temperature={best:g}" in cli.out
    assert cli("report", out) == 0 and "mce temperature=none" in cli.out
