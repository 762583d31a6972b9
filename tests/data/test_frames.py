"""Data frames, and dicts of splits, as own data."""

from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from PIL import Image

from mce import InputError
from mce.tasks.own.table import TableRecipe
from tests.data.reading import examples, source


def awkward_frame():
    n = np.arange(60)
    missing = n % 7 == 0
    frame = pd.DataFrame(
        {
            0: np.where(missing, np.nan, n / 8),
            "count": pd.Series(n, dtype="Int64").mask(missing),
            "small": (n / 4).astype(np.float32),
            "Town": pd.Categorical(["Köln", "Oslo", None] * 20),
            "note": pd.Series(["a", "b"] * 30, dtype="string").mask(missing),
            "paid": n % 4 == 0,
            "maybe": pd.Series(n % 3 == 0, dtype="boolean").mask(missing),
            "day": pd.to_datetime(n % 3, unit="D"),
            "label": n % 2,
        }
    )
    return frame.set_axis(n[::-1] // 2 + 100)


def test_a_frame_reads_as_its_parquet_and_its_csv_do_and_is_left_alone(tmp_path):
    frame = awkward_frame()
    frame.to_csv(tmp_path / "a.csv", index=False)
    frame.rename(columns=str).to_parquet(tmp_path / "a.parquet")
    found = source(frame)
    assert found.recipe == source(tmp_path / "a.parquet").recipe
    assert found.recipe["inputs"] == ["0", "count", "small", "town", "note", "paid", "maybe", "day"]
    for file in ("a.parquet", "a.csv"):
        np.testing.assert_equal(examples(found), examples(source(tmp_path / file)))
    pd.testing.assert_frame_equal(frame, awkward_frame())

    assert source(frame.reset_index(drop=True)).fingerprint == found.fingerprint
    frame.iloc[3, 0] += 1
    assert source(frame).fingerprint != found.fingerprint


def test_what_parquet_cannot_hold_reads_as_in_a_csv(tmp_path):
    n = np.arange(60)
    frame = pd.DataFrame({"bin": pd.cut(n, 3), "mixed": [1, "two", None] * 20, "label": n % 2})
    frame["sparse"] = pd.arrays.SparseArray(n % 3 / 2)
    frame.to_csv(tmp_path / "a.csv", index=False)
    found = source(frame.assign(nested=[{"a": 1}] * 60))
    assert examples(found) == examples(source(tmp_path / "a.csv"))
    assert "'nested' is not read" in found.notes[0]


@pytest.mark.parametrize(
    ("labels", "in_a_csv"),
    [
        ([-1, 10], [-1, 10]),
        ([False, True], [False, True]),
        ([0.0, 1.0], [0, 1]),
        ([0.5, 2.0], [0.5, 2.0]),
        (["1", "2"], [1, 2]),
        (["007", "8"], ["007", "8"]),
        (["false", "true"], [False, True]),
        (["cat", "dog"], ["cat", "dog"]),
    ],
    ids=str,
)
def test_labels_keep_their_type(tmp_path, labels, in_a_csv):
    frame = pd.DataFrame({"x": np.arange(40) / 3, "y": labels * 20})
    frame.to_parquet(tmp_path / "a.parquet")
    frame.to_json(tmp_path / "a.jsonl", orient="records", lines=True)
    frame.to_csv(tmp_path / "a.csv", index=False)
    typed = [frame, frame.astype({"y": "category"}), tmp_path / "a.parquet", tmp_path / "a.jsonl"]
    for data, expected in [*((data, labels) for data in typed), (tmp_path / "a.csv", in_a_csv)]:
        found = source(data)
        assert repr(found.labels) == repr(expected)
        assert repr(TableRecipe.model_validate(found.recipe).classes) == repr(expected)


def test_a_dict_gives_each_split_its_frame_or_file(tmp_path):
    frame = pd.DataFrame({"text": [f"t{n}" for n in range(30)], "y": [0, 1] * 15})
    frame[26:].to_csv(tmp_path / "last.csv", index=False)
    data = {"train": frame[:20], "val": frame[20:26][["y", "text"]], "test": tmp_path / "last.csv"}
    found = examples(source(data, "text"))
    texts = {name: [row["text0"] for row in rows] for name, rows in found.items()}
    assert [*texts] == ["train", "id_dev", "id_test"]
    assert [text for part in texts.values() for text in part] == list(frame["text"])
    assert [len(part) for part in texts.values()] == [20, 6, 4]
    with pytest.raises(InputError, match=r"label is empty: frame \(val\) row 2"):
        source(data | {"val": frame[20:22].assign(y=[0, None])}, "text")


def test_a_frames_images_start_at_the_working_folder_and_a_files_at_its_own(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    frame = pd.DataFrame({"file": [Path(f"{n}.png") for n in range(12)], "y": [0, 1] * 6})
    for shade, folder in enumerate((tmp_path, tmp_path / "held")):
        folder.mkdir(exist_ok=True)
        for number, name in enumerate(frame["file"]):
            Image.new("RGB", (8, 8), (200 * shade, number, 0)).save(folder / name)
    frame.to_csv("held/metadata.csv", index=False)
    found = source({"train": frame, "test": "held/metadata.csv"}, "image")
    stored = {name: {row["image"] for row in rows} for name, rows in examples(found).items()}
    assert len(stored["id_test"]) == 12 and not stored["id_test"] & stored["train"]
    assert not any("repeat" in note for note in found.notes)


@pytest.mark.parametrize(
    ("task", "data", "message"),
    [
        ("table", {"x": [1, 2], "y": [0, 1]}, r"is a int.*DataFrame\(data\)"),
        ("table", {}, "is empty"),
        ("table", np.zeros((4, 2)), "is a ndarray. Give a path, a pandas DataFrame"),
        ("table", pd.DataFrame({"x": [], "y": []}), "no rows"),
        ("table", pd.DataFrame([[1, 2, 0]], columns=["x", "X", "y"]), "two columns called"),
        ("table", pd.DataFrame(np.eye(3)), "Give --label one of: 0, 1, 2"),
        ("mnist-patch", pd.DataFrame({"y": [0]}), "takes a path"),
    ],
    ids=range(7),
)
def test_what_is_not_data_is_refused(task, data, message):
    with pytest.raises(InputError, match=message):
        source(data, task)
