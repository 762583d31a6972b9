"""Results for other programs: Parquet, CSV and an Optuna database."""

import csv
import io
import itertools
import json
import re
import tempfile
from collections.abc import Iterable
from pathlib import Path
from statistics import fmean

import optuna
import pyarrow as pa
import pyarrow.parquet as pq
from optuna.trial import TrialState

from mce.analysis import comparisons, groups
from mce.analysis.effects import effects
from mce.analysis.results import Results
from mce.metrics.standard import accuracy
from mce.metrics.statistics import Estimate
from mce.report import text as words
from mce.report.baselines import baseline_metric
from mce.search.sampler import as_optuna
from mce.store.state import Candidate, SearchState

SCHEMA = pa.schema(
    {
        **dict.fromkeys(("run_id", "task", "method", "params"), pa.string()),
        "seed": pa.int64(),
        **dict.fromkeys(("phase", "status", "split", "metric"), pa.string()),
        "value": pa.float64(),
        "cause": pa.string(),
        "holdout": pa.string(),
    },
    metadata={"mce_format": "1"},
)
SUMMARY_COLUMNS = (
    "task method params chosen_by split seeds failed_seeds mean low high "
    "gain gain_low gain_high p_holm paper metric domain holdout"
)
EFFECT_COLUMNS = "task holdout metric split factor level reference effect low high p_holm"
GROUP_COLUMNS = "task method params chosen_by split group mean low high size train_size holdout"


def results_parquet(results: Results) -> bytes:
    """A row for each run, split and metric. A failed run has one row, with no value."""
    runs: list[dict[str, object]] = []
    rows: list[tuple[int, str | None, str | None, float | None]] = []
    for key, run in results.runs.items():
        dataset = results.state.datasets[results.state.dataset_of(run.spec)]
        about = {
            **run.spec.model_dump(include={"task", "method", "seed"}),
            "run_id": key,
            "params": json.dumps(run.spec.settings | dataset.levels, sort_keys=True),
            "phase": results.phases[key],
            "status": run.status,
            "holdout": dataset.holdout or None,
        }
        found = [
            (len(runs), split, metric, value)
            for split, metrics in results.scores(key).items()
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
    """A row for each tested setting and split, in the objective's metric."""
    metric = results.objective.metric
    rows = []
    for dataset, about in results.state.datasets.items():
        splits = [split for split in results.split_sizes(dataset) if split != "train"]
        for candidate, split in itertools.product(results.state.candidates_on(dataset), splits):
            value = results.estimate(candidate, split)
            versus = comparisons.versus_baseline(results, candidate, split)
            row = [*_names(results, candidate), split, value.seeds if value else 0]
            row += [len(results.failures(candidate)), *_cells(value)]
            row += [*_cells(versus.gain), versus.p] if versus else [None] * 4
            row.append(candidate.published.get(split) if metric == accuracy else None)
            rows.append(
                [*row, metric.name, words.domain(results.state, dataset, split), about.holdout]
            )
    return _csv([SUMMARY_COLUMNS.split(), *rows])


def groups_csv(results: Results) -> str:
    """A row for each tested setting, split and group."""
    rows = []
    for dataset, about in results.state.datasets.items():
        candidates, splits = results.state.candidates_on(dataset), results.split_sizes(dataset)
        for candidate, split in itertools.product(candidates, splits):
            sizes = [results.group_sizes(dataset, name) for name in (split, "train")]
            for number, group in enumerate(about.group_names):
                value = results.estimate(candidate, split, groups.accuracy_of(number))
                if value is not None:
                    counts = [found.get(number, 0) if found else None for found in sizes]
                    rows.append(
                        [
                            *_names(results, candidate),
                            split,
                            group,
                            *_cells(value),
                            *counts,
                            about.holdout,
                        ]
                    )
    return _csv([GROUP_COLUMNS.split(), *rows])


def baselines_csv(results: Results) -> str:
    """A row for each baseline and test split."""
    metric, rows = baseline_metric(results), []
    for dataset, about in results.state.datasets.items():
        for name, scores in results.baselines(dataset, metric).items():
            rows += [
                [about.task, name, split, metric.name, value, about.holdout]
                for split, value in scores.items()
            ]
    return _csv([["task", "baseline", "split", "metric", "value", "holdout"], *rows])


def effects_csv(results: Results) -> str:
    """A row for each effect and test split."""
    rows, by_family = [], {about.family: about for about in results.state.datasets.values()}
    named = (split for about in by_family.values() for split in about.named_tests)
    for split in dict.fromkeys(["id_test", "ood_test", *named]):
        for family, contrast, comparison in effects(results, split):
            about, name = by_family[family], comparison.metric.name
            rows.append(
                [
                    about.task,
                    about.holdout,
                    name,
                    split,
                    *contrast[:3],
                    *_cells(comparison.gain),
                    comparison.p,
                ]
            )
    return _csv([EFFECT_COLUMNS.split(), *rows])


def table_csv(table: pa.Table) -> str:
    text = io.StringIO()
    writer = csv.writer(text)
    for row in (table.column_names, *zip(*table.to_pydict().values(), strict=True)):
        writer.writerow(
            f"{c:.7g}" if isinstance(c, float) else spreadsheet_text(str(c)) for c in row
        )
    return text.getvalue()


def _csv(rows: Iterable[Iterable[object]]) -> str:
    text = io.StringIO()
    writer = csv.writer(text)
    for row in rows:
        writer.writerow(spreadsheet_text(cell) if isinstance(cell, str) else cell for cell in row)
    return text.getvalue()


def _names(results: Results, candidate: Candidate) -> list[object]:
    about = results.state.datasets[candidate.dataset]
    row = {"row": candidate.levels["row"]} if "row" in candidate.levels else {}
    params = json.dumps(row | candidate.params | about.levels)
    return [about.task, candidate.method, params, candidate.rule]


def _cells(value: Estimate | None) -> list[float | None]:
    """Give the mean and the ends of its interval."""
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
        goal = results.objective.metric.goal
        for search in results.state.searches:
            title = f"{search.dataset} {' '.join(search.spaces)}"
            study = optuna.create_study(storage=storage, study_name=title, direction=goal)
            study.add_trials(_optuna_trials(results, search))
        storage.engine.dispose()
        return path.read_bytes()


def _optuna_trials(results: Results, search: SearchState) -> list[optuna.trial.FrozenTrial]:
    trials = []
    for whole in search.trials:
        trial = whole.furthest
        scores = results.values(trial, search.tune_on).values()
        seeds = len(scores)
        frozen = as_optuna(search, trial, fmean(scores) if scores else None, seeds)
        if trial.state == "failed":
            frozen.state = TrialState.FAIL
        elif trial.state == "running":
            frozen.state, frozen.datetime_complete = TrialState.RUNNING, None
        frozen.user_attrs = {"origin": trial.origin, "seeds": seeds, "runs": trial.runs}
        for split in ("id_dev", "ood_dev", "inferred"):
            if values := results.values(trial, split):
                frozen.user_attrs[words.split_name(results.state, search.dataset, split)] = fmean(
                    values.values()
                )
        trials.append(frozen)
    return trials
