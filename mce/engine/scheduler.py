"""Decides what to build next. An executor takes jobs from here, and says when they end."""

import itertools
import time
from collections.abc import Callable, Iterator, Sequence
from operator import attrgetter
from typing import NamedTuple

from mce.artifacts.base import Artifact
from mce.artifacts.run import RunArtifact
from mce.engine.jobs import Failure, Outcome
from mce.engine.queue import Lane, Queue
from mce.engine.replay import Replay
from mce.errors import InputError
from mce.planning import Plan
from mce.store.layout import Store

# Replaying the searches, and publishing the state, each take one part in so many of the time.
PATIENCE = 30
# With fewer, the searches are replayed after every run.
MANY_WAITING = 500


class _Setbacks(NamedTuple):
    """Counts a job's transient failures since it last got further than ever before."""

    failures: int = 0
    furthest_step: int = 0


class Scheduler:
    """Queues whatever the plan and its searches need and the store lacks, with its own needs."""

    def __init__(self, plan: Plan, store: Store, read_only: bool = False) -> None:
        self.plan, self.store = plan, store
        self.waiting, self.started = Queue(), set[str]()
        self.tracebacks: dict[str, str] = {}  # by cause
        self.log: Callable[[str], None] = lambda line: None
        self.saved = ""  # the state as it was last published
        self._is_built: dict[str, bool] = {}
        self._failed: dict[str, str] = {}  # by key, the cause
        self._setbacks: dict[str, _Setbacks] = {}
        self._changed = self._behind = True
        self._saved_at = self._save_seconds = self._advance_after = 0.0
        for artifact in plan.artifacts:
            self._need(artifact)
        self.replay = Replay(plan, store, self._queue, read_only)
        self.state, self.runs, self.pace = self.replay.state, self.replay.runs, self.replay.pace
        self._advance()

    @property
    def finished(self) -> bool:
        return self.replay.finished and not (self.waiting or self.started)

    def take(self, most: int = 1, on_driver: bool = False) -> list[Artifact]:
        """Hand out the next artifact, with up to `most` seeds of a run. Nothing means wait.

        Tested runs that no selector needs start once the last config has been suggested.
        """
        last = (
            Lane.FIRST if on_driver else Lane.TESTED if self.replay.all_suggested else Lane.SEARCHED
        )
        free = (
            artifact
            for artifact in self.waiting.upto(last)
            if artifact.on_driver == on_driver
            if all(self._is_built[need.key] for need in artifact.needs)
        )
        first = next(free, None)
        if first is None:
            if not self._behind:
                return []
            self._advance()
            return self.take(most, on_driver)
        alike: Iterator[Artifact] = (other for other in free if _same_config(first, other))
        if not (
            isinstance(first, RunArtifact) and first.tested
        ):  # a search asks for seeds together
            alike = itertools.takewhile(lambda other: _same_config(first, other), free)
        jobs = [first, *itertools.islice(alike, most - 1)]
        for job in jobs:
            self.waiting.remove(job.key)
            self.started.add(job.key)
            if not (job.on_driver or self.replay.waits_for(job.key)):
                self.log(f"making {job.title}")
        return jobs

    def put_back(self, jobs: Sequence[Artifact]) -> None:
        self.started -= {job.key for job in jobs}
        self.waiting.put_back(jobs)

    def finish(self, jobs: Sequence[Artifact], outcome: Outcome, retries: int = 0) -> None:
        """Take in what an executor has built.

        Jobs run in turn, so the first without a result is the one that met the failure. Those
        after it never started, and wait again. So does that one, if it has `retries` left.
        """
        self.store.run_files |= outcome.files
        failure, again, blamed = outcome.failure, list[Artifact](), False
        for job in jobs:
            self.started.remove(job.key)
            if self._collect(job, sure=failure is None):
                continue
            failure = failure or Failure("It ended without a result.")
            if blamed or (failure.transient and self._may_retry(job.key, retries)):
                again.append(job)
            else:
                tries = (
                    f" It was tried {retries + 1} times." if failure.transient and retries else ""
                )
                self._fail(job, failure._replace(cause=failure.cause + tries))
            blamed = True
        self.waiting.put_back(again)
        self._behind = self._changed = True
        if not self.waiting or time.monotonic() >= self._advance_after:
            self._advance()

    def save(self, at_most_every: float = 0.0) -> None:
        """Publish the state for reports, if it has changed."""
        started = time.monotonic()
        pause = at_most_every and max(at_most_every, PATIENCE * self._save_seconds)
        if self._changed and started - self._saved_at >= pause:
            self.saved = self.store.save_study(self.state)
            self._saved_at, self._changed = time.monotonic(), False
            self._save_seconds = self._saved_at - started

    def _need(self, artifact: Artifact) -> bool:
        """Queue an artifact unless it is whole, as all its needs are. Return whether it is."""
        if artifact.key not in self._is_built:
            needs_are_built = all([self._need(need) for need in artifact.needs])
            is_built = needs_are_built and artifact.load(self.store) is not None
            self._is_built[artifact.key] = is_built
            if not is_built:
                self.waiting.add(artifact, Lane.FIRST)
        return self._is_built[artifact.key]

    def _queue(self, run: RunArtifact, lane: Lane) -> str | None:
        """Queue a missing run, or return the cause if something that it needs has failed."""
        for need in run.needs:
            if not self._need(need) and need.key in self._failed:
                return self._failed[need.key]
        self.waiting.add(run, lane)
        return None

    def _collect(self, job: Artifact, sure: bool) -> bool:
        if self.replay.waits_for(job.key):
            return self.replay.collect(job.key)
        if sure or job.load(self.store) is not None:
            self._is_built[job.key] = True
            for note in job.notes(self.store):
                self.log(note)
        return self._is_built[job.key]

    def _fail(self, job: Artifact, failure: Failure) -> None:
        """Fail a run, or the runs that need an artifact. The plan's own artifacts end the study."""
        if any(job.key == artifact.key for artifact in self.plan.artifacts):
            message = f"Could not make {job.title}. {failure.cause}\n{failure.traceback}".strip()
            raise OSError(message.rstrip(".")) if failure.transient else InputError(message)
        if failure.traceback:
            self.tracebacks.setdefault(failure.cause, failure.traceback)
        if self.replay.waits_for(job.key):
            self.replay.fail(job.key, failure.cause)
            return
        self._failed[job.key] = failure.cause
        for other in list(self.waiting.upto()):
            if other.key in self.waiting and any(need.key == job.key for need in other.needs):
                self.waiting.remove(other.key)
                self._fail(other, failure)

    def _may_retry(self, key: str, retries: int) -> bool:
        """A long run on spot nodes is lost many times. That is fine, while it gets further."""
        before, live = self._setbacks.get(key, _Setbacks()), self.store.live(key)
        if live is not None and live.step > before.furthest_step:
            before = _Setbacks(0, live.step)
        self._setbacks[key] = before._replace(failures=before.failures + 1)
        return before.failures < retries

    def _advance(self) -> None:
        started = time.monotonic()
        self.replay.advance()
        self.state.finished, self._changed, self._behind = self.finished, True, False
        took = time.monotonic() - started
        self._advance_after = started + PATIENCE * took if len(self.waiting) > MANY_WAITING else 0


def _same_config(first: Artifact, second: Artifact) -> bool:
    if not (isinstance(first, RunArtifact) and isinstance(second, RunArtifact)):
        return False
    config = attrgetter("tested", "spec.data", "spec.method", "spec.settings")
    return bool(config(first) == config(second))
