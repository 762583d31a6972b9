import gzip
import io
import json
import pickle
import tracemalloc

import numpy as np
import openpyxl
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from PIL import Image

from mce import InputError
from mce.data import sheet
from mce.data.decoding import decode
from mce.data.manifest import open_manifest
from tests.data.reading import examples, source
from tests.tasks.own_files import write_csv, write_data

ROWS = [
    {
        "Size": index / 4 - 3,
        "Town": ("Köln", "São Paulo, SP")[index % 3 == 0],
        "Label": "ab"[index % 2],
    }
    for index in range(40)
]


def text(delimiter=",", point=".", header=True):
    def cell(value):
        value = str(value).replace(".", point)
        return f'"{value}"' if delimiter in value else value

    lines = [ROWS[0].keys()] * header + [row.values() for row in ROWS]
    return "".join(delimiter.join(map(cell, line)) + "\n" for line in lines)


GRID = [list(ROWS[0]), *(list(row.values()) for row in ROWS)]


def workbook(tabs):
    book, file = openpyxl.Workbook(), io.BytesIO()
    for name, rows in tabs.items():
        tab = book.create_sheet(name)
        for row in rows:
            tab.append(row)
    book.save(file)
    return file.getvalue()


def arff():
    head = "% Towns\n@RELATION towns\n@attribute Size real\n@attribute Town string\n"
    rows = "".join(f"{size},'{town}',{label}\n" for size, town, label in GRID[1:])
    return f"{head}@attribute Label {{a,b}}\n@data\n{rows}% the end\n"


def r_table():
    header, *lines = text("\t").splitlines()
    return "\n".join([header, *(f"{number}\t{line}" for number, line in enumerate(lines))])


def parquet():
    sink = pa.BufferOutputStream()
    pq.write_table(pa.Table.from_pylist(ROWS), sink)
    return sink.getvalue().to_pybytes()


SAVED = {
    "semicolons and decimal commas": text(";", ",").encode(),
    "the same with no header": text(";", ",", header=False).encode(),
    "tabs in UTF-16": text("\t").encode("utf-16"),
    "UTF-16 with no mark": text().encode("utf-16-le"),
    "a mark and CRLF": text().replace("\n", "\r\n").encode("utf-8-sig"),
    "Windows": text().encode("cp1252"),
    "a title": f"Survey, 2020\nDraft,,\n\n{text()}".encode(),
    "Excel's hint": f"sep=|\n{text('|')}".encode(),
    "empty rows": text().replace("\n", "\n,,\n\n").encode(),
    "trailing commas": text().replace("\n", ",\n").encode(),
    "spaces and case": text().replace("Size,Town,Label", " SIZE , town,label ").encode(),
    "hard spaces": text().replace(" ", "\u00a0").encode(),
    "gzip": gzip.compress(text().encode()),
    "JSON Lines": "\n".join(map(json.dumps, ROWS)).encode(),
    "a JSON list": json.dumps(ROWS, indent=1).encode(),
    "Parquet": parquet(),
    "Excel, with a title": workbook({"Empty": [], "Data": [["Survey"], [], *GRID]}),
    "codes above the names": f"X1,X2,Y\n{text()}".encode(),
    "ARFF": arff().encode(),
    "R's names for the rows": r_table().encode(),
    "JSON Lines after a comment": "\n".join(["// today", *map(json.dumps, ROWS)]).encode(),
    "JSON by column": json.dumps(pa.Table.from_pylist(ROWS).to_pydict()).encode(),
    **{
        f"pandas' JSON by {orient}": pd.DataFrame(ROWS).to_json(orient=orient).encode()
        for orient in ("columns", "index", "split", "table")
    },
}


@pytest.mark.parametrize("way", SAVED)
def test_files_as_people_save_them_read_like_clean_ones(tmp_path, way):
    (tmp_path / "saved").write_bytes(SAVED[way])
    found, clean = source(tmp_path / "saved"), source(write_csv(tmp_path / "clean.csv", ROWS))
    assert examples(found) == examples(clean)
    assert found.recipe["columns"] == clean.recipe["columns"]
    assert clean.recipe["columns"][1] == {"levels": ["köln", "são paulo, sp"]}
    sizes = sorted(row["values"][0] for part in examples(clean).values() for row in part)
    assert sizes == [row["Size"] for row in ROWS]


