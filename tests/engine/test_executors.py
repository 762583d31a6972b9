"""Which executor a study gets, and what the driver reads of its runs."""

from unittest import mock

import pytest

import mce
from mce.engine import launch, local
from mce.engine.resources import Capacity, Nodes
from mce.storage import Folder
from tests.processes import values
from tests.toy import TOY

pytestmark = pytest.mark.usefixtures("no_figures")
STUDY = ("ablate", *TOY, "--method", "mce", "--seeds", 3, "--executor", "auto")


@pytest.fixture
def ray(monkeypatch):
    """Stands in for Ray on four CPUs. Real Ray takes over in test_embedded.py."""

    def finish(scheduler, layout, observer, stalls):
        ray.left = len(scheduler.waiting)
        local.run_in_process(scheduler, layout, stalls)

    ray = mock.Mock(side_effect=finish)
    monkeypatch.setattr(launch, "_build_on_ray", ray)
    monkeypatch.setattr(launch, "this_machine", lambda: Capacity(Nodes(4, 0)))
    return ray


@pytest.mark.parametrize(("limit", "left"), [("CHEAP_JOB_SECONDS", 6), ("LEAST_SECONDS_SAVED", 3)])
def test_a_cheap_study_stays_here_and_a_slow_one_moves_to_ray(
    cli, ray, tmp_path, monkeypatch, limit, left
):
    monkeypatch.setattr(local, "CHEAP_JOB_SECONDS", 1e6)
    assert cli(*STUDY, "--out", tmp_path / "cheap") == 0 and not ray.called
    monkeypatch.setattr(local, limit, 0)
    assert cli(*STUDY, "--out", tmp_path / "slow") == 0 and ray.left == left
    assert values(tmp_path / "cheap") == values(tmp_path / "slow")


def test_opening_a_study_or_running_it_again_reads_no_runs_record(cli, tmp_path, monkeypatch):
    command = ("sweep", *TOY, "--trials", 3, "--out", tmp_path)
    assert cli(*command) == 0
    names, read = [], Folder.read
    monkeypatch.setattr(
        Folder, "read", lambda folder, name: names.append(f"{folder}/{name}") or read(folder, name)
    )
    assert len(mce.open_study(tmp_path).results) and cli(*command) == 0
    assert names and not [name for name in names if "/runs/" in name and name.endswith(".json")]
