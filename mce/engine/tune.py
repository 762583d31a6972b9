"""A whole study as one `tune.Tuner`, whose trials are the schedule's jobs."""

import itertools
import os
import tempfile
from typing import Any

from ray import tune
from ray.tune.search import Searcher

from mce.engine.jobs import run_here
from mce.engine.resources import Layout
from mce.study.schedule import Job, Schedule
from mce.study.spec import RunSpec
from mce.study.store import Store

# Tune starts an actor for each queued trial, and those are what make the autoscaler add nodes.
MOST_QUEUED = 64
TRIAL_SECONDS = 3.0


def run_on_ray(schedule: Schedule, layout: Layout) -> None:
    """Run until the schedule is finished. `layout` must have been fitted to the cluster."""
    store, slots = schedule.store, layout.at_once

    def trial(config: dict[str, Any]) -> dict[str, Any]:
        jobs = [
            Job(RunSpec.model_validate_json(spec), config["tested"]) for spec in config["specs"]
        ]
        return {"cause": _run(jobs, store, layout) or ""}

    if layout.workers is None:
        bundle = {"CPU": float(layout.cpus), "GPU": layout.gpus or 0.0}
    else:
        # The trial only waits for its Train job. It takes no CPU, which its workers may need,
        # and stays on the head, which is never a spot instance.
        bundle = {"node:__internal_head__": 0.001}
    os.environ["TUNE_MAX_PENDING_TRIALS_PG"] = str(min(slots, MOST_QUEUED))
    feed = _Feed(schedule, layout)
    with tempfile.TemporaryDirectory(prefix="mce-tune-") as scratch:
        tune.Tuner(
            tune.with_resources(trial, tune.PlacementGroupFactory([bundle])),
            tune_config=tune.TuneConfig(
                search_alg=_ScheduleSearcher(feed), num_samples=-1, reuse_actors=True
            ),
            run_config=tune.RunConfig(
                storage_path=scratch,
                verbose=0,
                callbacks=[_Reporter(feed)],
                failure_config=tune.FailureConfig(max_failures=layout.retries),
            ),
        ).fit()


def _run(jobs: list[Job], store: Store, layout: Layout) -> str | None:
    if layout.workers is None:
        return run_here(jobs, store, layout)
    from mce.engine.train import run_on_workers

    return run_on_workers(jobs, store, layout)


class _Feed:
    """The link between Tune's trials and the schedule. Tune's snapshots leave it out."""

    def __init__(self, schedule: Schedule, layout: Layout) -> None:
        self.schedule, self.layout = schedule, layout
        self.jobs: dict[str, list[Job]] = {}
        self.causes: dict[str, str] = {}

    def __getstate__(self) -> dict[str, Any]:
        return {}


class _ScheduleSearcher(Searcher):
    def __init__(self, feed: _Feed) -> None:
        super().__init__()
        self.feed = feed

    def suggest(self, trial_id: str) -> dict[str, Any] | str | None:
        schedule, layout = self.feed.schedule, self.feed.layout
        if schedule.finished:
            return str(Searcher.FINISHED)
        # Tune keeps a finished trial's actor only for a trial that is already queued, so one
        # more than fits is let in. A Train job would wait for its workers instead, and time out.
        together = layout.workers is not None
        if len(self.feed.jobs) >= layout.at_once + (layout.at_once == layout.room and not together):
            return None
        if not (jobs := schedule.take(True, None if together else self._short_runs())):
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
        self, trial_id: str, result: dict[str, Any] | None = None, error: bool = False
    ) -> None:
        if (jobs := self.feed.jobs.pop(trial_id, None)) is not None:
            cause = (result or {}).get("cause") or self.feed.causes.pop(trial_id, None)
            self.feed.schedule.finish(jobs, cause or _LOST)

    def save(self, checkpoint_path: str) -> None:
        """There is nothing to save: the schedule is rebuilt from the store."""
        open(checkpoint_path, "wb").close()


_LOST = "The worker died (out of memory, or its node was lost), and so did each retry."


class _Reporter(tune.Callback):
    def __init__(self, feed: _Feed) -> None:
        self.feed = feed

    def on_trial_result(
        self, iteration: int, trials: Any, trial: Any, result: Any, **info: Any
    ) -> None:
        self.feed.causes[trial.trial_id] = result.get("cause", "")

    def on_step_end(self, iteration: int, trials: Any, **info: Any) -> None:
        self.feed.schedule.save(at_most_every=0.5)
