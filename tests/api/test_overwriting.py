"""mce overwrites only what it wrote, and never a command's own input."""

import functools
import os
import shutil
from pathlib import Path

import pandas as pd
import pytest
import safetensors.torch
import torch

import mce
from mce.api.overwriting import inputs_in
from mce.ownership import written_by_mce
from tests.toy import ToyData, models

TABLE = ("--task", "table", "--preset", "smoke")


def contents(folder="."):
    return {file: file.read_bytes() for file in Path(folder).rglob("*") if file.is_file()}


def refused(cli, *command):
    before = contents()
    assert cli(*command) == 2 and not cli.trained and contents() == before
    return cli.err


@pytest.fixture
def rows(frame):
    frame.to_csv("rows.csv", index=False)
    return frame


@pytest.fixture
def audited(cli, rows):
    assert cli("audit", *TABLE, "--data", "rows.csv", "--out", "out") == 0


@pytest.mark.parametrize(
    "name",
    [
        "results.parquet",
        "scores.parquet",
        "report.html",
        "audit.html",
        "report.html/index.html",
        "model",
        "model/model.json",
        "model/model.safetensors",
        "model/encoder/config.json",
        "studies",
        "store",
        "store/format.json",
        "store/latest",
    ],
)
def test_a_study_leaves_a_users_file(cli, rows, name):
    file = Path("out", name)
    file.parent.mkdir(parents=True)
    if file.suffix == ".parquet":
        rows.to_parquet(file)
    elif file.suffix == ".safetensors":
        safetensors.torch.save_file({"weight": torch.ones(2)}, file, {"format": "pt"})
    else:
        file.write_text('{"mine": true}')
    said = refused(cli, "audit", *TABLE, "--data", "rows.csv", "--out", "out")
    assert name.split("/")[0] in said and "another --out" in said


def test_other_files_beside_a_study_do_not_stop_it(cli, rows):
    for name in ("studies/mine.py", "model/notes.txt", "scores.parquet", "store/prices.csv"):
        Path(name).parent.mkdir(exist_ok=True)
        Path(name).write_text("mine")
    before = contents()
    assert cli("train", *TABLE, "--data", "rows.csv", "--out", ".") == 0
    assert contents().items() > before.items()


def test_a_saved_trainer_is_not_a_studys_model(cli, rows):
    mce.Trainer(*models(), max_steps=1).fit(ToyData()).save("out/model/model.safetensors")
    assert "not a study's" in refused(cli, "train", *TABLE, "--data", "rows.csv", "--out", "out")


def test_a_users_folder_with_a_studys_id_is_left(cli, audited):
    (study,) = Path("out/studies").iterdir()
    Path("other/studies", study.name).mkdir(parents=True)
    Path("other/studies", study.name, "report.md").write_text("mine")
    assert study.name in refused(cli, "audit", *TABLE, "--data", "rows.csv", "--out", "other")


def test_a_report_leaves_results_that_the_user_has_saved_again(cli, audited):
    pd.read_parquet("out/results.parquet").head().to_parquet("out/results.parquet")
    assert "results.parquet was not written by mce" in refused(cli, "report", "out")


@pytest.mark.parametrize("link", [None, os.symlink, os.link])
def test_an_audit_leaves_its_own_scores_when_they_are_its_input(cli, audited, link):
    data = "out/scores.parquet"
    if link:
        link(Path(data).absolute(), "linked.parquet")
        data = "linked.parquet"
    command = ("audit", *TABLE, "--data", data, "--input", "low_probability", "--split", "none")
    assert "this command's input" in refused(cli, *command, "--out", "out")
    assert cli(*command, "--out", "elsewhere") == 0


def test_every_path_among_several_is_an_input(rows):
    found = inputs_in({"train": ["a.csv", rows, Path("b.csv")], "val": rows, "test": "c"})
    assert [Path(place.path).name for place in found] == ["a.csv", "b.csv", "c"]


def test_predict_overwrites_only_its_own_outputs(cli, audited, rows):
    Path("new").mkdir()
    shutil.copy("rows.csv", "new/metadata.csv")
    Path("link").symlink_to("new")
    torch.export.save(torch.export.export(torch.nn.ReLU(), (torch.ones(1),)), "mine.pt2")
    predict = ("predict", "out", "--data", "new")
    for out in ("rows.csv", "new/metadata.csv", "link/metadata.csv"):
        said = refused(cli, *predict, "--export", "model.pt2", "--out", out)
        assert "not written by mce" in said and "another --out" in said
    assert "another --export" in refused(cli, *predict, "--export", "mine.pt2")
    assert "holds mce's scores" in refused(cli, *predict, "--out", "out/scores.parquet")

    for out in ("predictions.csv", "predictions.parquet") * 2:
        assert cli(*predict, "--out", out, "--export", "model.pt2") == 0
    for out in ("predictions.csv", "link/../predictions.csv"):
        again = ("predict", "out", "--data", "predictions.csv", "--out", out)
        assert "this command's input" in refused(cli, *again)
    pd.read_csv("predictions.csv").assign(**{"ok (y)": 1}).to_csv("predictions.csv", index=False)
    assert "not written by mce" in refused(cli, *predict)


def test_each_output_is_known_by_its_content(cli, audited, rows):
    rows.assign(label=rows["label"].map({3: "a, (b)\nc", 20: "d"})).to_csv("odd.csv", index=False)
    cli("train", *TABLE, "--data", "odd.csv", "--out", "out")
    cli("predict", "out", "--data", "rows.csv")
    found = {
        file.name: written_by_mce(file.name, functools.partial(file.open, "rb"))
        for file in contents()
        if "store" not in file.parts
    }
    assert {name for name, kind in found.items() if kind is None} == {
        *("rows.csv", "odd.csv", "report.md", "tables.tex", "audit.json", "study.yaml")
    }
    assert found["predictions.csv"] == "predictions" and found["groups.csv"] == "summary"
