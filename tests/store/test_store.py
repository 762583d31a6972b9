"""What is reused, what is not, and what survives."""

import errno
import itertools
import json
import os
import shutil
import sys
from unittest import mock

import pytest

from tests.processes import rows, values
from tests.toy import TOY

pytestmark = pytest.mark.usefixtures("no_figures")
SWEEP = ("sweep", *TOY, "--trials", 4)


def searched(out):
    return {json.loads(row["params"])["w"] for row in rows(out) if row["phase"] == "search"}


def test_the_search_sees_no_test_split_and_the_confirm_seeds_are_fresh(cli, tmp_path):
    assert cli(*SWEEP, "--out", tmp_path) == 0
    by_phase = {"search": [], "confirm": []}
    for row in rows(tmp_path):
        by_phase[row["phase"]].append(row)
    assert {row["split"] for row in by_phase["search"]} == {"train", "id_dev", "ood_dev"}
    assert {row["split"] for row in by_phase["confirm"]} > {"id_test", "ood_test"}
    assert not set.intersection(*({row["seed"] for row in found} for found in by_phase.values()))
    for phase, found in by_phase.items():
        files = b"".join(
            p.read_bytes() for p in tmp_path.glob(f"store/runs/{found[0]['run_id']}/*")
        )
        assert (b"ood_test" in files) == (phase == "confirm")
        assert bool(list(tmp_path.glob(f"store/runs/{found[0]['run_id']}/*weights*"))) == (
            phase == "confirm"
        )
    assert not list(tmp_path.glob("store/running/*"))


def test_running_again_or_with_more_trains_only_what_is_missing(cli, tmp_path):
    cli(*SWEEP, "--out", tmp_path)
    first, settings, trained = values(tmp_path), searched(tmp_path), {s.key for s in cli.trained}
    assert cli(*SWEEP, "--out", tmp_path) == 0
    assert (cli.trained, values(tmp_path)) == ([], first)

    cli(*SWEEP, "--seeds", 3, "--out", tmp_path)
    assert searched(tmp_path) == settings
    assert [spec.seed for spec in cli.trained if spec.seed >= 10**6] == [10**6 + 2] * 4
    assert not trained & {spec.key for spec in cli.trained}

    cli(*SWEEP, "--seeds", 3, "--trials", 6, "--out", tmp_path)
    assert searched(tmp_path) > settings
    assert len([spec for spec in cli.trained if spec.seed >= 10**6]) == 2 * 3


@pytest.mark.parametrize(
    ("change", "retrained"),
    [
        (("--set", "lr=0.1"), {"mce", "none"}),
        (("--data", "other"), {"mce", "none"}),
        (("--set", "low_width=2"), {"mce"}),
        (("--set", "none.max_steps=7"), {"none"}),
        (("--set", "lr=2e-1", "checkpoint_every=2"), set()),
    ],
)
def test_a_changed_setting_never_gets_a_stale_result(cli, tmp_path, change, retrained):
    command = ("ablate", *TOY, "--method", "mce", "--seeds", 1, "--out", tmp_path)
    cli(*command)
    assert cli(*command, *change) == 0
    assert {spec.method for spec in cli.trained} == retrained


def test_editing_your_model_code_trains_again(cli, tmp_path, monkeypatch):
    monkeypatch.syspath_prepend(tmp_path)
    for body in ("pass", "small = False"):
        (tmp_path / "edited.py").write_text(f"from tests.toy import Toy\nclass Mine(Toy): {body}")
        cli("train", "--task", "edited:Mine", "--out", tmp_path / "out")
        del sys.modules["edited"]
        assert len(cli.trained) == 1


