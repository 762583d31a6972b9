"""Replays a study against the store, and asks for the runs that are missing."""

import functools
from collections import Counter
from collections.abc import Callable, Mapping

from mce.analysis.selectors import selector_of
from mce.analysis.soundness import worse_than_chance
from mce.artifacts.run import RunArtifact
from mce.engine.pace import Pace
from mce.engine.queue import Lane
from mce.errors import InputError
from mce.methods import get_method
from mce.metrics.inferred import INFERRED
from mce.metrics.standard import METRICS
from mce.planning import Plan
from mce.search.decisions import Decisions
from mce.search.pruners.base import Scores, Standings
from mce.search.search import Search
from mce.spec import RunSpec, training_key
from mce.store.layout import Store
from mce.store.records import Run
from mce.store.scorer import Scorer
from mce.store.state import FIRST_SEARCH_SEED, Candidate, SearchState, Suggestion, Trial


class Replay:
    """Fills in a copy of the plan's state.

    `queue` takes a missing run, or says why it must fail.
    """

    def __init__(
        self,
        plan: Plan,
        store: Store,
        queue: Callable[[RunArtifact, Lane], str | None],
        read_only: bool,
    ) -> None:
        self.plan, self.configs, self.store, self.queue = plan, plan.configs, store, queue
        self.state, self.read_only = plan.state.model_copy(deep=True), read_only
        self.runs: dict[str, Run] = {}
        self.pace, self.ended = Pace(), set[str]()
        # By key, the runs that wait for a training. They differ only in their evaluation settings.
        self._pending: dict[str, dict[str, RunSpec]] = {}
        self._pending_shares, self._tested = Counter[float](), set[str]()
        self._stored = store.load_index(self.state.id)
        self._scorers = {name: self._scorer(name) for name in self.state.datasets}
        self._selectors = {
            name: selector_of(self.state, name, store) for name in self.state.datasets
        }
        self._needed = {name: selector.needs() for name, selector in self._selectors.items()}
        self._needed_runs: dict[str, list[Run]] = {}
        copies = store.suggestions(self.state.id)
        self._searches = [self._search(search, copies) for search in self.state.searches]
        for candidate in self.state.candidates:
            is_needed = any(candidate is other for other in self._needed[candidate.dataset])
            self._test(candidate, Lane.FIRST if is_needed and self._searches else Lane.TESTED)

    @property
    def finished(self) -> bool:
        return not self._searches

    @property
    def all_suggested(self) -> bool:
        return all(search.all_suggested for search in self._searches)

    def advance(self) -> None:
        """Take each search as far as the finished runs allow, and test the winners."""
        for search in list(self._searches):
            search.advance()
            if search.finished:
                self._searches.remove(search)
                self._confirm(search)
        left = self.runs_left()
        self.state.most_runs = len(self.ended) + left.total()
        self.pace.work_left = sum(share * count for share, count in left.items())

    def runs_left(self, further: int | None = None) -> Counter[float]:
        """Count the most trainings to come, by share of the steps. `further` caps new trials."""
        left = self._pending_shares.copy()
        for search in self._searches:
            left.update(search.runs_to_come(further))
            winners = len(search.state.splits) * len(search.state.contests)
            # A search of evaluation settings alone is won by a training that is tested anyway.
            left[1.0] += 0 if search.state.trains_once else winners * len(self.state.seeds)
        return left

    def waits_for(self, key: str) -> bool:
        return key in self._pending

    def collect(self, key: str) -> bool:
        """Take in a training's results, and return whether it has any."""
        self._stored.add(key)
        runs = {run_id: self._find(run_id, spec) for run_id, spec in self._pending[key].items()}
        finished = {run_id: run for run_id, run in runs.items() if run is not None}
        if len(finished) == len(runs):
            self._end(key, finished)
        return len(finished) == len(runs)

    def fail(self, key: str, cause: str) -> None:
        self.state.errors[key] = cause
        specs = self._pending[key]
        self._end(key, {i: Run(spec=specs[i], status="failed", cause=cause) for i in specs})

    def _end(self, key: str, runs: Mapping[str, Run]) -> None:
        del self._pending[key]
        for run_id, run in runs.items():
            self._note(run_id, run)
        self._pending_shares[run.spec.pause_at or 1.0] -= 1
        self.pace.count(run.spec.pause_at or 1.0, run.seconds)

    def _scorer(self, dataset: str) -> Scorer:
        about, own = self.state.datasets[dataset], self.configs.own_metrics(dataset)
        reference = (
            self.store.reference(about.reference) if self.state.tune_on == INFERRED else None
        )
        keep = not self.read_only
        return Scorer(about.task, about.scoring, self.state.own_metrics, own, keep, reference)

    def _search(self, state: SearchState, copies: Mapping[tuple[str, int], Suggestion]) -> Search:
        decisions = Decisions(self.store, state, copies, self._has_time, self.read_only)
        limit = None if self.state.max_id_loss is None else self.state.max_id_loss / 100
        return Search(
            Standings(state, self.state.objective.metric, limit, decisions.promotion),
            functools.partial(self._outcome, state.dataset),
            decisions.suggestion,
            sampler=self.configs.study.sampler,
            effective=functools.partial(self.configs.effective, state.dataset),
        )

    def _has_time(self, search: SearchState) -> bool:
        if not search.minutes:
            return True
        left = self.pace.seconds_left(sum(s * n for s, n in self.runs_left(further=1).items()))
        return left is None or self.pace.seconds_taken + left < 60 * search.minutes

    def _confirm(self, search: Search) -> None:
        state, dataset = search.state, search.state.dataset
        for split in state.splits:
            for best in filter(None, (search.best(split, methods) for methods in state.contests)):
                params = best.params
                if state.sampler == "nearby":  # of its many axes, it moves one at a time
                    untuned = self.configs.untuned(dataset, best.method, params)
                    params = {
                        name: params[name] for name in params if params[name] != untuned[name]
                    }
                self.state.candidates.append(
                    self.configs.candidate(dataset, best.method, params, split)
                )
                self._test(self.state.candidates[-1], Lane.TESTED)
        if not self.read_only:  # if more trials promote a paused run later, it starts anew
            for trial in filter(lambda trial: trial.paused, state.trials):
                self.store.paused(self._spec(dataset, trial, 0)).clear()

    def _test(self, candidate: Candidate, lane: Lane) -> None:
        first = self.configs.spec(candidate.dataset, candidate.method, candidate.settings, 0)
        for seed in self.state.seeds:
            changes = {"seed": self.state.seeds[0] if candidate.exact else seed}
            candidate.runs.append(self._need(first.model_copy(update=changes), lane))

    def _need(self, spec: RunSpec, lane: Lane) -> str:
        """Find a run or queue it, and return its id."""
        run_id = spec.id
        key = training_key(run_id)
        if lane != Lane.SEARCHED:
            self._tested.add(key)
        if key in self._pending:
            self._pending[key][run_id] = spec
        elif key in self.state.errors:
            self._note(run_id, Run(spec=spec, status="failed", cause=self.state.errors[key]))
        elif run_id not in self.runs:
            if (run := self._find(run_id, spec)) is not None:
                self._note(run_id, run)
                return run_id
            self._pending[key] = {run_id: spec}
            self._pending_shares[spec.pause_at or 1.0] += 1
            missing = self.plan.run(self.state.dataset_of(spec), spec, key in self._tested)
            if cause := self.queue(missing, lane):
                self.fail(key, cause)
        return run_id

    def _note(self, run_id: str, run: Run) -> None:
        key = training_key(run_id)
        if key in self._tested and (cause := worse_than_chance(self.store, run)):
            self.state.errors[run_id] = cause
            run = Run(spec=run.spec, status="failed", cause=cause)
        self.runs[run_id] = run
        self.ended.add(key)

    def _find(self, run_id: str, spec: RunSpec) -> Run | None:
        """Read a run. If it lacks a standard metric, all do, and that ends the study."""
        key, objective = training_key(run_id), self.state.objective
        if key not in self._stored:
            return None
        scorer = self._scorers[self.state.dataset_of(spec)]
        run = self.store.find_whole(run_id, key in self._tested, scorer)
        if run is None or run.status != "ok" or objective.metric not in METRICS.values():
            return run
        if objective.metric.name not in run.metrics[objective.split]:
            raise InputError(
                f"{objective} is undefined for {spec.task}: that split has no groups, or only one "
                "class. Choose another --select or --tune-on."
            )
        return run

    def _spec(self, dataset: str, trial: Trial, index: int) -> RunSpec:
        configs = self.configs
        if not trial.settings:
            trial.settings = configs.settings(dataset, trial.method, trial.params, configs.tune_on)
        seed = FIRST_SEARCH_SEED + (0 if get_method(trial.method).exact else index)
        return configs.spec(dataset, trial.method, trial.settings, seed)

    def _outcome(self, dataset: str, trial: Trial, index: int, share: float) -> Scores | None:
        if share < 1 and share not in trial.paused:
            spec = self._spec(dataset, trial, 0).paused_at(share)
            trial.paused[share] = self._need(spec, Lane.SEARCHED)
        elif share == 1 and index == len(trial.runs):
            trial.runs.append(self._need(self._spec(dataset, trial, index), Lane.SEARCHED))
        if dataset not in self._needed_runs:
            needed = [run_id for candidate in self._needed[dataset] for run_id in candidate.runs]
            if not all(run_id in self.runs for run_id in needed):
                return None
            self._needed_runs[dataset] = [self.runs[run_id] for run_id in needed]
        run = self.runs.get(trial.paused[share] if share < 1 else trial.runs[index])
        return (
            None if run is None else self._selectors[dataset].score(run, self._needed_runs[dataset])
        )
