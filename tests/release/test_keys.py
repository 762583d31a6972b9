"""Run keys, study ids and search keys are those of the release."""

import pytest

from tests.release import cases

# The cases whose results have changed since, each with the reason. Their keys must differ.
MOVED = {"vit folder": "it gets its own mean and deviation, where it got ImageNet's"}
# The release knew a user's images by a sample of them.
OF_IMAGES = ("image smoke", "image quick", "image paper", "class folders")
MOVED |= dict.fromkeys(OF_IMAGES, "the key covers every byte of every image")
OF_TEXTS = ("text smoke", "text quick", "text paper", "bert folder")
MOVED |= dict.fromkeys(OF_TEXTS, "a Chinese character is a word, and a model is pinned to a commit")
# The methods whose results have changed. So has the id of a study that includes one.
REVISED = {"lff": "its losses are moving averages", "dfr": "it refits on the dev set"}
RESCHEDULED = {"jtt": "its first stage has a schedule of its own; MNIST's tasks have none"}


@pytest.mark.parametrize("name", cases.studies())
def test_keys(name, written, expected):
    study = cases.studies()[name]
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