@given(
    st.lists(st.text("aé€“ß,!?% \n", min_size=1), min_size=1).map("".join),
    st.sampled_from(["utf-8", "utf-8-sig", "cp1252", "utf-16", "utf-32"]),
    st.sampled_from(["", "日本語", "Ã©", "😀"]),
)
@settings(max_examples=300)
def test_short_texts_are_never_garbled(written, encoding, more):
    if encoding != "cp1252":
        written += more
    else:  # or else its bytes could be UTF-8 as well
        written += " é"
    assert decode("a.csv", written.encode(encoding))[0] == written


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (workbook({"A": GRID, "B": GRID}), "has the sheets A, B. Name one"),
        (workbook({"A": GRID})[:-50], "not a whole spreadsheet"),
        (arff().replace(",b\n", ",c\n").encode(), "as ARFF.*line 8"),
        (pickle.dumps(ROWS), "is a pickle"),
        (b"\x89PNG\0\x81", "is not text"),
        (b'{"a": [1, 2], "label": [1]}', "columns of different lengths"),
    ],
    ids=range(6),
)
def test_what_cannot_be_read_is_named(tmp_path, content, message):
    (tmp_path / "saved").write_bytes(content)
    with pytest.raises(InputError, match=message):
        source(tmp_path / "saved")


def test_a_workbooks_sheets_can_be_splits(tmp_path):
    (tmp_path / "a.xlsx").write_bytes(workbook({"Old": GRID[:31], "New": [GRID[0], *GRID[31:]]}))
    found = source({"train": f"{tmp_path}/a.xlsx#Old", "test": f"{tmp_path}/a.xlsx#New"})
    assert [row["values"][0] for row in examples(found)["id_test"]] == [r[0] for r in GRID[31:]]


def edited_workbook(path, cells=None, merged=()):
    book = openpyxl.load_workbook(io.BytesIO(workbook({"Data": GRID, "Lists": [["a"], ["b"]]})))
    book["Lists"].sheet_state = "hidden"
    for place, value in (cells or {}).items():
        book["Data"][place] = value
    for cells_merged in merged:
        book["Data"].merge_cells(cells_merged)
    book.save(path)
    return path


def test_a_merged_range_has_its_value_in_each_row_and_a_hidden_sheet_is_no_choice(tmp_path):
    merged = edited_workbook(tmp_path / "a.xlsx", merged=["B3:B4", "B6:B7"])
    assert examples(source(merged)) == examples(source(pd.DataFrame(ROWS)))


@pytest.mark.parametrize("value", ["#DIV/0!", "=A2*2"])
def test_a_formula_without_a_value_is_refused_where_it_is_used(tmp_path, value):
    path = edited_workbook(tmp_path / "a.xlsx", {"B5": value, "A7": "#N/A"})
    with pytest.raises(InputError, match=r"'town' has no value: a\.xlsx row 5.*--drop town"):
        source(path)
    sizes = [
        row["values"][0] for part in examples(source(path, drop="town")).values() for row in part
    ]
    assert (len(sizes), np.isnan(sizes).sum()) == (40, 1)


def test_a_small_file_needs_little_memory(tmp_path):
    (tmp_path / "a.csv").write_text(text())
    tracemalloc.start()
    open_manifest(tmp_path / "a.csv", "table", {})
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 50e6


def test_texts_without_a_header(tmp_path):
    rows = [("ab"[n % 2], f"title {n}", f"the longer body of {n}") for n in range(40)]
    (tmp_path / "a.csv").write_text("\n".join(map(",".join, rows)))
    (tmp_path / "a.train").write_text("\n".join(f"__label__{y} {body}" for y, _, body in rows))
    for file, columns in (("a.csv", (1, 2)), ("a.train", (2,))):
        read = [r for part in examples(source(tmp_path / file, "text")).values() for r in part]
        texts = {("ab"[r["label"]], *(r[f"text{n}"] for n in range(len(columns)))) for r in read}
        assert texts == {(row[0], *(row[n] for n in columns)) for row in rows}


