"""The winner beside the simple baselines, for a user's own data."""

from mce.metrics.base import Metric
from mce.metrics.standard import METRICS, accuracy
from mce.report import text
from mce.report.table import Table
from mce.study.results import ID, OOD, Results

TESTS = (ID, OOD)


def baseline_table(results: Results, task: str) -> Table:
    metric, ood = baseline_metric(results), text.heading(results.state, task, OOD)
    rows = []
    for name, scores in results.baselines(task, metric).items():
        cells = [text.number(metric, scores[s]) if s in scores else text.MISSING for s in TESTS]
        rows.append([name, *cells])
    header = ["Baseline", "ID test", f"{ood} test"] if rows else ["Baseline"]
    return Table(f"Test {metric.title} of the baselines on {task}", header, rows)


def baseline_metric(results: Results) -> Metric:
    """A user's own cannot be worked out without its function."""
    metric = results.objective.metric
    return metric if metric in METRICS.values() else accuracy
