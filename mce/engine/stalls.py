"""Warns of runs that have stopped making progress. They are left to run."""

import contextlib
import threading
import time
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field

from mce.artifacts.base import Artifact
from mce.engine.observer import Observer
from mce.store.layout import Store

STALL_SECONDS = 15 * 60


@dataclass
class _Followed:
    """Jobs that one process takes in turn, with the run and the step that it was last seen at."""

    jobs: Sequence[Artifact]
    position: tuple[Artifact, int] | None
    moved_at: float = field(default_factory=time.monotonic)
    has_moved: bool = False
    warned: bool = False


class Stalls:
    """Follows the jobs that have started, through the store, from a thread of its own."""

    def __init__(self, store: Store, observer: Observer) -> None:
        self.store, self.observer = store, observer
        # While this is set, jobs that have not moved yet may only lack a slot.
        self.slots_lacking = False
        self._followed: dict[str, _Followed] = {}

    def follow(self, name: str, jobs: Sequence[Artifact]) -> None:
        self._followed[name] = _Followed(jobs, position=None)

    def forget(self, name: str) -> None:
        self._followed.pop(name, None)

    @contextlib.contextmanager
    def watching(self) -> Iterator[None]:
        stop = threading.Event()

        def keep_looking() -> None:
            while not stop.wait(STALL_SECONDS / 30):
                with contextlib.suppress(OSError):  # storage trouble is for the runs to report
                    self.look()

        threading.Thread(target=keep_looking, daemon=True).start()
        try:
            yield
        finally:
            stop.set()

    def look(self) -> None:
        for followed in list(self._followed.values()):
            position, now = self._position(followed.jobs), time.monotonic()
            if position != followed.position:
                followed.has_moved = followed.position is not None
                followed.position, followed.moved_at, followed.warned = position, now, False
            elif self.slots_lacking and not followed.has_moved:
                followed.moved_at = now
            elif position and not followed.warned and now - followed.moved_at > STALL_SECONDS:
                followed.warned = True
                self.observer.warn(_warning(*position))

    def _position(self, jobs: Sequence[Artifact]) -> tuple[Artifact, int] | None:
        for job in jobs:
            if job.load(self.store) is None:
                live = self.store.live(job.key)
                return job, live.step if live else 0
        return None


def _warning(job: Artifact, step: int) -> str:
    where = f"has been at step {step:,}" if step else "has not reached its first step"
    return (
        f"{job.title} {where} for "
        f"{STALL_SECONDS / 60:g} minutes. It may be stuck on its data or on another worker. "
        "If you stop the study, the same command goes on from the checkpoints."
    )
