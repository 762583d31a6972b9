"""Whose a setting is, and how its values are written."""

from typing import Literal

import pytest

from mce.errors import InputError
from mce.settings import Settings
from mce.space import Axis

CLASHING = """
from mce.methods.mce import MCE
from mce.settings import Settings
from mce.tasks.base import Task

class Mine(Task):
    class Config(Settings):
        {name}: float = 0.1
    source = decode = high = None

class Remedy(MCE):
    class Config(MCE.Config):
        momentum: float = 0.1
"""


@pytest.mark.parametrize(
    ("name", "flags", "owners"),
    [
        ("momentum", "--task {}:Mine", "training and the task"),
        ("alpha", "--task {}:Mine", "the method mce and the task"),
        ("prune", "--task {}:Mine", "evaluation and the task"),
        ("momentum", "--method {}:Remedy", "Remedy and training"),
    ],
)
def test_two_owners_cannot_share_a_name(cli, tmp_path, monkeypatch, name, flags, owners):
    module = f"clashing_{name}"
    (tmp_path / f"{module}.py").write_text(CLASHING.format(name=name))
    monkeypatch.syspath_prepend(tmp_path)
    assert cli("train", *flags.format(module).split(), "--out", tmp_path / "out") == 2
    assert f"{name} is a setting of both" in cli.err and owners in cli.err


def test_none_is_a_word_unless_the_setting_can_be_off():
    class Config(Settings):
        norm: Literal["batch", "none"] = "batch"
        note: str = ""
        clip: float | None = 1.0
        rate: float = 1.0

    config = Config.parse({"norm": "none", "note": "None", "clip": "None"})
    assert (config.norm, config.note, config.clip) == ("none", "None", None)
    with pytest.raises(InputError, match="rate=none is not allowed"):
        Config.parse({"rate": "none"})


@pytest.mark.parametrize(
    "text", ["mine:a,mine:b", "mlp,my.models:wide", "mine:a", "log:a", "none,3", "s3://a/b,c"]
)
def test_choices_may_hold_colons(text):
    assert Axis.parse("model", text, integer=False).choices == text.split(",")


@pytest.mark.parametrize("text", ["2:1", "1:x", "x:1", "log:1", "1:2,3", "a,,b", "1:", "0.1:1e"])
def test_a_mistyped_range_is_not_taken_for_a_choice(text):
    with pytest.raises(InputError, match="Cannot read the range"):
        Axis.parse("w", text, integer=False)
