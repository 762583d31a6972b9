"""`mce auto` with the estimators that fit in one solve."""

from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import torch
from sklearn.metrics import balanced_accuracy_score, recall_score

import mce

pytestmark = pytest.mark.usefixtures("no_figures", "cli")


@pytest.fixture(autouse=True)
def empty_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def planted(count, agreement, seed):
    """The label is an interaction, with some noise. `ward` agrees with it so often."""
    rng = np.random.default_rng(seed)
    a, b, noise = rng.normal(size=(3, count))
    label = a * b + 0.3 * noise > 0
    ward = np.where(label == (rng.random(count) < agreement), "north", "south")
    return pd.DataFrame({"a": a, "b": b, "ward": ward, "label": label.astype(int)})


def skewed(count, seed):
    rng = np.random.default_rng(seed)
    label = rng.random(count) < 0.06
    return pd.DataFrame(
        {"x": rng.normal(size=count) + 1.5 * label, "label": np.where(label, "bad", "fine")}
    )


def right(result, rows):
    return np.mean(result.model.predict(rows) == rows["label"])


def test_a_table_keeps_its_cue_until_the_user_allows_a_cost(cli):
    rows, shifted = planted(3000, 0.93, 0), planted(3000, 0.5, 1)
    plain = mce.auto(rows, task="table")
    assert "the choice is plain training (trees)" in plain.verdict
    assert "allow it with --max-id-loss" in plain.verdict
    assert len({spec.key for spec in cli.trained}) == len(cli.trained) == 5  # with the bias model
    freed = mce.auto(rows, task="table", max_id_loss=12)
    assert right(freed, shifted) > right(plain, shifted) + 0.1
    scores = mce.auto(rows, task="table", max_id_loss=2).results.query(
        "split == 'folds' and metric == 'accuracy'"
    )
    chosen = scores[scores.run_id == mce.load("results/auto")._saved.card.spec.id]
    assert scores.value.max() - chosen.value.item() <= 0.02
    assert "±" in freed.verdict and "seed" not in freed.verdict


def test_no_test_label_has_a_say():
    data = {
        "train": planted(800, 0.9, 0),
        "test": planted(300, 0.9, 1),
        "ood_test": planted(300, 0.5, 2),
    }
    before = mce.auto(data, task="table", max_id_loss=12).model.predict_proba(data["test"])
    for split in "test", "ood_test":
        data[split]["label"] = 1 - data[split]["label"]
    after = mce.auto(data, task="table", max_id_loss=12).model.predict_proba(data["test"])
    np.testing.assert_array_equal(before, after)


def test_a_rare_class_is_found_and_its_probability_is_true(cli):
    result, new = mce.auto(skewed(4000, 0), task="table", out="out"), skewed(20_000, 1)
    assert "by balanced accuracy" in result.verdict
    predicted, chances = result.model.predict(new), result.model.predict_proba(new)[:, 0]
    assert recall_score(new.label, predicted, pos_label="bad") > 0.7
    assert balanced_accuracy_score(new.label, predicted) > 0.755  # the best possible is 0.773
    true = 1 / (1 + 0.94 / 0.06 * np.exp(1.125 - 1.5 * new.x))
    assert np.abs(chances - true).mean() < 0.012

    new.to_csv("new.csv", index=False)
    predict = ("predict", "out", "--data", "new.csv", "--decision-threshold", 0.3)
    assert cli(*predict) == 2 and "--positive" in cli.err
    assert cli(*predict, "--positive", "bad") == 0
    np.testing.assert_array_equal(
        pd.read_csv("predictions.csv").prediction == "bad", chances >= 0.3
    )


