"""Which runs a study needs next. The engine takes jobs from here and says when they end."""

import functools
import itertools
import time
from collections.abc import Iterator, Mapping, Sequence
from operator import attrgetter
from statistics import fmean
from typing import NamedTuple

import numpy as np

from mce.errors import InputError
from mce.methods.reference import REFERENCE
from mce.metrics.collapse import is_worse_than_chance
from mce.metrics.evaluation import Evaluation
from mce.metrics.inferred import INFERRED, MODELLED
from mce.metrics.standard import METRICS
from mce.study.decisions import Decisions
from mce.study.declaration import BASELINE
from mce.study.halving import Halving
from mce.study.inferred import stored_groups, twins_of
from mce.study.pace import Pace
from mce.study.plan import Plan
from mce.study.price import Price, judging_split, price_metric
from mce.study.records import Run
from mce.study.rungs import RUNGS
from mce.study.scorer import Scorer
from mce.study.search import IN_DOMAIN, Search
from mce.study.spec import RunSpec, training_key
from mce.study.state import FIRST_SEARCH_SEED, Finalist, SearchState, Suggestion, Trial
from mce.study.store import Store
from mce.study.waiting import Job, Waiting

# Replaying the searches, and publishing the state, each take one part in so many of the time.
PATIENCE = 30
# With fewer, the searches are replayed after every run.
MANY_WAITING = 500


class Failure(NamedTuple):
    """Why jobs stopped early. A `passing` cause, such as a lost node, may not come again.

    There is a `traceback` if the fault lay in a user's code.
    """

    cause: str
    passing: bool = False
    traceback: str = ""


class _Setbacks(NamedTuple):
    """A run's passing failures since it last got further than ever before."""

    failures: int = 0
    furthest_step: int = 0


