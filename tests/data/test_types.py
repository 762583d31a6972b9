"""Data means what it says: declared types, class names, lists, and what is no label."""

import json

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from mce import InputError
from mce.data.manifest import open_manifest
from mce.tasks.own.table import TableRecipe
from tests.data.reading import examples, source

N = np.arange(120)


def table(**columns):
    return pd.DataFrame({"x": N / 8, "y": N % 2} | columns)


def all_rows(data, **options):
    rows = [row for part in examples(source(data, **options)).values() for row in part]
    return sorted(rows, key=lambda row: row["values"][0])


def test_declared_categories_and_strings_are_categories(tmp_path):
    codes = N % 6 * 100
    frame = table(a=pd.Categorical(codes), b=codes.astype(str), c=codes, d=codes)
    frame["price"] = (N / 7).astype(str)  # no two are alike, so they cannot be categories
    frame["income"] = (N**2).astype(str)
    frame.to_parquet(tmp_path / "a.parquet")
    frame.to_json(tmp_path / "a.jsonl", orient="records", lines=True)
    for data, categories in (
        (frame, "abc"),
        (tmp_path / "a.parquet", "abc"),
        (tmp_path / "a.jsonl", "bc"),
    ):
        columns = source(data, categorical="c").overview.columns
        assert columns["input, as categories"] == list(categories)
        assert {"d", "price", "income"} <= set(columns["input, as numbers"])


def with_class_names(path, rows, order):
    """`y` is warm in odd rows, and `sky` is warm in every third."""
    names = {"y": np.where(rows % 2, "warm", "cold"), "sky": np.where(rows % 3, "cold", "warm")}
    features = {name: {"_type": "ClassLabel", "names": order} for name in names}
    about = {"huggingface": json.dumps({"info": {"features": features}})} if order else None
    columns = {k: [order.index(v) for v in cells] if order else cells for k, cells in names.items()}
    pq.write_table(pa.table({"x": rows / 8, **columns}, metadata=about), path)
    return path


@pytest.mark.parametrize(
    ("train", "test"),
    [(["warm", "cold"], ["cold", "warm"]), (["warm", "cold"], None), (None, ["warm", "cold"])],
)
def test_class_names_are_matched_by_name(tmp_path, train, test):
    with_class_names(tmp_path / "train.parquet", N[:90], train)
    new = with_class_names(tmp_path / "test.parquet", N[90:], test)
    rows = all_rows(tmp_path)
    labels, skies = [row["label"] for row in rows], [row["values"][1] for row in rows]
    assert labels == labels[:2] * 60 and skies == skies[:3] * 40
    recipe = TableRecipe.model_validate(source(tmp_path).recipe)
    encoded = recipe.encode_new(open_manifest(new, "table", {}, False), None)(np.arange(30))
    assert encoded["values"].to_pylist() == [row["values"] for row in rows[90:]]


def test_a_list_of_numbers_is_as_many_inputs(tmp_path):
    vectors = np.random.RandomState(0).randn(120, 3).round(3)
    frame = table(vector=vectors.tolist())
    frame.to_parquet(tmp_path / "a.parquet")
    frame.to_json(tmp_path / "a.jsonl", orient="records", lines=True)
    table(vector=list(vectors)).to_csv(tmp_path / "a.csv", index=False)
    for data in (frame, *tmp_path.iterdir()):
        values = [row["values"][1:] for row in all_rows(data, input=["x", "vector"])]
        np.testing.assert_allclose(values, vectors, rtol=1e-6)
    assert len(source(frame).recipe["inputs"]) == 4
    for lists in ([[1], [1, 2]] * 60, [["a"], ["b"]] * 60):
        with pytest.raises(InputError, match=r"--drop vector.*--categorical vector"):
            source(table(vector=lists))
        assert (
            len(source(table(vector=lists), categorical="vector").recipe["columns"][1]["levels"])
            == 2
        )


def test_each_of_many_levels_is_kept_and_the_trees_read_them(cli, no_figures, tmp_path):
    code = np.arange(3000) % 300
    frame = pd.DataFrame({"x": np.arange(3000) / 8, "zip": [f"Z{k}" for k in code], "y": code % 2})
    stored = {(round(8 * row["values"][0]) % 300, row["values"][1]) for row in all_rows(frame)}
    assert len(stored) == len({level for _, level in stored}) == 300
    noise = frame.assign(y=np.random.RandomState(0).randint(2, size=3000))
    assert len(source(noise).recipe["columns"][1]["levels"]) == 100
    frame.to_csv(tmp_path / "a.csv", index=False)
    flags = ("--preset", "smoke", "--data", tmp_path / "a.csv", "--out", tmp_path / "out")
    assert cli("train", "--task", "table", *flags) == 0, cli.err
    trees = next(line for line in cli.out.splitlines() if line.startswith("gradient-boosted"))
    assert "100.0" in trees


@pytest.mark.parametrize(
    ("labels", "message"),
    [
        (18 + N % 30, "like a quantity.*--threshold"),
        (np.where(N < 60, 0, N % 30), "like a quantity"),
        (N % 30 + 0.5, "scores"),
        (["a", "b", "a|b"] * 40, "lists of tags"),
        ([["a"], ["b"], ["a", "b"]] * 40, "lists of tags"),
    ],
    ids=range(5),
)
def test_what_is_no_class_is_refused_as_a_label_until_it_is_declared_one(labels, message):
    with pytest.raises(InputError, match=f"{message}.*--categorical y"):
        source(table(y=labels))
    assert source(table(y=labels), categorical="y").classes == len(set(map(str, labels)))


@pytest.mark.parametrize(
    "labels",
    [
        N % 30,
        pd.Categorical(18 + N % 30),
        (18 + N % 30).astype(str),
        ["good", "very good", "bad", "very bad"] * 30,
        ["Smith, Ann", "Cher", "Smith, Bo"] * 40,
    ],
    ids=range(5),
)
def test_classes_that_look_like_something_else_are_classes(labels):
    assert source(table(y=labels)).classes == len(set(labels))


def test_a_blank_group_is_a_group():
    found = source(table(group=["a", "a", None, "NaN"] * 30))
    assert found.group_names == ["0, no group", "0, group=a", "1, no group", "1, group=a"]
    assert found.train_groups == 4
