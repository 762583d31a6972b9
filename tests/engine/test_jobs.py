"""Studies on a head that was started as the README says."""

import contextlib
import json
import shutil
import sys
import tempfile
import time
from pathlib import Path

import pytest

from tests.processes import MCE, RAY, ROOT, Program, free_port, rows, run, values
from tests.tasks.own_files import write_data
from tests.toy import TOY
from tests.wandb_files import read_run, run_folders

pytestmark = pytest.mark.ray
SWEEP = ("--", "python", "studies/sweep_w.py", "--preset", "smoke")


@pytest.fixture(scope="module")
def head():
    """The environment of a client. The folder is short, because Ray puts sockets in it."""
    with tempfile.TemporaryDirectory(prefix="mce-", ignore_cleanup_errors=True) as home:
        Path(home, "ray_bootstrap_config.yaml").write_text("{}")
        env = {"HOME": home, "RAY_AUTH_TOKEN": None, "TOY_SWITCHES": home}
        run(RAY, "get-auth-token", "--generate", **env)
        port, dashboard = free_port(), free_port()
        ports = (f"--port={port}", f"--dashboard-port={dashboard}")
        ports += (f"--dashboard-agent-listen-port={free_port()}", f"--temp-dir={home}/ray")
        start = (RAY, "start", "--head", "--block", "--num-cpus=2", "--disable-usage-stats", *ports)
        with Program(*start, PYTHONUNBUFFERED=1, **env) as server:
            server.until(lambda: "This command will now block" in server.output)
            time.sleep(2)  # the job agent registers a moment later
            jobs = {"RAY_API_SERVER_ADDRESS": f"http://127.0.0.1:{dashboard}"}
            yield {**env, **jobs, "RAY_ADDRESS": f"127.0.0.1:{port}"}


def test_a_submitted_job_gives_the_embedded_result(head, unbroken, tmp_path):
    output = run(RAY, "job", "submit", *SWEEP, "--out", tmp_path, **head)
    assert "the best setting is" in output and "pid=" not in output
    assert values(tmp_path) == values(unbroken[0])


@pytest.mark.slow
def test_train_over_data_from_an_uploaded_copy(head, unbroken):
    """The store lacks only the baseline's two seeds."""
    out = Path(head["HOME"], "mce/mine")
    missing = {row["run_id"] for row in rows(unbroken[0]) if row["method"] == "none"}
    shutil.copytree(unbroken[0] / "store", out / "store", ignore=shutil.ignore_patterns(*missing))
    flags = ("--workers", 2, "--out", "mine")
    submit = (ROOT / "cluster/submit.sh", "--working-dir", ".", *SWEEP, *flags)
    output = run(*submit, WANDB_PROJECT="from-the-shell", **head)
    assert f"{out}/report.html" in output and not (ROOT / "mine").exists()
    records = [
        json.loads(path.read_text())
        for key in missing
        for path in out.glob(f"store/runs/{key}/[dt]*.json")
    ]
    assert [record["layout"]["workers"] for record in records if "layout" in record] == [2, 2]
    assert read_run(run_folders(out)[0])[0]["project"] == "from-the-shell"


@pytest.mark.slow
def test_every_other_script_runs_at_once_on_one_out(head, tmp_path):
    """They compete for two CPUs, and several need the very same runs."""
    tested_elsewhere = {ROOT / "studies/sweep_w.py", ROOT / "studies/benchmark.py"}
    scripts = sorted(set((ROOT / "studies").glob("*.py")) - tested_elsewhere)
    assert len(scripts) >= 4
    flags = ("--preset", "smoke", "--seeds", 1, "--set", "max_steps=3", "--out", tmp_path)
    flags += ("--max-concurrent", 1)
    fewer = {"sweep_pruning": ("--trials", 2)}
    with contextlib.ExitStack() as stack:
        programs = [
            stack.enter_context(Program(sys.executable, s, *flags, *fewer.get(s.stem, ()), **head))
            for s in scripts
        ]
        for program in programs:
            program.wait()
    seen = {}
    for script in scripts:
        (folder,) = tmp_path.glob(f"studies/{script.stem}-*")
        assert (folder / "report.html").exists()
        for (run_id, _, *what), value in values(folder).items():
            assert value is not None and seen.setdefault((run_id, *what), value) == value
    assert list(tmp_path.glob("studies/sweep_alpha-*/figures/smoothness.png"))
    assert list(tmp_path.glob("studies/sweep_adversary-*/figures/contour-1.png"))


@pytest.mark.slow
def test_a_model_in_the_working_folder_reaches_the_workers(head, tmp_path):
    (tmp_path / "mine.py").write_text("from torch.nn import Linear\ndef net(*n): return Linear(*n)")
    data = ("--task", "table", "--preset", "smoke", "--data", write_data(tmp_path, "table"))
    run(*MCE, "train", *data, "--set", "model=mine:net", "--out", "out", cwd=tmp_path, **head)
    assert {row["status"] for row in rows(tmp_path / "out")} == {"ok"}


@pytest.mark.slow
def test_a_worker_that_keeps_dying_is_a_failed_run(head, tmp_path):
    Path(head["HOME"], "KILL").touch()
    flags = ("--method", "tests.toy:Fragile", "--set", "w=0.5", "--retries", 1, "--out", tmp_path)
    output = run(*MCE, "train", *TOY, *flags, status=1, **head)
    (row,) = rows(tmp_path)
    assert row["status"] == "failed" and "worker died" in row["cause"]
    assert "Traceback" not in output
