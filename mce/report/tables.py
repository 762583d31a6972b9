"""The study's tables as plain text cells, ready for any format."""

from dataclasses import dataclass, field

from mce.report import words
from mce.report.words import ID, MISSING, OOD
from mce.study.results import Results
from mce.study.state import Arm, SearchState, Trial
from mce.study.statistics import sampling_error
from mce.tasks.base import DEV_SPLITS
from mce.training.config import TrainConfig

STAR = "* Tuned on out-of-domain data, which a real deployment may not have."
DAGGER = "† Needs a group label on the training examples."
INTERVALS = "Accuracy in percent, ± the 95% t interval over seeds."


@dataclass(frozen=True)
class Table:
    """The first `labels` columns hold names, and the rest figures."""

    title: str
    header: list[str]
    rows: list[list[str]]
    notes: list[str] = field(default_factory=list)
    labels: int = 1

    def without_empty_columns(self) -> "Table":
        keep = [
            column
            for column in range(len(self.header))
            if column < self.labels or any(row[column] not in ("", MISSING) for row in self.rows)
        ]
        header, *rows = [[row[column] for column in keep] for row in (self.header, *self.rows)]
        return Table(self.title, header, rows, self.notes, self.labels)


def main_tables(results: Results) -> list[Table]:
    return [
        table
        for task, about in results.state.tasks.items()
        for table in (
            _test_table(results, task),
            _worst_group_table(results, task),
            _pruning_table(results, task),
            *(_task_table(results, task, *item) for item in about.tables.items()),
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
        row += [_mean(results, trial, split, search.metric, "{:.1f}", 100) for split in DEV_SPLITS]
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


def ordered_arms(results: Results, task: str) -> list[Arm]:
    arms = [arm for arm in results.state.arms if arm.task == task]
    methods = list(dict.fromkeys(arm.method for arm in arms))
    rules = ["ood_dev", "id_dev", "default"]
    return sorted(arms, key=lambda arm: (methods.index(arm.method), rules.index(arm.rule)))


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
                " / ".join(_published(arm, split) for split in (ID, OOD)) if arm.published else "",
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
    notes += _footnotes(arms)
    table = Table(f"Test accuracy on {task}", [*header, "Paper ID / OOD"], rows, notes)
    return table.without_empty_columns()


def _task_table(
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
                row += [words.percent(value), _published(arm, key)]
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


def _worst_group_table(results: Results, task: str) -> Table:
    splits = {"ID test": ID} | ({} if results.state.tasks[task].hard else {"OOD test": OOD})
    columns = {name: (split, "worst_group_accuracy") for name, split in splits.items()}
    return _task_table(results, task, "Accuracy of the worst group", columns)


def _footnotes(arms: list[Arm]) -> list[str]:
    return [STAR] * any(a.starred for a in arms) + [DAGGER] * any(a.needs_groups for a in arms)


def _pruning_table(results: Results, task: str) -> Table:
    header = ["Setting", "t", "OOD", "Unpruned", "Lost", "ID", "Unpruned", "Lost", "Paper unpruned"]
    rows = []
    for arm in ordered_arms(results, task):
        if results.values(arm, OOD, "threshold"):
            row = [words.name(arm), _mean(results, arm, OOD, "threshold", "{:.2g}")]
            for split in (OOD, ID):
                row += [
                    words.percent(results.estimate(arm, split)),
                    words.percent(results.estimate(arm, split, "unpruned_accuracy")),
                    _mean(results, arm, split, "wrongly_pruned", "{:.2f}", 100),
                ]
            paper = [_published(arm, f"{split}/unpruned_accuracy") for split in (OOD, ID)]
            rows.append([*row, "" if MISSING in paper else " / ".join(paper)])
    note = (
        f"{INTERVALS} t is the mean threshold. Lost is the percentage of examples whose right "
        "answer was pruned."
    )
    return Table(
        f"With and without pruning on {task}", header, rows, [note]
    ).without_empty_columns()


def _wide_table(results: Results, split: str, title: str) -> Table:
    """Methods by tasks, as the paper's Table 1. A cell with seeds missing says how many it has."""
    state, cells = results.state, dict[str, dict[str, list[str]]]()
    for task in state.tasks:
        for arm in ordered_arms(results, task):
            value = results.estimate(arm, split)
            ours = words.percent(value)
            if value is not None and value.seeds < len(state.seeds):
                ours += f" (n = {value.seeds})"
            cells.setdefault(words.role(arm), {})[task] = [ours, _published(arm, split)]
    rows = [
        [label, *(cell for task in state.tasks for cell in row.get(task, [MISSING] * 2))]
        for label, row in cells.items()
    ]
    header = ["Method", *(name for task in state.tasks for name in (task, "Paper"))]
    notes = [f"{INTERVALS} Each cell has {words.count(len(state.seeds), 'seed')} unless it says."]
    notes += _footnotes(state.arms)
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
            *(_mean(results, arm, *source, "{:.1f}", 100) for source in columns.values()),
            _mean(results, arm, ID, "dependence", "{:.3f}"),
            _mean(results, arm, "train", "steps", "{:.0f}"),
            _mean(results, arm, "train", "solver_failures", "{:.1f}"),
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
    return [_mean(results, trial, "train", metric, form) for metric, form in forms.items()]


def _mean(
    results: Results, setting: Trial | Arm, split: str, metric: str, form: str, scale: float = 1
) -> str:
    value = results.estimate(setting, split, metric)
    return MISSING if value is None else form.format(scale * value.mean)


def _published(arm: Arm, split: str) -> str:
    return f"{100 * arm.published[split]:.2f}" if split in arm.published else MISSING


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
    preset = results.state.preset
    return f"Preset {preset}: {listed}.{caveat.get(preset, '')}"
