"""A study on Ray Train. A crew is one Train job, whose workers stay for run after run."""

import threading
import time
import uuid
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any

import ray

from mce.engine import internals
from mce.engine.cluster import on_head
from mce.engine.feed import Feed, Functions, functions_to_send
from mce.engine.jobs import WORKER_DIED, failure_of
from mce.engine.resources import Layout
from mce.engine.session import on_a_cluster
from mce.study.schedule import Failure
from mce.study.store import Store
from mce.study.waiting import Job

# After so long without a run, a crew gives its workers back, and the autoscaler may take the nodes.
IDLE_SECONDS = 120
MOST_SECONDS_TO_LEAVE = 20


class Crew:
    """An actor, which owns the Train job. After a failure it is spent."""

    def __init__(self, store: Store, layout: Layout, functions: Functions) -> None:
        self._workers, self._changed = layout.workers or 1, threading.Condition()
        self._jobs: list[Job | None] = []
        self._finished = 0  # by all workers together
        self._failure: Failure | None = None
        me = ray.get_runtime_context().current_actor

        def next_job(done: int) -> Job | None:
            job: Job | None = ray.get(me.next_job.remote(done))
            return job

        arguments = (next_job, store, layout, functions)
        threading.Thread(target=self._train, args=arguments, daemon=True).start()

    def run(self, job: Job | None) -> Failure | None:
        """None in place of a job ends the Train job, and returns when that has ended."""
        with self._changed:
            self._jobs.append(job)
            self._changed.notify_all()
            goal = self._workers * len(self._jobs)
            self._changed.wait_for(lambda: self._failure or self._finished == goal)
            return self._failure

    def next_job(self, done: int) -> Job | None:
        """For a worker that has `done` so many."""
        with self._changed:
            self._finished += done > 0
            self._changed.notify_all()
            self._changed.wait_for(lambda: len(self._jobs) > done)
            return self._jobs[done]

    def _train(
        self,
        next_job: Callable[[int], Job | None],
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


def hire(store: Store, layout: Layout, functions: Functions) -> Any:
    """A `Crew` takes no CPU, which its workers may need, and stays on the head, which lasts."""
    calls = (layout.workers or 1) + 1
    actor = ray.remote(num_cpus=0, resources=internals.ON_HEAD, max_concurrency=calls)(Crew)
    return actor.remote(store, layout, functions)


def dismiss(*idle: Any) -> None:
    """Train gives its place back only if its job ends by itself, or if Ray has a dashboard."""
    if idle:
        leaving = [crew.run.remote(None) for crew in idle]
        ray.wait(leaving, num_returns=len(leaving), timeout=MOST_SECONDS_TO_LEAVE)
    for crew in idle:
        ray.kill(crew)


@dataclass
class _Hired:
    actor: Any
    name: str = field(default_factory=lambda: uuid.uuid4().hex)
    idle_since: float = 0.0


def run_on_crews(feed: Feed, stays_connected: bool) -> None:
    """Run until the schedule is finished. With `stays_connected`, the program goes on using Ray."""
    schedule, functions = feed.schedule, functions_to_send(feed.schedule.plan.study)
    if on_a_cluster():
        on_head(internals.start_data_bookkeeper)
    idle: list[_Hired] = []
    busy: dict[ray.ObjectRef, _Hired] = {}
    others = set(internals.own_placement_groups())  # such as the user's, in a notebook
    try:
        while not schedule.finished:
            while len(busy) < feed.layout.at_once and (jobs := schedule.take(together=False)):
                crew = idle.pop() if idle else _Hired(hire(schedule.store, feed.layout, functions))
                busy[crew.actor.run.remote(*jobs)] = crew
                feed.jobs[crew.name] = jobs
                feed.stalls.follow(crew.name, jobs)
            for ended in ray.wait(list(busy), timeout=0.5)[0]:
                crew, failure = busy.pop(ended), _outcome(ended)
                if failure is None:
                    crew.idle_since = time.monotonic()
                    idle.append(crew)
                else:
                    ray.kill(crew.actor)
                    if not (idle or busy):
                        _free_places(feed.layout, others)
                feed.finish(crew.name, failure)
            feed.keep_up(places_wanted=len(busy) + len(idle))
            feed.stalls.places_lacking = feed.waits.waiting
            # An idle crew may hold the very place that a busy one waits for.
            while idle and (
                feed.waits.waiting or time.monotonic() - idle[0].idle_since > IDLE_SECONDS
            ):
                dismiss(idle.pop(0).actor)
        dismiss(*(crew.actor for crew in idle))
    finally:
        for crew in (*idle, *busy.values()):
            ray.kill(crew.actor)
        # Otherwise Ray frees them itself. After `scancel` it is gone, and asking it would hang.
        if stays_connected:
            _free_places(feed.layout, others)


def _free_places(layout: Layout, others: set[str]) -> None:
    """Remove what crews that were killed still hold or ask for. No crew may be alive."""
    for name, group in internals.own_placement_groups().items():
        if name not in others and group.state != "REMOVED" and group.size == layout.workers:
            internals.remove_placement_group(name)


def _outcome(ended: ray.ObjectRef) -> Failure | None:
    try:
        failure: Failure | None = ray.get(ended)
    except ray.exceptions.RayActorError:
        return WORKER_DIED
    return failure
