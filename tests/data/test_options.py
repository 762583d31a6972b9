"""What the user states, what is guessed, and where mce stops to ask."""

import json

import numpy as np
import pandas as pd
import pytest

from mce import InputError
from mce.data.dataset import column_values
from mce.storage import Folder
from mce.store.layout import Store
from tests.data.reading import examples, sizes, source
from tests.processes import rows

pytestmark = pytest.mark.usefixtures("no_figures")
SMOKE = ("--task", "table", "--preset", "smoke")


def patients(count=120, **more):
    n = np.arange(count)
    columns = {"dose": n / 8, "site": np.array(["va", "zurich", "ohio"])[n // 2 % 3], "y": n % 2}
    return pd.DataFrame(columns | more)


def numbers(found):
    return {
        name: [round(8 * r["values"][0]) for r in part] for name, part in examples(found).items()
    }


def test_named_test_sets_are_scored_whole_and_the_report_says_what_was_read(cli, tmp_path):
    frame = patients(VisitID=range(120), note="x")
    for name, part in {
        "a": frame[:60],
        "b": frame[60:80],
        "c": frame[80:110],
        "d": frame[110:],
    }.items():
        part.to_csv(tmp_path / f"{name}.csv", index=False)
    data = [f"train={tmp_path}/a.csv", f"train={tmp_path}/b.csv", f"winter={tmp_path}/c.csv"]
    flags = ("--data", *data, "--data", f"Far-East={tmp_path}/d.csv", "--drop", "note")
    assert cli("train", *SMOKE, *flags, "--group", "site", "--out", tmp_path / "out") == 0
    scored = {row["split"] for row in rows(tmp_path / "out")}
    assert {"winter", "far_east", "id_test"} <= scored and "on the named sets" in cli.out
    assert "30 winter" in cli.out and "10 far_east" in cli.out
    page = (tmp_path / "out/report.html").read_text()
    for shown in ("visitid", "1, site=ohio", "sees every input column", "also an input"):
        assert shown in page and shown in cli.out
    assert f"winter={tmp_path}/c.csv" in page and "--drop note" in page


def test_a_path_with_an_equals_sign_stays_a_path_and_two_paths_need_splits(
    cli, tmp_path, monkeypatch
):
    monkeypatch.chdir(tmp_path)
    patients().to_csv("year=2020.csv", index=False)
    assert cli("train", *SMOKE, "--data", "year=2020.csv", "--dry-run") == 0
    assert cli("train", *SMOKE, "--data", f"file://{tmp_path}/year=2020.csv", "--dry-run") == 0
    assert cli("train", *SMOKE, "--data", "a.csv", "--data", "b.csv") == 2
    assert "train=a.csv test=b.csv" in cli.err


@pytest.mark.parametrize("tune_on", [None, "ood_dev"])
def test_a_held_out_site_is_cut_only_on_request(cli, tmp_path, tune_on):
    patients().to_csv(tmp_path / "a.csv", index=False)
    flags = ("--data", tmp_path / "a.csv", "--holdout", "Site=VA", "--out", tmp_path / "out")
    asked = ("--tune-on", tune_on) if tune_on else ()
    assert cli("sweep", *SMOKE, *flags, "--trials", 2, "--seeds", 1, *asked) == 0
    store = Store(Folder.open(tmp_path / "out"))
    state = store.study()
    found = store.data(state.datasets["table"].data).split_sizes()
    assert (found.get("ood_dev", 0), found["ood_test"]) == ((14, 26) if tune_on else (0, 40))
    assert state.tune_on == (tune_on or "inferred") and "out of domain" in cli.out
    assert state.datasets["table"].overview.columns["input, as numbers"] == ["dose"]
    assert "input, as categories" not in state.datasets["table"].overview.columns
    assert ("--tune-on ood_dev" in (tmp_path / "out/report.html").read_text()) == bool(tune_on)


def test_holdouts_take_exactly_their_rows():
    found = numbers(source(patients(), holdout=["ood_dev:site=ohio", "site=va"]))
    assert found["ood_test"] == [n for n in range(120) if n // 2 % 3 == 0]
    assert found["ood_dev"] == [n for n in range(120) if n // 2 % 3 == 2]
    assert sizes(source(patients(), holdout={"site": ["va", "ohio"]}))["ood_test"] == 80


@pytest.mark.parametrize("subject", [np.arange(400) // 4, np.sqrt(np.arange(400) * 4).astype(int)])
def test_a_subject_stays_in_one_split_and_the_shares_hold(subject):
    frame = patients(400, patient=subject)
    found = source(frame)
    assert examples(found) == examples(
        source(frame.rename(columns={"patient": "who"}), keep_together="who")
    )
    stored = {
        (subject[round(8 * r["values"][0])], r["subject"])
        for part in examples(found).values()
        for r in part
    }
    assert len(stored) == len(set(subject)) == len({number for _, number in stored})
    assert "subject" not in examples(source(frame, keep_together="none"))["train"][0]
    assert found.recipe["inputs"] == ["dose", "site"] and "two splits" not in " ".join(found.notes)
    subjects = [set(subject[part]) for part in numbers(found).values()]
    assert sum(map(len, subjects)) == len(set(subject))
    assert [*sizes(found).values()] == pytest.approx([280, 60, 60], abs=12)


def test_small_classes_are_drawn_in_the_usual_shares_and_fit_a_batch(cli, tmp_path):
    frame = patients(400, y=np.arange(400) % 80)
    assert sizes(source(frame)) == {"train": 280, "id_dev": 60, "id_test": 60}
    frame.to_csv(tmp_path / "a.csv", index=False)
    command = (
        "train",
        *SMOKE,
        "--method",
        "none",
        "--data",
        tmp_path / "a.csv",
        "--out",
        tmp_path / "o",
    )
    assert cli(*command) == 0 and cli(*command, "--set", "batch_size=64") == 2


def test_a_split_boundary_that_moves_trains_anew(cli, tmp_path):
    for boundary in (20, 22):
        splits = ["train"] * boundary + ["val"] * (30 - boundary) + ["test"] * 10
        texts = [f"t{n % 8} u{n % 5}" for n in range(40)]
        frame = pd.DataFrame({"text": texts, "y": [0, 1] * 20, "split": splits})
        frame.to_csv(tmp_path / "a.csv", index=False)
        flags = ("--task", "text", "--preset", "smoke", "--data", tmp_path / "a.csv")
        assert cli("train", *flags, "--out", tmp_path / "out") == 0 and cli.trained


def test_labels_are_mapped_or_cut_at_a_threshold(cli, tmp_path):
    frame = patients(y=np.arange(120) % 4 - 1)
    frame.to_csv(tmp_path / "a.csv", index=False)
    mapping = ("--label-map", "-1=no", "0=", "1=yes", "2=yes")
    assert (
        cli("train", *SMOKE, "--data", tmp_path / "a.csv", *mapping, "--out", tmp_path / "o") == 0
    )
    classes = Store(Folder.open(tmp_path / "o")).study().datasets["table"].overview.classes
    assert {name: sum(counts) for name, counts in classes.items()} == {"no": 30, "yes": 60}

    found = source(frame, threshold=["1", "dose=5"], group="dose")
    for row in examples(found)["train"]:
        dose = row["values"][0]
        assert row["label"] == (round(8 * dose) % 4 >= 2)
        assert found.group_names[row["group"]] == f"{row['label']}, dose≥5={int(dose >= 5)}"


@pytest.mark.parametrize(
    ("labels", "classes"),
    [
        ([0, 1, 2] * 4 + [-1], [0, 1, 2]),
        (["yes", "no"] * 6 + ["-"], ["no", "yes"]),
        ([-1] + [1] * 12, [-1, 1]),
        (["+"] * 12 + ["-"], ["+", "-"]),
        ([-1, 0, 1] * 4 + [0], [-1, 0, 1]),
        ([-2, 0, 1, 2] * 3 + [-1], [-2, -1, 0, 1, 2]),
    ],
    ids=str,
)
def test_a_mark_for_no_label_is_no_class(labels, classes):
    found = source(patients(130, y=labels * 10))
    assert found.labels == classes
    assert sum(sizes(found).values()) == 10 * sum(label in classes for label in labels)


@pytest.mark.parametrize("test", [{"y": -1}, {"y": None}, {}], ids=str)
def test_an_unlabelled_test_file_is_left_out(tmp_path, test):
    patients().to_csv(tmp_path / "train.csv", index=False)
    patients(9).drop(columns="y").assign(**test).to_csv(tmp_path / "test.csv", index=False)
    found = source(tmp_path)
    assert sizes(found) == {"train": 84, "id_dev": 18, "id_test": 18}
    assert "9 test rows of test.csv" in found.notes[0] and "mce predict" in found.notes[0]


@pytest.mark.parametrize(
    ("kind", "columns", "options", "message"),
    [
        ("table", {"y": np.arange(120) / 7}, {}, "different scores, not classes. Give --threshold"),
        ("table", {"y": np.arange(120) % 5 / 4}, {}, "--threshold"),
        (
            "table",
            {"y": [f"n{n}" for n in range(120)]},
            {},
            "most occur once. Give another --label",
        ),
        ("table", {"y": ["train", "test"] * 60}, {}, "are splits, not classes"),
        ("table", {"y": [0, 1] * 58 + [-1] * 4}, {}, "Is '-1' a class.*--label-map -1= "),
        ("table", {"y": [-1, 0, 1, 2] * 30}, {}, "Is '-1' a class"),
        ("table", {"split": [0, 0, 1] * 40}, {}, "--split-map 0=train 1=val"),
        ("table", {}, {"group": "dose"}, "holds measurements.*--threshold dose=X"),
        ("text", {"text": range(120)}, {}, "'text' is no text.*--input"),
        ("text", {"text": [f"{n}.jpg" for n in range(120)]}, {}, "is no text"),
        ("image", {}, {}, "None of them names image files"),
        ("table", {}, {"holdout": "site=mars"}, "one of: ohio, va, zurich"),
        ("table", {}, {"holdout": "site=va,ohio,zurich"}, "No row of frame is for training"),
        ("table", {}, {"label_map": {"7": "a"}}, "--label-map takes: 0, 1"),
        ("table", {}, {"threshold": "high"}, "takes a number"),
        ("table", {}, {"drop": "dose", "input": "dose"}, "Take it out of --drop"),
        ("table", {}, {"overlapping_groups": "dose"}, "is over 1"),
        ("table", {}, {"keep_together": "y"}, "is the label"),
    ],
    ids=range(18),
)
def test_what_is_implausible_or_ambiguous_stops_with_its_flag(kind, columns, options, message):
    with pytest.raises(InputError, match=message):
        source(patients(**columns), kind, **options)


def test_identifiers_are_known_by_their_values_as_well_as_their_names():
    n, shuffled = np.arange(120), np.random.RandomState(0).permutation(150)[:120]
    ids = {name: 9 * n + 7 for name in ("PassengerId", "customerID", "orderid", "uuid")}
    ids |= {"no": n + 1, "serial": shuffled, "name": [f"n{k}" for k in n], "y_id": n % 2 + 5}
    inputs = {"paid": [0, 0, 1] * 40, "lipid": n / 9, "income": 37 * shuffled, "plan_id": n % 5}
    found = source(patients(**ids, **inputs, subject=["art", "maths", "music"] * 40))
    assert found.overview.columns["input, as numbers"] == ["dose", "paid", "lipid", "income"]
    assert found.overview.columns["input, as categories"] == ["site", "plan_id", "subject"]
    assert "no" in source(patients(**ids), input=["no", "dose"]).recipe["inputs"]


@pytest.mark.parametrize(
    ("columns", "options", "together"),
    [
        ({"device_id": np.arange(120) // 3}, {}, ["device_id"]),
        ({"device_id": np.arange(120) // 3}, {"drop": "device_id"}, ["device_id"]),
        ({"device_id": np.arange(120) // 3}, {"categorical": "device_id"}, None),
        ({"item_id": np.arange(120) % 17, "user_id": np.arange(120) // 12}, {}, ["user_id"]),
        ({"id": np.arange(120) % 60, "split": ["train"] * 60 + ["test"] * 60}, {}, None),
    ],
    ids=range(5),
)
def test_which_columns_are_subjects(columns, options, together):
    assert source(patients(**columns), **options).overview.columns.get("kept together") == together


def test_copies_of_a_row_stay_in_one_split_however_many_there_are():
    found = numbers(source(pd.concat([patients()] * 3)))
    assert [len(set(part)) for part in found.values()] == [84, 18, 18]


def test_the_split_seed_draws_other_splits_of_the_same_sizes():
    usual, zero, one = (
        source(patients(), **seed) for seed in ({}, {"split_seed": 0}, {"split_seed": 1})
    )
    assert usual.fingerprint == zero.fingerprint != one.fingerprint
    assert sizes(one) == sizes(usual) and numbers(one)["id_test"] != numbers(usual)["id_test"]


def test_each_listed_value_of_a_column_can_be_held_out():
    frame = patients(site=["VA", "va", "a=b", "a=b", "Paris, TX", "Paris, TX"] * 20)
    values = column_values(frame, "table", {}, "Site")
    assert values == ["a=b", "Paris, TX", "VA"]
    assert [sizes(source(frame, holdout={"Site": v}))["ood_test"] for v in values] == [40] * 3


def test_a_second_file_is_joined_on_its_key(tmp_path):
    frame = patients(key=[f"k{n}" for n in range(120)])
    frame[["key", "y"]][::-1].rename(columns={"key": "who"}).to_csv(tmp_path / "b.csv", index=False)
    rest = {"data": frame.drop(columns="y"), "join": tmp_path / "b.csv", "drop": "key"}
    assert examples(source(**rest, on="key=who")) == examples(source(patients()))
    with pytest.raises(InputError, match="Name the key with --on"):
        source(**rest)
    pd.concat([frame[["key", "y"]]] * 2).to_csv(tmp_path / "b.csv", index=False)
    with pytest.raises(InputError, match=r"A key occurs twice: b.csv row 122"):
        source(**rest)


def test_groups_may_be_known_only_in_a_test_set(cli, tmp_path):
    patients().drop(columns="site").to_csv(tmp_path / "train.csv", index=False)
    patients(60).assign(dose=np.arange(60) + 0.01).to_csv(tmp_path / "test.csv", index=False)
    flags = (*SMOKE, "--data", tmp_path, "--group", "site", "--out", tmp_path / "out")
    assert cli("train", *flags, "--method", "group-dro") == 2 and "needs each training" in cli.err
    assert cli("train", *flags) == 0
    groups = pd.read_csv(next(tmp_path.glob("out/studies/*/groups.csv"))).query(
        "split == 'id_test'"
    )
    assert len(groups) == 6 and groups["group"].str.contains("site=").all()


def test_overlapping_groups_are_scored_as_their_predictions_say(cli, tmp_path):
    rng = np.random.RandomState(0)
    frame = patients(400, y=rng.randint(2, size=400), a=rng.rand(400), b=rng.rand(400) < 0.3)
    frame["dose"] = frame["y"] + rng.randn(400)
    frame["split"] = ["train", "train", "val", "test"] * 100
    frame.to_csv(tmp_path / "a.csv", index=False)
    flags = ("--data", tmp_path / "a.csv", "--overlapping-groups", "a", "b", "--method", "none")
    assert cli("train", *SMOKE, *flags, "--select", "worst-group", "--out", tmp_path / "o") == 0
    assert (
        cli("predict", tmp_path / "o", "--data", tmp_path / "a.csv", "--out", tmp_path / "p.csv")
        == 0
    )
    frame["right"] = pd.read_csv(tmp_path / "p.csv")["prediction"] == frame["y"]
    test = frame.query("split == 'test'")
    expected = {
        f"{y}, {name}": test["right"][(test["y"] == y) & (test[name] >= 0.5)]
        for y in (0, 1)
        for name in "ab"
    }
    found = pd.read_csv(next(tmp_path.glob("o/studies/*/groups.csv"))).query("split == 'id_test'")
    assert list(found["group"]) == list(expected)
    assert list(found["mean"]) == pytest.approx([part.mean() for part in expected.values()])
    assert list(found["size"]) == list(map(len, expected.values()))
    scores = {r["metric"]: r["value"] for r in rows(tmp_path / "o") if r["split"] == "id_test"}
    assert scores["worst_group_accuracy"] == pytest.approx(min(found["mean"]))


def test_a_constant_winner_gets_a_warning(cli, tmp_path):
    patients(y=[0] * 110 + [1] * 10, dose=1).to_csv(tmp_path / "a.csv", index=False)
    flags = ("--data", tmp_path / "a.csv", "--method", "none", "--out", tmp_path / "o")
    assert cli("train", *SMOKE, *flags, "--set", "max_steps=40") == 0
    assert "is constant" in cli.out and "Accuracy of the worst class" in cli.out
    assert json.loads((tmp_path / "o/model/model.json").read_text())["recipe"]["labels"] == [
        "0",
        "1",
    ]
