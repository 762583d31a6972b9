"""Offline logging, and what is said to W&B of a search."""

import json

import numpy as np
import pytest

from mce.metrics.base import Objective
from mce.metrics.standard import nll
from mce.report.wandb.sweep_config import sweep_config
from mce.space import Axis
from mce.store.state import SearchState
from tests.processes import rows
from tests.toy import TOY
from tests.wandb_files import read_run, run_folders
from tests.wandb_server import checked

pytestmark = pytest.mark.usefixtures("no_figures")
SWEEP = ("sweep", *TOY, "--trials", 1)


@pytest.fixture
def offline(cli, monkeypatch):
    monkeypatch.setenv("WANDB_MODE", "offline")
    return cli


def ids(out):
    return sorted(folder.name.rpartition("-")[2] for folder in run_folders(out))


def test_one_run_for_each_setting_and_no_duplicates_on_resume(offline, tmp_path):
    offline(*SWEEP, "--out", tmp_path)
    assert f"wandb sync {tmp_path}/wandb/offline-run-*" in offline.out
    folders, first = run_folders(tmp_path), ids(tmp_path)
    receipts = tmp_path / "store/wandb/1876ce778dd46f6e"  # where every release has put them
    assert sorted(path.name for path in receipts.iterdir()) == first
    offline("report", tmp_path)
    assert run_folders(tmp_path) == folders
    offline(*SWEEP, "--seeds", 3, "--out", tmp_path)
    assert ids(tmp_path) == first

    runs = {folder: read_run(folder) for folder in run_folders(tmp_path)}
    assert sorted(run["job_type"] for run, _ in runs.values()) == [
        "confirm",
        "confirm",
        "search",
        "summary",
    ]
    assert {run["run_group"] for run, _ in runs.values()} == {next(tmp_path.glob("studies/*")).name}
    by_job = {run["job_type"]: (folder, run, history) for folder, (run, history) in runs.items()}
    assert "best setting is mce w=0.2" in by_job["summary"][1]["notes"]

    folder, run, history = by_job["search"]
    wanted = ("search", "ood_dev", "accuracy")
    scores = [r["value"] for r in rows(tmp_path) if (r["phase"], r["split"], r["metric"]) == wanted]
    assert run["config"]["update"]["w"] == 0.2
    assert history[-1]["ood_dev/accuracy"] == pytest.approx(np.mean(scores))
    assert history[-1]["ood_dev/accuracy_std"] == pytest.approx(np.std(scores, ddof=1))
    curve = [row for row in history if "curve/seeds" in row]
    assert [(row["curve/step"], row["curve/seeds"]) for row in curve] == [(3, 3), (6, 3)]
    table = json.loads(next(folder.glob("files/media/table/*.json")).read_text())
    assert [row[table["columns"].index("ood_dev/accuracy")] for row in table["data"]] == scores


def test_a_client_that_cannot_start_loses_nothing(offline, tmp_path):
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("WANDB_INIT_TIMEOUT", "soon")
        assert offline(*SWEEP, "--out", tmp_path) == 0
    assert "W&B failed" in offline.out and "Not sent: 4 runs and 1 sweep" in offline.out
    assert "soon" in offline.out and len(rows(tmp_path)) > 0


def search(sampler, spaces, defaults):
    about = {"key": "", "dataset": "toy", "lag": 1, "budget": 9, "seeds": 2, "pruner": "racing"}
    return SearchState(spaces=spaces, defaults=defaults, sampler=sampler, tune_on="id_dev", **about)


def test_a_sweep_has_one_range_for_each_setting_of_all_methods():
    spaces = {
        "mce": {"lr": Axis(low=0.01, high=1, log=True), "w": Axis(choices=[None, 0.5])},
        "none": {"lr": Axis(low=0.001, high=0.1, log=True), "n": Axis(low=1, high=9, integer=True)},
    }
    defaults = {"mce": {"lr": 0.1, "w": 0.2}, "none": {"lr": 0.1, "n": 2}}
    config = checked(
        sweep_config("name", search("tpe", spaces, defaults), Objective(nll, "id_dev"))
    )
    assert config["metric"] == {"name": "id_dev/nll", "goal": "minimize"}
    assert config["parameters"] == {
        "method": {"values": ["mce", "none"]},
        "lr": {"distribution": "log_uniform_values", "min": 0.001, "max": 1},
        "w": {"values": [None, 0.5, 0.2]},
        "n": {"distribution": "int_uniform", "min": 1, "max": 9},
    }
    grid = checked(sweep_config("name", search("grid", spaces, defaults), Objective(nll, "id_dev")))
    assert grid["method"] == "grid" and grid["parameters"]["n"] == {"values": [1, 3, 5, 7, 9, 2]}
