"""What a study calls its splits, and how its warnings reach the user."""

import re

import numpy as np
import pandas as pd
import pytest

import mce
from mce.report.figure import Picture
from mce.report.wandb import describe

SMOKE = {"task": "table", "preset": "smoke", "progress": False}


def rows(count=400):
    frame = pd.DataFrame(np.random.default_rng(0).normal(size=(count, 2)), columns=["a", "b"])
    return frame.assign(label=(frame.a + 0.5 * frame.b**2 > 0.5).astype(int))


def test_without_shifted_data_nothing_is_out_of_domain(cli, tmp_path, monkeypatch):
    drawn = []

    def keep(name, caption, figure):
        drawn.extend(f"{p.get_title()} {p.get_xlabel()} {p.get_ylabel()}" for p in figure.axes)
        return Picture(name, caption, b"", b"")

    for module in ("search_figures", "candidate_figures"):
        monkeypatch.setattr(f"mce.report.{module}.render", keep)
    search = {"search": {"w": "0.1:1"}, "trials": 2, "seeds": 1, "confirm_seeds": 2}
    result = mce.sweep(rows(), **SMOKE, **search, method="mce", tune_on="ood_dev", out=tmp_path)
    assert re.search(r"in domain it scores [\d.]+.* On Hard, ", result.verdict)
    (folder,) = tmp_path.glob("studies/*")
    files = [(folder / name).read_text() for name in ("report.md", "report.html", "tables.tex")]
    logged = [run.outcome for run in describe.changed_runs(result._results, {})]
    keys = " ".join(key for each in logged for key in (*each.summary, *each.curve[0]))
    for said in (*files, " ".join(drawn), keys):
        assert not re.search(r"(?i:out.of.domain)|OOD", said) and "hard" in said.lower()
    assert "ood_" not in keys + " ".join(drawn)
    summary = pd.read_csv(folder / "summary.csv")
    assert set(summary.domain) == {"in domain", "Hard"}


def test_a_leak_is_raised_listed_kept_and_in_the_verdict(cli, tmp_path, no_figures):
    data = {"train": rows(), "test": rows().head(100)}
    with pytest.warns(UserWarning) as raised:
        result = mce.train(data, **SMOKE, out=tmp_path)
    assert [str(each.message) for each in raised] == result.warnings
    assert sum("two splits" in warning for warning in result.warnings) == 1
    assert "Caution: the splits share examples" in result.verdict
    assert mce.open_study(tmp_path).warnings == result.warnings

    files = [f"{split}={tmp_path}/{split}.csv" for split in data]
    for split, frame in data.items():
        frame.to_csv(tmp_path / f"{split}.csv", index=False)
    flags = ("--task", "table", "--preset", "smoke", "--out", tmp_path / "again")
    assert cli("train", "--data", *files, *flags) == 0
    assert (cli.out + cli.err).count("two splits") == 1
