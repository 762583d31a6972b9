"""W&B's real client against the stand-in server."""

import collections
import contextlib
import json
import re
import shlex
import signal
import sys
import threading
import time

import numpy as np
import psutil
import pytest

from mce.analysis.results import Results
from mce.report.terminal import make_console
from mce.report.wandb.view import WandbView
from mce.storage import Folder
from mce.store.layout import Store
from tests.processes import rows, run
from tests.toy import TOY
from tests.wandb_files import run_folders
from tests.wandb_server import ENTITY, HANG, KEY, StandIn

pytestmark = pytest.mark.usefixtures("no_figures")
SWEEP = ("sweep", *TOY, "--trials", 2)
WANDB = (sys.executable, "-m", "wandb")


@pytest.fixture
def server(cli, monkeypatch, tmp_path_factory):
    """The user is logged in to it. No request goes elsewhere, and no process is left behind."""
    home = str(tmp_path_factory.mktemp("home"))
    with StandIn() as stand_in:
        monkeypatch.delenv("WANDB_MODE")
        monkeypatch.setenv("HOME", home)
        monkeypatch.setenv("WANDB_BASE_URL", stand_in.url)
        monkeypatch.setenv("WANDB_API_KEY", KEY)
        monkeypatch.setenv("HTTPS_PROXY", stand_in.url)
        yield stand_in
        assert processes_with(home) == []
    assert stand_in.unknown == []


def processes_with(home):
    """Those that a test started. wandb-core has its own session, and outlives its parent."""
    found = psutil.process_iter(["environ"])
    return [process for process in found if (process.info["environ"] or {}).get("HOME") == home]


def until(condition):
    deadline = time.monotonic() + 120
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.05)


def assert_whole(server, trials=2):
    """One finished sweep of all the trials, and no setting twice."""
    (sweep,) = server.sweeps.values()
    assert sweep.state == "FINISHED"
    assert sorted(run.summary["trial/number"] for run in server.runs_of(sweep)) == [*range(trials)]
    assert len(server.of_type("search")) == trials and len(server.of_type("summary")) == 1
    names = [run.fields["displayName"] for run in server.runs.values()]
    assert len(names) == len(set(names)) > trials + 1
    assert {run.state for run in server.runs.values()} == {"finished"}
    return sweep


def remedy(output):
    """The arguments of the command that the warning gives."""
    return shlex.split(re.search("To send the rest, run mce (.*)", output)[1])


def test_a_search_is_a_sweep_which_more_trials_and_seeds_continue(cli, server, tmp_path):
    assert cli(*SWEEP, "--out", tmp_path) == 0 and "Warning: W&B" not in cli.out
    sweep = assert_whole(server)
    assert f"Sweep   {server.url}/{ENTITY}/mce/sweeps/{sweep.id}" in cli.out
    assert sweep.config["controller"] == {"type": "local"}
    first = set(server.runs)

    cli("sweep", *TOY, "--trials", 3, "--seeds", 4, "--out", tmp_path)
    assert assert_whole(server, trials=3) is sweep and first < set(server.runs)

    # The panels draw the sweep's parameters from each run's config, its metric from the summary.
    scores = collections.defaultdict(list)
    for row in rows(tmp_path):
        if (row["phase"], row["split"], row["metric"]) == ("search", "ood_dev", "accuracy"):
            scores[json.loads(row["params"])["w"]].append(row["value"])
    assert list(sweep.config["parameters"]) == ["w"] and len(scores) == 3
    for found in server.runs_of(sweep):
        of_seeds = scores[found.config["w"]]
        assert found.summary[sweep.config["metric"]["name"]] == pytest.approx(np.mean(of_seeds))
        assert found.summary["seeds"] == len(of_seeds)
        table = json.loads(found.files[found.summary["per_seed"]["path"]])
        column = table["columns"].index("ood_dev/accuracy")
        assert [row[column] for row in table["data"]] == of_seeds


def test_what_was_deleted_is_sent_again_and_nothing_else(cli, server, tmp_path):
    cli(*SWEEP, "--out", tmp_path)
    sweep, deleted = assert_whole(server), server.of_type("search")[0]
    server.delete_run(deleted.id)
    kept = {found.id: found.history for found in server.runs.values()}
    (Folder.open(tmp_path) / "store/wandb").clear()  # as in another copy of the study
    cli("report", tmp_path)
    assert assert_whole(server) is sweep
    (again,) = (found for found in server.runs.values() if found.id not in kept)
    assert again.series("curve/step", "curve/seeds") == deleted.series("curve/step", "curve/seeds")

    server.sweeps.clear()
    server.delete_run(again.id)
    cli("report", tmp_path)
    assert assert_whole(server).id != sweep.id
    assert all(server.runs[run_id].history == history for run_id, history in kept.items())


