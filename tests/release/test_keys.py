"""Run keys, study ids and search keys are those of the release."""

import dataclasses

import pytest

from tests.release import cases

# The cases whose results have changed since, each with the reason. Their keys must differ.
MOVED = {"vit folder": "it gets its own mean and deviation, where it got ImageNet's"}
# The release knew a user's images by a sample of them. Its stores keep their keys: see test_stored.
OF_IMAGES = ("image smoke", "image quick", "image paper", "class folders")
MOVED |= dict.fromkeys(OF_IMAGES, "the key covers every byte of every image")
MOVED["text quick"] = "a new study has a frozen encoder"


@pytest.mark.parametrize("name", cases.studies())
def test_keys(name, written, expected):
    found, released = cases.keys(cases.studies()[name]), expected["keys"][name]
    if name in MOVED:
        assert found["study"] != released["study"]
    else:
        assert found == released


def test_the_quick_text_study_is_the_released_one_if_not_frozen(written, expected):
    study = dataclasses.replace(cases.studies()["text quick"], settings={"freeze": False})
    assert cases.keys(study) == expected["keys"]["text quick"]
