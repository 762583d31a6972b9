"""Joining the cluster that a job was submitted to, or starting a private Ray."""

import contextlib
import logging
import os
import secrets
import signal
import site
import tempfile
import threading
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from mce.errors import InputError
from mce.plugins import uninstalled_code

QUIET = {
    "RAY_AIR_NEW_OUTPUT": "0",
    "RAY_SCHEDULER_EVENTS": "0",
    "RAY_DISABLE_IMPORT_WARNING": "1",
    "TUNE_DISABLE_AUTO_CALLBACK_LOGGERS": "1",
    "TUNE_DISABLE_SIGINT_HANDLER": "1",
    "TUNE_GLOBAL_CHECKPOINT_S": "86400",  # the store replaces Tune's own snapshots
}
# With the private HOME below, these keep an embedded Ray on loopback.
PRIVATE = {
    "RAY_USAGE_STATS_ENABLED": "0",
    "RAY_USAGE_STATS_REPORT_URL": "off",
    "RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER": "0",
    "RAY_worker_niceness": "0",
}


def cluster_address() -> str | None:
    """Ray sets this for a submitted job. Users may set it too."""
    address = os.environ.get("RAY_ADDRESS")
    return None if address in (None, "", "local") else address


def in_uploaded_copy() -> bool:
    """Whether the working folder is the temporary copy that `--working-dir` makes."""
    return "working_dir_files" in Path.cwd().parts


@contextlib.contextmanager
def ray_session() -> Iterator[None]:
    """Enter this before anything imports Ray, which reads its switches on import."""
    address = cluster_address()
    os.environ.update(QUIET if address else QUIET | PRIVATE)
    with contextlib.ExitStack() as stack:
        if address is None:
            _start_private(stack.enter_context(tempfile.TemporaryDirectory(prefix="mce-home-")))
        else:
            _join(address)
        import ray

        from mce.engine.internals import silence_raylets

        stack.callback(ray.shutdown)
        silence_raylets()
        yield


def _options(**variables: str) -> dict[str, Any]:
    # Tune runs each trial in a new thread, and glibc would give each thread a heap of its own.
    # A reused worker then grows with every run.
    if "MALLOC_ARENA_MAX" not in os.environ:
        variables["MALLOC_ARENA_MAX"] = "1"
    quiet = {"log_to_driver": False, "logging_level": logging.CRITICAL}
    return {**quiet, "runtime_env": {"env_vars": variables}}


def _init(address: str, **options: Any) -> None:
    """`ray.init`, which takes SIGTERM for itself. The program gets it back."""
    import ray

    handler = signal.getsignal(signal.SIGTERM)
    try:
        ray.init(address, **options)
    except SystemExit as stop:
        if stop.code == signal.SIGTERM and callable(handler):
            handler(signal.SIGTERM, None)
        raise
    finally:
        if callable(handler) and threading.current_thread() is threading.main_thread():
            signal.signal(signal.SIGTERM, handler)


def _join(address: str) -> None:
    options = _options()
    if code := [path for path in uninstalled_code() if "working_dir_files" not in path]:
        options["runtime_env"]["py_modules"] = code
    try:
        _init(address, **options)
    except ConnectionError as error:
        raise InputError(
            f"Cannot reach the Ray cluster at RAY_ADDRESS={address}. "
            "Start it, or unset RAY_ADDRESS to run on this machine."
        ) from error


def _start_private(home: str) -> None:
    """Ray asks the clouds' metadata services where it is, unless HOME has a launcher file."""
    Path(home, "ray_bootstrap_config.yaml").write_text("{}")
    os.environ.setdefault("RAY_AUTH_MODE", "token")
    os.environ.setdefault("RAY_AUTH_TOKEN", secrets.token_hex(32))
    os.environ.setdefault("PYTHONUSERBASE", site.getuserbase())
    import ray  # noqa: F401  (with the real HOME)

    real_home = str(Path.home())
    os.environ["HOME"] = home
    try:
        _init("local", include_dashboard=False, **_options(HOME=real_home))
    finally:
        os.environ["HOME"] = real_home
