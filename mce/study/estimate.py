"""How long the runs that are missing will take."""

import math
import time
from statistics import fmean

from mce.methods import get_method
from mce.methods.reference import REFERENCE
from mce.study.run import build_trainer, prepare_process
from mce.study.schedule import Schedule
from mce.study.state import Finalist
from mce.tasks import get_task
from mce.tasks.base import DEV_SPLITS
from mce.tasks.parquet import TableExamples
from mce.tasks.source import Prepared

WARM_UP_STEPS, TIMED_STEPS = 2, 4


def remaining_seconds(schedule: Schedule, threads: int) -> float:
    """The missing runs' time, one after another. It errs high where runs can stop early.

    It leaves out the reference and the twins that infer groups, which train once for all runs.
    It is NaN if a task's models need prepared data, and no run of theirs has finished.
    """
    state = schedule.state
    missing = state.most_runs() - schedule.stored
    if not missing:
        return 0.0
    prepare_process(threads)
    defaults = schedule.plan.defaults
    each = {(finalist.task, finalist.method): _seconds(schedule, finalist) for finalist in defaults}
    specs = [job.spec for job in schedule.waiting.values() if job.spec.method != REFERENCE]
    known = [each[spec.task, spec.method] for spec in specs]
    searched = [each[search.task, method] for search in state.searches for method in search.spaces]
    return sum(known) + (missing - len(known)) * fmean(searched or [0.0])


def _seconds(schedule: Schedule, finalist: Finalist) -> float:
    """One run's time: from stored runs of the method, or else by timing a few steps here."""
    stored = [
        run.seconds
        for run in schedule.runs.values()
        if (run.spec.task, run.spec.method, run.status) == (finalist.task, finalist.method, "ok")
    ]
    if stored:
        return fmean(stored)
    source = schedule.plan.sources[finalist.task]
    if source.recipe or source.side_tables or not source.fingerprint:
        return math.nan
    if get_method(finalist.method).needs_reference:
        return math.nan
    short = {"max_steps": WARM_UP_STEPS + TIMED_STEPS, "epochs": None, "check_every": 1000}
    short["keep_best"] = None
    spec = schedule.plan.spec(finalist.task, finalist.method, finalist.settings | short, 0)
    task = get_task(finalist.task).models.bind(Prepared({}, {}), spec.settings)
    trainer = build_trainer(task, spec)
    rows = next(part for part in source.splits["train"]() if not isinstance(part, str))
    times: list[float] = []
    examples = TableExamples(rows, task.decode)
    dev = dict.fromkeys(DEV_SPLITS, TableExamples(rows.slice(0, 8), task.decode))  # to refit on
    trainer.fit(examples, monitor=dev, callback=lambda step, curve: times.append(time.monotonic()))
    check = time.monotonic() - times[-1]
    step = (times[-1] - times[-1 - TIMED_STEPS]) / TIMED_STEPS
    steps = finalist.training.for_examples(len(rows)).max_steps
    steps *= len(get_method(finalist.method).stages)
    return float(steps * step + (steps // finalist.training.check_every + 1) * check)
