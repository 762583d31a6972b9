"""The tables of a study: its tests, searches, diagnostics and failures."""

from collections import defaultdict
from statistics import fmean

from mce.metrics.inferred import INFERRED
from mce.metrics.standard import LARGE_GROUP, accuracy
from mce.report import text, verdict
from mce.report.baselines import baseline_table
from mce.report.budgets import budget_tables
from mce.report.choice import cue_tables, reference_notes
from mce.report.data_tables import data_tables
from mce.report.table import (
    Table,
    footnotes,
    intervals_note,
    mean_cell,
    published_cell,
    sampled_unit,
)
from mce.report.task_tables import group_tables, metric_tables, standard_tables
from mce.report.text import MISSING
from mce.report.warnings import PREFIX
from mce.study import comparisons
from mce.study.declaration import BASELINE
from mce.study.results import ID, OOD, Results
from mce.study.state import Finalist, SearchState, Trial

HARD = (
    "The data has no shifted split. Hard is the part of the in-domain split that a weak model gets "
    "wrong, so it favours any method that disagrees with that model."
)
# By column, the diagnostic and its format.
SMOOTHNESS = {
    "Loss rise": ("loss_rise", "{:.4f}"),
    "Gradient spike": ("gradient_spike", "{:.1f}"),
    "Failed solves": ("solver_failures", "{:.1f}"),
}


def main_tables(results: Results) -> list[Table]:
    found = []
    for task in results.state.tasks:
        found += [_test_table(results, task), baseline_table(results, task)]
        found += metric_tables(results, task)
    found += cue_tables(results)
    return [table for table in found if len(table.header) > table.labels]


def headline_tables(results: Results) -> list[Table]:
    if len(results.state.tasks) == 1:
        return main_tables(results)
    kinds = sorted({text.domain(results.state, task, OOD) for task in results.state.tasks})
    outside = text.capitalised(" or ".join(kind.replace(" ", "-") for kind in kinds))
    wide = [_wide_table(results, OOD, outside), _wide_table(results, ID, "In-domain")]
    return [*wide, *main_tables(results)]


def detail_tables(results: Results) -> list[Table]:
    found = budget_tables(results)
    found += [search_table(results, search) for search in results.state.searches]
    found += group_tables(results)
    for task, about in results.state.tasks.items():
        found += [*standard_tables(results, task), _diagnostics_table(results, task)]
        found += data_tables(task, about)
    return found + failure_tables(results)


def search_table(results: Results, search: SearchState) -> Table:
    metric = results.objective.metric
    searched = {name for axes in search.spaces.values() for name in axes}
    smoothness = SMOOTHNESS if searched & set(results.state.method_notes.smoothed_by) else {}
    dev_splits, rows = results.state.tasks[search.task].dev_splits, []
    if search.tune_on == INFERRED:
        choice = results.choice(search.task)
        dev_splits = [*dev_splits, *dict.fromkeys([INFERRED, choice.split if choice else INFERRED])]
    for whole in search.trials:
        trial = whole.furthest
        state = f"{trial.state} at {text.pause(trial)}" if text.pause(trial) else trial.state
        row = [text.name(trial), trial.origin, state, _seeds(results, trial)]
        for split in dev_splits:
            values = results.values(trial, split).values()
            row.append(text.number(metric, fmean(values)) if values else MISSING)
        row += [mean_cell(results, trial, "train", *source) for source in smoothness.values()]
        rows.append(row)
    names = [text.split_name(results.state, search.task, split) for split in dev_splits]
    header = ["Setting", "From", "State", "Seeds", *names, *smoothness]
    unit = " in percent" if metric.is_fraction else ""
    notes = [
        f"Mean dev {text.described(metric)}{unit}. "
        "The best of these is optimistic; quote the test table."
    ]
    if any(results.score_name(trial, search.tune_on) != metric.name for trial in search.trials):
        notes.append(f"Groups of under {LARGE_GROUP} dev examples are pooled, in every choice.")
    if search.halving:
        notes.append(
            "Halving stopped the settings that were behind on their first seed. Compare only rows "
            "that trained as long. --no-halving trains all to the end, and tunes on each dev split."
        )
    elif any(trial.state == "stopped" for trial in search.trials):
        notes.append("A stopped setting fell behind on paired seeds. It has fewer, and cannot win.")
    title = f"Search on {search.task}: {', '.join(search.spaces)}"
    return Table(title, header, rows, notes, labels=3)


