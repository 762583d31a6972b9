"""The tables of a study: its tests, searches, diagnostics and failures."""

from mce.report import words
from mce.report.table import INTERVALS, Table, footnotes, mean_cell, ordered_arms, published_cell
from mce.report.task_tables import group_tables, pruning_table, task_table, worst_group_table
from mce.report.words import ID, MISSING, OOD
from mce.study.results import Results
from mce.study.state import Arm, SearchState, Trial
from mce.study.statistics import sampling_error
from mce.tasks.base import DEV_SPLITS
from mce.training.config import TrainConfig


def main_tables(results: Results) -> list[Table]:
    return [
        table
        for task, about in results.state.tasks.items()
        for table in (
            _test_table(results, task),
            worst_group_table(results, task),
            pruning_table(results, task),
            *(task_table(results, task, *item) for item in about.tables.items()),
        )
        if len(table.header) > table.labels
    ]


def headline_tables(results: Results) -> list[Table]:
    titles = {OOD: "Out-of-domain test accuracy", ID: "In-domain test accuracy"}
    wide = [_wide_table(results, *item) for item in titles.items() if len(results.state.tasks) > 1]
    return [*wide, *main_tables(results)]


def detail_tables(results: Results) -> list[Table]:
    state = results.state
    return [
        *(search_table(results, search) for search in state.searches),
        *group_tables(results),
        *(_diagnostics_table(results, task) for task in state.tasks),
        *failure_tables(results),
    ]


def search_table(results: Results, search: SearchState) -> Table:
    smoothness = any("alpha" in axes for axes in search.spaces.values())
    rows = []
    for trial in search.trials:
        row = [words.name(trial), trial.origin, trial.state, _seeds(results, trial)]
        row += [
            mean_cell(results, trial, split, search.metric, "{:.1f}", 100) for split in DEV_SPLITS
        ]
        row += _smoothness(results, trial) if smoothness else []
        rows.append(row)
    header = ["Setting", "From", "State", "Seeds", *DEV_SPLITS] + _SMOOTHNESS * smoothness
    metric = search.metric.replace("_", " ")
    notes = [
        f"Mean dev {metric} in percent. The best of these is optimistic; quote the test table."
    ]
    if any(trial.state == "stopped" for trial in search.trials):
        notes.append("A stopped setting fell behind on paired seeds. It has fewer, and cannot win.")
    title = f"Search on {search.task}: {', '.join(search.spaces)}"
    return Table(title, header, rows, notes, labels=3)


def failure_tables(results: Results) -> list[Table]:
    rows = {
        run.spec.key: [words.name(setting), task, str(run.spec.seed), run.cause]
        for task, setting in results.settings()
        for run in results.failures(setting)
    }
    header = ["Setting", "Task", "Seed", "Cause"]
    return [Table("Failed runs", header, list(rows.values()), labels=4)] if rows else []


def _test_table(results: Results, task: str) -> Table:
    arms, rows = ordered_arms(results, task), []
    for arm in arms:
        comparison = results.versus_baseline(arm, OOD)
        rows.append(
            [
                words.name(arm),
                arm.rule if results.state.searches else "",
                _seeds(results, arm, len(results.state.seeds)),
                words.percent(results.estimate(arm, ID)),
                words.percent(results.estimate(arm, OOD)),
                words.percent(comparison.gain, "+") if comparison else "",
                words.judgement(comparison),
                " / ".join(published_cell(arm, split) for split in (ID, OOD))
                if arm.published
                else "",
            ]
        )
    ood = "Hard" if results.state.tasks[task].hard else "OOD"
    header = [
        "Setting",
        "Chosen by",
        "Seeds",
        "ID test",
        f"{ood} test",
        f"{ood} gain",
        "Against none",
    ]
    notes = [_interval_note(results, task, arms), _budget_note(results, arms)]
    notes += results.data_notes(task)
    notes += footnotes(arms)
    table = Table(f"Test accuracy on {task}", [*header, "Paper ID / OOD"], rows, notes)
    return table.without_empty_columns()


