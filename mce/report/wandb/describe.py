"""What W&B should show of a study: a run for each setting, a sweep for each search, a summary."""

import re
from collections.abc import Iterator, Mapping, Sequence

from mce.analysis.results import Results
from mce.metrics.base import Objective
from mce.metrics.standard import METRICS
from mce.report import text
from mce.report.curves import Curve, average_curves
from mce.report.figure import Picture
from mce.report.sections import headline_tables, verdicts
from mce.report.wandb.messages import Outcome, Run, Sweep
from mce.report.wandb.sweep_config import sweep_config
from mce.spec import digest, training_key
from mce.store.state import Candidate, Paused, SearchState, Trial


def changed_runs(results: Results, known: Mapping[str, str], final: bool = True) -> Iterator[Run]:
    """The settings that have something to show, other than the content `known` for their key."""
    sweep_of = {key: sweep for sweep in sweeps(results) for key in sweep.members}
    # A trial's pauses come before it, so each key is left with the furthest that has begun.
    settings = {
        _key(results, setting): (dataset, setting)
        for dataset, setting in results.settings()
        if setting.runs
    }
    for key, (dataset, setting) in settings.items():
        # Intervals need the user's metrics, which only the study's `final` results can call.
        waits = isinstance(setting, Candidate) and results.state.own_metrics and not final
        finished = _is_finished(results, setting) and not waits
        live = [] if finished else _live_curve(results, setting)
        if finished:
            runs = [[run.spec.key, run.status] for run in results.finished_runs(setting)]
            content = digest([*runs, *_versions(results).values()])
        elif live:
            content = f"step {live[-1]['step']}"
        else:
            continue
        if known.get(key) == content:
            continue
        outcome = _outcome(results, dataset, setting) if finished else None
        phase = "search" if isinstance(setting, Trial) else results.phases[setting.runs[0]]
        yield Run(
            key=key,
            name=f"{text.name(setting, marked=False)} ({dataset}, {phase})",
            job_type=phase,
            content=content,
            config=_config(results, dataset, setting),
            sweep=sweep_of.get(key),
            live=_renamed_curve(results, dataset, live) if outcome is None else outcome.curve,
            outcome=outcome,
        )


def _config(results: Results, dataset: str, setting: Trial | Candidate) -> dict[str, object]:
    about, levels = results.state.datasets[dataset], getattr(setting, "levels", {})
    known = {"holdout": about.holdout, "commit": results.state.provenance.get("commit")}
    config = {"task": about.task, "method": setting.method, **setting.settings, **about.levels}
    return levels | config | {name: value for name, value in known.items() if value}


def sweeps(results: Results) -> list[Sweep]:
    return [_sweep(results, search) for search in results.state.searches]


def summary_run(results: Results, pictures: Sequence[Picture]) -> Run:
    verdict, failed = " ".join(verdicts(results)), len(results.failures())
    outcome = Outcome(
        identity={
            "verdict": verdict,
            "runs": len(results.runs) - failed,
            "failed_runs": failed,
            **_versions(results),
        },
        tables={table.title: (table.header, table.rows) for table in headline_tables(results)},
        images={f"figures/{found.name}": (found.png, found.caption) for found in pictures},
    )
    return Run(
        key=digest([results.state.id, "summary"]),
        name="summary",
        job_type="summary",
        content=digest([verdict, sorted(results.runs), failed, *_versions(results).values()]),
        notes=verdict,
        outcome=outcome,
    )


def _versions(results: Results) -> dict[str, str]:
    """Name what a run's figures were worked out by. It is logged again when that changes."""
    codes = {metric.name: metric.code for metric in results.state.own_metrics}
    return {"intervals": "seeds and examples"} | ({"own_metrics": digest(codes)} if codes else {})


def _renamed(results: Results, dataset: str, key: str) -> str:
    """Call Hard by its own name in a key that starts with a split."""
    return re.sub("^ood_", "hard_", key) if results.state.datasets[dataset].hard else key


