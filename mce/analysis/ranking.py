"""Says which candidate won a study, and which of its runs make the saved model."""

from statistics import fmean

from mce.analysis.results import Results, remembered
from mce.analysis.selectors import selector_of
from mce.analysis.selectors.best import Choice
from mce.analysis.selectors.trade_off import WeighedChoice
from mce.store.records import Run
from mce.store.state import Candidate


@remembered
def choice(results: Results, dataset: str) -> Choice | None:
    return selector_of(results.state, dataset, results.store).choose(results)


def weighed_choice(results: Results, dataset: str) -> WeighedChoice | None:
    """Give the choice, if it was weighed against plain training."""
    chosen = choice(results, dataset)
    return chosen if isinstance(chosen, WeighedChoice) else None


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
    selector = selector_of(results.state, candidate.dataset, results.store)
    return selector.best_seed(results, candidate, chosen.split if chosen else selector.split)


def averaged_runs(results: Results) -> list[Run]:
    """With `--average-seeds`, list the runs whose predictions the saved model averages."""
    best = winning_candidate(results) if results.state.average_seeds else None
    return [] if best is None or len(set(best.runs)) < 2 else results.finished_runs(best)