def test_studies_share_runs_and_any_run_repeats_alone(cli, tmp_path):
    cli(*SWEEP, "--out", tmp_path / "a")
    study = rows(tmp_path / "a")
    for row in (study[0], study[-1]):
        settings = [f"{k}={v}" for k, v in json.loads(row["params"]).items()]
        alone = ("--method", row["method"], "--seed", row["seed"], "--set", *settings)
        cli("train", *TOY, *alone, "--out", tmp_path / "b")
        repeated = {
            (r["run_id"], r["split"], r["metric"], r["value"]) for r in rows(tmp_path / "b")
        }
        own = [r for r in study if r["run_id"] == row["run_id"]]
        assert repeated >= {(r["run_id"], r["split"], r["metric"], r["value"]) for r in own}
    cli("ablate", *TOY, "--method", "mce", "no-ci", "--out", tmp_path / "a")
    assert {spec.method for spec in cli.trained} == {"no-ci"}
    assert len(list((tmp_path / "a").glob("studies/*/results.parquet"))) == 2


def test_failures_are_shown_and_only_crashes_are_tried_again(cli, tmp_path, monkeypatch):
    monkeypatch.setenv("TOY_SWITCHES", str(tmp_path))
    (tmp_path / "CRASH").touch()
    command = ("sweep", *TOY, "--method", "tests.toy:Fragile", "--sampler", "grid")
    command += ("--search", "w=0.5,2", "--out", tmp_path)
    assert cli(*command) == 1
    causes = sorted(row["cause"][:17] for row in rows(tmp_path) if row["status"] == "failed")
    assert causes == ["RuntimeError: the"] * 2 + ["Training diverged"] * 2
    assert "0, and 2 failed" in cli.out and "fell off the bus" in cli.out
    assert "best setting is tests.toy:Fragile w=0.2" in cli.out
    assert "&lt;b&gt;GPU" in (tmp_path / "report.html").read_text()

    (tmp_path / "CRASH").unlink()
    assert cli(*command) == 1
    assert {spec.settings["w"] for spec in cli.trained} == {0.5}


def test_a_full_disk_leaves_earlier_results_whole(cli, tmp_path, monkeypatch):
    command = ("ablate", *TOY, "--method", "mce", "--out", tmp_path)
    cli(*command)
    before = values(tmp_path)
    full = (OSError(errno.ENOSPC, "No space left on device") for _ in itertools.count())
    # A mock raises it, since an error from a function here would count as the user's own.
    fsync = mock.Mock(side_effect=itertools.chain([None] * 5, full))

    def cut_short(descriptor):
        if fsync.call_count >= 5:
            os.ftruncate(descriptor, 1)
        return mock.DEFAULT

    with monkeypatch.context() as patch:
        patch.setattr(os, "fsync", mock.Mock(side_effect=cut_short, wraps=fsync))
        assert cli(*command, "--seeds", 4) == 1, cli.err
    assert "No space left" in cli.err and "Traceback" not in cli.err
    assert values(tmp_path) == before and not list(tmp_path.rglob("*.partial"))
    assert cli(*command, "--seeds", 4) == 0
    assert {spec.seed for spec in cli.trained} == {2, 3}
    assert before.items() < values(tmp_path).items()


def test_new_metrics_come_from_stored_outputs(cli, tmp_path, monkeypatch):
    cli("train", *TOY, "--out", tmp_path)
    monkeypatch.setattr("mce.store.scorer.EVALUATION", 0)
    monkeypatch.setattr(
        "tests.toy.Toy.metrics", lambda self, found: {"accuracy": len(found.labels) / 1000}
    )
    cli("train", *TOY, "--out", tmp_path)
    assert not cli.trained
    assert {row["value"] for row in rows(tmp_path) if row["metric"] == "accuracy"} == {0.301}


def test_a_moved_store_still_serves(cli, tmp_path):
    cli("train", *TOY, "--out", tmp_path / "a")
    shutil.move(tmp_path / "a", tmp_path / "b")
    assert cli("train", *TOY, "--out", tmp_path / "b") == 0 and not cli.trained


def test_a_newer_store_is_refused(cli, tmp_path):
    cli("train", *TOY, "--out", tmp_path)
    (tmp_path / "store/format.json").write_text('{"format": 99}')
    assert cli("train", *TOY, "--out", tmp_path) == 2 and "Upgrade mce" in cli.err
