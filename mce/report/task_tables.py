"""The tables beside a task's test: its other metrics, its groups and pruning."""

import itertools
from collections.abc import Mapping
from dataclasses import replace

from mce.analysis import groups
from mce.analysis.results import ID, OOD, Results
from mce.metrics.base import Metric
from mce.metrics.own import positive_class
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
from mce.store.state import Candidate
from mce.tasks.own.recipe import CommonRecipe

WEIGHTED = "Weighted is the mean of the groups' accuracies, weighted by their sizes in training."


def metric_tables(results: Results, dataset: str) -> list[Table]:
    """The user's metrics, accuracy if it does not select, the groups, and the task's own tables."""
    state, about = results.state, results.state.datasets[dataset]
    metrics = [accuracy, *(own.metric for own in state.own_metrics)]
    columns = {
        f"{domain} {metric.title}": (split, metric)
        for metric in metrics
        for domain, split in _domains(results, dataset).items()
        if metric != results.objective.metric
    }
    found = [_table(results, dataset, f"Other metrics on {dataset}", columns)]
    metric = results.objective.metric
    columns = {split: (split, metric) for split in about.named_tests}
    found.append(
        _table(results, dataset, f"Test {metric.title} on the named sets of {dataset}", columns)
    )

    if about.group_names:
        columns = {}
        for domain, split in _grouped_splits(results, dataset).items():
            columns[f"{domain} worst"] = (split, worst_group_accuracy)
            columns[f"{domain} weighted"] = (split, groups.WEIGHTED)
        are_classes = about.overview is not None and not about.overview.groups
        title = f"Accuracy of the worst {'class' if are_classes else 'group'} on {dataset}"
        found.append(_table(results, dataset, title, columns, WEIGHTED))
    found.append(_pruning_table(results, dataset))

    for title, named in about.tables.items():
        columns = {name: (split, state.metric_named(of)) for name, (split, of) in named.items()}
        found.append(_table(results, dataset, f"{title} on {dataset}", columns))
    return found


def standard_tables(results: Results, dataset: str) -> list[Table]:
    """Every standard metric, on each test split."""
    found = []
    for domain, split in _domains(results, dataset).items():
        columns = {text.capitalised(metric.title): (split, metric) for metric in METRICS.values()}
        found.append(
            _table(results, dataset, f"Standard metrics on {dataset}, {domain} test", columns)
        )
    return [table for table in found if len(table.header) > table.labels]


def group_tables(results: Results) -> list[Table]:
    return [
        _group_table(results, dataset, split)
        for dataset, about in results.state.datasets.items()
        for split in _grouped_splits(results, dataset).values()
        if about.group_names
    ]


def error_rate_tables(results: Results) -> list[Table]:
    """With two classes, give each group's false-positive and false-negative rates."""
    tables = []
    for dataset, about in results.state.datasets.items():
        if about.overview is None or not about.overview.groups or len(about.overview.classes) != 2:
            continue
        labels = CommonRecipe.model_validate(results.store.data(about.data).require().recipe).labels
        named = positive_class(labels, results.state.positive)
        positive = 1 if named is None else named
        for split in _grouped_splits(results, dataset).values():
            rates: dict[tuple[str, str], list[str]] = {}
            for (number, group), candidate in itertools.product(
                enumerate(about.group_names), results.state.distinct_candidates(dataset)
            ):
                label = max((label for label in labels if group.startswith(f"{label}, ")), key=len)
                cells = rates.setdefault(
                    (
                        group.removeprefix(f"{label}, "),
                        text.distinct_name(candidate, results.state),
                    ),
                    [MISSING] * 2,
                )
                if right := results.estimate(candidate, split, groups.accuracy_of(number)):
                    cells[label == labels[positive]] = text.interval(
                        accuracy, replace(right, mean=1 - right.mean)
                    )
            rows = sorted(
                ([*names, *cells] for names, cells in rates.items()), key=lambda row: row[0]
            )
            notes = [
                f"The positive class is {labels[positive]}.",
                intervals_note(accuracy, sampled=sampled_unit(results, dataset)),
            ]
            header = ["Group", "Config", "False positives", "False negatives"]
            tables.append(
                Table(f"Error rates of {dataset} on {split}", header, rows, notes, labels=2)
            )
    return tables


