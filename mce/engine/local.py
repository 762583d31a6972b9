"""The executor that builds in this process."""

import time
from collections.abc import Callable
from dataclasses import replace
from statistics import median

from mce.artifacts.base import Spread, Worker, prepare_process
from mce.engine.jobs import Outcome, build_here
from mce.engine.resources import Layout
from mce.engine.scheduler import Scheduler
from mce.engine.stalls import Stalls

# Ray is worth its start for a job that is slower than this, or if it would save this much in all.
CHEAP_JOB_SECONDS, LEAST_SECONDS_SAVED = 8.0, 60.0


class _TooSlow(BaseException):
    """Leaves a training from within, past any user's code that catches errors."""


def build_on_driver(
    scheduler: Scheduler, layout: Layout, log: Callable[[str], None], spread: Spread | None = None
) -> None:
    """Build what only the study's process can. Without `spread`, it takes every slot's CPUs."""
    threads = layout.cpus * (1 if spread else layout.at_once * (layout.workers or 1))
    worker = Worker(layout.device, layout.workers or 1, bool(layout.gpus), log)
    while jobs := scheduler.take(on_driver=True):
        prepare_process(threads)
        jobs[0].build(scheduler.store, replace(worker, spread=spread) if spread else worker)
        scheduler.finish(jobs, Outcome())


def run_in_process(
    scheduler: Scheduler, layout: Layout, stalls: Stalls, slots_on_ray: int = 1
) -> None:
    """Build until the study is finished, or until Ray's several slots would clearly be sooner."""
    seconds: list[float] = []

    def leave_if_slow() -> None:
        others_wait = slots_on_ray > 1 and scheduler.pace.work_left > 1 and is_run
        if others_wait and time.monotonic() - started > CHEAP_JOB_SECONDS:
            raise _TooSlow

    worker = Worker(layout.device, on_step=leave_if_slow)
    while jobs := scheduler.take():
        stalls.follow("here", jobs)
        started, is_run = time.monotonic(), scheduler.replay.waits_for(jobs[0].key)
        try:
            outcome = build_here(jobs, scheduler.store, layout, worker)
        except _TooSlow:
            scheduler.put_back(jobs)
            break
        scheduler.finish(jobs, outcome, layout.retries)
        scheduler.save(at_most_every=0.5)
        seconds += [time.monotonic() - started] * is_run
        shared = scheduler.pace.work_left * (1 - 1 / slots_on_ray)
        if len(seconds) >= 3 and median(seconds[-9:]) * shared > LEAST_SECONDS_SAVED:
            break
    stalls.forget("here")
