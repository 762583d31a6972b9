"""A failure in a user's model or task ends the command, and shows their lines."""

import pickle
import sys

import pytest

from mce.plugins import UserCodeError, users_code
from tests.tasks.own_files import write_data

MINE = """
import dataclasses, sys
from torch import nn
from tests.toy import Toy

def hook(place):
    if place == PLACE:
        ACTION  # the faulty line

class Net(nn.Linear):
    def forward(self, inputs):
        hook("forward")
        return super().forward(inputs)

def build(inputs, classes):
    hook("build")
    return Net(inputs, classes)

def rows():
    hook("rows")

class Task(Toy):
    def __init__(self):
        hook("init")
    def source(self, preset, path):
        hook("source")
        found = super().source(preset, path)
        train = lambda: hook("split") or found.splits["train"]()
        return dataclasses.replace(found, splits={**found.splits, "train": train})
    def decode(self, rows):
        hook("decode")
        return super().decode(rows)
    def low(self, config):
        hook("low")
        return super().low(config)

hook("import")
"""


@pytest.fixture
def train(cli, tmp_path, monkeypatch):
    """Runs `mce train` with this text as mine.py, and gives its error."""
    monkeypatch.chdir(tmp_path)
    monkeypatch.syspath_prepend(tmp_path)
    write_data(tmp_path, "table", count=60)

    def train(text, flags):
        (tmp_path / "mine.py").write_text(text)
        assert cli("train", "--preset", "smoke", *flags.split()) == 2 and not cli.trained
        return cli.err

    yield train
    sys.modules.pop("mine", None)


MODEL, TASK = "--task table --data metadata.csv --set model=mine:build", "--task mine:Task"
LOW_MODEL = MODEL.replace("model", "low_model") + " --method mce"
PLACES = dict.fromkeys(("import", "build", "forward"), MODEL)
PLACES |= dict.fromkeys(("init", "source", "split", "decode", "low"), TASK)
PLACES["rows"] = "--task table --data mine:rows"


@pytest.mark.parametrize("action", ["sys.exit(0)", "int('ten')"])
@pytest.mark.parametrize("place", PLACES)
def test_the_traceback_starts_at_the_users_first_line(train, place, action):
    error = train(MINE.replace("PLACE", repr(place)).replace("ACTION", action), PLACES[place])
    summary, header, first, *rest = error.splitlines()
    assert ("sys.exit(0)" if "exit" in action else "ValueError: invalid literal") in summary
    assert header.startswith("Traceback") and "mine.py" in first
    assert f"    {action}  # the faulty line" in rest


@pytest.mark.parametrize(
    ("text", "flags", "message"),
    [
        ("def build(inputs, classes): pass", MODEL, "mine:build returned None"),
        ("def build(inputs, classes): return []", LOW_MODEL, "a list"),
        ("def build(): pass", MODEL, "cannot be called with two arguments"),
        ("def build(:", MODEL, 'mine.py", line 1'),
        ("import no_such_library", MODEL, "    import no_such_library"),
        ("from tests.toy import Toy\nclass Task(Toy):\n def high(s, c): pass", TASK, "high ret"),
        ("from tests.toy import Toy\nclass Task(Toy):\n def source(*_): pass", TASK, "a mce.tasks"),
        ("from mce.tasks.base import Task", TASK, "lacks decode and high and source"),
    ],
    ids=range(8),
)
def test_what_is_not_a_model_or_a_task_is_refused(train, text, flags, message):
    assert message in train(text, flags)


def test_only_users_errors_are_wrapped_and_they_reach_other_processes():
    def read():
        raise ConnectionError("lost")

    with pytest.raises(ValueError, match="invalid literal"), users_code("Ours"):
        int("ten")
    with pytest.raises(UserCodeError) as caught, users_code("Reading"):
        read()
    sent = pickle.loads(pickle.dumps(caught.value))
    assert (sent.cause, sent.transient) == ("ConnectionError: lost", True)
    assert "in read" in sent.traceback
