"""What an audit says, on its page and on the terminal."""

import html
import json
import re
import shlex
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import mce

SMOKE = ("--preset", "smoke", "--out", "out")
ODD_NAME = "<i>it's$(ward)"


@pytest.fixture(autouse=True)
def empty_folder(no_figures, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def page():
    return Path("out/audit.html").read_text(encoding="utf-8")


def commands():
    return [shlex.split(html.unescape(text)) for text in re.findall("<pre>(.*?)</pre>", page())]


def patients(count, agreement, seed):
    """`dose` is the cause, and twenty columns are noisy copies of one shortcut."""
    rng = np.random.default_rng(seed)
    label = np.arange(count) % 2
    shortcut = np.where(rng.random(count) < agreement, label, 1 - label)
    copies = {f"{ODD_NAME}{n}": shortcut + rng.normal(0, 0.15, count) for n in range(20)}
    return pd.DataFrame({"dose": label + rng.normal(0, 0.2, count), **copies, "label": label})


@pytest.mark.parametrize("stated", ["--drop", "--input"])
def test_a_shortcut_in_many_columns_is_one_cue_and_the_command_drops_them_all(cli, stated):
    train, test = patients(500, 0.9, seed=0).assign(junk=1), patients(200, 0.1, seed=1)
    train.to_csv("my train.csv", index=False)
    test.assign(junk=1).to_csv("test.csv", index=False)
    patients(200, 0.1, seed=2).assign(junk=1).to_csv("more.csv", index=False)
    data = ("--data", "train=my train.csv", "ood_dev=test.csv", "ood_test=more.csv")
    columns = ["junk"] if stated == "--drop" else train.columns[:-2]
    assert cli("audit", "--task", "table", *data, stated, *columns, *SMOKE) == 0

    verdict = mce.open_study("out").verdict
    assert verdict.startswith(f"Possible shortcut: the column {ODD_NAME}")
    assert re.search(r"In ood_dev, \d+ of \d+ do \(1?\d%, against [89]\d% of the rest\)", verdict)
    assert re.search(r"1\. the column dose .* holds in 2 of 2 +holds in 2 of 2", cli.out)
    assert re.search(
        r"2\. the column .*, with 19 echoes .* reversed in ood_dev +reversed in ood_test", cli.out
    )
    assert "<i>" not in page() and "\n3. " not in cli.out

    *_, plain, without = commands()
    assert shlex.join(without) in cli.out.splitlines()
    assert cli(*without[1:], "--dry-run") == 0 and "from dose;" in cli.out
    assert cli(*plain[1:], "--dry-run") == 0 and "from 21 columns;" in cli.out


def test_no_ranking_or_advice_rests_on_the_test_labels(cli):
    rows = pd.concat([patients(800, 0.9, seed=0), patients(300, 0.1, seed=1)], ignore_index=True)
    rows["split"] = np.repeat(["train", "id_dev", "id_test", "ood_test"], [500, 100, 200, 300])
    rows["site"] = np.random.default_rng(0).choice(["a", "b"], len(rows))
    said, in_tests = [], []
    for labels in rows.label[600:], np.random.default_rng(0).permutation(rows.label[600:]):
        rows.loc[600:, "label"] = labels
        rows.to_csv("rows.csv", index=False)
        assert cli("audit", "--task", "table", "--data", "rows.csv", "--group", "site", *SMOKE) == 0
        audit = mce.open_study("out")._audit
        ranked = [row[:3] for row in audit.tables[0].rows]
        said.append((audit.verdict, audit.steps, ranked, page().count('class="suspect"')))
        in_tests.append([row[3] for row in audit.tables[0].rows])
    assert said[0] == said[1] and in_tests[0] != in_tests[1]


def test_cues_are_listed_though_none_dominates_and_an_excerpt_stays_text(cli):
    rows = [{"text": f"<script>film {n}", "label": ("bad", "good")[n % 2]} for n in range(600)]
    for row in rows[1:120:2]:
        row["text"] += " so Romantic & <b>"
    pd.DataFrame(rows).to_csv("rows.csv", index=False)
    assert cli("audit", "--task", "text", "--data", "rows.csv", *SMOKE, "--set", "max_steps=1") == 0
    assert "No single shortcut stands out, but the label goes with" in cli.out
    assert re.search(r"the word “romantic” +good .* (\d+) of \1 +100% \(9\d–100\)", cli.out)
    assert "so <mark>Romantic</mark> &amp; &lt;b&gt;" in page() and "<script>" not in page()
    assert any("words:romantic" in command for command in commands())


def test_an_unmeasured_value_is_named_and_its_command_keeps_the_groups(cli):
    rows = patients(600, 0.5, seed=0)[["label"]].assign(sex=np.repeat(["f", "m"], 300), same=1)
    rows["weight"] = np.random.default_rng(0).normal(70, 8, 600)
    rows.loc[1::8, "weight"] = 0
    rows.to_csv("rows.csv", index=False)
    assert cli("audit", "--task", "table", "--data", "rows.csv", "--group", "sex", *SMOKE) == 0
    assert "Possible shortcut: an unmeasured value in the column weight. " in cli.out
    assert "group sex=f" in page() and {"--group", "column:weight"} < set(commands()[0])

    # As the last release wrote it.
    (file,) = Path("out/studies").glob("*/audit.json")
    tables = json.loads(file.read_text())["tables"]
    file.write_text(json.dumps({"format": 1, "verdict": "As it was.", "tables": tables}))
    assert repr(mce.open_study("out")).endswith("As it was.")


def test_a_table_with_no_cue_to_try(cli):
    pd.DataFrame({"same": 1.5, "label": np.arange(60) % 2}).to_csv("rows.csv", index=False)
    assert cli("audit", "--task", "table", "--data", "rows.csv", *SMOKE) == 0
    assert "No single shortcut stands out: of 0 cues tried" in page()


def test_many_rows_of_one_subject_make_no_cue(cli):
    rng = np.random.default_rng(0)
    people = pd.DataFrame(rng.integers(2, size=(40, 9)), columns=[*"abcdefgh", "label"])
    visits = people.assign(patient_id=range(40)).loc[np.repeat(range(40), 30)]
    visits.assign(dose=rng.normal(size=len(visits))).to_csv("a.csv", index=False)
    for flags, listed in ((), False), (("--keep-together", "none"), True):
        assert cli("audit", "--task", "table", "--data", "a.csv", *SMOKE, *flags) == 0
        assert ("Count" in cli.out) == listed
