"""What every executor on Ray does for the scheduler: the jobs that are out, and how they end."""

import pickle
import time
from collections.abc import Callable

from ray import cloudpickle

from mce import plugins
from mce.artifacts.base import Artifact
from mce.engine.jobs import Outcome
from mce.engine.resources import Layout
from mce.engine.scheduler import Scheduler
from mce.engine.stalls import Stalls
from mce.engine.waiting import SECONDS_BETWEEN_LOOKS, Waits
from mce.errors import InputError, first_line
from mce.options import Study

Functions = dict[str, Callable[..., object]]


class Feed:
    """`jobs` are by the trial or the worker group that has them.

    Tune's snapshots leave this out.
    """

    def __init__(self, scheduler: Scheduler, layout: Layout, waits: Waits, stalls: Stalls) -> None:
        self.scheduler, self.layout, self.waits, self.stalls = scheduler, layout, waits, stalls
        self.jobs: dict[str, list[Artifact]] = {}
        self._any_failed = False
        self._measured_at = time.monotonic()

    def __getstate__(self) -> dict[str, object]:
        return {}

    def finish(self, name: str, outcome: Outcome) -> None:
        failure = outcome.failure
        self._any_failed |= failure is not None
        self.stalls.forget(name)
        jobs = self.jobs.pop(name)
        self.scheduler.finish(jobs, outcome, self.layout.retries)
        if failure is None:
            return
        keys = [job.key for job in jobs]
        waits_again = any(key in self.scheduler.waiting for key in keys)
        if waits_again and self.scheduler.state.errors.keys().isdisjoint(keys):
            cause = failure.cause.rstrip(".")
            self.waits.observer.warn(f"{cause}. Its run goes on from its last checkpoint.")

    def keep_up(self, slots_wanted: int) -> None:
        """Publish the study's state, and follow the cluster. Call it as often as you like."""
        self.scheduler.save(at_most_every=0.5)
        cluster = self.waits.cluster
        if self._any_failed:  # perhaps on a new node, where every other run would fail too
            self._any_failed = False
            cluster.require_shared(self.scheduler.store.out)
        if time.monotonic() - self._measured_at > SECONDS_BETWEEN_LOOKS:
            self._measured_at = time.monotonic()
            self.layout = self.layout.on(cluster.capacity())
        self.waits.look(slots_wanted)


def functions_to_send(study: Study) -> Functions:
    """Those of the study's models that a worker cannot import, such as a notebook's."""
    used = study.names()
    functions = {name: found for name, found in plugins.registered().items() if name in used}
    try:
        cloudpickle.dumps(functions)
    except (pickle.PicklingError, TypeError) as error:
        raise InputError(
            f"A model's function cannot be sent to Ray's workers ({first_line(error)}). "
            "Make that object inside the function, or move the function into a module."
        ) from error
    return functions
