"""From a file to a deployable model."""

import csv
import html
import json
import subprocess
import sys
from pathlib import Path

import pyarrow.parquet as pq
import pytest
import torch

from mce.analysis.winner import find_model
from mce.model.saved import SavedModel
from mce.storage import Folder
from mce.store.layout import Store
from tests.processes import rows
from tests.tasks.own_files import LABELS, write_data

pytestmark = pytest.mark.usefixtures("no_figures")
PLANTED = {"table": "the column ward", "text": "the word “oak”", "image": "the top left region"}
LONGER = ("--set", "max_steps=60", "check_every=60", "low_lr=0.05")
ONLY_TORCH = """
import sys
sys.modules.update(dict.fromkeys(["mce", "transformers", "torchvision", "safetensors"]))
import torch
for folder in sys.argv[1:]:
    model = torch.export.load(f"{folder}/model.pt2").module()
    for inputs, expected in torch.load(f"{folder}/cases.pt"):
        torch.testing.assert_close(model(inputs), expected)
    print("same")
"""


def flags(kind, data, out):
    return "--task", kind, "--preset", "smoke", "--data", data, "--out", out


def predictions(path):
    with path.open(encoding="utf-8") as file:
        found = list(csv.DictReader(file))
    return found, torch.tensor([[float(row[f"p({y})"]) for y in sorted(LABELS)] for row in found])


@pytest.mark.parametrize("planted", [True, False])
@pytest.mark.parametrize("kind", PLANTED)
def test_the_audit_names_a_shortcut_only_if_it_is_there(cli, tmp_path, kind, planted):
    data = write_data(tmp_path, kind, planted, count=900)
    assert cli("audit", *flags(kind, data, tmp_path / "out"), *LONGER) == 0
    page = (tmp_path / "out/audit.html").read_text()
    verdict = page.partition('class="verdict">')[2].partition("</p>")[0]
    assert (PLANTED[kind] in verdict) == planted and html.unescape(verdict) in cli.out
    assert "&lt;script&gt;" in page and "<script>" not in page
    assert verdict.startswith("Possible shortcut" if planted else "No single shortcut")
    assert page.count("<figure>") > (12 if planted else 4)
    scores = pq.read_table(tmp_path / "out/scores.parquet").sort_by("row").to_pydict()
    assert scores["row"] == list(range(2, 902)) and scores["label"][:3] == list(LABELS)
    assert (sum(scores["low_probability"]) / 900 > 0.6) == planted


@pytest.fixture(scope="module")
def exported():
    """Checked together at the end, since starting torch is slow."""
    folders = []
    yield folders
    command = [sys.executable, "-c", ONLY_TORCH, *map(str, folders)]
    assert subprocess.check_output(command, text=True).split() == ["same"] * len(folders)


@pytest.mark.parametrize(
    ("kind", "command"),
    [
        ("table", ("ablate", "--seeds", 2, "--method", "mce", "dfr", "--select", "worst-group")),
        ("text", ("ablate", "--seeds", 1, "--method", "mce", "group-dro")),
        ("image", ("ablate", "--seeds", 1, "--method", "mce", "jtt")),
        ("table", ("train", "--method", "dfr")),
        ("text", ("train", "--set", "prune=0.32")),
    ],
)
def test_the_winner_predicts_and_exports_as_it_was_scored(cli, exported, tmp_path, kind, command):
    data, out = write_data(tmp_path, kind), tmp_path / "out"
    assert cli(*command, *flags(kind, tmp_path, out)) == 0
    assert "Hard is the part of" in cli.out and "Accuracy of the worst group" in cli.out
    model = SavedModel.build(*find_model(Folder.open(out)))
    stored = Store(Folder.open(out)).data(model.card.spec.data)
    test = stored.tables(stored.require().files)["id_test"].read()
    (out / "store").rename(tmp_path / "out of sight")

    new = ("--data", data, "--out", tmp_path / "new.csv", "--export", tmp_path / "model.pt2")
    assert cli("predict", out, *new) == 0
    found, probabilities = predictions(tmp_path / "new.csv")
    chosen = [row - 2 for row in test["row"].to_pylist()]
    right = [found[i]["prediction"].lstrip("'") == LABELS[i % 3] for i in chosen]
    scored = {(r["run_id"], r["split"], r["metric"]): r["value"] for r in rows(out)}
    assert sum(right) / len(right) == pytest.approx(
        scored[model.card.spec.id, "id_test", "accuracy"]
    )
    assert not any(row["prediction"].startswith("=") for row in found)
    assert (probabilities == 0).any() or "prune=0.32" not in command

    cases = [(model.task.inputs(test[:n]), probabilities[chosen[:n]]) for n in (1, 40)]
    if kind == "text" and model.card.prune is None:
        cases = [({k: v for k, v in x.items() if k != "words"}, p) for x, p in cases]
    torch.save(cases, tmp_path / "cases.pt")
    exported.append(tmp_path)


