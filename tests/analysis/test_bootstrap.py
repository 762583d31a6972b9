"""Intervals that cover the test examples, and the baselines that a winner has to beat."""

import numpy as np
import pandas as pd
import pytest
from scipy import stats
from sklearn.ensemble import HistGradientBoostingClassifier
from sklearn.metrics import balanced_accuracy_score

from mce.analysis import comparisons
from mce.analysis.results import Results
from mce.metrics.standard import METRICS, accuracy
from mce.report.warnings import warning_texts
from mce.storage import Folder
from mce.store.layout import Store
from mce.store.scorer import read_outputs

pytestmark = pytest.mark.usefixtures("no_figures")


def study(cli, folder, *flags):
    """The label is an XOR, and in the held-out site it is mostly the commonest one."""
    rng = np.random.default_rng(0)
    frame = pd.DataFrame(rng.normal(size=(1200, 2)).round(2), columns=["a", "b"])
    frame["split"] = np.repeat(["train", "id_dev", "id_test", "ood_test"], [600, 100, 250, 250])
    sick = (frame.a * frame.b > -0.2) | ((frame.split == "ood_test") & (rng.random(1200) < 0.9))
    frame["label"] = np.where(sick, "sick", "well")
    frame.to_csv(folder / "rows.csv", index=False)
    data = ("--task", "table", "--data", folder / "rows.csv", "--preset", "smoke")
    flags += ("--method", "class-balanced", "--seeds", 3, "--out", folder / "out")
    assert cli("ablate", *data, *flags) == 0, cli.err
    return frame, Results.read(Store(Folder.open(folder / "out")))


@pytest.mark.parametrize(
    ("select", "score"),
    [
        ("accuracy", lambda labels, chosen: np.mean(labels == chosen)),
        pytest.param(
            "sklearn.metrics:balanced_accuracy_score",
            balanced_accuracy_score,
            marks=pytest.mark.slow,
        ),
    ],
)
def test_the_gains_error_is_scipys_paired_bootstrap(cli, tmp_path, select, score):
    _, results = study(cli, tmp_path, "--select", select, "--confirm-seeds", 2)
    ours, theirs = results.default("table", "class-balanced"), results.default("table")

    def outputs(candidate):
        runs = results.finished_runs(candidate)
        return [read_outputs(results.store.run_folder(r.spec.key), r)["id_test"] for r in runs]

    found = [*outputs(ours), *outputs(theirs)]

    def gain(labels, *chosen):
        return np.dot([0.5, 0.5, -0.5, -0.5], [score(labels, each) for each in chosen])

    samples = [found[0].labels.numpy(), *(each.high.argmax(1).numpy() for each in found)]
    oracle = stats.bootstrap(samples, gain, paired=True, n_resamples=300, method="basic", rng=0)
    versus = comparisons.versus_baseline(results, ours, "id_test")
    assert versus.gain.example_error.size == pytest.approx(oracle.standard_error, rel=0.2)
    assert "over seeds and test examples (250 OOD)" in cli.out

    (summary,) = tmp_path.glob("out/studies/*/summary.csv")
    row = pd.read_csv(summary).query("method == 'class-balanced' and split == 'id_test'").iloc[0]
    assert (row.gain_low, row.p_holm) == pytest.approx((versus.gain.low, versus.p))


def test_every_interval_counts_subjects_and_none_is_zero(cli, tmp_path):
    """Thirty subjects have twenty copies of one row each, and eight easy rows form a group."""
    rng = np.random.default_rng(0)
    people = pd.DataFrame({"x": rng.normal(size=190), "who": range(190), "site": "large"})
    people["split"] = np.repeat(["train", "id_dev", "id_test", "ood_test"], [100, 30, 30, 30])
    people["label"] = (people.x + rng.normal(size=190) > 0).astype(int)
    easy = {"x": 9.0, "who": range(200, 208), "site": "small", "split": "ood_test", "label": 1}
    frame = pd.concat([*[people] * 20, pd.DataFrame(easy)])
    frame["x"] += rng.normal(0, 1e-3, len(frame))
    frame.to_csv(tmp_path / "rows.csv", index=False)
    data = ("--task", "table", "--data", tmp_path / "rows.csv", "--input", "x", "--group", "site")
    flags = ("--keep-together", "who", "--method", "none", "--seeds", 3, "--preset", "smoke")
    assert cli("ablate", *data, *flags, "--set", "max_steps=40", "lr=0.02", "--out", tmp_path) == 0
    assert "over seeds and test subjects (38 OOD)" in cli.out

    results = Results.read(Store(Folder.open(tmp_path)))
    found = results.estimate(results.default("table"), "id_test")
    error = (found.mean * (1 - found.mean) / 29) ** 0.5
    assert found.example_error.size == pytest.approx(error, rel=0.15)
    assert 24 < found.example_error.freedom <= 29
    for metric in METRICS.values():
        assert (
            results.estimate(results.default("table"), "id_test", metric).example_error.size > 0.03
        )

    groups = pd.read_csv(*tmp_path.glob("studies/*/groups.csv"))
    small = groups.query("group == '1, site=small' and split == 'ood_test'").iloc[0]
    wilson = stats.binomtest(8, 8).proportion_ci(method="wilson")
    assert (small["mean"], small.low, small.high) == pytest.approx((1, wilson.low, 1), abs=0.02)


def test_a_winner_that_a_baseline_matches_is_warned_of(cli, tmp_path):
    frame, results = study(cli, tmp_path, "--set", "max_steps=30")
    scores = results.baselines("table", accuracy)
    train, test = frame[frame.split == "train"], frame[frame.split == "ood_test"]
    trees = HistGradientBoostingClassifier(max_iter=20).fit(train[["a", "b"]], train.label)
    assert list(scores) == ["always “sick”", "the weak model alone", "gradient-boosted trees"]
    assert scores["always “sick”"]["ood_test"] == pytest.approx((test.label == "sick").mean())
    assert scores["gradient-boosted trees"]["ood_test"] == pytest.approx(
        trees.score(test[["a", "b"]], test.label), abs=0.01
    )
    said = [text for text in warning_texts(results) if "no better than" in text]
    assert "always “sick”" in said[-1] and "out of domain" in said[-1]
    assert not any("always" in text and "in domain" in text for text in said)
    assert "gradient-boosted trees" in (tmp_path / "out/report.html").read_text()


def test_lost_outputs_are_trained_again_and_change_nothing(cli, tmp_path):
    _, results = study(cli, tmp_path)
    (summary,) = tmp_path.glob("out/studies/*/summary.csv")
    before, key = summary.read_text(), results.default("table").runs[1]
    for pattern in ("*.outputs.*", "*.bootstrap-*"):
        next(tmp_path.glob(f"out/store/runs/{key}/{pattern}")).write_bytes(b"")
    assert cli("report", tmp_path / "out") == 2 and "study's command again" in cli.err
    study(cli, tmp_path)
    assert [spec.key for spec in cli.trained] == [key] and summary.read_text() == before