class Schedule:
    """Replays the study against the store, and so asks only for what is missing."""

    def __init__(self, plan: Plan, store: Store, read_only: bool = False) -> None:
        self.plan, self.store, self.state, self.read_only = plan, store, plan.state, read_only
        self.runs: dict[str, Run] = {}
        self.waiting = Waiting()
        self.started: set[str] = set()
        self.tracebacks: dict[str, str] = {}  # by cause
        # By training, the runs that wait for it. They differ only in their evaluation settings.
        self._scored: dict[str, dict[str, RunSpec]] = {}
        self._groups: dict[str, str] = {}  # by training, the key of its inferred groups
        self._groups_stored: set[str] = set()
        self._setbacks: dict[str, _Setbacks] = {}
        self.pace, self._ended = Pace(), set[str]()
        # While the study is first replayed, what is not listed here need not be asked for.
        self._listed: set[str] | None = None
        self._references = {
            task: store.reference(about.reference)
            for task, about in self.state.tasks.items()
            if about.reference
        }
        self._scorers = {
            task: Scorer(
                task,
                about.scoring,
                self.state.own_metrics,
                plan.own_metrics(task),
                keep=not read_only,
                reference=self._references.get(task) if self.state.tune_on == INFERRED else None,
            )
            for task, about in self.state.tasks.items()
        }
        copies = store.suggestions(self.state.id)
        self.searches = [self._search(state, copies) for state in self.state.searches]
        self._unconfirmed = list(self.searches)
        self.saved = ""  # the state as it was last published
        self._changed = self._behind = True
        self._saved_at = self._save_seconds = self._advance_after = 0.0
        self._judged_on: dict[str, str] = {}  # by task, once plain training has set the price
        for task in self._references:
            self._need_reference(task)
        self._listed = set((store.root / "runs").names())
        for finalist in self.state.arms:
            self._add_runs(finalist)
        self._advance()
        self._listed = None

    def _search(self, state: SearchState, copies: Mapping[tuple[str, int], Suggestion]) -> Search:
        decisions = Decisions(self.store, state, copies, self._has_time, self.read_only)
        outcome = functools.partial(self._outcome, state.task)
        metric, sampler = self.state.objective.metric, self.plan.study.sampler
        if not state.halving:
            return Search(state, outcome, decisions.suggestion, metric=metric, sampler=sampler)
        early, memory = functools.partial(self._early, state.task), decisions.suggestion
        return Halving(state, outcome, early, memory, decisions.promotion, 0, metric, sampler)

    def _has_time(self, search: SearchState) -> bool:
        left = self.pace.seconds_left(self.state, further=1) if search.minutes else None
        return left is None or self.pace.seconds_taken + left < 60 * (search.minutes or 0)

    @property
    def finished(self) -> bool:
        return not (self.waiting or self.started or self._unconfirmed)

    @property
    def stored(self) -> int:
        """Trainings that have ended."""
        return len(self._ended)

    def take(self, together: bool, most: int | None = None) -> list[Job]:
        """The next run, or if `together` up to `most` of its setting's seeds. Empty means wait.

        References come first, then any plain runs that set a price, and then searches. The other
        tested runs start once the last setting has been suggested.
        """
        self._look_for_groups()
        free = self._free()
        first = next(free, None)
        if first is None and self._behind:
            self._advance()
            return self.take(together, most)
        if first is None:
            return []
        key, job = first
        taken = {key: job}
        if together:
            setting = attrgetter("spec.method", "spec.task", "spec.settings", "tested")
            # A search asks for a setting's seeds together, and tested runs are in order of seed.
            select = filter if job.tested else itertools.takewhile
            alike = select(lambda other: setting(other[1]) == setting(job), free)
            taken.update(itertools.islice(alike, most and most - 1))
        for key in taken:
            self.waiting.remove(key)
            self.started.add(key)
        return list(taken.values())

    def _free(self) -> Iterator[tuple[str, Job]]:
        """By key, the jobs that may start now."""
        keys = [stored.key for stored in self._references.values()]
        if any(key in self.waiting or key in self.started for key in keys):
            return ((key, self.waiting[key]) for key in keys if key in self.waiting)
        queues = [self.waiting.searched()]
        if self.state.max_id_loss is not None and len(self._judged_on) < len(self.state.tasks):
            queues.insert(0, (item for item in self.waiting.tested() if self._sets_price(item[1])))
        if all(search.all_suggested for search in self.searches):
            queues.append(item for item in self.waiting.tested() if not self._sets_price(item[1]))
        return (item for item in itertools.chain(*queues) if not self._awaits_groups(item[0]))

    def finish(self, jobs: Sequence[Job], failure: Failure | None, retries: int = 0) -> None:
        """Take results from the store.

        Jobs run in turn, so the first without a result is the one that met the failure. Those
        after it never started, and wait again. So does that one, if it has `retries` left.
        """
        failure = failure or Failure("The run ended without a result.")
        again: list[Job] = []
        blamed = False
        for job in jobs:
            key = job.spec.key
            self.started.remove(key)
            if job.spec.method == REFERENCE:
                self._finish_reference(job, failure, retries)
                continue
            found = {
                run_id: self._find(run_id, spec, job.tested)
                for run_id, spec in self._scored[key].items()
            }
            if None in found.values():
                retried = blamed or (failure.passing and self._may_retry(key, retries))
                blamed = True
                if retried:
                    again.append(job)
                    continue
                tries = f" It was tried {retries + 1} times." if failure.passing and retries else ""
                self.state.errors[key] = failure.cause + tries
                if failure.traceback:
                    self.tracebacks.setdefault(failure.cause, failure.traceback)
            for run_id, spec in self._scored.pop(key).items():
                self._note(run_id, found[run_id] or self._crashed(spec), trained_here=True)
        self.waiting.put_first(again)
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

    def _need_reference(self, task: str) -> None:
        stored = self._references[task]
        if stored.find() is None:
            record = stored.record()
            if record is not None and not self.read_only:  # it is damaged, or it diverged
                self.store.forget(record)
            self.waiting.add(stored.key, Job(self.plan.reference(task), tested=False))

    def _finish_reference(self, job: Job, failure: Failure, retries: int) -> None:
        """No run can be judged without it, so the study stops if it fails."""
        stored = self._references[job.spec.task]
        if stored.find() is not None:
            self._look_for_stored_runs()
        elif stored.record() is None and failure.passing and self._may_retry(stored.key, retries):
            self.waiting.put_first([job])
        else:
            record = stored.record()
            cause = (record.cause if record else failure.cause).rstrip(".")
            message = (
                f"The weak model of {job.spec.task} could not be trained as a reference: {cause}. "
                "With --tune-on id_dev, only the method product needs one."
            )
            raise InputError(f"{message}\n{failure.traceback}".strip())

    def _look_for_stored_runs(self) -> None:
        """Those that an earlier study trained, and that lacked only the reference's scores."""
        for key in self.waiting.keys() & self._scored.keys():
            tested = self.waiting[key].tested
            found = {i: self._find(i, spec, tested) for i, spec in self._scored[key].items()}
            if all(found.values()):
                for run_id, run in found.items():
                    assert run is not None
                    self._note(run_id, run)
                self.waiting.remove(key)
                del self._scored[key]

    def _sets_price(self, job: Job) -> bool:
        unpriced = self.state.max_id_loss is not None and job.spec.task not in self._judged_on
        return unpriced and job.spec.method == BASELINE

    def _set_prices(self, most: float) -> None:
        """From default plain training on the confirm seeds, of which only dev scores are read."""
        metric = price_metric(self.state.objective.metric).name
        for plain in self.state.arms:
            task = plain.task
            if (plain.method, plain.rule) != (BASELINE, "default") or task in self._judged_on:
                continue
            if not all(run_id in self.runs for run_id in plain.runs):
                continue
            runs = [self.runs[run_id] for run_id in plain.runs]
            reference = self._references[task].find() if task in self._references else None
            self._judged_on[task] = judging_split(self.state.tune_on, runs, reference)
            scores = [run.metrics["id_dev"][metric] for run in runs if run.status == "ok"]
            for search in self.searches:
                if search.state.task == task and scores:
                    search.price = Price(fmean(scores), most)
                    search.by_margins = self._judged_on[task] == MODELLED

    def _awaits_groups(self, training: str) -> bool:
        """The first run that needs some inferred groups makes them, and the others wait."""
        key = self._groups.get(training)
        if key is None or key in self._groups_stored:
            return False
        return any(self._groups.get(started) == key for started in self.started)

    def _look_for_groups(self) -> None:
        wanted = {self._groups[key] for key in self.started if key in self._groups}
        for key in wanted - self._groups_stored:
            if stored_groups(self.store, key) is not None:
                self._groups_stored.add(key)

    def _may_retry(self, key: str, retries: int) -> bool:
        """A long run on spot nodes is lost many times. That is fine, while it gets further."""
        before, live = self._setbacks.get(key, _Setbacks()), self.store.live(key)
        if live is not None and live.step > before.furthest_step:
            before = _Setbacks(0, live.step)
        self._setbacks[key] = before._replace(failures=before.failures + 1)
        return before.failures < retries

    def _advance(self) -> None:
        started = time.monotonic()
        if self.state.max_id_loss is not None:
            self._set_prices(self.state.max_id_loss)
        for search in list(self._unconfirmed):
            search.advance()
            if search.finished:
                self._unconfirmed.remove(search)
                self._confirm(search)
                self._drop_checkpoints(search.state)
        self.state.finished, self._changed, self._behind = self.finished, True, False
        took = time.monotonic() - started
        self._advance_after = started + PATIENCE * took if len(self.waiting) > MANY_WAITING else 0

    def _drop_checkpoints(self, search: SearchState) -> None:
        """Those of paused runs. If more trials promote one later, it starts anew."""
        if search.halving and not self.read_only and (self.store.root / "paused").names():
            for trial in search.trials:
                self.store.paused(self._spec(search.task, trial, 0)).clear()

    def _confirm(self, search: Search) -> None:
        task = search.state.task
        contests: list[set[str] | None] = [None]
        if self.state.kind == "auto":
            contests = [{BASELINE}, search.state.spaces.keys() - {BASELINE}]
        for split, methods in itertools.product(self.state.rules(task), contests):
            best = search.best(split, methods)
            if best is not None:
                finalist = self.plan.finalist(task, best.method, best.params, rule=split)
                self.state.arms.append(finalist)
                self._add_runs(finalist)

    def _add_runs(self, finalist: Finalist) -> None:
        first = self.plan.spec(finalist.task, finalist.method, finalist.settings, 0)
        for seed in self.state.seeds:
            finalist.runs.append(self._need(first.model_copy(update={"seed": seed}), tested=True))

    def _need(self, spec: RunSpec, tested: bool) -> str:
        """Returns the run's id."""
        run_id = spec.id
        key = training_key(run_id)
        if key in self._scored:
            self._scored[key][run_id] = spec
        elif key in self.state.errors:
            self._note(run_id, self._crashed(spec))
        elif run_id not in self.runs:
            may_exist = self._listed is None or key in self._listed
            run = self._find(run_id, spec, tested) if may_exist else None
            if run is None:
                self.waiting.add(key, Job(spec.evaluated(Evaluation()), tested))
                self._scored[key] = {run_id: spec}
                twins = twins_of(spec)
                if twins is not None:
                    self._groups[key] = twins.key
            else:
                self._note(run_id, run)
        return run_id

    def _note(self, run_id: str, run: Run, trained_here: bool = False) -> None:
        self.runs[run_id] = self._unless_worse_than_chance(run_id, run)
        if training_key(run_id) not in self._ended:
            self._ended.add(training_key(run_id))
            self.pace.count(run.spec.pause_at is not None, run.seconds if trained_here else None)

    def _find(self, run_id: str, spec: RunSpec, tested: bool) -> Run | None:
        """A standard metric that one run lacks is lacking in all, so the study stops there."""
        run = self.store.find_whole(run_id, tested, self._scorers[spec.task])
        objective = self.state.objective
        if run is None or run.status != "ok" or objective.metric not in METRICS.values():
            return run
        if objective.metric.name not in run.metrics[objective.split]:
            raise InputError(
                f"{objective} is undefined for {spec.task}: that split has no groups, or only one "
                "class. Choose another --select or --tune-on."
            )
        return run

    def _unless_worse_than_chance(self, run_id: str, run: Run) -> Run:
        """Fail a tested run that ranks dev examples backwards, so that it is never saved."""
        auroc = run.metrics.get("id_dev", {}).get("auroc", 0.5)
        if auroc >= 0.5 or run.spec.seed not in self.state.seeds:
            return run
        data = self.store.data(run.spec.data)
        labels = data.tables(data.require().files)["id_dev"].read(["label"])["label"]
        if not is_worse_than_chance(auroc, np.bincount(labels.to_numpy()).tolist()):
            return run
        cause = self.state.errors[run_id] = (
            f"It is clearly worse than chance on id_dev (AUROC {auroc:.2f}). Check that the labels "
            "mean the same in every split, train for longer, or try --method none."
        )
        return Run(spec=run.spec, status="failed", cause=cause)

    def _crashed(self, spec: RunSpec) -> Run:
        return Run(spec=spec, status="failed", cause=self.state.errors[spec.key])

    def _spec(self, task: str, trial: Trial, index: int) -> RunSpec:
        if not trial.settings:
            trial.settings = self.plan.settings(
                task, trial.method, trial.params, self.state.tune_on
            )
        return self.plan.spec(task, trial.method, trial.settings, FIRST_SEARCH_SEED + index)

    def _outcome(self, task: str, trial: Trial, index: int) -> dict[str, float] | None:
        if index == len(trial.runs):
            trial.runs.append(self._need(self._spec(task, trial, index), tested=False))
        return self._dev_scores(task, trial.runs[index])

    def _early(self, task: str, trial: Trial, rung: int) -> dict[str, float] | None:
        if rung == len(trial.early):
            spec = self._spec(task, trial, 0).paused_at(RUNGS[rung])
            trial.early.append(self._need(spec, tested=False))
        return self._dev_scores(task, trial.early[rung])

    def _dev_scores(self, task: str, run_id: str) -> dict[str, float] | None:
        run, metric = self.runs.get(run_id), self.state.objective.metric
        priced = self.state.max_id_loss is not None
        if run is None or (priced and task not in self._judged_on):
            return None
        found = {split: each for split, each in run.metrics.items() if metric.name in each}
        scores = {split: each[metric.chosen_by(each)] for split, each in found.items()}
        if priced and self._judged_on[task] in scores:
            scores[self.state.tune_on] = scores[self._judged_on[task]]
            paid_in = price_metric(self.state.objective.metric)
            scores[IN_DOMAIN] = run.metrics["id_dev"][paid_in.name]
        return scores
