import csv
import itertools
import json
import re
import subprocess
import sys

import pytest

from mce.api.places import resolve_out
from mce.api.plan_text import describe_layout
from mce.cli.help_text import EXAMPLES
from mce.engine.resources import Layout
from mce.engine.scheduler import Scheduler
from mce.methods import method_names
from mce.storage import Folder
from mce.store.layout import Store
from mce.study import Sweep
from mce.tasks import built_in_tasks
from tests.processes import rows
from tests.toy import TOY

pytestmark = pytest.mark.usefixtures("no_figures")


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        ("sweep --task mnist-backgruond", "Did you mean 'mnist-background'"),
        ("sweep --method mse", "Did you mean 'mce'"),
        ("sweep --preset fast", "Unknown preset 'fast'"),
        ("sweep --set alhpa=1", "Did you mean 'alpha'"),
        ("sweep --set nome.lr=1", "Did you mean 'none'"),
        ("sweep --set w=-1", "w=-1 is not allowed"),
        ("sweep --search w=0:1 --set w=0.5", "w is searched"),
        ("sweep --set lr", "KEY=VALUE"),
        ("sweep --search w=-1:1", "w=-1.0 is not allowed"),
        ("sweep --search w=2:1", "LOW below HIGH"),
        ("sweep --search w=log:0:1", "must start above zero"),
        ("sweep --search low_width=1.5,2", "low_width=1.5 is not allowed"),
        ("sweep --method none", "nothing to search"),
        ("sweep --tune-on ood_test", "Unknown dev split"),
        ("sweep --seeds 0", "--seeds must be from 1"),
        ("sweep --seed 3", "unrecognized arguments"),
        ("sweep --workers 0", "--workers must be at least 1"),
        ("sweep --gpus-per-worker 1.5", "raise --workers"),
        ("sweep --workers 4096 --set batch_size=5000 --dry-run", "can hold"),
        ("sweep --gpus-per-worker 1 --dry-run", "0 GPU"),
        ("train --seed -1", "--seed must be from 0"),
        ("train --set w=nan", "finite"),
        ("train --set batch_size=5", "all 10 classes"),
        ("train --method none --set w=1", "w is no setting of none"),
        ("train --method mce none", "one task and one method"),
        ("train --task nowhere:Task", "Cannot load"),
        ("train --preset paper --data /nonexistent", "no train-images"),
        ("train --out /dev/null/results", "Choose another --out"),
        ("train --out ftp://host/x", "Cannot open"),
        ("report .", "no study in"),
    ],
)
def test_bad_input_gets_one_line_and_trains_nothing(cli, tmp_path, monkeypatch, flags, message):
    monkeypatch.chdir(tmp_path)
    assert cli(*flags.split()) == 2
    assert message in cli.err and cli.err.count("\n") == 1
    assert not cli.trained and not list(tmp_path.iterdir())


@pytest.mark.parametrize(("classes", "message"), [(1, "out of range"), (3, "no training examples")])
def test_a_tasks_bad_labels_are_refused_before_any_run(cli, tmp_path, classes, message):
    assert cli("sweep", "--task", "tests.toy:Miscounted", "--data", classes, "--out", tmp_path) == 2
    assert "In the split train" in cli.err and message in cli.err and not cli.trained


def test_the_plan_warns_of_many_classes(cli, tmp_path):
    flags = ("--task", "tests.toy:Miscounted", "--data", 50, "--dry-run", "--out", tmp_path)
    assert cli("train", *flags, "--preset", "paper") == 0
    assert "With 50 classes and alpha=0.002" in cli.out
    assert cli("train", *flags) == 0 and "Warning" not in cli.out


def test_help_loads_nothing_heavy():
    code = (
        "import sys, mce.cli; assert not {'torch', 'numpy', 'ray', 'pydantic'} & set(sys.modules)"
    )
    assert subprocess.run([sys.executable, "-c", code]).returncode == 0


def test_help_lists_every_task_and_method(cli):
    assert cli("sweep", "--help") == 0
    tasks, methods = (
        set(re.findall(r"[\w.-]+", cli.out.partition(f"\n{title}:\n")[2].partition("\n\n")[0]))
        for title in ("tasks", "methods")
    )
    assert tasks >= built_in_tasks().keys() and methods >= set(method_names())
    assert "twins" not in methods