def _domains(results: Results, dataset: str) -> dict[str, str]:
    about = results.state.datasets[dataset]
    named = {split: split for split in about.named_tests}
    return {"ID": ID, text.heading(results.state, dataset, OOD): OOD, **named}


def _grouped_splits(results: Results, dataset: str) -> dict[str, str]:
    """A Hard split has few examples of most groups."""
    return {
        domain: split for domain, split in _domains(results, dataset).items() if domain != "Hard"
    }


def _table(
    results: Results,
    dataset: str,
    title: str,
    columns: Mapping[str, tuple[str, Metric]],
    *notes: str,
) -> Table:
    """A column for each split and metric, with the paper's figure if there is one."""
    candidates = results.state.distinct_candidates(dataset)
    header, shown = ["Config"], []
    rows = [[text.distinct_name(candidate, results.state)] for candidate in candidates]
    for name, (split, metric) in columns.items():
        if not any(results.values(candidate, split, metric) for candidate in candidates):
            continue
        header += [name, "Paper"]
        shown.append(metric)
        key = split if metric == accuracy else f"{split}/{metric.name}"
        for row, candidate in zip(rows, candidates, strict=True):
            row += [
                interval_cell(results, candidate, split, metric),
                published_cell(candidate, key),
            ]
    return Table(
        title,
        header,
        rows,
        [intervals_note(*shown, sampled=sampled_unit(results, dataset)), *notes],
    ).without_empty_columns()


def _group_table(results: Results, dataset: str, split: str) -> Table:
    candidates = results.state.distinct_candidates(dataset)
    sizes = [results.group_sizes(dataset, name) for name in ("train", split)]

    def scores(metric: Metric) -> list[str]:
        return [interval_cell(results, candidate, split, metric) for candidate in candidates]

    rows = []
    for number, name in enumerate(results.state.datasets[dataset].group_names):
        counts = [f"{found.get(number, 0):,}" if found else MISSING for found in sizes]
        rows.append([name, *counts, *scores(groups.accuracy_of(number))])
    totals = [f"{sum(found.values()):,}" if found else MISSING for found in sizes]
    rows.append(["All", *totals, *scores(accuracy)])
    rows.append(["Weighted", "", "", *scores(groups.WEIGHTED)])
    names = [text.distinct_name(candidate, results.state) for candidate in candidates]
    header = ["Group", "Train size", "Test size", *names]
    notes = [
        intervals_note(accuracy, sampled=sampled_unit(results, dataset)),
        f"{WEIGHTED} It leaves out groups with no test example.",
    ]
    return Table(f"Groups of {dataset} on {split}", header, rows, notes)


def _pruning_table(results: Results, dataset: str) -> Table:
    pruned = [
        f for f in results.state.candidates_on(dataset) if results.values(f, OOD, "threshold")
    ]
    ood = text.heading(results.state, dataset, OOD)
    header = ["Config", "t", ood, "Unpruned", "Lost", "ID", "Unpruned", "Lost", "Paper unpruned"]
    rows = [_pruning_row(results, candidate) for candidate in pruned]
    note = (
        f"{intervals_note(accuracy)} t is the mean threshold. Lost is the percentage of examples "
        "whose right answer was pruned."
    )
    title = f"With and without pruning on {dataset}"
    return Table(title, header, rows, [note]).without_empty_columns()


def _pruning_row(results: Results, candidate: Candidate) -> list[str]:
    unpruned = results.state.metric_named("unpruned_accuracy")
    name = text.distinct_name(candidate, results.state)
    row = [name, mean_cell(results, candidate, OOD, "threshold", "{:.2g}")]
    for split in (OOD, ID):
        row += [interval_cell(results, candidate, split, metric) for metric in (accuracy, unpruned)]
        row.append(mean_cell(results, candidate, split, "wrongly_pruned", "{:.2f}", 100))
    paper = [published_cell(candidate, f"{split}/{unpruned.name}") for split in (OOD, ID)]
    return [*row, "" if MISSING in paper else " / ".join(paper)]
