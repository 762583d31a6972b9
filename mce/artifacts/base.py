"""Defines an artifact, and the worker that builds one."""

import contextlib
import ctypes
import sys
import time
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, ClassVar

import filelock
import torch

from mce.storage import Folder
from mce.store.layout import Store
from mce.store.records import LiveRun
from mce.training.examples import Examples
from mce.training.trainer import Callback
from mce.training.workers import Workers

SECONDS_BETWEEN_LINES = 15
SECONDS_BETWEEN_LIVE_UPDATES = 3.0
# Makes a function on each of several processes, and yields its result for each item.
Spread = Callable[[Callable[[], Callable[[Any], int]], Sequence[Any]], Iterable[int]]


@dataclass(frozen=True)
class Worker:
    """Holds what the executor lends to a build.

    `feed` streams a split, and `on_step` is called after each step of any training. `count` and
    `on_gpus` describe the workers of a run.
    """

    device: str | None = None
    count: int = 1
    on_gpus: bool = False
    log: Callable[[str], None] = lambda line: None
    feed: Callable[[Examples], Examples] | None = None
    spread: Spread = lambda make, items: map(make(), items)
    on_step: Callable[[], None] = lambda: None

    def reporter(self, store: Store, key: str) -> Callback:
        """Make a trainer's callback, which publishes the step and the curve under this key."""
        publish = now_and_then(
            lambda live: store.publish_live(key, live), SECONDS_BETWEEN_LIVE_UPDATES, 0
        )
        is_first = Workers().rank == 0

        def report(step: int, curve: list[dict[str, float]]) -> None:
            self.on_step()
            if is_first:
                publish(LiveRun.model_construct(step=step, curve=curve))

        return report


@dataclass(frozen=True, eq=False)
class Artifact(ABC):
    """Is something in the store that is built, after its `needs`, if it is missing or damaged."""

    needs: Sequence["Artifact"] = field(default=(), kw_only=True)
    # Whether the study's own process builds it, as it must if only that can read the user's files.
    on_driver: ClassVar[bool] = False

    @property
    @abstractmethod
    def key(self) -> str:
        """Names all that changes the result."""

    @property
    @abstractmethod
    def title(self) -> str:
        """Names it in a sentence, as in "the bias model of mnli"."""

    @abstractmethod
    def load(self, store: Store) -> object | None:
        """Read it, or return None if it is missing or damaged."""

    @abstractmethod
    def build(self, store: Store, worker: Worker) -> None:
        """Make and store it. All the workers of a data-parallel job call this."""

    def notes(self, store: Store) -> list[str]:
        """List what to tell the user once it has been built."""
        return []

    def __getstate__(self) -> dict[str, object]:
        """Send it to a worker without its needs, which are in the store by then."""
        return {**vars(self), "needs": ()}


def prepare_process(threads: int) -> None:
    """Fix what changes the last digits of a result, and stop glibc returning each big tensor."""
    torch.set_num_threads(threads)
    torch.backends.cudnn.deterministic = True
    if sys.platform == "linux":
        with contextlib.suppress(OSError):
            libc, trim_threshold, mmap_threshold = ctypes.CDLL("libc.so.6"), -1, -3
            libc.mallopt(mmap_threshold, 32 << 20)
            libc.mallopt(trim_threshold, 256 << 20)


def now_and_then(
    show: Callable[[Any], None], seconds: float = SECONDS_BETWEEN_LINES, last: float | None = None
) -> Callable[[Any], None]:
    """Wrap a function so that it is called at most once in so many seconds."""
    shown_at = time.monotonic() if last is None else last

    def throttled(value: Any) -> None:
        nonlocal shown_at
        if time.monotonic() - shown_at > seconds:
            shown_at = time.monotonic()
            show(value)

    return throttled


@contextlib.contextmanager
def alone(folder: Folder, log: Callable[[str], None]) -> Iterator[None]:
    """Lock a local folder against other studies. A lock is freed when its process dies."""
    with contextlib.ExitStack() as stack:
        if folder.is_local and Workers().rank == 0:
            Path(folder.path).mkdir(parents=True, exist_ok=True)
            lock = filelock.FileLock(Path(folder.path, ".lock"))
            try:
                stack.enter_context(lock.acquire(timeout=1))
            except filelock.Timeout:
                log("waiting for another study, which is preparing the same data")
                stack.enter_context(lock.acquire())
        yield