def test_a_live_curve_goes_on_after_an_interrupt(cli, server, tmp_path, monkeypatch):
    def live_steps():
        with server.lock:
            return [step for found in server.runs.values() for (step,) in found.series("live/step")]

    def write_and_wait(self, name, content):
        write(self, name, content)
        if name == "live.json" and json.loads(content)["step"] == pauses[0]:
            until(lambda: pauses[0] in live_steps())  # so it has arrived during training
            if pauses.pop(0) == 6:
                raise KeyboardInterrupt

    write, pauses = Folder.write, [6, 9, None]
    monkeypatch.setattr(Folder, "write", write_and_wait)
    monkeypatch.setattr("mce.artifacts.base.SECONDS_BETWEEN_LIVE_UPDATES", 0)
    monkeypatch.setenv("WANDB_X_FILE_STREAM_TRANSMIT_INTERVAL", "1")
    train = ("train", *TOY, "--set", "max_steps=12", "--out", tmp_path)
    assert cli(*train) == 130
    assert cli(*train) == 0 and pauses == [None]
    (found,) = server.runs.values()
    assert live_steps() == [3, 6, 9, 12] and found.state == "finished"
    assert found.series("live/train_nll") == found.series("curve/train_nll")


@pytest.mark.parametrize(
    "fault, operation",
    [(HANG, None), (500, None), (HANG, "file_stream"), (429, None), (400, "file_stream")],
)
def test_a_failing_server_costs_only_a_short_wait(cli, server, tmp_path, fault, operation):
    server.fault = lambda asked: fault if operation in (asked, None) else None
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("WANDB_FINISH_TIMEOUT", "1.5")
        assert cli("train", *TOY, "--out", tmp_path) == 0
    assert cli.out.index("Report  ") < cli.out.index("Model   ") < cli.out.index("Not sent: 1 run.")
    assert remedy(cli.out)[:2] == ["report", str(tmp_path)]
    if (fault, operation) == (HANG, "file_stream"):
        server.fault = lambda asked: None
        assert cli(*remedy(cli.out)) == 0 and "Warning: W&B" not in cli.out
        (found,) = server.runs.values()
        assert found.series("curve/step") == [(3,), (6,)] and found.state == "finished"


def test_passing_errors_lose_nothing(cli, server, tmp_path):
    errors = {"Runs": [500], "UpsertBucket": [429], "file_stream": [500], "upload": [429]}
    errors["RunResumeStatus"] = [403]  # which the client does not try again
    server.fault = lambda asked: errors[asked].pop() if errors.get(asked) else None
    assert cli(*SWEEP, "--out", tmp_path) == 0 and "Not sent" not in cli.out
    assert_whole(server)
    assert not any(errors.values())


@pytest.mark.parametrize("operation", ["UpsertSweep", "SweepWithRuns"])  # to make it; to start it
def test_runs_arrive_even_if_the_sweep_is_refused(cli, server, tmp_path, operation):
    server.fault = lambda asked: 403 if asked == operation else None
    assert cli(*SWEEP, "--out", tmp_path) == 0
    assert re.search("W&B failed .*403.* Not sent: 1 sweep", cli.out)
    assert [found.state for found in server.of_type("search")] == ["finished"] * 2


def test_ctrl_c_ends_the_wait_for_a_server_that_hangs(cli, server, tmp_path, monkeypatch):
    def hang_and_interrupt(asked):
        if asked != "file_stream":
            return None
        until((tmp_path / "model/model.json").exists)
        server.fault = lambda asked: HANG
        signal.pthread_kill(threading.main_thread().ident, signal.SIGINT)
        return HANG

    server.fault = hang_and_interrupt
    monkeypatch.setenv("WANDB_FINISH_TIMEOUT", "600")
    assert cli("train", *TOY, "--out", tmp_path) == 130
    assert "W&B was interrupted. Not sent: 1 run." in cli.out and remedy(cli.out)[0] == "report"
    assert (tmp_path / "report.html").exists()


def test_without_a_login_it_is_offline_until_a_self_hosted_one(cli, server, tmp_path, monkeypatch):
    monkeypatch.setenv("WANDB_API_KEY", "")  # as the cluster files leave it
    monkeypatch.setenv("WANDB_MODE", "online")
    cli(*SWEEP, "--out", tmp_path)
    assert "logged offline" in cli.out and server.requests == []

    run(*WANDB, "login", "--host", server.url, KEY, cwd=tmp_path)
    run(*WANDB, "sync", *run_folders(tmp_path), cwd=tmp_path)
    synced = {found.id: found.history for found in server.runs.values()}
    monkeypatch.delenv("WANDB_BASE_URL")  # the login has noted it
    cli("report", tmp_path)
    assert_whole(server)
    assert {found.id: found.history for found in server.runs.values()} == synced


def test_a_refused_key_is_named_once_and_tried_again(cli, server, tmp_path, monkeypatch, capsys):
    def has_arrived():
        view.update(Results(store, store.study()))
        return [found.state for found in list(server.runs.values())] == ["finished"]

    with monkeypatch.context() as patch:
        patch.setenv("WANDB_MODE", "disabled")
        cli("train", *TOY, "--out", tmp_path)
    refusals, store = [401, 401], Store(Folder.open(tmp_path))
    server.fault = lambda asked: refusals.pop() if refusals and asked == "Viewer" else None
    monkeypatch.setattr("mce.report.wandb.view.SECONDS_BEFORE_RETRY", 0)
    with contextlib.closing(WandbView(make_console(), store, tmp_path)) as view:
        until(has_arrived)
    warning = r"W&B failed \(Failed to verify credentials .*\)\. The study goes on"
    assert len(re.findall(warning, capsys.readouterr().out)) == 1 and not refusals
