"""A study read back from the store, finished or not: its runs and their scores."""

import functools
from collections import defaultdict
from collections.abc import Callable, Mapping, Sequence
from typing import Any, TypeVar

import numpy as np

from mce.analysis import groups
from mce.analysis.baselines import baselines
from mce.analysis.bootstrap import Bootstrap, Scores
from mce.data.splits import DEV_SPLITS, FOLDS
from mce.errors import damaged
from mce.metrics import statistics
from mce.metrics.base import FRACTION, Metric
from mce.metrics.inferred import INFERRED
from mce.metrics.predictions import Predictions
from mce.metrics.resampling import Resampled, average
from mce.metrics.scoring import measure
from mce.metrics.standard import balanced_accuracy, worst_group_accuracy
from mce.metrics.statistics import Error, Estimate
from mce.options import BASELINE
from mce.spec import RunSpec, training_key
from mce.store.layout import Store
from mce.store.records import LiveRun, Metrics, Run
from mce.store.reference import Reference
from mce.store.scorer import Scorer
from mce.store.state import FIRST_SEARCH_SEED, Candidate, Paused, StudyState, Trial
from mce.tasks import OWN_DATA_TASKS

T = TypeVar("T")
OOD, ID = "ood_test", "id_test"
SEEDS_RESAMPLED = 10


