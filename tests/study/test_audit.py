"""A linear model's clues are worked out from its weights, and any other's by running it."""

import dataclasses

import numpy as np
import pandas as pd
import pytest

from mce.storage import Folder
from mce.study import audit
from mce.study.model import SavedModel


@pytest.mark.parametrize("method", ["mce", "no-ci"])
def test_both_ways_find_the_same(cli, no_figures, tmp_path, monkeypatch, method):
    rng = np.random.default_rng(0)
    label = rng.integers(3, size=600)
    columns = {
        "ward": np.array([*"abc"])[np.where(rng.random(600) < 0.7, label, 0)],
        "size": label + rng.normal(size=600),
        "name": [f"person {number}" for number in range(600)],  # has no feature at all
        "gaps": np.where((label == 1) & (rng.random(600) < 0.8), np.nan, rng.normal(size=600)),
        "town": rng.choice([*"vwxyz"], 600),
    }
    pd.DataFrame(columns | {"label": label}).to_csv(tmp_path / "rows.csv", index=False)
    data = ("--task", "table", "--data", tmp_path / "rows.csv", "--input", *columns)
    settings = ("--preset", "smoke", "--method", method, "--set", "max_steps=40", "low_lr=0.05")
    assert cli("audit", *data, *settings, "--out", tmp_path) == 0
    model = SavedModel.load(Folder.open(tmp_path))
    config = model.task.config.model_copy(update={"low_model": "as:if"})
    general = dataclasses.replace(model, task=dataclasses.replace(model.task, config=config))

    monkeypatch.setattr(audit.Clue, "listed", True)
    runs = []
    model.fitted.network.low.register_forward_hook(lambda *_: runs.append(1))
    expected = audit.audit(general).clues
    general_runs = len(runs)
    found = audit.audit(model).clues
    assert len(runs) - general_runs == general_runs - 8 * len(columns) + 1
    assert {clue.name[11:] for clue in found if clue.named} == {"ward", "size", "gaps"}
    for ours, theirs in zip(found, expected, strict=True):
        assert ours == pytest.approx(theirs, abs=1e-6)
