"""One objective picks the setting, is tested, words the verdict and picks the saved model."""

import csv
import json
import sys

import numpy as np
import optuna
import pandas as pd
import pytest
from scipy import stats
from sklearn.metrics import f1_score

import mce
from mce import InputError
from mce.analysis import comparisons
from mce.analysis.results import Results
from mce.cli import run_study
from mce.designs.train import SingleRun
from mce.metrics.own import make_metric
from mce.report.sections import verdicts
from mce.storage import Folder
from mce.store.layout import Store
from mce.study import Ablation, Sweep
from tests.tasks.own_files import write_csv
from tests.toy import TOY

pytestmark = pytest.mark.usefixtures("no_figures")
ON_TOY = {"tasks": ["tests.toy:Toy"], "preset": "smoke"}


def scores(out, metric, split="ood_test"):
    frame = pd.read_parquet(out / "results.parquet").query("metric == @metric and split == @split")
    return frame.assign(lr=[json.loads(params)["lr"] for params in frame.params])


def results_in(out):
    store = Store(Folder.open(out))
    return Results(store, store.study())


@pytest.mark.parametrize(
    ("select", "metric", "sign", "title"),
    [
        ("nll", "nll", -1, "NLL (lower is better)"),
        ("worst-group", "worst_group_accuracy", 1, "worst-group accuracy"),
    ],
)
def test_everything_follows_the_objective(cli, tmp_path, select, metric, sign, title):
    out = tmp_path / "out"
    search = ("--search", "lr=0.01,1", "--sampler", "grid", "--seeds", 1, "--confirm-seeds", 3)
    assert cli("sweep", *TOY, *search, "--select", select, "--out", out) == 0
    folder = out / "studies" / results_in(out).state.id
    dev = scores(out, metric, "ood_dev").assign(merit=lambda frame: sign * frame.value)
    trials = dev.query("phase == 'search'").sort_values("merit")
    best = trials.lr.iloc[-1]
    assert f"by {title}, the best setting is mce lr={best:g}:" in cli.out
    study = optuna.load_study(study_name=None, storage=f"sqlite:///{folder}/optuna.db")
    assert (study.best_params, study.best_value) == ({"lr": best}, trials.value.iloc[-1])

    tested = scores(out, metric).sort_values("seed")
    ours = tested[(tested.method == "mce") & (tested.lr == best)].value.to_numpy()
    plain = tested[tested.method == "none"].value.to_numpy()
    summary = pd.read_csv(folder / "summary.csv").query("split == 'ood_test'")
    row = summary[summary.chosen_by == "ood_dev"].iloc[0]
    interval = stats.ttest_rel(ours, plain).confidence_interval()
    assert row.gain_low == pytest.approx(interval.low, abs=0.01) and row.gain_low < interval.low
    gain = (ours - plain).mean()
    assert (f"({100 * gain:+.1f} points" if sign > 0 else f"({gain:+.3f}"[:5]) in cli.out

    confirmed = dev.query("phase == 'confirm'")
    means = confirmed.groupby(["method", "lr"]).merit.transform("mean")
    winner = confirmed.loc[confirmed[means == means.max()].merit.idxmax()]
    card = json.loads((out / "model/model.json").read_text())
    saved = (card["spec"]["method"], card["spec"]["settings"]["lr"], card["spec"]["seed"])
    assert saved == (winner.method, winner.lr, winner.seed)
    assert card["chosen_by"] == f"{metric} on ood_dev"


def test_less_of_a_loss_beats_the_baseline(cli, tmp_path):
    flags = ("--method", "class-balanced", "--set", "class-balanced.max_steps=100")
    assert cli("ablate", *TOY, *flags, "--seeds", 4, "--select", "nll", "--out", tmp_path) == 0
    means = scores(tmp_path, "nll").groupby("method").value.mean()
    results = results_in(tmp_path)
    versus = comparisons.versus_baseline(
        results, results.default(TOY[1], "class-balanced"), "id_test"
    )
    assert versus.gain.high < 0 and versus.is_better
    assert f"{means.idxmin()} has the lowest out-of-domain mean, {means.min():.3f}" in cli.out


