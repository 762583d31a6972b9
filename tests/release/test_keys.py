"""Run keys, study ids and search keys are those of the release."""

import pytest

from tests.release import cases

# The cases whose results have changed since, each with the reason. Their keys must differ.
MOVED = {"vit folder": "it gets its own mean and deviation, where it got ImageNet's"}


@pytest.mark.parametrize("name", cases.studies())
def test_keys(name, written, expected):
    found, released = cases.keys(cases.studies()[name]), expected["keys"][name]
    if name in MOVED:
        assert found["study"] != released["study"]
    else:
        assert found == released
