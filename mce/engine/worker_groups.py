"""The executor on Ray Train.

A worker group is one Train job, whose workers stay for run after run.
"""

import threading
import time
import uuid
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any

import ray

from mce.artifacts.base import Artifact
from mce.engine import internals
from mce.engine.cluster import on_head
from mce.engine.feed import Feed, Functions, functions_to_send
from mce.engine.jobs import WORKER_DIED, Failure, Outcome, failure_of
from mce.engine.resources import Layout
from mce.engine.session import on_a_cluster
from mce.store.index import RunFiles
from mce.store.layout import Store

# After so long without a run, a group gives its workers back, and the autoscaler may take the
# nodes.
IDLE_SECONDS = 120
MOST_SECONDS_TO_LEAVE = 20


class WorkerGroup:
    """An actor, which owns the Train job. After a failure it is spent."""

    def __init__(self, store: Store, layout: Layout, functions: Functions) -> None:
        self._workers, self._changed = layout.workers or 1, threading.Condition()
        self._jobs: list[Artifact | None] = []
        self._finished = 0  # by all workers together
        self._failure: Failure | None = None
        self._files: RunFiles = {}
        me = ray.get_runtime_context().current_actor

        def next_job(done: int, files: RunFiles) -> Artifact | None:
            job: Artifact | None = ray.get(me.next_job.remote(done, files))
            return job

        arguments = (next_job, store, layout, functions)
        threading.Thread(target=self._train, args=arguments, daemon=True).start()

    def run(self, job: Artifact | None) -> Outcome:
        """None in place of a job ends the Train job, and returns when that has ended."""
        with self._changed:
            self._jobs.append(job)
            self._changed.notify_all()
            goal = self._workers * len(self._jobs)
            self._changed.wait_for(lambda: self._failure or self._finished == goal)
            files, self._files = self._files, {}
            return Outcome(self._failure, files)

    def next_job(self, done: int, files: RunFiles) -> Artifact | None:
        """For a worker that has `done` so many."""
        with self._changed:
            self._finished += done > 0
            self._files |= files
            self._changed.notify_all()
            self._changed.wait_for(lambda: len(self._jobs) > done)
            return self._jobs[done]

    def _train(
        self,
        next_job: Callable[[int, RunFiles], Artifact | None],
        store: Store,
        layout: Layout,
        functions: Functions,
    ) -> None:
        try:
            from mce.engine.train import work_until_failure

            failure = work_until_failure(next_job, store, layout, functions)
        except Exception as error:
            failure = failure_of(error)
        with self._changed:
            self._failure = failure
            self._changed.notify_all()


def start_group(store: Store, layout: Layout, functions: Functions) -> Any:
    """Its actor takes no CPU, which the workers may need, and stays on the head, which lasts."""
    calls = (layout.workers or 1) + 1
    actor = ray.remote(num_cpus=0, resources=internals.ON_HEAD, max_concurrency=calls)(WorkerGroup)
    return actor.remote(store, layout, functions)


def stop_groups(*idle: Any) -> None:
    """Train gives its slot back only if its job ends by itself, or if Ray has a dashboard."""
    if idle:
        leaving = [group.run.remote(None) for group in idle]
        ray.wait(leaving, num_returns=len(leaving), timeout=MOST_SECONDS_TO_LEAVE)
    for group in idle:
        ray.kill(group)


@dataclass
class _Started:
    actor: Any
    name: str = field(default_factory=lambda: uuid.uuid4().hex)
    idle_since: float = 0.0


def run_on_train(feed: Feed, stays_connected: bool) -> None:
    """Run until the scheduler is finished.

    With `stays_connected`, the program goes on using Ray.
    """
    scheduler, functions = feed.scheduler, functions_to_send(feed.scheduler.plan.configs.study)
    if on_a_cluster():
        on_head(internals.start_data_bookkeeper)
    idle: list[_Started] = []
    busy: dict[ray.ObjectRef, _Started] = {}
    others = set(internals.own_placement_groups())  # such as the user's, in a notebook
    try:
        while not scheduler.finished:
            while len(busy) < feed.layout.at_once and (jobs := scheduler.take()):
                group = (
                    idle.pop()
                    if idle
                    else _Started(start_group(scheduler.store, feed.layout, functions))
                )
                busy[group.actor.run.remote(*jobs)] = group
                feed.jobs[group.name] = jobs
                feed.stalls.follow(group.name, jobs)
            for ended in ray.wait(list(busy), timeout=0.5)[0]:
                group, outcome = busy.pop(ended), _outcome(ended)
                if outcome.failure is None:
                    group.idle_since = time.monotonic()
                    idle.append(group)
                else:
                    ray.kill(group.actor)
                    if not (idle or busy):
                        _free_slots(feed.layout, others)
                feed.finish(group.name, outcome)
            feed.keep_up(slots_wanted=len(busy) + len(idle))
            feed.stalls.slots_lacking = feed.waits.waiting
            # An idle group may hold the very slot that a busy one waits for.
            while idle and (
                feed.waits.waiting or time.monotonic() - idle[0].idle_since > IDLE_SECONDS
            ):
                stop_groups(idle.pop(0).actor)
        stop_groups(*(group.actor for group in idle))
    finally:
        for group in (*idle, *busy.values()):
            ray.kill(group.actor)
        # Otherwise Ray frees them itself. After `scancel` it is gone, and asking it would hang.
        if stays_connected:
            _free_slots(feed.layout, others)


def _free_slots(layout: Layout, others: set[str]) -> None:
    """Remove what groups that were killed still hold or ask for. No group may be alive."""
    for name, placement in internals.own_placement_groups().items():
        if name not in others and placement.state != "REMOVED" and placement.size == layout.workers:
            internals.remove_placement_group(name)


def _outcome(ended: ray.ObjectRef) -> Outcome:
    try:
        outcome: Outcome = ray.get(ended)
    except ray.exceptions.RayActorError:
        return Outcome(WORKER_DIED)
    return outcome