def test_a_function_is_scored_from_stored_runs_and_reported_without_it(cli, tmp_path, capsys):
    def study(weight, **fields):
        def cost(y_true, y_pred):
            return weight / weight**0.5 * (y_true != y_pred).mean()

        select = make_metric(cost, greater_is_better=False)
        declared = Ablation(**ON_TOY, methods=["mce"], seeds=2, select=select, **fields)
        return run_study(declared, argv=["--out", str(tmp_path)])

    def assert_cost_is(factor):
        cost, right = scores(tmp_path, "cost").value, scores(tmp_path, "accuracy").value
        assert len(cost) == 4 and list(cost) == pytest.approx(list(factor * (1 - right)))

    assert cli("ablate", *TOY, "--method", "mce", "--out", tmp_path) == 0
    unpruned, cli.trained = list(scores(tmp_path, "accuracy").value), []
    assert study(4) == 0
    assert_cost_is(2)
    assert study(9, settings={"prune": 0.45}) == 0 and not cli.trained
    assert list(scores(tmp_path, "accuracy").value) != unpruned
    assert_cost_is(3)
    verdict = "\n".join(verdicts(results_in(tmp_path)))
    assert "by cost (lower is better)" in verdict and verdict in capsys.readouterr().out

    (tmp_path / "results.parquet").unlink()
    assert cli("report", tmp_path) == 0 and verdict in cli.out
    assert_cost_is(3)

    assert study(0) == 2
    error = capsys.readouterr().err
    assert "The metric cost failed" in error and "return weight / weight" in error


def test_a_setting_whose_score_is_not_finite_cannot_win(cli, tmp_path, capsys):
    def sureness(y_true, y_proba):
        return y_proba.std() if y_proba.std() < 0.2 else float("nan")

    search = {"space": {"lr": [1e-6]}, "settings": {"max_steps": 20}, "sampler": "grid"}
    declared = Sweep(**ON_TOY, methods=["none"], seeds=1, select=sureness, **search)
    cli.trained = []
    assert run_study(declared, argv=["--out", str(tmp_path)]) == 0
    printed = capsys.readouterr().out
    assert "the best setting is none lr=1e-06" in printed and "sureness was not finite" in printed


def test_a_tasks_metric_is_reported_without_the_task(cli, tmp_path, monkeypatch):
    def train(body):
        (tmp_path / "scored.py").write_text(f"from tests.toy import Toy\nclass Mine(Toy):\n{body}")
        status = cli("train", "--task", "scored:Mine", "--out", tmp_path / "out")
        del sys.modules["scored"]
        return status

    monkeypatch.syspath_prepend(tmp_path)
    metrics = "    small = True\n    def metrics(self, found):\n        return {{'size': {}}}\n"
    assert train(metrics.format("1 / 0")) == 2 and "{'size': 1 / 0}" in cli.err
    assert train(metrics.format("len(found.labels)")) == 0
    (tmp_path / "scored.py").unlink()
    assert cli("report", tmp_path / "out") == 0
    assert list(scores(tmp_path / "out", "size").value) == [301]
    assert len(scores(tmp_path / "out", "f1")) == 1


def test_a_metric_in_a_module_gets_the_labels_of_the_data(cli, tmp_path, monkeypatch):
    code = "import mce\ndef late(y_true, y_pred):\n    return (y_true == 30).mean()\n"
    (tmp_path / "lateness.py").write_text(f"{code}late = mce.make_metric(late, bounds=(0, 1))\n")
    rows = [{"x": n / 7, "y": 30 if n % 4 == 0 else 5} for n in range(160)]
    flags = (
        "--task",
        "table",
        "--data",
        write_csv(tmp_path / "days.csv", rows),
        "--preset",
        "smoke",
    )
    monkeypatch.syspath_prepend(tmp_path)
    assert cli("train", *flags, "--metric", "lateness:late", "--out", tmp_path / "out") == 0
    del sys.modules["lateness"]
    assert list(scores(tmp_path / "out", "late", "id_test").value) == [0.25]
    assert "ID late" in cli.out and " 25.0 " in cli.out


