"""Studies as functions: what they take, what they give back, and how they fail."""

import inspect
import sys
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import torch
from torch import nn

import mce

SMALL = {"task": "table", "preset": "smoke", "progress": False}


def wide(inputs, classes):
    return nn.Sequential(nn.Linear(inputs, 16), nn.ReLU(), nn.Linear(16, classes))


def narrow(inputs, classes):
    return nn.Linear(inputs, classes)


def test_a_frame_and_its_file_are_one_study_in_python_and_on_the_command_line(frame, cli):
    frame.to_parquet("rows.parquet")
    flags = "--task table --preset smoke --method mce --seeds 2 --set lr=0.02 --data rows.parquet"
    assert cli("ablate", *flags.split(), "--out", "command") == 0
    stored = pd.read_parquet("command/results.parquet")

    result = mce.ablate(frame, method="mce", seeds=np.int64(2), settings={"lr": 0.02}, **SMALL)
    same = ["method", "seed", "split", "metric", "value"]
    pd.testing.assert_frame_equal(result.results[same], stored[same])
    assert result.verdict in cli.out and result.verdict in repr(result)

    later = mce.open_study("results/ablate")
    pd.testing.assert_frame_equal(later.results, pd.read_parquet("results/ablate/results.parquet"))
    assert later.verdict == result.verdict


def test_progress_is_shown_unless_turned_off(frame, capsys):
    mce.train(frame, **SMALL)
    assert capsys.readouterr().out == ""
    mce.train(frame, task="table", preset="smoke", seed=1)
    assert "[1/1] fixed  none  seed 1" in capsys.readouterr().out


def test_a_dry_run_writes_nothing(frame, tmp_path, capsys):
    result = mce.sweep(frame, task="table", preset="smoke", dry_run=True)
    assert "0 stored" in capsys.readouterr().out and not list(tmp_path.iterdir())
    assert result.results.empty and repr(result) and result._repr_html_()
    with pytest.raises(mce.InputError, match="no model yet"):
        _ = result.model


def test_an_audit_is_shown_again_later_and_its_text_stays_text(frame):
    frame = frame.rename(columns={"size": "<b>size</b>"})
    result = mce.audit(frame, settings={"max_steps": 100}, **SMALL)
    assert result.verdict.startswith("Possible shortcut: the column <b>size</b>.")
    later = mce.open_study("results/audit")
    assert later.verdict == result.verdict and "Cues that go with a label" in repr(later)
    assert "mce auto --task table --data YOUR_DATA" in repr(later)
    assert "&lt;b&gt;size" in later._repr_html_() and "<b>size" not in later._repr_html_()


def test_functions_and_import_paths_are_searched_as_models(frame, cli, tmp_path):
    def local(inputs, classes):
        return nn.Sequential(nn.Linear(inputs, 3), nn.Tanh(), nn.Linear(3, classes))

    (tmp_path / "searched.py").write_text("from torch import nn\na = nn.Linear\nb = nn.Linear\n")
    grid = {"method": "none", "sampler": "grid", "seeds": 1, **SMALL}
    for given, expected in (
        ([local, "searched:a"], {"function:local", "searched:a"}),
        ("searched:a,searched:b", {"searched:a", "searched:b"}),
    ):
        rows = mce.sweep(frame, search={"model": given}, **grid).results
        tried = set(rows[rows["phase"] == "search"]["params"].str.extract('"model": "([a-z:]+)')[0])
        assert tried >= expected
    del sys.modules["searched"]


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"seed": 1}, "Unknown keyword 'seed'. Did you mean 'seeds'"),
        ({"seeds": "3"}, "seeds must be a whole number"),
        ({"settings": ["lr=1"]}, "settings must be a dict"),
        ({"task": None}, 'task="table"'),
        ({"method": mce.Trainer}, "goes by its name"),
        ({"search": {"w": (0.1, 2)}}, r'Write "0.1:2" or \[0.1, 2\]'),
        ({"search": {"w": 0.1}}, "or a list"),
        ({"search": {"w": []}}, "no values"),
        ({"model": nn.Linear(2, 2)}, "Give a function"),
        ({"model": wide, "settings": {"model": narrow}}, "given twice"),
        ({"model": lambda inputs, classes: None}, "returned None"),
        ({"model": lambda inputs, classes: sys.exit(0)}, r"sys.exit\(0\)"),
        ({"label": "lable"}, "lable"),
    ],
)
def test_bad_input_is_an_input_error(frame, options, message):
    with pytest.raises(mce.InputError, match=message):
        mce.sweep(frame, **SMALL | options)


class Leaves(nn.Linear):
    """It passes the check before a study, whose batches are small."""

    def forward(self, inputs):
        if len(inputs) > 40:
            sys.exit(0)
        return super().forward(inputs)


def test_a_failure_in_a_users_model_is_raised_with_its_traceback(frame):
    with pytest.raises(mce.RunError, match=r"(?s)sys.exit\(0\) was called.*in forward"):
        mce.train(frame, model=lambda *sizes: Leaves(*sizes), **SMALL)


def test_on_the_command_line_such_a_failure_is_status_1(frame, cli):
    frame.to_csv("rows.csv", index=False)
    Path("leaving.py").write_text(f"import sys\nfrom torch import nn\n{inspect.getsource(Leaves)}")
    flags = "--task table --data rows.csv --preset smoke --set model=leaving:Leaves"
    assert cli("train", *flags.split()) == 1
    assert 'leaving.py", line' in cli.err and "sys.exit(0) was called" in cli.out
    del sys.modules["leaving"]


def test_some_failed_runs_are_a_warning(frame):
    with pytest.warns(UserWarning, match="1 of 2 runs failed"):
        result = mce.ablate(frame, method="no-ci", seeds=1, settings={"no-ci.lr": 1e30}, **SMALL)
    assert "none" in repr(result.model)


def test_torch_is_left_as_it_was(frame):
    torch.set_num_threads(2)
    state = torch.get_rng_state()
    try:
        mce.train(frame, **SMALL).model.predict(frame)
        assert torch.get_num_threads() == 2 and torch.equal(torch.get_rng_state(), state)
    finally:
        torch.set_num_threads(1)


def test_a_dry_run_times_a_users_own_data(frame, capsys):
    mce.auto(frame, task="table", preset="smoke", dry_run=True)
    assert "Time    about" in capsys.readouterr().out
