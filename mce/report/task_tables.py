"""The tables that only some tasks have: their own metrics, their groups and pruning."""

from mce.report import words
from mce.report.table import INTERVALS, Table, mean_cell, ordered_arms, published_cell
from mce.report.words import ID, MISSING, OOD
from mce.study.results import Results


def task_table(
    results: Results, task: str, title: str, columns: dict[str, tuple[str, str]]
) -> Table:
    """Metrics that the task asks for, each with the paper's figure if there is one."""
    arms = ordered_arms(results, task)
    rows = [[words.name(arm)] for arm in arms]
    header = ["Setting"]
    for name, (split, metric) in columns.items():
        values = [results.estimate(arm, split, metric) for arm in arms]
        if any(values):
            header += [name, "Paper"]
            for row, arm, value in zip(rows, arms, values, strict=True):
                key = split if metric == "accuracy" else f"{split}/{metric}"
                row += [words.percent(value), published_cell(arm, key)]
    return Table(f"{title} on {task}", header, rows, [INTERVALS]).without_empty_columns()


def group_tables(results: Results) -> list[Table]:
    found = []
    for task, about in results.state.tasks.items():
        arms = list({arm.runs[0]: arm for arm in ordered_arms(results, task)}.values())
        for split in (ID,) if about.hard else (ID, OOD):
            rows = [
                [
                    name,
                    *(
                        words.percent(results.estimate(arm, split, f"group_{n}_accuracy"))
                        for arm in arms
                    ),
                ]
                for n, name in enumerate(about.group_names)
            ]
            header = ["Group", *map(words.name, arms)]
            found.append(Table(f"Groups of {task} on {split}", header, rows, [INTERVALS]))
    return [table for table in found if table.rows]


def worst_group_table(results: Results, task: str) -> Table:
    splits = {"ID test": ID} | ({} if results.state.tasks[task].hard else {"OOD test": OOD})
    columns = {name: (split, "worst_group_accuracy") for name, split in splits.items()}
    return task_table(results, task, "Accuracy of the worst group", columns)


def pruning_table(results: Results, task: str) -> Table:
    header = ["Setting", "t", "OOD", "Unpruned", "Lost", "ID", "Unpruned", "Lost", "Paper unpruned"]
    rows = []
    for arm in ordered_arms(results, task):
        if results.values(arm, OOD, "threshold"):
            row = [words.name(arm), mean_cell(results, arm, OOD, "threshold", "{:.2g}")]
            for split in (OOD, ID):
                row += [
                    words.percent(results.estimate(arm, split)),
                    words.percent(results.estimate(arm, split, "unpruned_accuracy")),
                    mean_cell(results, arm, split, "wrongly_pruned", "{:.2f}", 100),
                ]
            paper = [published_cell(arm, f"{split}/unpruned_accuracy") for split in (OOD, ID)]
            rows.append([*row, "" if MISSING in paper else " / ".join(paper)])
    note = (
        f"{INTERVALS} t is the mean threshold. Lost is the percentage of examples whose right "
        "answer was pruned."
    )
    return Table(
        f"With and without pruning on {task}", header, rows, [note]
    ).without_empty_columns()