def accuracy(y_true, y_pred):
    return 1.0


@pytest.mark.parametrize(
    ("fields", "message"),
    [
        ({"select": "aurok"}, "Did you mean 'auroc'"),
        ({"tasks": ["vqa-cp"], "select": "f1"}, "Its metrics are accuracy, worst-group, nll"),
        ({"tasks": ["vqa-cp"], "metrics": ["sklearn.metrics:f1_score"]}, "one label an example"),
        ({"tasks": ["mnli"], "select": "worst-group"}, "mnli has no groups"),
        ({"metrics": [accuracy]}, "already a metric called accuracy"),
        ({"select": "nll", "space": {"prune": "0.1,0.2"}}, "taken without prune"),
    ],
)
def test_a_metric_that_no_run_could_give_is_refused_by_the_plan(fields, message):
    with pytest.raises(InputError, match=message):
        Sweep(**ON_TOY | fields).plan()


def test_a_search_is_another_one_if_its_function_or_direction_is():
    def key(select, **fields):
        return Sweep(**ON_TOY, select=select, **fields).plan().state.searches[0].key

    mine = [make_metric(accuracy, "mine", greater_is_better=way) for way in (True, False)]
    mine.append(make_metric(lambda y_true, y_pred: 0.0, "mine"))
    assert len({key(select) for select in ("accuracy", "f1", *mine)}) == 5
    assert key("accuracy", metrics={"mine": accuracy}) == key("accuracy")
    assert key("mine", metrics={"mine": accuracy}) == key(mine[0])


def test_group_tables_have_sizes_and_weight_by_the_training_groups(cli, tmp_path):
    sizes = {"train": [60, 6, 4, 30], "val": [8, 8, 8, 8], "test": [5, 10, 15, 20]}
    rows = [
        {"x": group % 2 + n / 1000, "y": group // 2, "place": group % 2, "split": split}
        for split, counts in sizes.items()
        for group, count in enumerate(counts)
        for n in range(100 * len(split), 100 * len(split) + count)
    ]
    rows = [row | {"z": index / 1e4} for index, row in enumerate(rows)]
    data, columns = write_csv(tmp_path / "data.csv", rows), {"group": ["place"]}
    study = SingleRun(tasks=["table"], preset="smoke", data=data, columns=columns, tune_on="id_dev")
    cli.trained = []
    assert run_study(study, argv=["--method", "none", "--out", str(tmp_path)]) == 0
    (folder,) = tmp_path.glob("studies/*")
    with (folder / "groups.csv").open() as file:
        groups = [row for row in csv.DictReader(file) if row["split"] == "id_test"]
    assert [int(row["size"]) for row in groups] == sizes["test"]
    assert [int(row["train_size"]) for row in groups] == sizes["train"]
    expected = sum(float(row["mean"]) * int(row["train_size"]) for row in groups) / 100
    (weighted,) = scores(tmp_path, "weighted_accuracy", "id_test").value
    assert weighted == pytest.approx(expected)
    assert weighted != pytest.approx(scores(tmp_path, "accuracy", "id_test").value.item())
    report = (folder / "report.md").read_text()
    assert (
        "| 0, place=1 | 6 | 10 |" in report and f"| Weighted |  |  | {100 * expected:.1f}" in report
    )
    assert "in domain." in "\n".join(verdicts(results_in(tmp_path)))


@pytest.mark.parametrize("positive", ["fraud", "ok"])
def test_f1_is_about_the_positive_label(cli, tmp_path, positive):
    x = np.random.default_rng(0).normal(size=(2, 400))
    frame = pd.DataFrame({"x": x[0], "label": np.where(x.sum(0) > 1, "fraud", "ok")})
    data = {"train": frame[:200], "dev": frame[200:300], "test": frame[300:]}
    options = {"select": "f1", "positive": positive, "settings": {"max_steps": 40}}
    result = mce.train(data, task="table", out=tmp_path, **options)
    (found,) = result.results.query("split == 'id_test' and metric == 'f1_score'").value
    predicted = result.model.predict(data["test"])
    assert found == pytest.approx(f1_score(data["test"].label, predicted, pos_label=positive))
