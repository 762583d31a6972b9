"""Whole commands, each on its own embedded Ray."""

import ipaddress
import os
import shutil
import signal
import sys
import time
from pathlib import Path

import psutil
import pytest

from mce.engine.waiting import SECONDS_BETWEEN_LOOKS
from tests.engine.conftest import SMOKE_SWEEP
from tests.processes import MCE, ROOT, Program, rows, run, values
from tests.wandb_files import run_folders

pytestmark = pytest.mark.ray


def test_the_output_is_plain_lines_without_rays_noise(unbroken):
    out, output = unbroken
    assert "\x1b" not in output and "\r" not in output
    noise = ("INFO", "WARNING", "pid=", "Warning", "ray.", "Trial")
    assert not [word for word in noise if word in output]
    assert "[ 1/14] search  mce w=0.2  seed 100000" in output
    assert "the best setting is mce w=" in output and f"{out}/report.html" in output
    assert {row["status"] for row in rows(out)} == {"ok"}


@pytest.mark.slow
def test_a_killed_study_goes_on_and_ends_as_an_unbroken_one(unbroken, tmp_path):
    def finished():
        markers = [
            *tmp_path.glob("store/runs/*/dev.json"),
            *tmp_path.glob("store/runs/*/tested.json"),
        ]
        return {path: path.read_text() for path in markers}

    def trained(markers):
        """Every file of these runs but the bootstrap, which the first report adds."""
        files = (file for path in markers for file in path.parent.iterdir())
        return {file: file.stat().st_mtime_ns for file in files if ".bootstrap-" not in file.name}

    one_lane = (*SMOKE_SWEEP, "--max-concurrent", 1, "--out", tmp_path)
    with Program(*one_lane) as program:
        program.until(lambda: len(finished()) >= 2)
        os.killpg(program.process.pid, signal.SIGINT)
        assert "Traceback" not in program.wait(status=130)
    with Program(*one_lane) as program:
        program.until(lambda: len(finished()) >= 4)
        family = program.process.children(recursive=True)
        os.killpg(program.process.pid, signal.SIGTERM)  # as systemd and `timeout` do
        output = program.wait(status=143)
        assert "Interrupted" in output and "Traceback" not in output and "SIGTERM" not in output
        assert not psutil.wait_procs(family, timeout=60)[1]
    with Program(*SMOKE_SWEEP, "--out", tmp_path) as program:
        program.until(lambda: len(finished()) >= 6)
    before = finished()
    files = trained(before)
    output = run(*one_lane)

    assert len(before) < len(finished()) and f"{len(before)} stored" in output
    assert before.items() <= finished().items()
    assert files and files == trained(before)
    assert values(tmp_path) == values(unbroken[0])
    assert len(run_folders(tmp_path)) == len(run_folders(unbroken[0]))


@pytest.mark.slow
def test_sigterm_ends_a_study_that_is_in_a_call_to_a_dead_head(tmp_path):
    with Program(*SMOKE_SWEEP, "--max-concurrent", 1, "--out", tmp_path) as program:
        program.until(lambda: list(tmp_path.glob("store/runs/*/dev.json")))
        family = program.process.children(recursive=True)
        (head,) = [each for each in family if each.name() == "gcs_server"]
        head.suspend()
        time.sleep(2 * SECONDS_BETWEEN_LOOKS)  # the study asks for the nodes, and gets no answer
        os.killpg(program.process.pid, signal.SIGTERM)
        head.kill()
        output = program.wait(status=143)
    assert output.count("Interrupted") == 1 and "Traceback" not in output
    assert not psutil.wait_procs(family, timeout=120)[1]


def test_installed_from_a_wheel_it_sweeps_in_an_empty_folder_on_loopback_only(tmp_path):
    source, site, empty = tmp_path / "source", tmp_path / "site", tmp_path / "empty"
    shutil.copytree(ROOT / "mce", source / "mce", ignore=shutil.ignore_patterns("__pycache__"))
    for name in ("pyproject.toml", "README.md", "LICENSE"):
        shutil.copy(ROOT / name, source)
    run(sys.executable, "-m", "build", "--wheel", "--no-isolation", source, cwd=tmp_path)
    (wheel,) = source.glob("dist/*.whl")
    run(sys.executable, "-m", "pip", "install", "--no-deps", "--no-index", "--target", site, wheel)
    empty.mkdir()
    where = run(sys.executable, "-c", "import mce; print(mce.__file__)", cwd=empty, PYTHONPATH=site)
    assert where.startswith(str(site))

    command = (site / "bin/mce", "sweep", "--preset", "smoke", "--trials", 1, "--seeds", 1)
    with Program(*command, "--max-concurrent", 1, cwd=empty, PYTHONPATH=site) as program:
        program.until(lambda: list(empty.glob("results/sweep/store/running/*")))
        family = program.process.children(recursive=True)
        # The dashboard must have the HOME that stops it asking the clouds' metadata services.
        (dashboard,) = [p for p in family if "dashboard.py" in " ".join(p.cmdline())]
        home = Path(dashboard.environ()["HOME"])
        assert home != Path.home() and (home / "ray_bootstrap_config.yaml").exists()
        ours = {process.pid for process in family}
        peers = [c.raddr.ip for c in psutil.net_connections() if c.pid in ours and c.raddr]
        assert peers
        assert all(ipaddress.ip_address(ip.removeprefix("::ffff:")).is_loopback for ip in peers)
        program.wait()
    assert "<img" in (empty / "results/sweep/report.html").read_text()


def test_a_metric_that_raises_ends_the_study(tmp_path):
    """Tune would drop the error, and the study would wait for ever."""
    (tmp_path / "mine.py").write_text("def cost(y_true, y_pred):\n    return 1 / 0\n")
    flags = "--task mnist-patch --preset smoke --method none --seeds 1 --metric mine:cost"
    assert "return 1 / 0" in run(*MCE, "ablate", *flags.split(), status=2, cwd=tmp_path)
