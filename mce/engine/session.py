"""The Ray that a study runs on: the program's own, the one at RAY_ADDRESS, or a private one."""

import contextlib
import logging
import os
import secrets
import signal
import site
import sys
import tempfile
import threading
from collections.abc import Iterator, Sequence
from pathlib import Path

import psutil

from mce.errors import InputError, first_line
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
START_ATTEMPTS = 3

_private_ray_is_up = False


def on_a_cluster() -> bool:
    """Whether there is a Ray besides a study's private one."""
    return not _private_ray_is_up and (_address() is not None or _connected())


def _address() -> str | None:
    """Ray sets this for a submitted job. Users may set it too."""
    address = os.environ.get("RAY_ADDRESS")
    return None if address in (None, "", "local") else address


def _connected() -> bool:
    return "ray" in sys.modules and sys.modules["ray"].is_initialized()


def in_uploaded_copy() -> bool:
    """Whether the working folder is the temporary copy that `--working-dir` makes."""
    return "working_dir_files" in Path.cwd().parts


@contextlib.contextmanager
def ray_session() -> Iterator[bool]:
    """Enter this before anything imports Ray.

    Yields whether the program was connected to a Ray already. That one is left running.
    """
    if not on_a_cluster():
        _settle_token()
    with contextlib.ExitStack() as stack:
        stack.enter_context(_environment_kept())
        os.environ.update(QUIET)
        logging.getLogger("ray.widgets.util").setLevel(logging.WARNING)  # it asks for ipywidgets
        import ray

        from mce.engine import internals

        address = _address()
        if internals.uses_ray_client() or (address or "").startswith("ray://"):
            raise InputError(
                "A study cannot run through Ray Client (ray://). Use `ray job submit`, "
                "or run this program on one of the cluster's nodes."
            )
        was_connected = _connected()
        if not was_connected:
            stack.enter_context(internals.silent_raylets())
            if address is None:
                stack.enter_context(_private_ray())
            else:
                stack.callback(ray.shutdown)
                _join(address)
        yield was_connected


@contextlib.contextmanager
def _environment_kept() -> Iterator[None]:
    before = dict(os.environ)
    try:
        yield
    finally:
        for name in os.environ.keys() - before.keys():
            del os.environ[name]
        os.environ.update(before)


def _init(address: str, variables: dict[str, str], code: Sequence[str] = (), **more: int) -> None:
    """`ray.init`, quietly, with these variables and modules for the workers."""
    import ray

    # Tune runs each trial in a new thread, and glibc would give each thread a heap of its own.
    # A reused worker then grows with every run.
    if "MALLOC_ARENA_MAX" not in os.environ:
        variables["MALLOC_ARENA_MAX"] = "1"
    runtime_env: dict[str, object] = {"env_vars": variables}
    if code:
        runtime_env["py_modules"] = code
    handler = signal.getsignal(signal.SIGTERM)  # Ray takes this signal. The program gets it back.
    try:
        ray.init(
            address,
            runtime_env=runtime_env,
            log_to_driver=False,
            logging_level=logging.CRITICAL,
            **more,
        )
    except SystemExit as stop:
        if stop.code == signal.SIGTERM and callable(handler):
            handler(signal.SIGTERM, None)
        raise
    finally:
        if callable(handler) and threading.current_thread() is threading.main_thread():
            signal.signal(signal.SIGTERM, handler)


def _join(address: str) -> None:
    code = [path for path in uninstalled_code() if "working_dir_files" not in path]
    try:
        _init(address, {}, code)
    except ConnectionError as error:
        raise InputError(
            f"Cannot reach the Ray cluster at RAY_ADDRESS={address}. "
            "Start it, or unset RAY_ADDRESS to run on this machine."
        ) from error


@contextlib.contextmanager
def _private_ray() -> Iterator[None]:
    """Ray asks the clouds' metadata services where it is, unless HOME has a launcher file."""
    global _private_ray_is_up
    import ray

    from mce.engine import internals

    os.environ.update(PRIVATE)
    os.environ.setdefault("RAY_AUTH_MODE", "token")
    os.environ.setdefault("PYTHONUSERBASE", site.getuserbase())
    real_home = str(Path.home())
    with internals.on_loopback(), tempfile.TemporaryDirectory(prefix="mce-home-") as home:
        Path(home, "ray_bootstrap_config.yaml").write_text("{}")
        _private_ray_is_up = True
        try:
            os.environ["HOME"] = home
            _start({"HOME": real_home})
            os.environ["HOME"] = real_home
            yield
        finally:
            _private_ray_is_up = False
            ray.shutdown()


def _start(variables: dict[str, str]) -> None:
    """Start Ray on this machine. Ray gives itself 30 seconds, which a busy machine can exceed."""
    import ray

    from mce.training.devices import usable_gpus

    for attempt in range(1, START_ATTEMPTS + 1):
        before = set(psutil.Process().children())
        try:
            _init("local", dict(variables), include_dashboard=False, num_gpus=usable_gpus())
            return
        except Exception as error:  # Ray raises a bare Exception for this
            ray.shutdown()
            for started in set(psutil.Process().children()) - before:
                with contextlib.suppress(psutil.NoSuchProcess):
                    started.kill()
            if attempt == START_ATTEMPTS:
                raise OSError(
                    f"Ray did not start in {START_ATTEMPTS} attempts ({first_line(error)}). "
                    "The machine may be too busy or short of memory: stop other work and try again"
                ) from error
            logging.getLogger("mce").warning("Ray is slow to start, so it is started again.")


def _settle_token() -> None:
    """Ray keeps a process's first token. So take the user's, or make one that stays."""
    if os.environ.keys() & {"RAY_AUTH_TOKEN", "RAY_AUTH_TOKEN_PATH"}:
        return
    users = Path.home() / ".ray" / "auth_token"
    if users.exists():
        os.environ["RAY_AUTH_TOKEN_PATH"] = str(users)
    else:
        os.environ["RAY_AUTH_TOKEN"] = secrets.token_hex(32)
