"""The same values spelt another way give the same predictions, or an error naming the column."""

import csv
import warnings

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from PIL import Image

import mce
from mce.data.manifest import open_manifest
from tests.data.reading import source

RNG = np.random.RandomState(0)
TABLE = pd.DataFrame(
    {
        "income": RNG.randint(1000, 9999, 200),
        "weight": RNG.randint(1001, 4000, 200) / 1000,
        "share": RNG.randint(1, 99, 200) / 100,
        "vip": RNG.rand(200) < 0.5,
        "smokes": RNG.randint(2, size=200),
        "city": RNG.choice(["Köln", "New York", ""], 200),
        "day": pd.to_datetime(RNG.choice(["2022-03-04", "2022-04-03", "2021-11-25"], 200)),
        "y": RNG.randint(2, size=200),
    }
)


def german(text):
    return text.translate(str.maketrans(".,", ",."))


NUMBERS = [str, "{:,}".format, "{:.3f}".format, "{:.6e}".format, "$ {:,}".format, " {} ".format]
NUMBERS += [lambda x: german(str(x)), lambda x: german(f"{x:,}"), lambda x: german(f"{x:.3f}")]
PAIRS = [("False", "True"), ("0", "1"), ("no", "YES"), ("F", "T"), ("0.0", "1.0"), ("FAUX", "VRAI")]
BOOLEANS = [lambda x, pair=pair: pair[int(x)] for pair in PAIRS]
DATES = ["%Y-%m-%d", "%Y-%m-%d %H:%M:%S", "%Y-%m-%dT%H:%M:%S", "%d/%m/%Y", "%m-%d-%Y", "%b %d, %Y"]
SPELLINGS = {
    "income": NUMBERS,
    "weight": NUMBERS,
    "share": [*NUMBERS, "{:.0%}".format],
    "vip": BOOLEANS,
    "smokes": BOOLEANS,
    "city": [
        str,
        str.upper,
        lambda x: x or "NA",
        lambda x: x.replace(" ", "  ").replace("ö", "o\u0308"),
    ],
    "day": [lambda x, form=form: x.strftime(form) for form in [*DATES, "%Y%m%d"]],
}


def write(path, table, spelt=None, delimiter=",", encoding="utf-8"):
    plain = {"day": SPELLINGS["day"][0]} | (spelt or {})
    with path.open("w", newline="", encoding=encoding) as file:
        cells = [map(plain.get(name, str), table[name]) for name in table]
        csv.writer(file, delimiter=delimiter).writerows([list(table), *zip(*cells, strict=True)])
    return path


def trained(data, out, task="table", **options):
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("WANDB_MODE", "disabled")
        patch.setattr("mce.report.files.draw_figures", lambda results: [])
        options |= {"preset": "smoke", "method": "none", "progress": False}
        return mce.train(data, task=task, out=out, gpus_per_worker=0, **options).model


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    return tmp_path_factory.mktemp("spellings")


@pytest.fixture(scope="module")
def model(folder):
    return trained(write(folder / "train.csv", TABLE), folder / "out")


def probabilities(model, data):
    with warnings.catch_warnings(action="ignore"):
        return model.predict_proba(data)


@given(
    column=st.sampled_from(list(SPELLINGS)),
    first=st.integers(0, 180),
    count=st.sampled_from([1, 2, 20]),
    delimiter=st.sampled_from(",;\t|"),
    encoding=st.sampled_from(["utf-8", "utf-8-sig", "utf-16"]),
    order=st.permutations(list(TABLE)),
    data=st.data(),
)
@settings(max_examples=200)
def test_any_spelling(model, folder, column, first, count, delimiter, encoding, order, data):
    rows, spelt = (
        TABLE[first : first + count],
        {column: data.draw(st.sampled_from(SPELLINGS[column]))},
    )
    new = write(folder / "new.csv", rows[order], spelt, delimiter, encoding)
    try:
        found = probabilities(model, new)
    except mce.InputError as error:
        assert repr(column) in str(error)
    else:
        np.testing.assert_allclose(found, probabilities(model, rows), atol=1e-6)


