"""Says which candidate won a study, and which of its runs make the saved model."""

from statistics import fmean

from mce.analysis.results import Results, remembered
from mce.analysis.selectors import selector_of
from mce.analysis.selectors.best import Choice
from mce.analysis.selectors.cost_limit import LimitedChoice
from mce.store.records import Run
from mce.store.state import Candidate


@remembered
def choice(results: Results, dataset: str) -> Choice | None:
    return selector_of(results.state, dataset, results.store).choose(results)


def limited_choice(results: Results, dataset: str) -> LimitedChoice | None:
    """Give the choice, if it was made against plain training under a limit on the cost."""
    chosen = choice(results, dataset)
    return chosen if isinstance(chosen, LimitedChoice) else None


def winning_candidate(results: Results) -> Candidate | None:
    """Of several data sets' winners, give the best by the objective."""
    metric, split = results.objective.metric, results.objective.split
    choices = [choice(results, dataset) for dataset in results.state.datasets]
    return max(
        (chosen.winner for chosen in choices if chosen),
        key=lambda candidate: metric.signed(fmean(results.values(candidate, split).values())),
        default=None,
    )


def winner(results: Results) -> Run | None:
    """Give the winning candidate's best seed."""
    best = winning_candidate(results)
    return None if best is None else best_seed(results, best)


def best_seed(results: Results, candidate: Candidate) -> Run:
    chosen = choice(results, candidate.dataset)
    values = results.values(candidate, chosen.split if chosen else results.objective.split)
    runs, metric = results.finished_runs(candidate), results.objective.metric
    return max(runs, key=lambda run: metric.signed(values[run.spec.seed]))


def averaged_runs(results: Results) -> list[Run]:
    """With `--average-seeds`, list the runs whose predictions the saved model averages."""
    best = winning_candidate(results) if results.state.average_seeds else None
    return [] if best is None or len(best.runs) < 2 else results.finished_runs(best)