def test_labels_stay_text_and_the_worst_group_can_steer_a_search(cli, tmp_path):
    search = ("--method", "group-dro", "--trials", 3, "--seeds", 1, "--select", "worst-group")
    data = flags("table", write_data(tmp_path, "table"), tmp_path / "out")
    assert cli("sweep", *data, *search, "--tune-on", "id_dev") == 0
    (study,) = (tmp_path / "out/studies").iterdir()
    page, latex, groups = (
        Path(study, n).read_text() for n in ("report.html", "tables.tex", "groups.csv")
    )
    assert "&lt;script&gt;, group=0" in page and "<script>" not in page
    assert r"50\%\_a\&b, group=2" in latex and r"group-dro\dag{}" in latex
    assert "'=1+1, group=1" in groups and '"=1+1' not in groups

    by_run = {}
    for row in rows(tmp_path / "out"):
        if (row["phase"], row["split"]) == ("search", "id_dev"):
            by_run.setdefault(json.loads(row["params"])["group_lr"], {})[row["metric"]] = row[
                "value"
            ]
    for found in by_run.values():
        each = [value for name, value in found.items() if name.startswith("group_")]
        assert found["worst_group_accuracy"] == min(each) < found["accuracy"]
    best = max(by_run, key=lambda rate: by_run[rate]["worst_group_accuracy"])
    assert f"the best setting is group-dro group_lr={best:g}" in cli.out


def test_models_and_data_plug_in_from_the_working_folder(cli, tmp_path, monkeypatch):
    code = (
        "from torch import nn\n"
        "def rows(): return [{'a': i % 7, 'b': i / 9, 'label': i % 7 > 2} for i in range(200)]\n"
        "def net(inputs, classes): return nn.Linear(inputs, classes)\n"
    )
    (tmp_path / "mine.py").write_text(code)
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(sys, "path", list(sys.path))
    command = (
        "train",
        *flags("table", "mine:rows", "out"),
        *("--method", "mce"),
        "--set",
        "model=mine:net",
        "low_model=mine:net",
    )
    assert cli(*command) == 0 and cli(*command) == 0 and not cli.trained
    (tmp_path / "mine.py").write_text(code + "# changed\n")
    assert cli(*command) == 2 and "importlib.reload(mine)" in cli.err
    del sys.modules["mine"]
    assert cli(*command) == 0 and cli.trained
    (tmp_path / "new.csv").write_text("B;A\n0,5;6\n")
    assert cli("predict", "out", "--data", "new.csv", "--out", "found.parquet") == 0
    assert pq.read_table("found.parquet").column_names[2:] == ["prediction", "p(false)", "p(true)"]
    (tmp_path / "new.csv").write_text("b,c\n1,2\n")
    assert (
        cli("predict", "out", "--data", "new.csv") == 2 and "lacks the model's input 'a'" in cli.err
    )
    assert cli("predict", "out", "--data", "new.csv", "--out", "new.csv") == 2
    del sys.modules["mine"]
