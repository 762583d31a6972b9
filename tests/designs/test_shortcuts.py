"""Naming a shortcut, removing it, and auditing any model's predictions."""

import re
import shlex

import numpy as np
import pandas as pd
import pytest
from sklearn.ensemble import HistGradientBoostingClassifier

import mce
from tests.designs.test_auto_exact import empty_folder, planted, right  # noqa: F401

pytestmark = pytest.mark.usefixtures("no_figures", "cli")
NETWORK = {"max_steps": 150, "check_every": 150, "hidden": 32, "lr": 0.03, "batch_size": 256}


def row_of(result, title, name):
    lines = repr(result).split(title)[1].splitlines()
    return [
        float(n)
        for n in re.findall(
            r"(?<= )\d+\.\d(?= [±(])", next(s for s in lines if re.match(f"{name}  ", s))
        )
    ]


def test_a_named_column_is_removed_and_the_report_proves_it():
    rows, shifted = planted(3000, 0.93, 0), planted(3000, 0.5, 1)
    result = mce.auto(rows, task="table", shortcut="column:ward")
    assert "trained to ignore the column ward" in result.verdict and "costs" in result.verdict
    assert right(result, shifted) > 0.74
    names = ("trees", "trees against the shortcut")
    plain, chosen = (row_of(result, "where the cue agrees and conflicts", name) for name in names)
    assert plain[0] > chosen[0] and chosen[1] > plain[1] + 25
    (plain,), (chosen,) = (row_of(result, "Predictions that flip", name) for name in names)
    assert plain > 60 and chosen == 0
    limited = mce.auto(rows, task="table", shortcut="column:ward", max_id_loss=0)
    assert "the choice is plain" in limited.verdict or "costs no accuracy" in limited.verdict


@pytest.mark.parametrize("method", [None, "pretrained-bias", "mce", "trees"])
def test_every_kind_of_model_can_ignore_it(method):
    options = {"method": method, "settings": None if method == "trees" else NETWORK}
    result = mce.train(planted(3000, 0.93, 0), task="table", shortcut="column:ward", **options)
    scores = result.model.predict(shifted := planted(3000, 0.5, 1)) == shifted.label
    assert scores[(shifted.ward == "north") != shifted.label].mean() > 0.62


def test_a_few_marked_examples_are_enough_and_prediction_needs_no_mark():
    def measured(rows, seed):
        noise = np.random.default_rng(seed).normal(0, 0.1, len(rows))
        return rows.assign(reading=(rows.ward == "north") + noise)

    rows, shifted = measured(planted(3000, 0.93, 0), 5), measured(planted(3000, 0.5, 1), 6)
    rows.loc[60:, "ward"] = None
    result = mce.auto(rows, task="table", shortcut="column:ward")
    assert re.search(
        r"ward is given for \d\d training examples.* right on (9\d|100)%", result.verdict
    )
    assert right(result, shifted.drop(columns="ward")) > 0.7


def texts(count, agreement, seed):
    rng, rows = np.random.default_rng(seed), planted(count, agreement, seed)
    mood = np.where(rows.label == (rng.random(count) < 0.8), "good", "bad")
    words = zip(mood, rows.ward, rng.integers(300, size=count), strict=True)
    return rows[["label"]].assign(
        text=[f"it was {m} up {w.title()}, seat {n}" for m, w, n in words]
    )


def test_named_words_do_not_decide_in_a_tables_text():
    result = mce.auto(texts(2000, 0.95, 0), task="table", shortcut="words:north,south")
    assert right(result, texts(2000, 0.5, 1)) > 0.76
    assert row_of(result, "Predictions that flip", "linear against the shortcut")[0] < 5


def test_one_text_of_a_pair_is_found_named_and_removed(cli):
    rows = texts(600, 0.95, 0).rename(columns={"text": "hypothesis"}).assign(premise="so it goes")
    rows.to_csv("pairs.csv", index=False)
    small = ("--preset", "smoke", "--set", "freeze=true", "--out", "my out")
    assert cli("audit", "--task", "text", "--data", "pairs.csv", *small) == 0, cli.err
    (command,) = [s for s in cli.out.splitlines() if "column:hypothesis" in s]
    assert cli(*shlex.split(command)[1:]) == 0, cli.err
    assert "It is trained to ignore the column hypothesis" in cli.out and "my out/model" in cli.out


