"""The process in which W&B's client runs. Items come on stdin, and events go to stdout."""

import contextlib
import dataclasses
import json
import os
import pickle
import sys
import threading
from collections.abc import Iterator

import wandb

from mce.report.wandb.messages import Event, Item, Run, Setup, Sweep, is_final
from mce.report.wandb.offline import Offline
from mce.report.wandb.online import Online
from mce.report.wandb.process import SECONDS_TO_STOP, kill_family
from mce.report.wandb.writer import Writer

SECONDS_WITHOUT_PROGRESS = 60
UPLOADS_AT_ONCE = 8
LONGEST_CAUSE = 300  # a proxy may answer with a whole page


class Sender:
    """Takes items in order. While the server is slow, a newer item replaces one that waits."""

    def __init__(self, setup: Setup, online: bool) -> None:
        self._setup, self._online = setup, online
        self._arrival = threading.Condition()
        self._waiting: dict[str, Item] = {}
        self._destination: Online | Offline | None = None
        self._writers: dict[str, Writer] = {}
        self._uploads = threading.Semaphore(UPLOADS_AT_ONCE)

    def put(self, items: list[Item]) -> None:
        with self._arrival:
            self._waiting.update({item.key: item for item in items})
            self._arrival.notify()

    def work(self) -> None:
        while True:
            with self._arrival:
                self._arrival.wait_for(lambda: self._waiting)
                item = self._waiting.pop(next(iter(self._waiting)))
            with self._reporting_failure(item):
                self._send(item)

    def _send(self, item: Item) -> None:
        destination = self._destination
        if destination is None:
            destination = Online(self._setup, emit) if self._online else Offline(self._setup)
            self._destination = destination
        if isinstance(item, Sweep):
            destination.end_sweep(item)
            emit(Event("sent", key=item.key))
        elif item.key not in self._writers and destination.has(item):
            emit(Event("sent", key=item.key))
        else:
            self._log(item, destination)

    def _log(self, run: Run, destination: Online | Offline) -> None:
        if run.key not in self._writers:
            self._writers[run.key] = destination.start(run)
        self._writers[run.key].log_live(run.live)
        if run.outcome is None:
            return
        writer, outcome = self._writers.pop(run.key), run.outcome

        def upload() -> None:
            with self._reporting_failure(run):
                writer.finish(outcome)
                destination.confirm(run, writer.id)
                emit(Event("sent", key=run.key))
            self._uploads.release()

        # Finishing takes a dozen requests in a row, so the next run does not wait for it.
        self._uploads.acquire()
        threading.Thread(target=upload, daemon=True).start()

    @contextlib.contextmanager
    def _reporting_failure(self, item: Item) -> Iterator[None]:
        try:
            yield
        except Exception as error:
            self._destination = None  # something may have been deleted, so ask the server afresh
            emit(Event("failed", cause(error), item.key if is_final(item) else ""))


def cause(error: Exception) -> str:
    one_line = " ".join(str(error).split()) or type(error).__name__
    return one_line[:LONGEST_CAUSE].rstrip(".")


def emit(event: Event) -> None:
    with contextlib.suppress(BrokenPipeError):
        os.write(1, f"{json.dumps(dataclasses.asdict(event))}\n".encode())


def serve() -> None:
    online = wandb.login(prompt=False, verify=False)
    if not online:
        emit(Event("offline"))
    emit(Event("ready", str(wandb.setup().settings.finish_timeout or SECONDS_WITHOUT_PROGRESS)))
    sender = Sender(pickle.load(sys.stdin.buffer), online)
    threading.Thread(target=sender.work, daemon=True).start()
    while True:
        sender.put(pickle.load(sys.stdin.buffer))


def main() -> None:
    sys.stdout = sys.stderr  # the client prints, too
    try:
        serve()
    except Exception as error:  # EOFError once the study is done, and listens no more
        emit(Event("ended", cause(error)))

    # Close the open runs as unfinished. The limit matters if the study's process was killed.
    closing = threading.Thread(target=wandb.teardown, kwargs={"exit_code": 1}, daemon=True)
    closing.start()
    closing.join(SECONDS_TO_STOP)
    kill_family(os.getpid())  # the client's exit handlers would wait for the server


if __name__ == "__main__":
    main()