def failure_tables(results: Results) -> list[Table]:
    rows = {
        run.spec.key: [text.name(setting), task, str(run.spec.seed), run.cause]
        for task, setting in results.settings()
        for run in results.failures(setting)
    }
    header = ["Setting", "Task", "Seed", "Cause"]
    return [Table("Failed runs", header, list(rows.values()), labels=4)] if rows else []


def _test_table(results: Results, task: str) -> Table:
    metric, judged = results.objective.metric, results.test_split(task)
    finalists, rows = results.state.finalists(task), []
    chosen_alike: dict[str, list[Finalist]] = defaultdict(list)
    for finalist in finalists:
        chosen_alike[finalist.runs[0]].append(finalist)
    for alike in chosen_alike.values():
        finalist = alike[-1]  # the least tuned, since the others found nothing new
        comparison = comparisons.versus_baseline(results, finalist, judged)
        rules = [text.split_name(results.state, task, each.rule) for each in alike]
        paper = " / ".join(published_cell(finalist, split) for split in (ID, OOD))
        rows.append(
            [
                text.name(finalist),
                ", ".join(rules) if results.state.searches else "",
                _seeds(results, finalist, len(results.state.seeds)),
                text.interval(metric, results.estimate(finalist, ID)),
                text.interval(metric, results.estimate(finalist, OOD)),
                text.interval(metric, comparison.gain, "+") if comparison else "",
                verdict.judgement(comparison),
                paper if finalist.published and metric == accuracy else "",
            ]
        )
    ood = text.heading(results.state, task, OOD)
    gain = f"{'ID' if judged == ID else ood} {'gain' if metric.greater_is_better else 'change'}"
    header = ["Setting", "Chosen by", "Seeds", "ID test", f"{ood} test", gain, "Against none"]
    notes = [_interval_note(results, task, finalists), _budget_note(results, finalists)]
    notes += [HARD] * results.state.tasks[task].hard
    baseline = comparisons.baseline(results, task)
    plains = {each.runs[0] for each in finalists if each.method == BASELINE}
    if len(plains) > 1 and baseline is not None and baseline.rule != "default":
        rule = text.split_name(results.state, task, baseline.rule)
        notes.append(f"Gains are over plain training as tuned on {rule}.")
    elif len(plains) > 1 and results.state.kind != "sweep":
        notes.append("Gains are over plain training's default, which tuning did not improve on.")
    notes += [
        *reference_notes(results, task),
        *(n for n in results.data_notes(task) if not n.startswith(PREFIX)),
    ]
    notes += footnotes(results, results.state.distinct_finalists(task))
    table = Table(f"Test {metric.title} on {task}", [*header, "Paper ID / OOD"], rows, notes)
    return table.without_empty_columns()


def _wide_table(results: Results, split: str, domain: str) -> Table:
    """Methods by tasks, as the paper's Table 1. A cell with seeds missing says how many it has."""
    state, metric = results.state, results.objective.metric
    rows: dict[str, list[str]] = {}
    for place, task in enumerate(state.tasks):
        for finalist in state.finalists(task):
            value = results.estimate(finalist, split)
            ours = text.interval(metric, value)
            if value is not None and value.seeds < len(state.seeds):
                ours += f" (n = {value.seeds})"
            paper = published_cell(finalist, split) if metric == accuracy else MISSING
            row = rows.setdefault(text.role(finalist, state), [MISSING] * (2 * len(state.tasks)))
            row[2 * place : 2 * place + 2] = ours, paper
    header = ["Method", *(name for task in state.tasks for name in (task, "Paper"))]
    seeds = text.count(len(state.seeds), "seed")
    notes = [f"{intervals_note(metric)} Each cell has {seeds} unless it says."]
    notes += footnotes(results, state.arms)
    labelled = [[role, *row] for role, row in rows.items()]
    return Table(f"{domain} test {metric.title}", header, labelled, notes).without_empty_columns()