def test_groups_get_their_own_offset():
    rows, shifted = planted(3000, 0.93, 0), planted(3000, 0.5, 1)
    result = mce.auto(rows, task="table", group="ward", out="out")
    assert (
        "the choice is trees against the groups" in result.verdict and right(result, shifted) > 0.74
    )
    (report,) = Path("out").glob("studies/*/report.md")
    (rates,) = [
        line
        for line in report.read_text().split("Error rates")[1].splitlines()
        if "ward=north | trees against the groups" in line
    ]
    scores = result.results.query(
        "split == 'id_test' and run_id == @result.model._saved.card.spec.id"
    )
    recalls = scores.set_index("metric").value[["group_0_accuracy", "group_2_accuracy"]]
    assert [cell.split()[0] for cell in rates.split("|")[3:5]] == [
        f"{100 - 100 * r:.1f}" for r in recalls
    ]


@pytest.mark.parametrize("method", ["linear", "trees"])
def test_dates_text_and_categories_are_learned_saved_and_exported(cli, method):
    rng = np.random.default_rng(0)
    when = pd.Timestamp("2020-01-01") + pd.to_timedelta(rng.permutation(30_000)[:1500], "h")
    mood, kind = rng.choice(["glad", "cross"], 1500), rng.choice(["a", "b"], 1500)
    notes = [f"customer {n} was rather {word} today" for n, word in enumerate(mood)]
    rows = pd.DataFrame({"when": when, "note": notes, "kind": kind})
    rows["label"] = (when.hour > 11) * 1 + (mood == "glad") + (kind == "a") > 1
    result = mce.train(rows[:1200], task="table", method=method, out="out")
    assert right(result, rows[1200:]) > 0.93

    assert cli("predict", "out", "--export", "model.pt2") == 0
    saved = mce.load("out")._saved
    inputs = saved.own_task.inputs(saved.data.tables(saved.data.require().files)["id_test"].read())
    torch.testing.assert_close(
        torch.export.load("model.pt2").module()(inputs), saved.fitted.predict(inputs)
    )


def test_an_array_of_embeddings_is_data():
    rng = np.random.default_rng(0)
    labels = rng.integers(30, size=1500)
    vectors = rng.normal(size=(30, 16))[labels] + 0.5 * rng.normal(size=(1500, 16))
    result = mce.train((vectors[:1200], labels[:1200]), task="table", method="linear", out="out")
    assert np.mean(result.model.predict(vectors[1200:]) == labels[1200:]) > 0.95
    assert (
        result._results.baselines("table", result._results.objective.metric)[
            "gradient-boosted trees"
        ]["id_test"]
        > 0.8
    )
    np.savez("a.npz", x=vectors[:1200], label=labels[:1200, None].astype(">i4"))
    np.save("new.npy", vectors[1200:])
    from_file = mce.train("a.npz", task="table", method="linear", preset="smoke").model
    np.testing.assert_array_equal(
        from_file.predict("new.npy"), result.model.predict(vectors[1200:])
    )
    np.savez("b.npz", x=np.array([{}] * 9), label=labels[:9])
    with pytest.raises(mce.InputError, match=r"Cannot read b\.npz"):
        mce.train("b.npz", task="table")


def test_an_exact_fit_stands_for_every_seed_beside_a_network(cli):
    options = {"task": "table", "preset": "smoke", "seeds": 3}
    result = mce.ablate(planted(600, 0.5, 0), method="trees", **options)
    assert [spec.method for spec in cli.trained].count("trees") == 1
    assert "better (p" in repr(result) and "the choice is plain training (trees)" in result.verdict
    assert (
        "best setting is trees"
        in mce.sweep(planted(600, 0.5, 0), method="trees", **options).verdict
    )
    with pytest.raises(mce.InputError, match="fits a table or frozen features"):
        mce.train(task="mnist-patch", method="linear", preset="smoke")


def test_a_column_that_gives_the_label_is_in_the_verdict():
    rows = planted(400, 0.9, 0)
    assert "leak" not in mce.train(rows, task="table", method="linear").verdict
    rows["paid"] = rows.label * 100 + np.random.default_rng(0).normal(size=400)
    assert (
        "the column paid all but gives the label"
        in mce.train(rows, task="table", method="linear").verdict
    )
