"""How long the runs that are missing will take."""

import math
from statistics import fmean

from mce.errors import InputError
from mce.methods.reference import REFERENCE
from mce.study.preflight import has_stored_encoder
from mce.study.run import prepare_process
from mce.study.rungs import RUNGS
from mce.study.schedule import Schedule
from mce.study.state import Finalist
from mce.study.stopwatch import Stopwatch


def remaining_seconds(schedule: Schedule, threads: int, device: str | None) -> float:
    """The missing runs' time and any encoder's, one after another. It errs high where runs stop.

    It leaves out the reference, the bias-only model and the twins that infer groups, which train
    once for all runs. It is NaN if a task's models cannot be timed, and no run of theirs has ended.
    """
    state, plan = schedule.state, schedule.plan
    missing = state.most_runs() - schedule.stored
    if not missing:
        return 0.0
    prepare_process(threads)
    watches = {task: Stopwatch(plan, task, device) for task in plan.tasks}
    each = {(f.task, f.method): _seconds(schedule, f, watches[f.task]) for f in plan.defaults}
    specs = [job.spec for job in schedule.waiting.values() if job.spec.method != REFERENCE]
    known = [each[spec.task, spec.method] for spec in specs if spec.pause_at is None]
    searched = [each[search.task, method] for search in state.searches for method in search.spaces]
    others = missing - len(known) - (1 - RUNGS[0]) * schedule.pace.early_left(state)
    unencoded = {each.task for each in plan.defaults if not has_stored_encoder(plan, each)}
    encoding = sum(watches[task].encoding_seconds for task in unencoded)
    return encoding + sum(known) + others * fmean(searched or [0.0])


def _seconds(schedule: Schedule, finalist: Finalist, stopwatch: Stopwatch) -> float:
    """One run's time: from stored runs of the method, or else by timing a few steps here."""
    stored = [
        run.seconds
        for run in schedule.runs.values()
        if (run.spec.task, run.spec.method, run.status) == (finalist.task, finalist.method, "ok")
        and run.spec.pause_at is None
    ]
    if stored:
        return fmean(stored)
    try:
        return stopwatch.run_seconds(finalist)
    except InputError:  # such as a model that cannot be fetched, or a sample that lacks a group
        return math.nan
