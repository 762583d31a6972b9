"""A design, an artifact, a selector, a pruner and an estimator each take one new file."""

import json

import numpy as np
import pandas as pd
import pytest
from sklearn.neighbors import NearestCentroid

import mce
from mce.cli import run_study
from tests.contracts.toy_artifact import Counted
from tests.contracts.toy_design import Lengths
from tests.contracts.toy_pruner import Pruned
from tests.contracts.toy_selector import Contrary
from tests.processes import rows
from tests.toy import TOY

pytestmark = pytest.mark.usefixtures("cli", "no_figures")
RATES = ("--search", "lr=1e-9,0.1,0.3", "--sampler", "grid", "--trials", "4")


def run(design, out, *flags):
    assert run_study(design, argv=[*TOY, "--seeds", "2", "--out", str(out), *flags]) == 0
    return mce.open_study(out)


def test_a_design_has_its_own_flag_and_section(tmp_path):
    assert run(Lengths(), tmp_path, "--most-steps", "3").verdict.startswith("It tried 3 lengths.")
    assert {json.loads(row["params"])["max_steps"] for row in rows(tmp_path)} == {1, 2, 3}


def test_an_artifact_is_built_after_its_needs_and_again_if_damaged(cli, tmp_path):
    for _ in range(2):
        run(Counted(), tmp_path)
        assert (tmp_path / "store/census.txt").read_text() == "301" and len(cli.trained) == 2
        (tmp_path / "store/census.txt").write_text("")


def test_a_selector_steers_the_search_and_picks_the_model(tmp_path):
    run(Contrary(), tmp_path, *RATES, "--select", "nll", "--tune-on", "id_dev")
    assert json.loads((tmp_path / "model/model.json").read_text())["spec"]["settings"]["lr"] == 1e-9


def test_a_pruner_sets_each_trials_budget(cli, tmp_path):
    run(Pruned(), tmp_path, *RATES)
    searched = [spec.pause_at for spec in cli.trained if spec.seed >= 10**6]
    assert (searched.count(0.5), searched.count(None)) == (4, 4)
    assert "Odd trials stop half-way." in (tmp_path / "report.html").read_text()


def test_an_estimator_is_tested_saved_and_loaded(tmp_path):
    rng = np.random.default_rng(0)
    label = np.arange(300) % 3
    frame = pd.DataFrame(rng.normal(size=(300, 2)) + label[:, None], columns=["a", "b"])
    data = {"train": frame.assign(y=label)[:200], "dev": frame.assign(y=label)[200:250]}
    data["test"] = frame.assign(y=label)[250:]
    mce.train(data, task="table", method="tests.contracts.toy_estimator:Centroids", out=tmp_path)
    expected = NearestCentroid().fit(frame[:200], label[:200]).predict(frame)
    assert mce.load(tmp_path).predict(frame).tolist() == expected.tolist()