@pytest.mark.parametrize(
    ("old", "new", "flag", "option"),
    [
        ("-2.75,", "M40,", "--categorical size", {"categorical": "size"}),
        ("6.5,Köln,a", "Total,,", "--label-map = ", {"label_map": "="}),
        ("Size,Town,Label", "a,b,y\nSize,Town,Kind", "--header 2", {"header": 2, "label": 3}),
    ],
)
def test_the_flag_that_a_refusal_names_works(tmp_path, old, new, flag, option):
    (tmp_path / "a.csv").write_text(text().replace(old, new))
    with pytest.raises(InputError, match=flag):
        source(tmp_path / "a.csv")
    found = source(tmp_path / "a.csv", **option)
    assert (found.recipe["inputs"], found.labels) == (["size", "town"], ["a", "b"])


def test_a_header_of_years_is_one_and_the_user_can_say_otherwise(tmp_path):
    lines = [f"{n / 7},{n / 3},{'ab'[n % 2]}" for n in range(60)]
    (tmp_path / "a.csv").write_text("\n".join(["2019,2020,kept", *lines]))
    found = source(tmp_path / "a.csv", label="3")
    assert (found.recipe["inputs"], found.labels) == (["2019", "2020"], ["a", "b"])
    (tmp_path / "a.csv").write_text("\n".join(["0.5,1.5,kept", *lines]))
    with pytest.raises(InputError, match=r"Only the first row.*--header yes"):
        source(tmp_path / "a.csv")
    assert source(tmp_path / "a.csv", label="3", header="yes").recipe["inputs"] == ["0.5", "1.5"]


def test_a_copied_column_is_read_once(tmp_path):
    lines = [f"{n % 7},{n / 3},{n % 7},{-n},{n % 2}" for n in range(40)]
    (tmp_path / "a.csv").write_text("\n".join(["age,score,age,score,y", *lines]))
    assert source(tmp_path / "a.csv", drop="score").recipe["inputs"] == ["age"]
    with pytest.raises(InputError, match="two columns called 'score', which differ"):
        source(tmp_path / "a.csv")


def test_a_tsv_with_stray_quotes_keeps_every_row(tmp_path):
    lines = ['"Open\ta', 'shut"\tb', *(f"line {index}\t{'ab'[index % 2]}" for index in range(20))]
    (tmp_path / "a.tsv").write_text("\n".join(["text\tlabel", *lines]))
    texts = {
        r["text0"] for part in examples(source(tmp_path / "a.tsv", "text")).values() for r in part
    }
    assert texts == {line.partition("\t")[0] for line in lines}


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        (
            "-2.75,Köln,b",
            "-2.75,Köln,B",
            r"'B' \(a.csv row 3\) and 'b' \(a.csv row 5\) differ only",
        ),
        ("-2.75,Köln,b", "-2.75,Köln,b.", "differ only"),
        ("-2.75,Köln,b", "-2.75,Köln,", "The label is empty: a.csv row 3"),
        ("-2.75,Köln,b", "-2.75,Köln", "row 3 has 2 cells"),
        ("-2.75,Köln,b", '-2.75,Köln,"b', "row 3 has a quote"),
        ("-2.75,Köln,b", "about 3,Köln,b", r"'size' holds: a.csv row 3 \('about 3'\)"),
        ("Label", "Outcome", "Give --label one of: size, town, outcome"),
        ("Town", "size", "two columns called 'size'"),
        ("Town", "split", "Unknown split: a.csv row 2"),
    ],
)
def test_what_is_wrong_or_ambiguous_is_named_by_row(tmp_path, old, new, message):
    (tmp_path / "a.csv").write_text(text().replace(old, new))
    with pytest.raises(InputError, match=message):
        source(tmp_path / "a.csv")


