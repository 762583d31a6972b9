"""`mce status` and `mce clean`."""

import pandas as pd
import pytest

import mce
from tests.processes import MCE, Program, values
from tests.toy import TOY

pytestmark = pytest.mark.usefixtures("no_figures")


def files(folder):
    return {path: path.stat().st_mtime_ns for path in folder.rglob("*") if path.is_file()}


def test_a_running_study_shows_its_steps_and_a_killed_one_is_stopped(cli, tmp_path):
    long = ("--set", "max_steps=1000000", "patience=none", "--out", tmp_path)
    with Program(*MCE, "train", *TOY, *long, MCE_EXECUTOR="local") as program:
        program.until(lambda: list(tmp_path.glob("store/running/*/live.json")))
        assert cli("status", tmp_path) == 0
        assert "running  0 of at most 1 run" in cli.out and "seed 0: step " in cli.out
        assert cli("clean", tmp_path, "--yes") == 2 and "is running" in cli.err
    before = files(tmp_path)
    assert cli("status", tmp_path) == 0 and "stopped" in cli.out and "step" not in cli.out
    assert files(tmp_path) == before


def test_cleaning_keeps_every_report_and_model(cli, tmp_path):
    command, new = ("sweep", *TOY, "--out", tmp_path), pd.DataFrame({"x": [[1, 2, 3]], "mark": 0})
    assert cli(*command) == 0
    (tmp_path / "store/notes.txt").write_text("mine")
    before, scores, predicted = (
        files(tmp_path),
        values(tmp_path),
        mce.load(tmp_path).predict_proba(new),
    )
    assert cli("clean", tmp_path) == 0 and "add --yes" in cli.out and files(tmp_path) == before
    assert cli("clean", tmp_path, "--yes") == 0 and "Freed" in cli.out
    removed = before.keys() - files(tmp_path).keys()
    assert removed and all(path.name.endswith("weights.safetensors") for path in removed)
    assert cli("report", tmp_path) == 0 and values(tmp_path) == scores
    assert (mce.open_study(tmp_path).model.predict_proba(new) == predicted).all()
    assert cli(*command) == 0 and not cli.trained
