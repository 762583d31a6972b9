"""Run keys, study ids and search keys are those of the release."""

import dataclasses

import pytest

from tests.release import cases

# The cases whose results have changed since, each with the reason. Their keys must differ.
MOVED = {"vit folder": "it gets its own mean and deviation, where it got ImageNet's"}
# The release knew a user's images by a sample of them.
OF_IMAGES = ("image smoke", "image quick", "image paper", "class folders")
MOVED |= dict.fromkeys(OF_IMAGES, "the key covers every byte of every image")
# The methods whose results have changed. So has the id of a study that includes one.
REVISED = {"lff": "its losses are moving averages", "dfr": "it refits on the dev set"}
RESCHEDULED = {"jtt": "its first stage has a schedule of its own; MNIST's tasks have none"}


@pytest.mark.parametrize("name", cases.studies())
def test_keys(name, written, expected):
    study = cases.studies()[name]
    if name == "text quick":  # a new study of this kind has a frozen encoder unless it says
        study = dataclasses.replace(study, settings={"freeze": False})
    found, released = cases.keys(study), expected["keys"][name]
    if name in MOVED:
        assert found["study"] != released["study"]
        return
    moved = REVISED.keys() | (() if name.startswith("mnist") else RESCHEDULED)
    moved &= released.keys()
    if moved:
        moved.add("study")
    if name == "tuned ablation":  # --trials now also tunes lr and weight decay
        moved.add("searches")
    assert found.keys() == released.keys()
    assert {key for key in released if found[key] != released[key]} == moved
