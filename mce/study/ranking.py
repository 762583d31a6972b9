"""Which setting won a study, and which of its runs make the saved model."""

from statistics import fmean

from mce.study.records import Run
from mce.study.results import Results
from mce.study.state import Finalist


def winning_finalist(results: Results) -> Finalist | None:
    """The choice, if there is a price. Else the best by the objective."""
    metric, split = results.objective.metric, results.objective.split
    choices = [results.choice(task) for task in results.state.tasks]
    return max(
        [choice.winner for choice in choices if choice] or results.whole_finalists(),
        key=lambda each: metric.merit(fmean(results.values(each, split).values())),
        default=None,
    )


def winner(results: Results) -> Run | None:
    """The winning finalist's best seed."""
    best = winning_finalist(results)
    return None if best is None else best_seed(results, best)


def best_seed(results: Results, finalist: Finalist) -> Run:
    choice = results.choice(finalist.task)
    values = results.values(finalist, choice.split if choice else results.objective.split)
    runs, metric = results.finished_runs(finalist), results.objective.metric
    return max(runs, key=lambda run: metric.merit(values[run.spec.seed]))


def averaged_runs(results: Results) -> list[Run]:
    """With `--average-seeds`, those whose predictions the saved model averages."""
    best = winning_finalist(results) if results.state.average_seeds else None
    return [] if best is None or len(best.runs) < 2 else results.finished_runs(best)
