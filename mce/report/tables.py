"""The tables of a study: its tests, searches, diagnostics and failures."""

from collections import defaultdict
from statistics import fmean

from mce.analysis import comparisons
from mce.analysis.results import ID, OOD, Results
from mce.metrics.inferred import INFERRED
from mce.metrics.standard import LARGE_GROUP, accuracy
from mce.options import BASELINE
from mce.report import text, verdict
from mce.report.baselines import baseline_table
from mce.report.budgets import budget_tables
from mce.report.choice import reference_notes
from mce.report.data_tables import data_tables
from mce.report.proof import proof_tables
from mce.report.table import (
    Table,
    best_rows,
    footnotes,
    intervals_note,
    mean_cell,
    published_cell,
    sampled_unit,
)
from mce.report.task_tables import error_rate_tables, group_tables, metric_tables, standard_tables
from mce.report.text import MISSING
from mce.report.warnings import PREFIX
from mce.store.state import Candidate, SearchState, Trial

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


def test_tables(results: Results) -> list[Table]:
    found = []
    for dataset in results.state.datasets:
        found += [_test_table(results, dataset), baseline_table(results, dataset)]
        found += metric_tables(results, dataset)
    found += proof_tables(results)
    return [table for table in found if len(table.header) > table.labels]


def short_search_tables(results: Results) -> list[Table]:
    return [search_table(results, s) for s in results.state.searches if len(s.trials) <= 30]


def detail_tables(results: Results) -> list[Table]:
    found = budget_tables(results)
    found += [search_table(results, search) for search in results.state.searches]
    found += group_tables(results) + error_rate_tables(results)
    for dataset, about in results.state.datasets.items():
        found += [*standard_tables(results, dataset), _diagnostics_table(results, dataset)]
        found += data_tables(dataset, about)
    return found + failure_tables(results)


def search_table(results: Results, search: SearchState) -> Table:
    metric = results.objective.metric
    searched = {name for axes in search.spaces.values() for name in axes}
    smoothness = SMOOTHNESS if searched & set(results.state.method_notes.smoothed_by) else {}
    dev_splits, rows = results.state.datasets[search.dataset].dev_splits, []
    dev_splits = [*dev_splits, *[INFERRED] * (search.tune_on == INFERRED)]
    for whole in search.trials:
        trial = whole.furthest
        state = f"{trial.state} at {text.pause(trial)}" if text.pause(trial) else trial.state
        row = [text.name(trial), trial.origin, state, seeds_cell(results, trial)]
        for split in dev_splits:
            values = results.values(trial, split).values()
            row.append(text.number(metric, fmean(values)) if values else MISSING)
        row += [mean_cell(results, trial, "train", *source) for source in smoothness.values()]
        rows.append(row)
    names = [text.split_name(results.state, search.dataset, split) for split in dev_splits]
    header = ["Config", "From", "State", "Seeds", *names, *smoothness]
    unit = " in percent" if metric.is_fraction else ""
    notes = [
        f"Mean dev {text.described(metric)}{unit}. "
        "The best of these is optimistic; quote the test table."
    ]
    if any(results.score_name(trial, search.tune_on) != metric.name for trial in search.trials):
        notes.append(f"Groups of under {LARGE_GROUP} dev examples are pooled, in every choice.")
    if any(trial.state == "stopped" for trial in search.trials):
        notes.append(search.pruning)
    title = f"Search on {search.dataset}: {', '.join(search.spaces)}"
    return Table(title, header, rows, notes, labels=3)


def failure_tables(results: Results) -> list[Table]:
    rows = {
        run.spec.key: [text.name(setting), dataset, str(run.spec.seed), run.cause]
        for dataset, setting in results.settings()
        for run in results.failures(setting)
    }
    header = ["Config", "Task", "Seed", "Cause"]
    return [Table("Failed runs", header, list(rows.values()), labels=4)] if rows else []


