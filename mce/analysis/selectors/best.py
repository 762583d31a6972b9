"""Defines a selector, as the simplest one: the best mean by the study's objective wins."""

from collections.abc import Sequence
from dataclasses import dataclass
from statistics import fmean

from mce.analysis.results import Results
from mce.store.layout import Store
from mce.store.records import Run
from mce.store.state import Candidate, StudyState


@dataclass(frozen=True)
class Choice:
    """Holds the winner on one data set, and the split whose scores judged it."""

    winner: Candidate
    split: str


class Selector:
    """Scores a search's runs, and chooses among the tested candidates, from dev splits alone."""

    def __init__(self, state: StudyState, dataset: str, store: Store) -> None:
        self.state, self.dataset, self.store = state, dataset, store
        self.metric, self.split = state.objective.metric, state.objective.split

    def needs(self) -> list[Candidate]:
        """List the candidates whose runs must end before any other can be scored."""
        return []

    def score(self, run: Run, needed: Sequence[Run]) -> dict[str, float]:
        """Give a run's metric on each dev split. `needed` are the runs of those candidates."""
        metric = self.metric
        scored = {split: scores for split, scores in run.metrics.items() if metric.name in scores}
        return {split: scores[metric.chosen_by(scores)] for split, scores in scored.items()}

    def choose(self, results: Results) -> Choice | None:
        """Choose the winner, or return None if no candidate has all its seeds."""
        means = [
            (self.metric.signed(fmean(results.values(candidate, self.split).values())), candidate)
            for candidate in results.whole_candidates(self.dataset)
        ]
        return Choice(max(means, key=lambda pair: pair[0])[1], self.split) if means else None

    def best_seed(self, results: Results, candidate: Candidate, split: str) -> Run:
        values = results.values(candidate, split)
        runs = results.finished_runs(candidate)
        return max(runs, key=lambda run: self.metric.signed(values[run.spec.seed]))
