"""A user's task keeps its runs through any edit to its metrics, and through no other."""

import json
import re
import sys
import tarfile

import pytest

from mce.storage import Folder
from mce.study.code import CodeHashes
from mce.study.store import Store
from tests.processes import ROOT, rows
from tests.tasks.own_files import write_photos

RELEASE = ROOT / "tests/release"
PHOTOS = (RELEASE / "programs/photos.py").read_text()
METRICS = """
    def metrics(self, predictions):
        return super().metrics(predictions) | {"sure": self.sure(predictions.high)}

    def sure(self, scores):
        return share_over(scores.exp().amax(1), LEVEL)


LEVEL = 0.9


def share_over(values, level):
    return statistics.fmean(values > level)
"""
SCORED = PHOTOS.replace("import hashlib\n", "import hashlib\nimport statistics\n") + METRICS


@pytest.fixture
def code_of(tmp_path, monkeypatch):
    """The hash that a new process gives the task in a store."""
    monkeypatch.syspath_prepend(RELEASE / "programs")
    monkeypatch.syspath_prepend(tmp_path)
    monkeypatch.setattr(sys, "dont_write_bytecode", True)
    (tmp_path / "photos.py").touch()

    def code_of(text, out="out", method="mce"):
        (tmp_path / "photos.py").write_text(text)
        sys.modules.pop("photos", None)
        store = Store(Folder.open(tmp_path / out))
        store.create()
        hashes = CodeHashes(store)
        found = hashes.of("photos:Photos", method)
        hashes.save()
        return found

    yield code_of
    for name in ("photos", "own_methods"):
        sys.modules.pop(name, None)


def test_adding_changing_and_removing_metrics_keep_the_hash(code_of):
    edits = [SCORED, PHOTOS, SCORED.replace("0.9", "0.8"), SCORED.replace('"sure"', '"bold"')]
    edits.append(SCORED.replace("import Source, Task", "import SPLITS, Source, Task") + "\n")
    edits[-1] = edits[-1].replace("LEVEL = 0.9", "LEVEL = 1 / len(SPLITS)")
    assert len({code_of(text) for text in edits}) == 1


def test_what_training_uses_changes_the_hash_even_if_the_metrics_use_it_too(code_of):
    shared = SCORED.replace("/ 255", "/ 255 * LEVEL")
    hook = SCORED.replace("self.sure(predictions.high)", "len(Photos().low(None))")
    edits = [SCORED, SCORED.replace("side=32", "side=33"), shared, shared.replace("0.9", "0.8")]
    edits += [hook.replace("nn.Linear(3, 2)", f"nn.Linear(3, 2, {bias})") for bias in (0, 1)]
    assert len({code_of(text) for text in edits}) == len(edits)


def test_the_releases_runs_are_found_if_metrics_were_added_before_upgrading(code_of, tmp_path):
    with tarfile.open(RELEASE / "written.tar.gz") as archive:
        archive.extractall(tmp_path, filter="data")
    method = "own_methods:Product"
    records = (tmp_path / "stores/own").glob("store/runs/*/tested.json")
    specs = [json.loads(file.read_text())["spec"] for file in records]
    (released,) = (spec["code"] for spec in specs if spec["method"] == method)
    text = SCORED.replace("\n\n\nLEVEL = 0.9", "").replace("LEVEL", "0.9")
    assert code_of(text, "stores/own", method) == released


def test_the_docs_metric_is_added_to_finished_runs(code_of, cli, no_figures, tmp_path):
    (added,) = re.findall(r"```py\n(.*?)```", (ROOT / "docs/extending.md").read_text(), re.DOTALL)
    flags = ("--data", write_photos(tmp_path), "--set", "max_steps=2", "--out", tmp_path / "out")

    def train(text):
        code_of(text, "elsewhere")
        assert cli("train", "--task", "photos:Photos", *flags) == 0
        found = {row["value"] for row in rows(tmp_path / "out") if row["metric"] == "sure"}
        return len(cli.trained), found

    assert train(PHOTOS) == (1, set())
    assert train(PHOTOS + added.replace("0.9", "0.4")) == (0, {1.0})
    assert train(PHOTOS + added.replace("0.9", "1.1")) == (0, {0.0})
    assert train(PHOTOS.replace("255", "256") + added)[0] == 1