def _test_table(results: Results, dataset: str) -> Table:
    metric, judged = results.objective.metric, results.test_split(dataset)
    candidates, rows = results.state.candidates_on(dataset), []
    chosen_alike: dict[str, list[Candidate]] = defaultdict(list)
    for candidate in candidates:
        chosen_alike[candidate.runs[0]].append(candidate)
    for alike in chosen_alike.values():
        candidate = alike[-1]  # the least tuned, since the others found nothing new
        comparison = comparisons.versus_baseline(results, candidate, judged)
        rules = [text.split_name(results.state, dataset, each.rule) for each in alike]
        paper = " / ".join(published_cell(candidate, split) for split in (ID, OOD))
        rows.append(
            [
                text.name(candidate),
                ", ".join(rules) if results.state.searches else "",
                seeds_cell(results, candidate, len(results.state.seeds)),
                text.interval(metric, results.estimate(candidate, ID)),
                text.interval(metric, results.estimate(candidate, OOD)),
                text.interval(metric, comparison.gain, "+") if comparison else "",
                verdict.judgement(comparison),
                paper if candidate.published and metric == accuracy else "",
            ]
        )
    ood = text.heading(results.state, dataset, OOD)
    gain = f"{'ID' if judged == ID else ood} {'gain' if metric.greater_is_better else 'change'}"
    against = "Against none" if results.default(dataset) else "Against plain"
    header = ["Config", "Chosen by", "Seeds", "ID test", f"{ood} test", gain, against]
    notes = [_interval_note(results, dataset, candidates), budget_note(results, candidates)]
    notes += [HARD] * results.state.datasets[dataset].hard
    baseline = comparisons.baseline(results, dataset)
    plains = {each.runs[0] for each in candidates if each.method == BASELINE}
    if len(plains) > 1 and baseline is not None and baseline.rule != "default":
        rule = text.split_name(results.state, dataset, baseline.rule)
        notes.append(f"Gains are over plain training as tuned on {rule}.")
    elif len(plains) > 1 and results.state.tuned_baseline:
        notes.append("Gains are over plain training's default, which tuning did not improve on.")
    elif baseline is not None and baseline.method != BASELINE:
        notes.append(f"Gains are over {text.name(baseline)}, the best plain training on dev data.")
    notes += [
        *reference_notes(results, dataset),
        *(n for n in results.data_notes(dataset) if not n.startswith(PREFIX)),
    ]
    notes += footnotes(results, results.state.distinct_candidates(dataset))
    table = Table(f"Test {metric.title} on {dataset}", [*header, "Paper ID / OOD"], rows, notes)
    shown = [alike[-1] for alike in chosen_alike.values()]
    for name, split in (("ID test", ID), (f"{ood} test", OOD)):
        table.best[name] = best_rows(metric, [results.estimate(c, split) for c in shown])
    versus = (comparisons.versus_baseline(results, candidate, judged) for candidate in shown)
    table.terse[against] = list(map(verdict.p_cell, versus))
    return table.without_empty_columns()


def _diagnostics_table(results: Results, dataset: str) -> Table:
    ood = text.heading(results.state, dataset, OOD)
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
            text.distinct_name(candidate, results.state),
            *(mean_cell(results, candidate, *source, "{:.1f}", 100) for source in columns.values()),
            mean_cell(results, candidate, ID, "dependence", "{:.3f}"),
            mean_cell(results, candidate, "train", "steps", "{:.0f}"),
            mean_cell(results, candidate, "train", "solver_failures", "{:.1f}"),
        ]
        for candidate in results.state.distinct_candidates(dataset)
    ]
    note = (
        "Means over seeds. Low and Ensemble are those predictors' test accuracies. Agree and "
        f"Conflict are the {ood} accuracy where the shortcut points to the right and to a wrong "
        "label. Dependence is between the two models given the label, in domain, from 0 to 1."
    )
    header = ["Config", *columns, "Dependence", "Steps", "Failed solves"]
    table = Table(f"Diagnostics on {dataset}", header, rows, [note])
    return table.without_empty_columns()


def seeds_cell(results: Results, setting: Trial | Candidate, planned: int | None = None) -> str:
    failed, finished = len(results.failures(setting)), len(results.finished_runs(setting))
    if isinstance(setting, Candidate) and setting.exact and finished > failed:
        return ""
    if failed:
        return f"{finished - failed}, and {failed} failed"
    return f"{finished} of {planned}" if planned and finished < planned else str(finished)


def _interval_note(results: Results, dataset: str, candidates: list[Candidate]) -> str:
    metric, split = results.objective.metric, results.test_split(dataset)
    estimates = [results.estimate(candidate, split) for candidate in candidates]
    size = results.subject_count(dataset, split) or results.split_sizes(dataset).get(split, 0)
    sampled = f"{sampled_unit(results, dataset)} ({size:,} {'ID' if split == ID else 'OOD'})"
    note = intervals_note(metric, sampled=sampled)
    if any(value and value.seeds > 1 and value.half_width is None for value in estimates):
        note += " A mean has none if its metric could not be resampled; run the command again."
    if len(candidates) > 1:
        note += " Gains are paired, and p is Holm-corrected."
    return note


def budget_note(results: Results, candidates: list[Candidate]) -> str:
    examples = results.split_sizes(candidates[0].dataset).get("train")
    budgets: dict[str, dict[str, None]] = {}
    for candidate in candidates:
        config = candidate.training.for_examples(examples) if examples else candidate.training
        limit = "" if config.patience is None else "at most "
        budget = f"{limit}{config.max_steps:,} steps at batch {config.batch_size:,}"
        budget = "one cross-validated fit" if candidate.exact else budget
        budgets.setdefault(budget, {})[candidate.method] = None
    listed = "; ".join(f"{budget} for {', '.join(methods)}" for budget, methods in budgets.items())
    caveat = {
        "smoke": f" {text.SMOKE}",
        "quick": " Its budgets were picked on dev accuracy; do not compare it with the paper.",
    }
    if results.state.datasets[candidates[0].dataset].group_names:  # a user's own data
        caveat["quick"] = " Its budgets are small; --preset paper is the full size."
        if all(candidate.exact for candidate in candidates):
            caveat = {}
        elif all(candidate.settings.get("freeze") for candidate in candidates):
            caveat["quick"] = " Only heads on a frozen encoder are trained."
    preset = results.state.preset
    return f"Preset {preset}: {listed}.{caveat.get(preset, '')}"