def _diagnostics_table(results: Results, task: str) -> Table:
    ood = text.heading(results.state, task, OOD)
    columns = {
        "Low ID": (ID, "low_accuracy"),
        f"Low {ood}": (OOD, "low_accuracy"),
        "Ensemble ID": (ID, "ensemble_accuracy"),
        "Agree": (OOD, "agree_accuracy"),
        "Conflict": (OOD, "conflict_accuracy"),
        "Train": ("train", "final_accuracy"),
    }
    rows = [
        [
            text.distinct_name(finalist, results.state),
            *(mean_cell(results, finalist, *source, "{:.1f}", 100) for source in columns.values()),
            mean_cell(results, finalist, ID, "dependence", "{:.3f}"),
            mean_cell(results, finalist, "train", "steps", "{:.0f}"),
            mean_cell(results, finalist, "train", "solver_failures", "{:.1f}"),
        ]
        for finalist in results.state.distinct_finalists(task)
    ]
    note = (
        "Means over seeds. Low and Ensemble are those predictors' test accuracies. Agree and "
        f"Conflict are the {ood} accuracy where the shortcut points to the right and to a wrong "
        "label. Dependence is between the two models given the label, in domain, from 0 to 1."
    )
    header = ["Setting", *columns, "Dependence", "Steps", "Failed solves"]
    table = Table(f"Diagnostics on {task}", header, rows, [note])
    return table.without_empty_columns()


def _seeds(results: Results, setting: Trial | Finalist, planned: int | None = None) -> str:
    failed, finished = len(results.failures(setting)), len(results.finished_runs(setting))
    if failed:
        return f"{finished - failed}, and {failed} failed"
    return f"{finished} of {planned}" if planned and finished < planned else str(finished)


def _interval_note(results: Results, task: str, finalists: list[Finalist]) -> str:
    metric, split = results.objective.metric, results.test_split(task)
    estimates = [results.estimate(finalist, split) for finalist in finalists]
    size = results.subject_count(task, split) or results.split_sizes(task).get(split, 0)
    sampled = f"{sampled_unit(results, task)} ({size:,} {'ID' if split == ID else 'OOD'})"
    note = intervals_note(metric, sampled=sampled)
    if any(value and value.seeds > 1 and value.half_width is None for value in estimates):
        note += " A mean has none if its metric could not be resampled; run the command again."
    if len(finalists) > 1:
        note += " Gains are paired, and p is Holm-corrected."
    return note


def _budget_note(results: Results, finalists: list[Finalist]) -> str:
    examples = results.split_sizes(finalists[0].task).get("train")
    budgets: dict[str, dict[str, None]] = {}
    for finalist in finalists:
        config = finalist.training.for_examples(examples) if examples else finalist.training
        limit = "" if config.patience is None else "at most "
        budget = f"{limit}{config.max_steps:,} steps at batch {config.batch_size:,}"
        budgets.setdefault(budget, {})[finalist.method] = None
    listed = "; ".join(f"{budget} for {', '.join(methods)}" for budget, methods in budgets.items())
    caveat = {
        "smoke": f" {text.SMOKE}",
        "quick": " Its budgets were picked on dev accuracy; do not compare it with the paper.",
    }
    if results.state.tasks[finalists[0].task].group_names:  # a user's own data
        caveat["quick"] = " Its budgets are small; --preset paper is the full size."
        if all(finalist.settings.get("freeze") for finalist in finalists):
            caveat["quick"] = " Only heads on a frozen encoder are trained."
    preset = results.state.preset
    return f"Preset {preset}: {listed}.{caveat.get(preset, '')}"
