"""A whole study as one `tune.Tuner`, whose trials are the scheduler's jobs."""

import base64
import itertools
import os
import tempfile
from typing import Any

from ray import cloudpickle, tune
from ray.tune.experiment import Trial
from ray.tune.search import Searcher

from mce import plugins
from mce.engine.feed import Feed, functions_to_send
from mce.engine.handover import Handover
from mce.engine.jobs import WORKER_DIED, Outcome, build_here

# Tune asks for a slot for each queued trial, and that is what makes the autoscaler add nodes.
MOST_QUEUED = 64
# Tune's own cost grows with its trials. So where very many runs wait, a trial lasts this long,
# or a second for each slot, which keeps the cluster to about a trial a second.
TRIAL_SECONDS = 3.0


def _as_text(value: object) -> str:
    """Tune's configs and results hold text. These pickles are our own, and stay inside Ray."""
    return base64.b64encode(cloudpickle.dumps(value)).decode()


def _from_text(text: str) -> Any:
    return cloudpickle.loads(base64.b64decode(text))


def run_on_tune(feed: Feed) -> None:
    """Run until the scheduler is finished, each run in one process."""
    store, layout = feed.scheduler.store, feed.layout
    functions = functions_to_send(feed.scheduler.plan.configs.study)

    def trial(config: dict[str, str]) -> dict[str, str]:
        plugins.adopt(functions)
        return {"outcome": _as_text(build_here(_from_text(config["jobs"]), store, layout))}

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
        self.outcomes: dict[str, Outcome] = {}
        self.error: Exception | None = None

    def suggest(self, trial_id: str) -> dict[str, str] | str | None:
        scheduler, layout = self.feed.scheduler, self.feed.layout
        if scheduler.finished:
            return str(Searcher.FINISHED)
        # Tune keeps a finished trial's actor only for a trial that is already queued, so one
        # more than fits is let in.
        spare = 1 if layout.at_once == layout.most_runs else 0
        if len(self.feed.jobs) >= layout.at_once + spare:
            return None
        jobs = scheduler.take(self._runs_a_trial())
        if not jobs:
            return None
        self.feed.jobs[trial_id] = jobs
        return {"jobs": _as_text(jobs)}

    def _runs_a_trial(self) -> int:
        """How many runs the next trial should take."""
        scheduler, slots = self.feed.scheduler, self.feed.layout.at_once
        recent = [run.seconds for run in itertools.islice(reversed(scheduler.runs.values()), 20)]
        fitting = int(max(TRIAL_SECONDS, slots) / max(0.01, *recent)) if recent else 1
        return max(1, min(fitting, len(scheduler.waiting) // (20 * slots)))

    def on_trial_complete(
        self, trial_id: str, result: dict[str, str] | None = None, error: bool = False
    ) -> None:
        """A trial that ends without having told its outcome has lost its process."""
        if trial_id not in self.feed.jobs:
            return
        told = self.outcomes.pop(trial_id, Outcome(WORKER_DIED))
        try:
            self.feed.finish(trial_id, told if result is None else _from_text(result["outcome"]))
        except Exception as raised:  # such as a user's metric's, which Tune would drop, and hang
            self.error = self.error or raised

    def save(self, checkpoint_path: str) -> None:
        """There is nothing to save: the scheduler is rebuilt from the store."""
        open(checkpoint_path, "wb").close()


class _Steps(tune.Callback):
    def __init__(self, searcher: _ScheduleSearcher) -> None:
        self.searcher, self.feed = searcher, searcher.feed

    def on_trial_start(self, iteration: int, trials: object, trial: Trial, **info: object) -> None:
        self.feed.stalls.follow(trial.trial_id, self.feed.jobs[trial.trial_id])

    def on_trial_result(
        self, iteration: int, trials: object, trial: Trial, result: dict[str, str], **info: object
    ) -> None:
        self.searcher.outcomes[trial.trial_id] = _from_text(result["outcome"])

    def on_step_end(self, iteration: int, trials: object, **info: object) -> None:
        if self.searcher.error is not None:
            raise self.searcher.error
        self.feed.keep_up(slots_wanted=self.feed.layout.at_once)