def _wide_table(results: Results, split: str, title: str) -> Table:
    """Methods by tasks, as the paper's Table 1. A cell with seeds missing says how many it has."""
    state, cells = results.state, dict[str, dict[str, list[str]]]()
    for task in state.tasks:
        for arm in ordered_arms(results, task):
            value = results.estimate(arm, split)
            ours = words.percent(value)
            if value is not None and value.seeds < len(state.seeds):
                ours += f" (n = {value.seeds})"
            cells.setdefault(words.role(arm), {})[task] = [ours, published_cell(arm, split)]
    rows = [
        [label, *(cell for task in state.tasks for cell in row.get(task, [MISSING] * 2))]
        for label, row in cells.items()
    ]
    header = ["Method", *(name for task in state.tasks for name in (task, "Paper"))]
    notes = [f"{INTERVALS} Each cell has {words.count(len(state.seeds), 'seed')} unless it says."]
    notes += footnotes(state.arms)
    return Table(title, header, rows, notes).without_empty_columns()


def _diagnostics_table(results: Results, task: str) -> Table:
    columns = {
        "Low ID": (ID, "low_accuracy"),
        "Low OOD": (OOD, "low_accuracy"),
        "Ensemble ID": (ID, "ensemble_accuracy"),
        "Agree": (OOD, "agree_accuracy"),
        "Conflict": (OOD, "conflict_accuracy"),
        "Train": ("train", "final_accuracy"),
    }
    rows = {
        arm.runs[0]: [
            words.name(arm),
            *(mean_cell(results, arm, *source, "{:.1f}", 100) for source in columns.values()),
            mean_cell(results, arm, ID, "dependence", "{:.3f}"),
            mean_cell(results, arm, "train", "steps", "{:.0f}"),
            mean_cell(results, arm, "train", "solver_failures", "{:.1f}"),
        ]
        for arm in ordered_arms(results, task)
    }
    note = (
        "Means over seeds. Low and Ensemble are those predictors' test accuracies. Agree and "
        "Conflict are the OOD accuracy where the shortcut points to the right and to a wrong "
        "label. Dependence is between the two models given the label, in domain, from 0 to 1."
    )
    header = ["Setting", *columns, "Dependence", "Steps", "Failed solves"]
    table = Table(f"Diagnostics on {task}", header, list(rows.values()), [note])
    return table.without_empty_columns()


_SMOOTHNESS = ["Loss rise", "Gradient spike", "Failed solves"]


def _smoothness(results: Results, trial: Trial) -> list[str]:
    forms = {"loss_rise": "{:.4f}", "gradient_spike": "{:.1f}", "solver_failures": "{:.1f}"}
    return [mean_cell(results, trial, "train", metric, form) for metric, form in forms.items()]


def _seeds(results: Results, setting: Trial | Arm, planned: int | None = None) -> str:
    failed, finished = len(results.failures(setting)), len(results.finished_runs(setting))
    if failed:
        return f"{finished - failed}, and {failed} failed"
    return f"{finished} of {planned}" if planned and finished < planned else str(finished)


def _interval_note(results: Results, task: str, arms: list[Arm]) -> str:
    size = results.split_sizes(task).get(OOD)
    means = [value.mean for arm in arms if (value := results.estimate(arm, OOD))]
    note = INTERVALS + " Gains are paired by seed, and p is Holm-corrected." * (len(arms) > 1)
    if size and means:
        error = max(sampling_error(mean, size) for mean in means)
        note += (
            f" Intervals cover seeds only: the {size:,} OOD test examples have their own "
            f"sampling error of up to ± {100 * error:.1f}."
        )
    return note


def _budget_note(results: Results, arms: list[Arm]) -> str:
    budgets: dict[str, dict[str, None]] = {}
    for arm in arms:
        limit = "" if arm.settings["patience"] is None else "at most "
        config = TrainConfig.pick(arm.settings)
        if examples := results.split_sizes(arm.task).get("train"):
            config = config.for_examples(examples)
        budget = f"{limit}{config.max_steps:,} steps of {config.batch_size:,}"
        budgets.setdefault(budget, {})[arm.method] = None
    listed = "; ".join(f"{budget} for {', '.join(methods)}" for budget, methods in budgets.items())
    caveat = {
        "smoke": f" {words.SMOKE}",
        "quick": " Its budgets were picked on dev accuracy; do not compare it with the paper.",
    }
    if results.state.tasks[arms[0].task].group_names:  # a user's own data
        caveat["quick"] = " Its budgets are small; --preset paper is the full size."
    preset = results.state.preset
    return f"Preset {preset}: {listed}.{caveat.get(preset, '')}"
