"""No test sends anything off the machine: these switches are set before Ray or W&B is loaded."""

import os
import secrets
import signal
import site
import tempfile
from pathlib import Path

import pytest
import torch
from hypothesis import settings

_home = tempfile.TemporaryDirectory(prefix="mce-test-")
# With this file in HOME, Ray's dashboard does not ask cloud metadata services where it is.
Path(_home.name, "ray_bootstrap_config.yaml").write_text("{}")
for name in list(os.environ):
    if name.startswith(
        ("WANDB_", "RAY_", "AWS_", "MCE_HOME", "MCE_CACHE_", "MCE_EXECUTOR", "XDG_", "NETRC")
    ):
        del os.environ[name]
os.environ.update(
    PYTHONUSERBASE=site.getuserbase(),
    HOME=_home.name,
    MCE_CACHE_DIR=f"{_home.name}/node-cache",
    PYTHONPATH=str(Path(__file__).parent.parent),
    RAY_AUTH_MODE="token",
    RAY_AUTH_TOKEN=secrets.token_hex(16),
    RAY_USAGE_STATS_ENABLED="0",
    RAY_USAGE_STATS_REPORT_URL="off",
    RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER="0",
    RAY_worker_niceness="0",
    GLOO_SOCKET_IFNAME="lo",  # for tests that start torch.distributed themselves
    AWS_EC2_METADATA_DISABLED="true",
    WANDB_MODE="offline",
    WANDB_ERROR_REPORTING="false",
    WANDB_X_DISABLE_STATS="true",
    WANDB_X_DISABLE_META="true",
    WANDB_X_DISABLE_MACHINE_INFO="true",
)
# A shell ignores Ctrl-C for a job in the background, and so would the programs that tests stop.
signal.signal(signal.SIGINT, signal.default_int_handler)
torch.set_num_threads(1)
settings.register_profile("seeded", derandomize=True, deadline=None, max_examples=25, database=None)
settings.load_profile("seeded")


@pytest.hookimpl(tryfirst=True)
def pytest_collection_modifyitems(items):
    """One process takes the tests that start Ray, first. The other takes the rest, by file."""
    items.sort(key=lambda item: not item.get_closest_marker("ray"))
    for item in items:
        group = "ray" if item.get_closest_marker("ray") else "-".join(item.path.parts[-2:])
        item.add_marker(pytest.mark.xdist_group(group))


@pytest.fixture(autouse=True)
def cpu_unless_asked(request, monkeypatch):
    """Only the GPU tests use a GPU, so that the others compare like with like."""
    if "gpu" not in request.node.keywords:
        monkeypatch.setattr(torch.cuda, "is_available", lambda: False)
        monkeypatch.setattr(torch.cuda, "device_count", lambda: 0)
    elif not torch.cuda.is_available():
        pytest.skip("needs a CUDA GPU")


@pytest.fixture
def cli(monkeypatch, capsys):
    """Run `mce` in this process, on the local executor and with W&B off, and note what trains.

    The tests under tests/engine run the same commands on real Ray.
    """
    from mce.artifacts.cross_fitting import ReferenceArtifact
    from mce.artifacts.run import RunArtifact
    from mce.cli import main

    for kind in RunArtifact, ReferenceArtifact:

        def noted(self, *arguments, train=kind.train):
            run.trained.append(self.spec)
            return train(self, *arguments)

        monkeypatch.setattr(kind, "train", noted)

    def run(*args):
        run.trained = []
        try:
            status = main([str(arg) for arg in args])
        except SystemExit as stop:
            status = stop.code
        run.out, run.err = capsys.readouterr()
        return status

    run.trained = []
    monkeypatch.setenv("MCE_EXECUTOR", "local")
    monkeypatch.setenv("WANDB_MODE", "disabled")
    return run


@pytest.fixture
def no_figures(monkeypatch):
    """Drawing takes most of a small study's time."""
    monkeypatch.setattr("mce.report.files.draw_figures", lambda results: [])
