"""Tells other processes that a study is running, by a file that it renews every few seconds."""

import contextlib
import socket
import threading
import time
from collections.abc import Callable, Iterator

import psutil
from pydantic import BaseModel

from mce.store.layout import Store
from mce.store.records import read_model

SECONDS_BETWEEN_BEATS, SECONDS_TO_LIVE = 5, 60


class Heartbeat(BaseModel):
    format: int = 1
    host: str
    process: int
    time: float
    seconds_left: float | None


@contextlib.contextmanager
def beating(store: Store, study: str, seconds_left: Callable[[], float | None]) -> Iterator[None]:
    folder, stop = store.root / "heartbeats", threading.Event()

    def beat() -> None:
        while not stop.is_set():
            here = {"host": socket.gethostname(), "process": psutil.Process().pid}
            heartbeat = Heartbeat(**here, time=time.time(), seconds_left=seconds_left())
            with contextlib.suppress(OSError):  # storage trouble is for the study to report
                folder.write(f"{study}.json", heartbeat.model_dump_json())
            stop.wait(SECONDS_BETWEEN_BEATS)

    thread = threading.Thread(target=beat, daemon=True)
    thread.start()
    try:
        yield
    finally:
        stop.set()
        thread.join(timeout=5)
        with contextlib.suppress(OSError):
            folder.delete(f"{study}.json")


def running(store: Store) -> dict[str, Heartbeat]:
    """Find the running studies, by id. One that was killed on another machine lingers a minute."""
    folder, alive = store.root / "heartbeats", {}
    for name in folder.names():
        beat = read_model(folder, name, Heartbeat)
        if beat is None or time.time() - beat.time > SECONDS_TO_LIVE:
            continue
        if beat.host != socket.gethostname() or psutil.pid_exists(beat.process):
            alive[name.removesuffix(".json")] = beat
    return alive
