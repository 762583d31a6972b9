"""What commit a4e9552 wrote opens whole, and the programs that its docs showed still run."""

import json
import runpy
import shlex
import shutil
import tarfile
from pathlib import Path

import pandas as pd
import pytest

import mce
from mce.cli import run_study
from tests.release import cases, second

pytestmark = pytest.mark.usefixtures("no_figures", "no_estimate", "written")


@pytest.fixture
def stored(written):
    with tarfile.open(cases.HERE / "second.tar.gz") as archive:
        archive.extractall(filter="data")
    return Path("second")


def scores(frame):
    """`modelled` was an estimate that only that release made."""
    frame = frame[frame.split != "modelled"]
    return {"/".join(key): value for *key, value in frame[COLUMNS].itertuples(index=False)}


COLUMNS = ["run_id", "phase", "split", "metric", "value"]


@pytest.mark.parametrize("name", second.STORES)
def test_a_store_reports_every_score_and_trains_nothing(cli, stored, name):
    out = stored / name
    released = scores(pd.read_parquet(out / "results.parquet"))
    (out / "results.parquet").unlink()
    assert cli("report", out) == 0, cli.err
    assert not cli.trained
    cases.assert_same(scores(pd.read_parquet(out / "results.parquet")), released)
    assert mce.open_study(out).verdict


@pytest.mark.parametrize("name", second.NEW_DATA)
def test_a_model_predicts_the_same_without_its_checkpoint(stored, name):
    for checkpoint in ("vit", "resnet", "bert"):
        shutil.rmtree(checkpoint)
    expected = json.loads((cases.HERE / "second.json").read_text())[name]
    models = [mce.load(stored / name)]
    if name in second.STORES:
        models.append(mce.open_study(stored / name).model)
    for model in models:
        cases.assert_same(model.predict_proba(second.NEW_DATA[name])[:8].tolist(), expected)


@pytest.mark.parametrize("name", ["frozen", "auto"])
def test_a_command_goes_on_in_its_old_folder(cli, stored, name):
    assert cli(*second.STORES[name].split(), "--out", stored / name) == 0, cli.err
    assert len(mce.load(stored / name).predict(second.NEW_DATA[name])) == 90


@pytest.mark.parametrize("command", second.COMMANDS)
def test_a_command_is_planned(cli, command):
    assert cli(*shlex.split(command), "--preset", "smoke", "--dry-run") == 0, cli.err


def test_the_first_sweep_is_planned(programs):
    study = runpy.run_path(str(programs / "second/sweep_w.py"))["STUDY"]
    assert run_study(study, "A description", ["--dry-run"]) == 0


def test_the_functions(cli, programs):
    ran = runpy.run_path(str(programs / "second/functions.py"))
    assert ran["reopened"].verdict == ran["verdict"]
    assert len(ran["labels"]) == 5 and ran["probabilities"].shape == (90, 3)
    assert {"cost", "matthews_corrcoef"} <= set(ran["by_cost"].results.metric)
    assert len(ran["sampled"].model.predict(ran["new_frame"])) == 5


@pytest.mark.slow
def test_the_notebook(cli, programs):
    ran = runpy.run_path(str(programs / "second/notebook.py"))
    assert (ran["predicted"] == ran["truth"]).mean() > 0.8


@pytest.mark.slow
@pytest.mark.parametrize("name", ["plain_loop", "with_lightning", "with_transformers"])
def test_an_example(programs, name, capsys):
    runpy.run_path(str(programs / f"second/{name}.py"), run_name="__main__")
    assert float(capsys.readouterr().out.split()[-1]) > 0.85