class Results:
    """Where no metric is given, it is that of the study's objective.

    `known` holds runs that were read before, and is filled in. `functions` has, by task, the
    user's own metrics with their functions. Unless `look_up`, it has only the `known` runs.
    """

    def __init__(
        self,
        store: Store,
        state: StudyState,
        known: dict[str, Run] | None = None,
        functions: Mapping[str, Sequence[Metric]] | None = None,
        look_up: bool = True,
    ) -> None:
        self.store, self.state, self.objective = store, state, state.objective
        self.runs: dict[str, Run] = {}
        self.phases: dict[str, str] = {}
        self.memory: dict[tuple[object, ...], Any] = {}  # for `remembered`
        self._scores: dict[str, Metrics] = {}
        self._tables: dict[tuple[str, ...], dict[str, dict[int, float]]] = {}
        self._group_sizes: dict[tuple[str, str], dict[int, int]] = {}
        self._bootstraps = {
            dataset: Bootstrap(store, state, dataset, (functions or {}).get(dataset, ()))
            for dataset in state.datasets
        }
        self._resampled: dict[tuple[str, bool], Scores] = {}
        self._baselines: dict[str, dict[str, dict[str, Predictions]]] = {}
        known = {} if known is None else known
        self._references = {
            dataset: store.reference(about.reference) if state.tune_on == INFERRED else None
            for dataset, about in state.datasets.items()
        }
        scorers = {
            dataset: Scorer.of_stored_study(state, dataset, reference)
            for dataset, reference in self._references.items()
        }
        for dataset, setting in self.settings():
            tested = isinstance(setting, Candidate)
            searching = "halving" if isinstance(setting, Paused) else "search"
            for index, run_id in enumerate(setting.runs):
                self.phases[run_id] = state.phase if tested else searching
                run = known.get(run_id)
                if run is None and look_up and run_id not in state.errors:
                    run = store.find(run_id, tested, scorers[dataset])
                if run is not None:
                    self.runs[run_id] = known[run_id] = run
                elif state.errors.keys() & {run_id, training_key(run_id)}:
                    self.runs[run_id] = self._crashed(dataset, setting, index)

    @classmethod
    def read(cls, store: Store, study: str | None = None) -> "Results":
        """Without the study's command. It stops at a lost file that would change the results."""
        state = store.study(study)
        store.load_index(state.id)
        results = cls(store, state)
        for about in results.state.datasets.values():
            store.data(about.data).check_report()
        for stored in filter(None, results._references.values()):
            if results.state.finished:
                stored.require()
        lost = sorted(results.phases.keys() - results.runs.keys())
        if lost and results.state.finished:
            raise damaged(f"A file in {store.run_folder(training_key(lost[0]))}")
        return results

    @functools.cached_property
    def live(self) -> dict[str, LiveRun]:
        """This study's runs that have started and not finished."""
        started = set((self.store.root / "running").names())
        waiting = self.phases.keys() - self.runs.keys()
        unfinished = sorted(started & set(map(training_key, waiting)))
        found = {key: self.store.live(key) for key in unfinished}
        return {key: live for key, live in found.items() if live is not None}

    def trainings(self) -> list[Run]:
        """One of the runs that differ only in their evaluation settings."""
        return list({training_key(run_id): run for run_id, run in self.runs.items()}.values())

    def settings(self) -> list[tuple[str, Trial | Candidate]]:
        """Every searched and tested setting, with its task. A trial also stands for each pause."""
        searched = [
            (search.dataset, stage)
            for search in self.state.searches
            for trial in search.trials
            for stage in (*map(trial.at, trial.paused), trial)
        ]
        return [*searched, *((candidate.dataset, candidate) for candidate in self.state.candidates)]

    def finished_runs(self, setting: Trial | Candidate) -> list[Run]:
        return [self.runs[run_id] for run_id in dict.fromkeys(setting.runs) if run_id in self.runs]

    def failures(self, setting: Trial | Candidate | None = None) -> list[Run]:
        runs = self.runs.values() if setting is None else self.finished_runs(setting)
        return [run for run in runs if run.status == "failed"]

    def scores(self, run_id: str) -> Metrics:
        """A run's metrics by split. The split `train` holds its summary and its last check."""
        if run_id not in self._scores:
            run = self.runs.get(run_id)
            self._scores[run_id] = self._all_scores(run) if run and run.status == "ok" else {}
        return self._scores[run_id]

    def values(
        self, setting: Trial | Candidate, split: str, metric: Metric | str | None = None
    ) -> dict[int, float]:
        """Give a score by seed. A diagnostic goes by its name.

        The default is the objective's metric, and on a dev split the form of it that chooses.
        """
        return self._columns(setting, split).get(self.score_name(setting, split, metric), {})

    def score_name(
        self, setting: Trial | Candidate, split: str, metric: Metric | str | None = None
    ) -> str:
        if metric is None and split in (*DEV_SPLITS, FOLDS):
            return self.objective.metric.chosen_by(self._columns(setting, split))
        return metric if isinstance(metric, str) else (metric or self.objective.metric).name

    def estimate(
        self, setting: Trial | Candidate, split: str, metric: Metric | None = None
    ) -> Estimate | None:
        """Average over seeds. Only a tested setting gets an interval, over seeds and examples."""
        metric = metric or self.objective.metric
        values, error = list(self.values(setting, split, metric).values()), None
        exact = isinstance(setting, Candidate) and setting.exact
        if isinstance(setting, Candidate) and (exact or len(values) > 1):
            error = _example_error(self.resampled_mean(setting, split, metric), metric)
        return statistics.estimate(values, error, metric.bounds, exact)

    def gain(self, candidate: Candidate, other: Candidate, split: str) -> Estimate | None:
        """Estimate the first one's score less the other's, paired by seed and by example."""
        metric = self.objective.metric
        gains, error = self.gains(candidate, other, split, metric), None
        exact = candidate.exact and other.exact
        if exact or len(gains) > 1:
            error = _example_error(self.resampled_gain(candidate, other, split, metric), metric)
        span = metric.bounds[1] - metric.bounds[0]
        return statistics.estimate(gains, error, (-span, span), exact)

    def resampled_runs(self, candidate: Candidate) -> list[Run]:
        """List the runs whose outputs the bootstrap reads."""
        return [run for run in self.finished_runs(candidate) if run.status == "ok"][
            :SEEDS_RESAMPLED
        ]

    def resampled(self, run: Run, estimated: bool = False) -> Scores:
        """Give a run's scores on each resample, or if `estimated` those from the bias model."""
        key, dataset = (run.spec.id, estimated), self.state.dataset_of(run.spec)
        if key not in self._resampled:
            bootstrap, reference = self._bootstraps[dataset], self._references[dataset]
            if estimated and reference is not None:
                self._resampled[key] = bootstrap.estimates(run, reference)
            else:
                self._resampled[key] = bootstrap.scores(run, self.scores(run.spec.id))
        return self._resampled[key]

    def resampled_mean(
        self, candidate: Candidate, split: str, metric: Metric | None = None
    ) -> Resampled | None:
        """Average each resample over the seeds, or return None if the score cannot be resampled."""
        name, estimated = self.score_name(candidate, split, metric), split == INFERRED
        runs = (self.resampled(run, estimated) for run in self.resampled_runs(candidate))
        scores = [found[split][name] for found in runs if name in found.get(split, {})]
        return average(scores) if scores else None

    def resampled_gain(
        self, candidate: Candidate, other: Candidate, split: str, metric: Metric | None = None
    ) -> Resampled | None:
        ours, theirs = (self.resampled_mean(each, split, metric) for each in (candidate, other))
        return None if ours is None or theirs is None else ours.minus(theirs)

    def subject_count(self, dataset: str, split: str) -> int | None:
        """Count a split's subjects, if its data names them and has been prepared."""
        named = (
            self._bootstraps[dataset].subjects(split)
            if split in self.split_sizes(dataset)
            else None
        )
        return None if named is None else len(np.unique(named))

    def reference(self, dataset: str) -> Reference | None:
        """Give the bias model, if the study is tuned on it or names it, and it has been fitted."""
        about, stored = self.state.datasets[dataset], self._references[dataset]
        if stored is None and about.shortcuts:
            stored = self.store.reference(about.reference)
        return None if stored is None else stored.find()

    def accuracy_among(self, candidate: Candidate, split: str, rows: np.ndarray) -> Estimate | None:
        """Estimate the accuracy on the examples of a split that the mask `rows` picks."""
        bootstrap = self._bootstraps[candidate.dataset]
        scores = [
            bootstrap.accuracy_among(run, split, rows) for run in self.resampled_runs(candidate)
        ]
        if not scores:
            return None
        error = statistics.example_error(
            average([s._replace(values=s.values[1:]) for s in scores]), True
        )
        return statistics.estimate([s.values[0] for s in scores], error, FRACTION, candidate.exact)

    def baselines(self, dataset: str, metric: Metric) -> dict[str, dict[str, float]]:
        """For a user's own data once the study has finished: by baseline and split, its score."""
        about = self.state.datasets[dataset]
        if not (about.task in OWN_DATA_TASKS and self.state.finished):
            return {}
        if dataset not in self._baselines:
            balanced = self.objective.metric in (balanced_accuracy, worst_group_accuracy)
            self._baselines[dataset] = baselines(self.store.data(about.data), balanced)
        scores: dict[str, dict[str, float]] = defaultdict(dict)
        for name, splits in self._baselines[dataset].items():
            for split in (split for split in (ID, OOD) if split in splits):
                for value in measure([metric], splits[split]).values():
                    scores[name][split] = value
        return scores

    def whole_candidates(self, dataset: str) -> list[Candidate]:
        """List those that have a score in the objective for every seed."""
        split, seeds = self.objective.split, len(self.state.seeds)
        own = (candidate for candidate in self.state.candidates if candidate.dataset == dataset)
        return [candidate for candidate in own if len(self.values(candidate, split)) == seeds]

    def test_split(self, dataset: str) -> str:
        """Name the split that the verdict leads with: the shifted one, if the data has one."""
        return ID if self.state.datasets[dataset].hard else OOD

    def default(self, dataset: str, method: str = BASELINE) -> Candidate | None:
        for candidate in self.state.candidates:
            if (candidate.dataset, candidate.method, candidate.rule) == (
                dataset,
                method,
                "default",
            ):
                return candidate
        return None

    def gains(
        self, candidate: Candidate, other: Candidate, split: str, metric: Metric | None = None
    ) -> list[float]:
        """The first one's values less the other's, over the seeds that both finished."""
        ours, theirs = self.values(candidate, split, metric), self.values(other, split, metric)
        return [ours[seed] - theirs[seed] for seed in ours if seed in theirs]

    def split_sizes(self, dataset: str) -> dict[str, int]:
        return self.store.data(self.state.datasets[dataset].data).split_sizes()

    def group_sizes(self, dataset: str, split: str) -> dict[int, int]:
        """By the group's number. It is empty unless the task names its groups."""
        if (dataset, split) not in self._group_sizes:
            about = self.state.datasets[dataset]
            data = self.store.data(about.data)
            self._group_sizes[dataset, split] = groups.sizes(data, split, about.group_names)
        return self._group_sizes[dataset, split]

    def data_notes(self, dataset: str) -> list[str]:
        """What preparing the data found, and what the runs say of their models."""
        runs = [run for run in self.runs.values() if self.state.dataset_of(run.spec) == dataset]
        about = sorted({item for run in runs for item in run.about.items()})
        facts = [f"{name.replace('_', ' ').capitalize()}: {text}." for name, text in about]
        return [*self.store.data(self.state.datasets[dataset].data).notes(), *facts]

    def _columns(self, setting: Trial | Candidate, split: str) -> dict[str, dict[int, float]]:
        """By metric and seed. Tables ask for many metrics of each setting, so it is made once."""
        key = (split, *setting.runs)
        if key not in self._tables:
            columns: dict[str, dict[int, float]] = defaultdict(dict)
            for index, run_id in enumerate(setting.runs):
                for name, value in self.scores(run_id).get(split, {}).items():
                    columns[name][self._seed(setting, index)] = value
            self._tables[key] = columns
        return self._tables[key]

    def _seed(self, setting: Trial | Candidate, index: int) -> int:
        return (
            self.state.seeds[index] if isinstance(setting, Candidate) else FIRST_SEARCH_SEED + index
        )

    def _crashed(self, dataset: str, setting: Trial | Candidate, index: int) -> Run:
        spec = RunSpec(
            task=self.state.datasets[dataset].task,
            method=setting.method,
            settings=setting.settings,
            seed=self._seed(setting, index),
            data=self.state.datasets[dataset].data,
            code="",
        )
        run_id, errors = setting.runs[index], self.state.errors
        cause = errors.get(run_id) or errors[training_key(run_id)]
        return Run(spec=spec, status="failed", cause=cause)

    def _all_scores(self, run: Run) -> Metrics:
        scores = dict(run.metrics)
        trained_on = self.group_sizes(self.state.dataset_of(run.spec), "train")
        if trained_on:
            for split, found in scores.items():
                scores[split] = found | groups.weighted_accuracy(found, trained_on)
        final = {
            f"final_{name}": last[f"train_{name}"]
            for last in run.curve[-1:]
            for name in ("accuracy", "nll")
        }
        return scores | {"train": run.summary | final}


def remembered(function: Callable[[Results, str], T]) -> Callable[[Results, str], T]:
    """Work a function of some results out once for each name. Tables ask for it row by row."""

    def once(results: Results, name: str) -> T:
        if (function, name) not in results.memory:
            results.memory[function, name] = function(results, name)
        value: T = results.memory[function, name]
        return value

    return once


def _example_error(score: Resampled | None, metric: Metric) -> Error | None:
    return None if score is None else statistics.example_error(score, metric.is_fraction)
