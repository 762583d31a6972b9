"""Carry out a schedule, on Ray or (for one plain run) in this process."""

import os
from collections.abc import Callable

import torch

from mce.engine.jobs import run_here
from mce.engine.resources import Layout, Nodes
from mce.engine.session import cluster_address, ray_session
from mce.study.plan import Plan
from mce.study.prepare import derive, prepare
from mce.study.rehearsal import rehearse
from mce.study.schedule import Schedule
from mce.study.store import Store
from mce.tasks import get_task
from mce.tasks.base import Say


def this_machine() -> list[Nodes]:
    cpus = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count()
    return [Nodes(cpus or 1, torch.cuda.device_count())]


def fit_layout(layout: Layout) -> Layout:
    """Fit the layout to where the study would run, without starting Ray on this machine."""
    if cluster_address() is None:
        return layout.fit(this_machine())
    with ray_session():
        from mce.engine.cluster import capacity

        return layout.fit(capacity())


def prepare_data(plan: Plan, store: Store, layout: Layout, say: Say) -> None:
    """Prepare each task's data here. Its bias-only model is trained where there is a GPU."""
    for name, source in plan.sources.items():
        task, data = get_task(name), store.data(source.fingerprint)
        prepare(data, task, source, say)
        rehearse(plan, name, data, layout.workers or 1, bool(layout.gpus), say)
        if not source.derives or data.derived() is not None:
            continue
        if layout.gpus and not torch.cuda.is_available():
            import ray

            say("training the bias-only model on a GPU node")
            remote = ray.remote(num_gpus=layout.gpus, max_retries=layout.retries)(derive)
            ray.get(remote.remote(data, task, None, layout.cpus, print))
        else:
            derive(data, task, layout.device, layout.cpus, say)
        for note in data.notes(derived_only=True):
            say(note)


def carry_out(schedule: Schedule, layout: Layout, on_start: Callable[[Layout], None]) -> None:
    """Train what is missing. `on_start` gets the fitted layout once all checks have passed."""
    if schedule.finished:
        return
    if cluster_address() is None:
        local = fit_layout(layout)
        if schedule.state.kind == "run" and layout.workers is None:
            on_start(local)
            jobs = schedule.take(together=True)
            schedule.finish(jobs, run_here(jobs, schedule.store, local))
            return
    with ray_session():
        from mce.engine.cluster import capacity, require_shared
        from mce.engine.tune import run_on_ray

        fitted = layout.fit(capacity())
        require_shared(schedule.store.out)
        on_start(fitted)
        run_on_ray(schedule, fitted)
