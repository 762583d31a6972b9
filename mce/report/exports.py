"""Results for other programs: Parquet, CSV and an Optuna database."""

import csv
import io
import itertools
import json
import re
import tempfile
from pathlib import Path
from typing import Any

import optuna
import pyarrow as pa
import pyarrow.parquet as pq
from optuna.trial import TrialState

from mce.report.table import ordered_arms
from mce.study.results import Results, by_split
from mce.study.sampler import as_optuna
from mce.study.state import SearchState
from mce.study.statistics import Estimate

SCHEMA = pa.schema(
    {
        **dict.fromkeys(("run_id", "task", "method", "params"), pa.string()),
        "seed": pa.int64(),
        **dict.fromkeys(("phase", "status", "split", "metric"), pa.string()),
        "value": pa.float64(),
        "cause": pa.string(),
    },
    metadata={"mce_format": "1"},
)
SUMMARY_COLUMNS = (
    "task method params chosen_by split seeds failed_seeds mean low high "
    "gain gain_low gain_high p_holm paper"
)


def results_parquet(results: Results) -> bytes:
    """A row for each run, split and metric. A failed run has one row, with no value."""
    runs: list[dict[str, Any]] = []
    rows: list[tuple[int, str | None, str | None, float | None]] = []
    for key, run in results.runs.items():
        about = {
            **run.spec.model_dump(include={"task", "method", "seed"}),
            "run_id": key,
            "params": json.dumps(run.spec.settings, sort_keys=True),
            "phase": results.phases[key],
            "status": run.status,
        }
        found = [
            (len(runs), split, metric, value)
            for split, metrics in by_split(run).items()
            for metric, value in metrics.items()
        ]
        rows += found or [(len(runs), None, None, None)]
        runs.append(about if found else about | {"cause": run.cause})
    table = pa.Table.from_pylist(runs, SCHEMA).take(pa.array([row[0] for row in rows], pa.int64()))
    for place, name in enumerate(("split", "metric", "value"), 1):
        column = pa.array([row[place] for row in rows], SCHEMA.field(name).type)
        table = table.set_column(SCHEMA.get_field_index(name), name, column)
    return parquet(table)


def parquet(table: pa.Table) -> bytes:
    sink = pa.BufferOutputStream()
    pq.write_table(table, sink)
    return bytes(sink.getvalue().to_pybytes())


def summary_csv(results: Results) -> str:
    """A row for each tested setting and split, with accuracies as fractions."""
    text = io.StringIO()
    writer = csv.writer(text)
    writer.writerow(SUMMARY_COLUMNS.split())
    for task in results.state.tasks:
        splits = [split for split in results.split_sizes(task) if split != "train"]
        for arm in ordered_arms(results, task):
            for split in splits:
                value, versus = results.estimate(arm, split), results.versus_baseline(arm, split)
                row: list[Any] = [task, arm.method, json.dumps(arm.params), arm.rule, split]
                row = [spreadsheet_text(cell) for cell in row]
                row += [value.seeds if value else 0, len(results.failures(arm))]
                row += [*_interval(value), *_interval(versus.gain if versus else None)]
                writer.writerow([*row, versus and versus.p, arm.published.get(split)])
    return text.getvalue()


def groups_csv(results: Results) -> str:
    """A row for each tested setting, split and group."""
    text = io.StringIO()
    writer = csv.writer(text)
    writer.writerow(
        ["task", "method", "params", "chosen_by", "split", "group", "mean", "low", "high"]
    )
    for task, about in results.state.tasks.items():
        for arm, split in itertools.product(ordered_arms(results, task), results.split_sizes(task)):
            for number, group in enumerate(about.group_names):
                if value := results.estimate(arm, split, f"group_{number}_accuracy"):
                    row = [task, arm.method, json.dumps(arm.params), arm.rule, split, group]
                    writer.writerow([*map(spreadsheet_text, row), *_interval(value)])
    return text.getvalue()


def table_csv(table: pa.Table) -> str:
    text = io.StringIO()
    writer = csv.writer(text)
    for row in (table.column_names, *zip(*table.to_pydict().values(), strict=True)):
        writer.writerow(
            f"{c:.7g}" if isinstance(c, float) else spreadsheet_text(str(c)) for c in row
        )
    return text.getvalue()


def _interval(value: Estimate | None) -> list[float | None]:
    if value is None or value.half_width is None:
        return [None if value is None else value.mean, None, None]
    return [value.mean, value.low, value.high]


def spreadsheet_text(text: str) -> str:
    """Keep a spreadsheet from reading text as a formula."""
    formula = text.startswith(("=", "+", "-", "@", "\t", "\r"))
    return f"'{text}" if formula and not re.fullmatch(r"[-+][0-9]+(\.[0-9]+)?", text) else text


def optuna_database(results: Results) -> bytes:
    """SQLite, with a study for each search, for optuna-dashboard."""
    optuna.logging.set_verbosity(optuna.logging.ERROR)
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, "optuna.db")
        storage = optuna.storages.RDBStorage(f"sqlite:///{path}")
        for search in results.state.searches:
            title = f"{search.task} {' '.join(search.spaces)}"
            study = optuna.create_study(storage=storage, study_name=title, direction="maximize")
            study.add_trials(_optuna_trials(results, search))
        storage.engine.dispose()
        return path.read_bytes()


def _optuna_trials(results: Results, search: SearchState) -> list[optuna.trial.FrozenTrial]:
    trials = []
    for trial in search.trials:
        score = results.estimate(trial, search.tune_on, search.metric)
        fields: dict[str, Any] = {"state": TrialState.RUNNING}
        if trial.state == "failed":
            fields = {"state": TrialState.FAIL}
        elif trial.state == "stopped" and score:
            fields = {"state": TrialState.PRUNED, "intermediate_values": {score.seeds: score.mean}}
        elif trial.state == "complete" and score:
            fields = {"value": score.mean}
        about = {"origin": trial.origin, "seeds": score.seeds if score else 0, "runs": trial.runs}
        trials.append(as_optuna(search, trial, user_attrs=about, **fields))
    return trials
