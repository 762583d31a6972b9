"""Estimates, before a study starts, how long its missing runs will take."""

import math
from statistics import fmean

from mce.artifacts.base import prepare_process
from mce.artifacts.run import RunArtifact
from mce.artifacts.sanity_check import has_stored_encoder
from mce.engine.scheduler import Scheduler
from mce.engine.stopwatch import Stopwatch
from mce.errors import InputError
from mce.store.state import Candidate


def remaining_seconds(scheduler: Scheduler, threads: int, device: str | None) -> float:
    """Add up the missing runs and any encoder's pass. It errs high where runs stop early.

    It leaves out the bias models and the twins that infer groups, which train once for all runs.
    It is NaN if a task's models cannot be timed, and no run of theirs has ended.
    """
    state, configs, store = scheduler.state, scheduler.plan.configs, scheduler.store
    if not scheduler.pace.work_left:
        return 0.0
    prepare_process(threads)
    watches = {name: Stopwatch(configs, name, device) for name in state.datasets}
    examples = {(c.dataset, c.method): c for c in reversed(scheduler.plan.examples)}
    seconds = {key: _seconds(scheduler, c, watches[c.dataset]) for key, c in examples.items()}
    specs = [job.spec for job in scheduler.waiting.upto() if type(job) is RunArtifact]
    known = [seconds[state.dataset_of(s), s.method] for s in specs if s.pause_at is None]
    searched = [seconds[s.dataset, method] for s in state.searches for method in s.spaces]
    unencoded = {
        c.dataset
        for c in examples.values()
        if not has_stored_encoder(configs.spec(c.dataset, c.method, c.settings, 0), store)
    }
    others = (scheduler.pace.work_left - len(known)) * fmean(searched or [0.0])
    return sum(watches[name].encoding_seconds for name in unencoded) + sum(known) + others


def _seconds(scheduler: Scheduler, candidate: Candidate, stopwatch: Stopwatch) -> float:
    """Time one run: from stored runs of the method, or else from a few steps here."""
    stored = [
        run.seconds
        for run in scheduler.runs.values()
        if (run.spec.method, run.status, run.spec.pause_at) == (candidate.method, "ok", None)
        and scheduler.state.dataset_of(run.spec) == candidate.dataset
    ]
    if stored:
        return fmean(stored)
    try:
        return stopwatch.run_seconds(candidate)
    except InputError:  # such as a model that cannot be fetched, or a sample that lacks a group
        return math.nan
