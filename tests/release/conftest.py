import json
import sys
import tarfile
from pathlib import Path

import pytest

HERE = Path(__file__).parent


@pytest.fixture
def programs(tmp_path, monkeypatch):
    """An empty working folder, from which the frozen programs can be imported."""
    monkeypatch.chdir(tmp_path)
    monkeypatch.syspath_prepend(HERE / "programs")
    yield HERE / "programs"
    for file in (HERE / "programs").glob("*.py"):
        sys.modules.pop(file.stem, None)


@pytest.fixture
def written(programs):
    """What the release wrote, and the data that it read, in the working folder."""
    with tarfile.open(HERE / "written.tar.gz") as archive:
        archive.extractall(filter="data")


@pytest.fixture(scope="session")
def expected():
    return json.loads((HERE / "expected.json").read_text())


@pytest.fixture
def no_estimate(monkeypatch):
    """Timing each method's steps takes most of a dry run's time."""
    monkeypatch.setattr("mce.api.plan_text.remaining_seconds", lambda *_: 0.0)