def test_a_cue_that_is_no_word_is_written_to_a_file_that_its_command_joins(cli):
    rng = np.random.default_rng(0)
    labels = rng.integers(2, size=400)
    words = [rng.integers(5000, size=4 + 6 * (label ^ (rng.random() < 0.1))) for label in labels]
    pd.DataFrame(
        {"text": [" ".join(f"w{n}" for n in text) for text in words], "kind": labels}
    ).to_csv("a.csv", index=False)
    assert (
        cli(
            "audit",
            "--task",
            "text",
            "--data",
            "a.csv",
            "--preset",
            "smoke",
            "--set",
            "freeze=true",
        )
        == 0
    ), cli.err
    assert "Possible shortcut: the number of words in text" in cli.out
    command = next(s for s in cli.out.splitlines() if "--join" in s)
    assert cli(*shlex.split(command)[1:]) == 0, cli.err
    agreeing, conflicting = map(
        int, re.search(r"agrees \((\d+)\) +ID conflicts \((\d+)\)", cli.out).groups()
    )
    assert agreeing > 4 * conflicting > 0


def test_two_columns_that_give_the_label_only_together_are_one_cue():
    rows = planted(1000, 0.5, 0).assign(
        **{f"n{k}": np.random.default_rng(k + 5).random(1000) for k in range(10)}
    )
    result = mce.audit(rows, task="table", preset="smoke")
    assert result.verdict.startswith("Possible shortcut: the column a together with the column b.")
    assert "--shortcut column:a column:b" in repr(result)
    rows["label"] = np.random.default_rng(0).permutation(rows.label)
    assert "none goes with a label" in mce.audit(rows, task="table", preset="smoke").verdict


def test_the_columns_to_drop_hold_every_leak(cli):
    rng, labels = np.random.default_rng(0), np.arange(500) % 2
    leaks = {f"leak{n}": labels + rng.normal(0, 0.25, 500) for n in range(25)}
    pd.DataFrame({"x": rng.normal(size=500), **leaks, "label": labels}).to_csv("a.csv", index=False)
    assert cli("audit", "--task", "table", "--data", "a.csv", "--preset", "smoke") == 0
    command = next(s for s in cli.out.splitlines() if "--drop leak" in s and s.startswith("mce"))
    assert cli("audit", *shlex.split(command)[2:]) == 0 and "none goes with a label" in cli.out


@pytest.mark.parametrize("form", ["labels", "probability", "probabilities"])
@pytest.mark.parametrize("agreement", [0.9, 0.5])
def test_any_models_shortcut_ranks_above_one_that_it_never_saw(cli, form, agreement):
    train, dev = planted(3000, 0.9, 0), planted(2000, agreement, 1)
    dev["unseen"] = np.where(dev.label == (np.random.default_rng(7).random(2000) < 0.9), "p", "q")
    seen = [rows[["a", "b"]].assign(ward=rows.ward == "north") for rows in (train, dev)]
    chances = (
        HistGradientBoostingClassifier(max_iter=30).fit(seen[0], train.label).predict_proba(seen[1])
    )
    given = {
        "labels": {"said": chances.argmax(1)},
        "probability": {"score": chances[:, 1]},
        "probabilities": {"p(1)": chances[:, 1], "p(0)": chances[:, 0]},
    }[form]
    result = mce.audit(dev.assign(**given), task="table", predictions=list(given), out="out")
    assert not cli.trained and "unseen" not in result.verdict
    assert re.search(r"1\. the column ward", repr(result))
    wrong_way = (dev.ward == "north") != dev.label
    expected = np.mean((chances.argmax(1) == dev.label)[wrong_way])
    assert f"right on {expected:.0%} of the {wrong_way.sum():,} rows" in result.verdict
    assert mce.open_study("out").verdict == result.verdict and cli("report", "out") == 0


@pytest.mark.parametrize(
    ("shortcut", "message"),
    [
        ("ward", "takes column:NAME or words:A,B"),
        ("column:wad", "ward"),
        ("column:label", "is the label"),
        ("words:east", "No training example has the word 'east'"),
    ],
)
def test_what_cannot_be_a_shortcut_is_refused(shortcut, message):
    with pytest.raises(mce.InputError, match=message):
        mce.auto(planted(200, 0.9, 0), task="table", shortcut=shortcut)
