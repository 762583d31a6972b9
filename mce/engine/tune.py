"""A whole study as one `tune.Tuner`, whose trials are the schedule's jobs."""

import itertools
import json
import os
import tempfile
from typing import TypedDict

from ray import tune
from ray.tune.experiment import Trial
from ray.tune.search import Searcher

from mce import plugins
from mce.engine.feed import Feed, functions_to_send
from mce.engine.handover import Handover
from mce.engine.jobs import WORKER_DIED, run_here
from mce.study.schedule import Failure
from mce.study.spec import RunSpec
from mce.study.waiting import Job

# Tune asks for a place for each queued trial, and that is what makes the autoscaler add nodes.
MOST_QUEUED = 64
# Tune's own cost grows with its trials. So where very many runs wait, a trial lasts this long,
# or a second for each place, which keeps the cluster to about a trial a second.
TRIAL_SECONDS = 3.0


class _TrialConfig(TypedDict):
    specs: list[str]
    tested: bool


def run_on_tune(feed: Feed) -> None:
    """Run until the schedule is finished, each run in one process."""
    store, layout = feed.schedule.store, feed.layout
    functions = functions_to_send(feed.schedule.plan.study)

    def trial(config: _TrialConfig) -> dict[str, str]:
        plugins.adopt(functions)
        specs = map(RunSpec.model_validate_json, config["specs"])
        failure = run_here([Job(spec, config["tested"]) for spec in specs], store, layout)
        return {"failure": json.dumps(failure)}  # Tune announces a result with no text or number

    bundle = {"CPU": float(layout.cpus), "GPU": layout.gpus or 0.0}
    os.environ["TUNE_MAX_PENDING_TRIALS_PG"] = str(MOST_QUEUED)
    searcher = _ScheduleSearcher(feed)
    with tempfile.TemporaryDirectory(prefix="mce-tune-") as scratch:
        tune.Tuner(
            tune.with_resources(trial, tune.PlacementGroupFactory([bundle])),
            tune_config=tune.TuneConfig(
                search_alg=searcher,
                scheduler=Handover(lambda: feed.layout.at_once),
                num_samples=-1,
                reuse_actors=True,
            ),
            run_config=tune.RunConfig(
                storage_path=scratch,
                verbose=0,
                callbacks=[_Steps(searcher)],
                progress_reporter=tune.CLIReporter(),  # a notebook's would clear the cell's output
            ),
        ).fit()


class _ScheduleSearcher(Searcher):
    def __init__(self, feed: Feed) -> None:
        super().__init__()
        self.feed = feed
        self.outcomes: dict[str, Failure | None] = {}
        self.error: Exception | None = None

    def suggest(self, trial_id: str) -> _TrialConfig | str | None:
        schedule, layout = self.feed.schedule, self.feed.layout
        if schedule.finished:
            return str(Searcher.FINISHED)
        # Tune keeps a finished trial's actor only for a trial that is already queued, so one
        # more than fits is let in.
        spare = 1 if layout.at_once == layout.most_runs else 0
        if len(self.feed.jobs) >= layout.at_once + spare:
            return None
        jobs = schedule.take(True, self._runs_a_trial())
        if not jobs:
            return None
        self.feed.jobs[trial_id] = jobs
        return {"specs": [job.spec.model_dump_json() for job in jobs], "tested": jobs[0].tested}

    def _runs_a_trial(self) -> int:
        """How many runs the next trial should take."""
        schedule, places = self.feed.schedule, self.feed.layout.at_once
        recent = [run.seconds for run in itertools.islice(reversed(schedule.runs.values()), 20)]
        fitting = int(max(TRIAL_SECONDS, places) / max(0.01, *recent)) if recent else 1
        return max(1, min(fitting, len(schedule.waiting) // (20 * places)))

    def on_trial_complete(
        self, trial_id: str, result: dict[str, str] | None = None, error: bool = False
    ) -> None:
        """A trial that ends without having told its outcome has lost its process."""
        if trial_id not in self.feed.jobs:
            return
        told = self.outcomes.pop(trial_id, WORKER_DIED)
        try:
            self.feed.finish(trial_id, told if result is None else _outcome(result))
        except Exception as raised:  # such as a user's metric's, which Tune would drop, and hang
            self.error = self.error or raised

    def save(self, checkpoint_path: str) -> None:
        """There is nothing to save: the schedule is rebuilt from the store."""
        open(checkpoint_path, "wb").close()


def _outcome(result: dict[str, str]) -> Failure | None:
    fields = json.loads(result.get("failure", "null"))
    return None if fields is None else Failure(*fields)


class _Steps(tune.Callback):
    def __init__(self, searcher: _ScheduleSearcher) -> None:
        self.searcher, self.feed = searcher, searcher.feed

    def on_trial_start(self, iteration: int, trials: object, trial: Trial, **info: object) -> None:
        self.feed.stalls.follow(trial.trial_id, self.feed.jobs[trial.trial_id])

    def on_trial_result(
        self, iteration: int, trials: object, trial: Trial, result: dict[str, str], **info: object
    ) -> None:
        self.searcher.outcomes[trial.trial_id] = _outcome(result)

    def on_step_end(self, iteration: int, trials: object, **info: object) -> None:
        if self.searcher.error is not None:
            raise self.searcher.error
        self.feed.keep_up(places_wanted=self.feed.layout.at_once)