def test_drawn_splits_are_stratified_and_keep_repeats_together(tmp_path):
    rows = [{"text": f"text {index % 300}", "label": index % 300 < 60} for index in range(400)]
    found = examples(source(write_csv(tmp_path / "a.csv", rows), "text"))
    distinct = {name: {(r["text0"], r["label"]) for r in part} for name, part in found.items()}
    assert sum(map(len, distinct.values())) == 300
    counts = {name: np.bincount([y for _, y in part]).tolist() for name, part in distinct.items()}
    assert counts == {"train": [168, 42], "id_dev": [36, 9], "id_test": [36, 9]}


def test_given_splits_are_checked(tmp_path):
    rows = [
        {"text": f"t{i}", "y": i % 2, "split": ("train", "id_val", "id_test", "val", "test")[i % 5]}
        for i in range(20)
    ]
    rows[4]["text"] = "t0"
    found = source(write_csv(tmp_path / "a.csv", rows), "text")
    assert [row["text0"] for row in examples(found)["ood_dev"]] == ["t3", "t8", "t13", "t18"]
    assert not found.hard and "a.csv row 6 (ood_test) repeats a.csv row 2 (train)" in found.notes[0]
    rows[9]["y"] = 7
    with pytest.raises(InputError, match=r"no training example: a.csv row 11 \('7'\)"):
        source(write_csv(tmp_path / "a.csv", rows), "text")


def test_waterbirds_metadata_works_as_it_is(tmp_path):
    Image.linear_gradient("L").save(tmp_path / "bird.jpg")
    rows = [
        {
            "img_id": i,
            "img_filename": f"{i}.jpg",
            "y": i % 2,
            "split": i % 3,
            "place": i // 6 % 2,
            "place_filename": "/o/ocean/1.jpg",
        }
        for i in range(24)
    ]
    for row in rows:
        (tmp_path / row["img_filename"]).hardlink_to(tmp_path / "bird.jpg")
    found = source(write_csv(tmp_path / "metadata.csv", rows).parent, "image")
    assert found.group_names == ["0, place=0", "0, place=1", "1, place=0", "1, place=1"]
    assert [row["file"] for row in examples(found)["id_dev"]][:2] == ["1.jpg", "4.jpg"]
    assert "row 3 (id_dev) repeats metadata.csv row 2" in " ".join(found.notes)


def test_a_folder_for_each_class(tmp_path):
    for index in range(24):
        folder = tmp_path / ("Train", "Train", "test")[index % 3] / ("cat", "dog")[index % 2]
        folder.mkdir(parents=True, exist_ok=True)
        Image.new("L", (9, 9), index).save(folder / f"{index}.PNG")
        for name in (".DS_Store", "Thumbs.db", "notes.doc"):
            (folder / name).touch()
    found = source(tmp_path, "image")
    assert found.recipe["labels"] == ["cat", "dog"]
    assert [name.rpartition("/")[2] for name in found.overview.unread] == ["notes.doc"] * 4
    assert {name: len(part) for name, part in examples(found).items()} == {
        "train": 14,
        "id_dev": 2,
        "id_test": 8,
    }


def test_missing_broken_and_huge_images_are_named_by_row(tmp_path):
    data = write_data(tmp_path, "image", count=30)
    (tmp_path / "photos/3.png").unlink()
    with pytest.raises(InputError, match=r"missing: metadata.csv row 5 .*3\.png"):
        source(data, "image")
    (tmp_path / "photos/3.png").write_text("<html>")
    Image.new("1", (9000, 9000)).save(tmp_path / "photos/7.png")
    with pytest.raises(InputError, match=r"row 5 .*not an image.*row 9 .*over the limit"):
        source(data, "image")


def test_limits_are_refused(tmp_path, monkeypatch):
    rows = [
        {"text": "a" * (100_001 if index == 5 else index), "label": index} for index in range(1001)
    ]
    with pytest.raises(InputError, match="1,001 different values, and the limit"):
        source(write_csv(tmp_path / "a.csv", rows), "text")
    rows = [row | {"label": row["label"] % 2} for row in rows]
    with pytest.raises(InputError, match=r"limit of 100,000 characters: a\.csv row 7"):
        source(write_csv(tmp_path / "a.csv", rows), "text")
    monkeypatch.setattr(sheet, "MOST_ROWS", 1000)
    with pytest.raises(InputError, match="over 1,000 rows"):
        source(tmp_path / "a.csv", "text")
