"""The winner beside the simple baselines, for a user's own data."""

from mce.metrics.base import Metric
from mce.metrics.standard import METRICS, accuracy
from mce.report import text
from mce.report.table import Table
from mce.study import ranking
from mce.study.results import ID, OOD, Results

DOMAINS = {ID: "in domain", OOD: "out of domain"}


def baseline_table(results: Results, task: str) -> Table:
    metric, ood = baseline_metric(results), "Hard" if results.state.tasks[task].hard else "OOD"
    rows = []
    for name, scores in results.baselines(task, metric).items():
        cells = [text.number(metric, scores[s]) if s in scores else text.MISSING for s in DOMAINS]
        rows.append([name, *cells])
    header = ["Baseline", "ID test", f"{ood} test"] if rows else ["Baseline"]
    return Table(f"Test {metric.title} of the baselines on {task}", header, rows)


def baseline_warnings(results: Results) -> list[str]:
    """Hard is left out: it is made of one baseline's errors."""
    winner, metric = ranking.winning_finalist(results), baseline_metric(results)
    if winner is None or not results.state.finished:
        return []
    found = []
    for split, where in DOMAINS.items():
        ours = results.estimate(winner, split, metric)
        if ours is None or (split == OOD and results.state.tasks[winner.task].hard):
            continue
        unbeaten = [
            f"{name} ({text.number(metric, scores[split])})"
            for name, scores in results.baselines(winner.task, metric).items()
            if split in scores and metric.merit(ours.mean - scores[split]) < 1e-6
        ]
        if unbeaten:
            found.append(
                f"By {metric.title} {where}, the winner, {text.name(winner, marked=False)} "
                f"({text.number(metric, ours.mean)}), is no better than {' or '.join(unbeaten)}."
            )
    return found


def baseline_metric(results: Results) -> Metric:
    """A user's own cannot be worked out without its function."""
    metric = results.objective.metric
    return metric if metric in METRICS.values() else accuracy
