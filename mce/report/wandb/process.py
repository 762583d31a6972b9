"""The sender's process, as the study sees it. No call here waits for the server."""

import contextlib
import json
import os
import pickle
import queue
import signal
import subprocess
import sys
import tempfile
import threading
from collections.abc import Callable
from pathlib import Path

import psutil

from mce.report.wandb.messages import Event

# The driver's own machine says nothing about the runs, and the monitor probes cloud metadata.
SWITCHES = {
    "WANDB_ERROR_REPORTING": "false",
    "WANDB_X_DISABLE_STATS": "true",
    "WANDB_X_DISABLE_META": "true",
    "WANDB_X_DISABLE_MACHINE_INFO": "true",
    "WANDB_SILENT": "true",
}
# These tie a process to another program's wandb-core, or to the sweep of a W&B agent.
NOT_INHERITED = ("WANDB_SERVICE", "WANDB_SWEEP_ID", "WANDB_SWEEP_PARAM_PATH")
SECONDS_TO_STOP = 3.0


def kill_family(pid: int) -> None:
    """The client starts wandb-core in a session of its own, where it would wait for the server."""
    parent = psutil.Process(pid)
    for process in [*parent.children(recursive=True), parent]:
        with contextlib.suppress(psutil.NoSuchProcess):
            process.kill()


class SenderProcess:
    """`on_event` is called from another thread."""

    def __init__(self, on_event: Callable[[Event], None]) -> None:
        self._scratch = tempfile.TemporaryDirectory(prefix="mce-", ignore_cleanup_errors=True)
        self._errors = Path(self._scratch.name, "stderr")
        environment = {**SWITCHES, **os.environ}
        for name in NOT_INHERITED:
            environment.pop(name, None)
        environment["TMPDIR"] = self._scratch.name
        environment["PYTHONPATH"] = os.pathsep.join(map(str, sys.path))
        with self._errors.open("w") as errors:
            self._process = subprocess.Popen(
                [sys.executable, "-P", "-m", "mce.report.wandb.sender"],
                stdin=subprocess.PIPE,
                stdout=subprocess.PIPE,
                stderr=errors,
                env=environment,
                start_new_session=True,  # so that Ctrl-C reaches the study alone
            )
        self._outbox: queue.SimpleQueue[object] = queue.SimpleQueue()
        self._reader = threading.Thread(target=self._read, args=[on_event], daemon=True)
        self._reader.start()
        threading.Thread(target=self._write, daemon=True).start()

    def send(self, message: object) -> None:
        self._outbox.put(message)

    def stop(self) -> None:
        """The end of its input tells the sender to close its runs. Soon after, it is killed."""
        try:
            self._outbox.put(None)
            with contextlib.suppress(subprocess.TimeoutExpired):
                self._process.wait(SECONDS_TO_STOP)
        finally:
            if self._process.poll() is None:
                kill_family(self._process.pid)
            self._process.wait()
            self._reader.join(SECONDS_TO_STOP)  # the pipe closes when wandb-core has gone too
            self._scratch.cleanup()

    def _write(self) -> None:
        assert self._process.stdin is not None
        with contextlib.suppress(BrokenPipeError), self._process.stdin as pipe:
            for message in iter(self._outbox.get, None):
                pickle.dump(message, pipe)
                pipe.flush()

    def _read(self, on_event: Callable[[Event], None]) -> None:
        assert self._process.stdout is not None
        with self._process.stdout as pipe:
            for line in pipe:
                with contextlib.suppress(json.JSONDecodeError):  # not ours: a library printed it
                    on_event(Event(**json.loads(line)))
        if self._process.wait() == -signal.SIGTERM:
            on_event(Event("stopped"))
        with contextlib.suppress(FileNotFoundError):  # `stop` has stopped waiting for this
            lines = self._errors.read_text(errors="replace").strip().splitlines()
            on_event(Event("ended", lines[-1] if lines else "its process ended"))
