"""The tables beside a task's test: its other metrics, its groups and pruning."""

from collections.abc import Mapping

from mce.metrics.base import Metric
from mce.metrics.standard import METRICS, accuracy, worst_group_accuracy
from mce.report import text
from mce.report.table import (
    Table,
    interval_cell,
    intervals_note,
    mean_cell,
    published_cell,
    sampled_unit,
)
from mce.report.text import MISSING
from mce.study import groups
from mce.study.results import ID, OOD, Results
from mce.study.state import Finalist

WEIGHTED = "Weighted is the mean of the groups' accuracies, weighted by their sizes in training."


def metric_tables(results: Results, task: str) -> list[Table]:
    """The user's metrics, accuracy if it does not select, the groups, and the task's own tables."""
    state, about = results.state, results.state.tasks[task]
    metrics = [accuracy, *(own.metric for own in state.own_metrics)]
    columns = {
        f"{domain} {metric.title}": (split, metric)
        for metric in metrics
        for domain, split in _domains(results, task).items()
        if metric != results.objective.metric
    }
    found = [_table(results, task, f"Other metrics on {task}", columns)]
    metric = results.objective.metric
    columns = {split: (split, metric) for split in about.named_tests}
    found.append(_table(results, task, f"Test {metric.title} on the named sets of {task}", columns))

    if about.group_names:
        columns = {}
        for domain, split in _grouped_splits(results, task).items():
            columns[f"{domain} worst"] = (split, worst_group_accuracy)
            columns[f"{domain} weighted"] = (split, groups.WEIGHTED)
        are_classes = about.overview is not None and not about.overview.groups
        title = f"Accuracy of the worst {'class' if are_classes else 'group'} on {task}"
        found.append(_table(results, task, title, columns, WEIGHTED))
    found.append(_pruning_table(results, task))

    for title, named in about.tables.items():
        columns = {name: (split, state.metric_named(of)) for name, (split, of) in named.items()}
        found.append(_table(results, task, f"{title} on {task}", columns))
    return found


def standard_tables(results: Results, task: str) -> list[Table]:
    """Every standard metric, on each test split."""
    found = []
    for domain, split in _domains(results, task).items():
        columns = {text.capitalised(metric.title): (split, metric) for metric in METRICS.values()}
        found.append(_table(results, task, f"Standard metrics on {task}, {domain} test", columns))
    return [table for table in found if len(table.header) > table.labels]


def group_tables(results: Results) -> list[Table]:
    return [
        _group_table(results, task, split)
        for task, about in results.state.tasks.items()
        for split in _grouped_splits(results, task).values()
        if about.group_names
    ]


def _domains(results: Results, task: str) -> dict[str, str]:
    about = results.state.tasks[task]
    named = {split: split for split in about.named_tests}
    return {"ID": ID, text.heading(results.state, task, OOD): OOD, **named}


def _grouped_splits(results: Results, task: str) -> dict[str, str]:
    """A Hard split has few examples of most groups."""
    return {domain: split for domain, split in _domains(results, task).items() if domain != "Hard"}


def _table(
    results: Results, task: str, title: str, columns: Mapping[str, tuple[str, Metric]], *notes: str
) -> Table:
    """A column for each split and metric, with the paper's figure if there is one."""
    finalists = results.state.distinct_finalists(task)
    header, shown = ["Setting"], []
    rows = [[text.distinct_name(finalist, results.state)] for finalist in finalists]
    for name, (split, metric) in columns.items():
        if not any(results.values(finalist, split, metric) for finalist in finalists):
            continue
        header += [name, "Paper"]
        shown.append(metric)
        key = split if metric == accuracy else f"{split}/{metric.name}"
        for row, finalist in zip(rows, finalists, strict=True):
            row += [interval_cell(results, finalist, split, metric), published_cell(finalist, key)]
    return Table(
        title, header, rows, [intervals_note(*shown, sampled=sampled_unit(results, task)), *notes]
    ).without_empty_columns()


def _group_table(results: Results, task: str, split: str) -> Table:
    finalists = results.state.distinct_finalists(task)
    sizes = [results.group_sizes(task, name) for name in ("train", split)]

    def scores(metric: Metric) -> list[str]:
        return [interval_cell(results, finalist, split, metric) for finalist in finalists]

    rows = []
    for number, name in enumerate(results.state.tasks[task].group_names):
        counts = [f"{found.get(number, 0):,}" if found else MISSING for found in sizes]
        rows.append([name, *counts, *scores(groups.accuracy_of(number))])
    totals = [f"{sum(found.values()):,}" if found else MISSING for found in sizes]
    rows.append(["All", *totals, *scores(accuracy)])
    rows.append(["Weighted", "", "", *scores(groups.WEIGHTED)])
    names = [text.distinct_name(finalist, results.state) for finalist in finalists]
    header = ["Group", "Train size", "Test size", *names]
    notes = [
        intervals_note(accuracy, sampled=sampled_unit(results, task)),
        f"{WEIGHTED} It leaves out groups with no test example.",
    ]
    return Table(f"Groups of {task} on {split}", header, rows, notes)


def _pruning_table(results: Results, task: str) -> Table:
    pruned = [f for f in results.state.finalists(task) if results.values(f, OOD, "threshold")]
    ood = text.heading(results.state, task, OOD)
    header = ["Setting", "t", ood, "Unpruned", "Lost", "ID", "Unpruned", "Lost", "Paper unpruned"]
    rows = [_pruning_row(results, finalist) for finalist in pruned]
    note = (
        f"{intervals_note(accuracy)} t is the mean threshold. Lost is the percentage of examples "
        "whose right answer was pruned."
    )
    title = f"With and without pruning on {task}"
    return Table(title, header, rows, [note]).without_empty_columns()


def _pruning_row(results: Results, finalist: Finalist) -> list[str]:
    unpruned = results.state.metric_named("unpruned_accuracy")
    name = text.distinct_name(finalist, results.state)
    row = [name, mean_cell(results, finalist, OOD, "threshold", "{:.2g}")]
    for split in (OOD, ID):
        row += [interval_cell(results, finalist, split, metric) for metric in (accuracy, unpruned)]
        row.append(mean_cell(results, finalist, split, "wrongly_pruned", "{:.2f}", 100))
    paper = [published_cell(finalist, f"{split}/{unpruned.name}") for split in (OOD, ID)]
    return [*row, "" if MISSING in paper else " / ".join(paper)]