@pytest.mark.parametrize(
    ("column", "spelling"),
    [
        ("income", "{:,}".format),
        ("vip", BOOLEANS[1]),
        ("smokes", BOOLEANS[0]),
        ("weight", NUMBERS[-1]),
    ],
)
def test_the_usual_spellings_are_read_and_not_refused(model, folder, column, spelling):
    new = write(folder / "new.tsv", TABLE, {column: spelling}, "\t")
    np.testing.assert_array_equal(
        probabilities(model, new), probabilities(model, folder / "train.csv")
    )


def test_a_model_whose_thousands_passed_for_decimals_refuses_plain_numbers(tmp_path):
    data = write(tmp_path / "a.tsv", TABLE, {"income": "{:,}".format}, "\t")
    model = trained(data, tmp_path / "out")
    assert len(probabilities(model, data)) == 200
    with pytest.raises(mce.InputError, match="'income' is not spelt as in training"):
        model.predict(TABLE)


def test_what_is_new_missing_or_far_off_is_counted(model):
    rows = TABLE[TABLE["city"] != ""][:10].assign(city="Oslo")
    rows["income"] = [np.nan] * 3 + [1e6] * 2 + [5000] * 5
    with pytest.warns(UserWarning) as caught:
        model.predict(rows)
    assert [str(warning.message) for warning in caught] == [
        "there are categories that training had rarely or never: 10 in 'city'.",
        "there are numbers far outside the training range: 2 in 'income'.",
        "there are missing values: 3 in 'income'.",
    ]


def test_new_images_go_by_any_header_and_keep_the_training_scale(cli, tmp_path):
    for n in range(20):
        deep = np.random.RandomState(n).randint(0, 400 + 3000 * (n % 2), (8, 8)).astype(np.uint16)
        (tmp_path / f"data/{n % 2}").mkdir(parents=True, exist_ok=True)
        Image.fromarray(deep).save(tmp_path / f"data/{n % 2}/{n}.png")
    model = trained(tmp_path / "data", tmp_path / "out", "image")
    (tmp_path / "new.csv").write_text("snap\n0.png\n10.png\n")
    flags = ("--data", tmp_path / "new.csv", "--images", tmp_path / "data/0")
    assert cli("predict", tmp_path / "out", *flags, "--out", tmp_path / "p.csv") == 0
    found = pd.read_csv(tmp_path / "p.csv")
    assert list(found["row"]) == [2, 3]
    among_all = model.predict_proba(tmp_path / "data")[:2]
    np.testing.assert_allclose(found[["p(0)", "p(1)"]], among_all, atol=1e-5)


def test_a_threshold_is_refused_on_points_that_may_mark_thousands(tmp_path):
    rows = [f"{n + 1}.{n % 10}25;{n % 2}" for n in range(40)]
    (tmp_path / "rows.csv").write_text("\n".join(["income;age", *rows]))
    with pytest.raises(mce.InputError, match="is the mark decimal, or for thousands"):
        source(tmp_path / "rows.csv", label="income", threshold=20_000)


def test_a_row_is_predicted_alone_as_it_is_among_others(tmp_path):
    frame = TABLE.assign(kind=["a1", "b2"] * 100, agreed=["yes", "yes", "no", "no"] * 50)
    frame["vector"] = list(RNG.randn(200, 3))
    model = trained(frame, tmp_path)
    new = frame[:4].assign(kind=["NEW", "a1", "b2", None], agreed=["yes", "maybe", "no", "no"])
    new["income"], new["vector"] = [3, 5000, 1e6, None], [None, *new["vector"][1:]]
    alone = [probabilities(model, new[row : row + 1])[0] for row in range(4)]
    np.testing.assert_allclose(probabilities(model, new), alone, atol=1e-6)
    for rows in (new[:1], new):
        with pytest.raises(mce.InputError, match="'city' is not spelt as in training"):
            model.predict(rows.assign(city=["3", "Köln", "Köln", ""][: len(rows)]))


def test_empty_rows_are_predicted_too(model, folder):
    rows = TABLE[:5].astype(object)
    rows.iloc[[0, 2, 4]] = None
    rows.to_csv(folder / "gaps.csv", index=False)
    np.testing.assert_array_equal(
        probabilities(model, folder / "gaps.csv"), probabilities(model, rows)
    )
    (folder / "texts.csv").write_text('text\none\n""\n\ntext\nfive\n\n')
    texts = open_manifest(folder / "texts.csv", "text", {}, labelled=False).columns["text"]
    assert texts.to_pylist() == ["one", "", "", "text", "five"]
