"""A whole study as one `tune.Tuner`, whose trials are the schedule's jobs."""

import itertools
import json
import os
import pickle
import tempfile
import time
from collections.abc import Callable
from typing import TypedDict

from ray import cloudpickle, tune
from ray.tune.experiment import Trial
from ray.tune.search import Searcher

from mce import plugins
from mce.engine import internals
from mce.engine.cluster import on_head
from mce.engine.jobs import WORKER_DIED, run_here
from mce.engine.resources import Layout
from mce.engine.session import on_a_cluster
from mce.engine.stalls import Stalls
from mce.engine.waiting import SECONDS_BETWEEN_LOOKS, Waits
from mce.errors import InputError, first_line
from mce.study.declaration import Study
from mce.study.schedule import Failure, Job, Schedule
from mce.study.spec import RunSpec
from mce.study.store import Store

# Tune asks for a place for each queued trial, and that is what makes the autoscaler add nodes.
MOST_QUEUED = 64
TRIAL_SECONDS = 3.0


class _TrialConfig(TypedDict):
    specs: list[str]
    tested: bool


def run_on_ray(schedule: Schedule, layout: Layout, waits: Waits, stalls: Stalls) -> None:
    """Run until the schedule is finished. `layout` must have been fitted to the cluster."""
    store, functions = schedule.store, _functions_to_send(schedule.plan.study)

    def trial(config: _TrialConfig) -> dict[str, str]:
        plugins.adopt(functions)
        specs = map(RunSpec.model_validate_json, config["specs"])
        failure = _run([Job(spec, config["tested"]) for spec in specs], store, layout)
        return {"failure": json.dumps(failure)}  # Tune announces a result with no text or number

    if layout.workers is None:
        bundle = {"CPU": float(layout.cpus), "GPU": layout.gpus or 0.0}
    else:
        # The trial only waits for its Train job. It takes no CPU, which its workers may need,
        # and stays on the head, which is never a spot instance.
        bundle = internals.ON_HEAD
        if on_a_cluster():
            on_head(internals.start_data_bookkeeper)
    os.environ["TUNE_MAX_PENDING_TRIALS_PG"] = str(MOST_QUEUED)
    feed = _Feed(schedule, layout, waits, stalls)
    with tempfile.TemporaryDirectory(prefix="mce-tune-") as scratch:
        tune.Tuner(
            tune.with_resources(trial, tune.PlacementGroupFactory([bundle])),
            tune_config=tune.TuneConfig(
                search_alg=_ScheduleSearcher(feed), num_samples=-1, reuse_actors=True
            ),
            run_config=tune.RunConfig(
                storage_path=scratch,
                verbose=0,
                callbacks=[_Steps(feed)],
                progress_reporter=tune.CLIReporter(),  # a notebook's would clear the cell's output
            ),
        ).fit()


def _functions_to_send(study: Study) -> dict[str, Callable[..., object]]:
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


def _run(jobs: list[Job], store: Store, layout: Layout) -> Failure | None:
    if layout.workers is None:
        return run_here(jobs, store, layout)
    from mce.engine.train import run_on_workers

    return run_on_workers(jobs, store, layout)


