import json

import numpy as np
import pytest

from mce.report.wandb_view import choose_mode
from tests.processes import rows
from tests.toy import TOY
from tests.wandb_files import read_run, run_folders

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
    offline(*SWEEP, "--out", tmp_path)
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


def test_curves_appear_while_a_run_trains(offline, tmp_path, monkeypatch):
    from mce.report.wandb_view import WandbView
    from mce.storage import Folder
    from mce.study.results import Results
    from mce.study.store import Store

    store, write = Store(Folder.open(tmp_path)), Folder.write
    view = WandbView(store, tmp_path / "watched")

    def write_and_look(self, name, content):
        write(self, name, content)
        if name == "live.json":
            view.update(Results(store, store.study()))

    monkeypatch.setenv("WANDB_MODE", "disabled")
    with monkeypatch.context() as patch:
        patch.setattr("mce.study.run.SECONDS_BETWEEN_LIVE_UPDATES", 0)
        patch.setattr(Folder, "write", write_and_look)
        offline("train", *TOY, "--out", tmp_path)
    view.close()
    _, history = read_run(*run_folders(tmp_path / "watched"))
    assert [(row["live/step"], row["live/seeds"]) for row in history] == [(3, 1), (6, 1)]


def test_a_wandb_failure_loses_nothing(offline, tmp_path):
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr("wandb.init", lambda **options: 1 / 0)
        assert offline(*SWEEP, "--out", tmp_path) == 0
    assert offline.out.count("W&B failed") == 1 and len(rows(tmp_path)) > 0
    assert offline("report", tmp_path) == 0
    assert len(run_folders(tmp_path)) == 4


def test_the_mode_follows_the_key(tmp_path, monkeypatch):
    monkeypatch.setenv("HOME", str(tmp_path))
    monkeypatch.setenv("WANDB_MODE", "online")
    assert choose_mode() == "offline"
    (tmp_path / ".netrc").write_text("machine api.wandb.ai login user password key")
    (tmp_path / ".netrc").chmod(0o600)
    assert choose_mode() == "online"
    monkeypatch.setenv("WANDB_API_KEY", "key")
    monkeypatch.setenv("WANDB_MODE", "offline")
    assert choose_mode() == "offline"