def _renamed_curve(results: Results, dataset: str, curve: Curve) -> Curve:
    return [{_renamed(results, dataset, key): v for key, v in point.items()} for point in curve]


def _key(results: Results, setting: Trial | Candidate) -> str:
    """The same for a setting however many seeds and steps it gets."""
    early = setting.paused.values() if isinstance(setting, Trial) else []
    cell = getattr(setting, "levels", {}).values()  # two cells may share their runs
    return digest([results.state.id, [*early, *setting.runs][0], *cell])


def _is_finished(results: Results, setting: Trial | Candidate) -> bool:
    if isinstance(setting, Trial) and setting.state == "running":
        return False
    return all(key in results.runs for key in setting.runs)


def _sweep(results: Results, search: SearchState) -> Sweep:
    name = results.state.id
    if len(results.state.searches) > 1:
        name += f" ({search.dataset}, {', '.join(search.spaces)})"
    split = text.split_name(results.state, search.dataset, results.objective.split)
    return Sweep(
        key=digest([results.state.id, "sweep", search.key]),
        config=sweep_config(name, search, Objective(results.objective.metric, split)),
        members=[_key(results, trial) for trial in search.trials],
    )


def _finished_curves(results: Results, setting: Trial | Candidate) -> list[Curve]:
    return [run.curve for run in results.finished_runs(setting) if run.status == "ok"]


def _live_curve(results: Results, setting: Trial | Candidate) -> Curve:
    """A point cannot be revised, so it waits until all the seeds in training have reached it."""
    keys = map(training_key, setting.runs)
    training = [results.live[key].curve for key in keys if key in results.live]
    if not any(training):
        return []
    reached = min(curve[-1]["step"] for curve in training if curve)
    averaged = average_curves([*_finished_curves(results, setting), *training])
    return [point for point in averaged if point["step"] <= reached]


def _outcome(results: Results, dataset: str, setting: Trial | Candidate) -> Outcome:
    runs = results.finished_runs(setting)
    scores = [results.scores(run_id) for run_id in setting.runs]
    names = sorted({(split, name) for found in scores for split in found for name in found[split]})
    keys = {
        (split, metric): _renamed(results, dataset, f"{split}/{metric}") for split, metric in names
    }
    header = ["seed", "status", "cause", *keys.values()]
    rows: list[list[object]] = []
    for run, found in zip(runs, scores, strict=True):
        values = [found.get(split, {}).get(metric) for split, metric in names]
        rows.append([run.spec.seed, run.status, run.cause, *values])

    summary: dict[str, object] = {}
    if isinstance(setting, Trial):
        summary = {"trial/number": setting.number, "trial/state": setting.state}
        if setting.paused:
            summary["trial/share_of_steps"] = setting.share if isinstance(setting, Paused) else 1
    own = (metric.name for metric in results.state.own_metrics)
    shown = {*own, *(metric.name for metric in METRICS.values())}
    for (split, metric), key in keys.items():
        if metric not in shown:  # the table of seeds has the diagnostics
            continue
        estimate = results.estimate(setting, split, results.state.metric_named(metric))
        if estimate is None:
            continue
        summary[key] = estimate.mean
        if metric not in ("accuracy", results.state.metric):
            continue
        if estimate.std is not None:
            summary[f"{key}_std"] = estimate.std
        if estimate.half_width is not None:
            summary[f"{key}_ci95"] = estimate.half_width
            summary[f"{key}_low"] = estimate.low
            summary[f"{key}_high"] = estimate.high
    failed = len(results.failures(setting))
    return Outcome(
        identity={"seeds": len(runs) - failed, "failed_seeds": failed, **_versions(results)},
        summary=summary,
        curve=_renamed_curve(results, dataset, average_curves(_finished_curves(results, setting))),
        tables={"per_seed": (header, rows)},
    )