class _Feed:
    """The link between Tune's trials and the schedule. Tune's snapshots leave it out."""

    def __init__(self, schedule: Schedule, layout: Layout, waits: Waits, stalls: Stalls) -> None:
        self.schedule, self.layout, self.waits, self.stalls = schedule, layout, waits, stalls
        self.jobs: dict[str, list[Job]] = {}
        self.outcomes: dict[str, Failure | None] = {}
        self.any_failed = False
        self.error: Exception | None = None
        self._measured_at = time.monotonic()

    def __getstate__(self) -> dict[str, object]:
        return {}

    def finish(self, trial_id: str) -> None:
        """A trial that ends without having told its outcome has lost its process."""
        failure = self.outcomes.pop(trial_id, WORKER_DIED)
        self.any_failed |= failure is not None
        self.stalls.forget(trial_id)
        jobs = self.jobs.pop(trial_id)
        try:
            self.schedule.finish(jobs, failure, self.layout.retries)
        except Exception as error:  # such as a user's metric's, which Tune would drop, and hang
            self.error = self.error or error
            return
        keys = [job.spec.key for job in jobs]
        waits_again = any(key in self.schedule.waiting for key in keys)
        if failure and waits_again and self.schedule.state.errors.keys().isdisjoint(keys):
            cause = failure.cause.rstrip(".")
            self.waits.observer.warn(f"{cause}. Its run goes on from its last checkpoint.")

    def follow_the_cluster(self) -> None:
        cluster = self.waits.cluster
        if self.any_failed:  # perhaps on a new node, where every other run would fail too
            self.any_failed = False
            cluster.require_shared(self.schedule.store.out)
        if time.monotonic() - self._measured_at > SECONDS_BETWEEN_LOOKS:
            self._measured_at = time.monotonic()
            self.layout = self.layout.on(cluster.capacity())
        if self.layout.workers is None:
            self.waits.look(wanted=self.layout.at_once)
        else:  # each trial has a place on the head, and its workers need another
            self.waits.look(wanted=2 * len(self.jobs))
            self.stalls.places_lacking = self.waits.waiting


class _ScheduleSearcher(Searcher):
    def __init__(self, feed: _Feed) -> None:
        super().__init__()
        self.feed = feed

    def suggest(self, trial_id: str) -> _TrialConfig | str | None:
        schedule, layout = self.feed.schedule, self.feed.layout
        if schedule.finished:
            return str(Searcher.FINISHED)
        # Tune keeps a finished trial's actor only for a trial that is already queued, so one
        # more than fits is let in. A Train job starts its workers anew, and gains nothing by it.
        together = layout.workers is not None
        spare = 1 if layout.at_once == layout.most_runs and not together else 0
        if len(self.feed.jobs) >= layout.at_once + spare:
            return None
        jobs = schedule.take(True, None if together else self._short_runs())
        if not jobs:
            return None
        self.feed.jobs[trial_id] = jobs
        return {"specs": [job.spec.model_dump_json() for job in jobs], "tested": jobs[0].tested}

    def _short_runs(self) -> int:
        """Where very many short runs wait, a trial takes several, to spread Tune's own cost."""
        schedule = self.feed.schedule
        recent = [run.seconds for run in itertools.islice(reversed(schedule.runs.values()), 20)]
        fitting = int(TRIAL_SECONDS / max(0.01, *recent)) if recent else 1
        return max(1, min(fitting, len(schedule.waiting) // (20 * self.feed.layout.at_once)))

    def on_trial_complete(
        self, trial_id: str, result: dict[str, str] | None = None, error: bool = False
    ) -> None:
        if trial_id in self.feed.jobs:
            if result is not None:
                self.feed.outcomes[trial_id] = _outcome(result)
            self.feed.finish(trial_id)

    def save(self, checkpoint_path: str) -> None:
        """There is nothing to save: the schedule is rebuilt from the store."""
        open(checkpoint_path, "wb").close()


def _outcome(result: dict[str, str]) -> Failure | None:
    fields = json.loads(result.get("failure", "null"))
    return None if fields is None else Failure(*fields)


class _Steps(tune.Callback):
    def __init__(self, feed: _Feed) -> None:
        self.feed = feed

    def on_trial_start(self, iteration: int, trials: object, trial: Trial, **info: object) -> None:
        self.feed.stalls.follow(trial.trial_id, self.feed.jobs[trial.trial_id])

    def on_trial_result(
        self, iteration: int, trials: object, trial: Trial, result: dict[str, str], **info: object
    ) -> None:
        self.feed.outcomes[trial.trial_id] = _outcome(result)

    def on_step_end(self, iteration: int, trials: object, **info: object) -> None:
        if self.feed.error is not None:
            raise self.feed.error
        self.feed.schedule.save(at_most_every=0.5)
        self.feed.follow_the_cluster()