@pytest.mark.parametrize("example", [*itertools.chain(*EXAMPLES.values())])
def test_the_examples_in_help_have_the_right_flags(cli, monkeypatch, example):
    assert cli(example.split()[1], "--help") == 0 and example in cli.out
    monkeypatch.setattr("mce.cli._guarded", lambda command: 0)
    assert cli(*example.split()[1:]) == 0


def test_a_dry_run_says_what_is_stored_and_writes_nothing(cli, tmp_path):
    assert cli("sweep", *TOY, "--out", tmp_path, "--dry-run") == 0
    assert "0 stored, at most 14 to train" in cli.out
    assert re.search(r"Time +about \d+ s", cli.out)
    assert not list(tmp_path.iterdir())
    cli("sweep", *TOY, "--out", tmp_path)
    stored, files = len(cli.trained), sorted(tmp_path.rglob("*"))
    cli("sweep", *TOY, "--out", tmp_path, "--dry-run", "--trials", 9)
    assert re.search(r"Runs +1?\d stored, at most \d+ to train", cli.out)
    cli("sweep", *TOY, "--out", tmp_path, "--dry-run")
    assert f"{stored} stored, 0 to train" in cli.out
    assert sorted(tmp_path.rglob("*")) == files


def test_any_setting_can_be_swept_on_a_grid(cli, tmp_path):
    flags = ("--sampler", "grid", "--search", "lr=log:0.01:1:3", "low_width=1,4", "--seeds", 1)
    assert cli("sweep", *TOY, *flags, "--out", tmp_path) == 0
    params = [json.loads(row["params"]) for row in rows(tmp_path) if row["phase"] == "search"]
    grid = {(lr, width) for lr in (0.01, 0.1, 1) for width in (1, 4)}
    assert {(p["lr"], p["low_width"]) for p in params} == grid | {(0.2, 1)}
    assert "one seed" in cli.out and "±" not in cli.out.split("Accuracy in percent")[0]


@pytest.mark.slow
def test_an_ablation_tunes_each_method_on_an_equal_budget(cli, tmp_path):
    cli("ablate", *TOY, "--method", "no-ci,adversary", "--trials", 3, "--out", tmp_path)
    searched = [spec.method for spec in cli.trained if spec.seed >= 10**6]
    assert sorted(searched) == ["adversary"] * 6 + ["no-ci"] * 6 + ["none"] * 6
    (report,) = tmp_path.glob("studies/*/report.md")
    assert re.search(
        r"^\| none \| lr .*decay .* tuned: best .* \| 3 \| 6 \|", report.read_text(), re.M
    )
    for label, rule in (
        ("no-ci\\*", "ood_dev"),
        ("no-ci", "id_dev"),
        ("no-ci", "default"),
        ("adversary\\*", "default"),
    ):
        assert re.search(rf"^{label} lr=.* w=.* {rule} ", cli.out, re.MULTILINE)
    with report.with_name("summary.csv").open(encoding="utf-8") as file:
        lines = [line for line in csv.DictReader(file) if line["split"] == "ood_test"]
    found = {(line["method"], line["chosen_by"]): line for line in lines}
    ours, plain = (float(found[method, "ood_dev"]["mean"]) for method in ("no-ci", "none"))
    assert plain != float(found["none", "default"]["mean"])
    assert float(found["no-ci", "ood_dev"]["gain"]) == pytest.approx(ours - plain, abs=1e-4)


def test_a_lag_that_leaves_a_cluster_idle_is_pointed_out(tmp_path):
    plan = Sweep(tasks=["tests.toy:Toy"]).plan()
    schedule = Scheduler(plan, Store(Folder.open(tmp_path)), read_only=True)
    assert len(describe_layout(schedule, Layout(most_runs=4))) == 1
    assert "4 of the 16 slots" in describe_layout(schedule, Layout(most_runs=16))[1]


def test_where_a_relative_out_goes(tmp_path, monkeypatch):
    copy = tmp_path / "runtime_resources/working_dir_files/_ray_pkg_1"
    copy.mkdir(parents=True)
    monkeypatch.setenv("HOME", str(tmp_path))
    monkeypatch.chdir(tmp_path)
    assert resolve_out("a").path == f"{tmp_path}/a"
    monkeypatch.chdir(copy)
    assert resolve_out("a").path == resolve_out(f"{copy}/a").path == f"{tmp_path}/mce/a"
    monkeypatch.setenv("MCE_OUT_ROOT", "/shared")
    assert (resolve_out("a").path, resolve_out("/b").path) == ("/shared/a", "/b")
