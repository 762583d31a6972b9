"""The winner beside the simple baselines, for a user's own data."""

from mce.analysis.results import ID, OOD, Results
from mce.metrics.base import Metric
from mce.metrics.standard import METRICS, accuracy
from mce.report import text
from mce.report.table import Table

TESTS = (ID, OOD)


def baseline_table(results: Results, dataset: str) -> Table:
    metric, ood = baseline_metric(results), text.heading(results.state, dataset, OOD)
    rows = []
    for name, scores in results.baselines(dataset, metric).items():
        cells = [text.number(metric, scores[s]) if s in scores else text.MISSING for s in TESTS]
        rows.append([name, *cells])
    header = ["Baseline", "ID test", f"{ood} test"] if rows else ["Baseline"]
    return Table(f"Test {metric.title} of the baselines on {dataset}", header, rows)


def baseline_metric(results: Results) -> Metric:
    """A user's own cannot be worked out without its function."""
    metric = results.objective.metric
    return metric if metric in METRICS.values() else accuracy
