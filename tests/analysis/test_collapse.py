"""A model that is left with next to nothing is warned of, and a sound one is not."""

import warnings

import numpy as np
import pandas as pd
import pytest
import torch
from sklearn.metrics import roc_auc_score
from torch import nn

from mce import Trainer
from mce.analysis import comparisons
from mce.analysis.results import Results
from mce.metrics.collapse import is_worse_than_chance
from mce.report.warnings import warning_texts
from mce.spec import resolve_settings
from mce.storage import Folder
from mce.store.layout import Store
from tests.processes import rows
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


def rescored(out, change):
    """The study in `out`, after `change(run)` has edited each run's scores."""
    results = Results.read(Store(Folder.open(out)))
    for run in results.runs.values():
        change(run)
    return Results(results.store, results.state, results.runs)


def test_a_seed_that_took_the_shortcut_is_named_though_it_looks_well_in_domain(cli, tmp_path):
    assert cli("ablate", *QUICK, "--method", "no-ci", "--seeds", 3, "--out", tmp_path) == 0
    for behind, named in ((0.07, False), (0.09, True)):

        def change(run, behind=behind):
            run.metrics["ood_dev"]["accuracy"] = 0.8 - behind * (run.spec.seed == 1)

        said = " ".join(warning_texts(rescored(tmp_path, change)))
        assert ("no-ci w=0.2 (seed 1) is over 8 points behind" in said) == named


def test_a_gain_is_never_over_a_baseline_that_tuning_made_worse(cli, tmp_path):
    budget = ("--trials", 2, "--seeds", 1, "--tune-on", "id_dev")
    assert cli("ablate", *QUICK, "--method", "no-ci", *budget, "--out", tmp_path) == 0
    for tuned, rule in ((0.6, "default"), (0.8, "id_dev")):

        def change(run, tuned=tuned):
            if "ood_test" in run.metrics:
                run.metrics["ood_test"]["accuracy"] = tuned if run.spec.training.keep_best else 0.7

        assert comparisons.baseline(rescored(tmp_path, change), QUICK[1]).rule == rule


def test_mce_on_frozen_features_holds_its_inner_classifier_firmly():
    def alpha(**given):
        return resolve_settings("text", "mce", "quick", given)["alpha"]

    assert (alpha(freeze="true"), alpha(freeze=True, alpha=0.01), alpha()) == (0.2, 0.01, 0.002)


def table(path, flipped):
    x = np.random.default_rng(0).normal(size=400)
    frame = pd.DataFrame({"x": x, "label": x > 0, "split": ["train"] * 200 + ["dev", "test"] * 100})
    frame["label"] ^= flipped & (frame.split != "train")
    frame.to_csv(path, index=False)
    return ("--task", "table", "--data", path, "--set", "max_steps=60", "--out", path.parent)


def test_a_table_trains_plainly_by_default(cli, tmp_path):
    assert cli("train", *table(tmp_path / "rows.csv", flipped=False)) == 0
    assert {row["method"] for row in rows(tmp_path)} == {"none"}


def test_a_run_that_is_worse_than_chance_fails_and_is_not_saved(cli, tmp_path):
    command = ("train", *table(tmp_path / "rows.csv", flipped=True))
    for _ in ("trained", "stored"):
        assert cli(*command) == 1 and "worse than chance" in cli.out
        assert not (tmp_path / "model").exists()
    assert cli("report", tmp_path) == 0
    assert {row["status"] for row in rows(tmp_path)} == {"failed"}


def test_guessing_is_seldom_taken_for_worse_than_chance():
    rng, labels = np.random.default_rng(0), np.arange(60) < 6
    areas = [roc_auc_score(labels, rng.normal(size=60)) for _ in range(300)]
    assert min(areas) < 0.3 and sum(is_worse_than_chance(area, [54, 6]) for area in areas) <= 1
    assert is_worse_than_chance(0.3, [500, 500])
