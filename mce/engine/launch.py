"""Chooses the executor that builds what a study lacks: this process, Ray Tune or Ray Train."""

import functools
import os
from collections.abc import Callable, Iterable, Sequence
from dataclasses import replace
from typing import Any

import torch

from mce.engine.local import build_on_driver, run_in_process
from mce.engine.observer import Observer
from mce.engine.resources import Capacity, Layout, Nodes
from mce.engine.scheduler import Scheduler
from mce.engine.session import on_a_cluster, ray_session
from mce.engine.stalls import Stalls
from mce.training.devices import usable_gpus


def this_machine() -> Capacity:
    cpus = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count()
    return Capacity(Nodes(cpus or 1, usable_gpus()))


def fit_layout(layout: Layout) -> Layout:
    """Fit the layout to where the study would run, without waiting or starting Ray here."""
    if not on_a_cluster():
        return layout.fit(this_machine())
    with ray_session():
        from mce.engine.cluster import Cluster

        capacity = Cluster().capacity()
    nodes_may_come = capacity.absent_hosts or not capacity.usable
    return layout.on(capacity) if nodes_may_come else layout.fit(capacity)


def build_missing(scheduler: Scheduler, layout: Layout, observer: Observer) -> None:
    """Finish the study. With no cluster it starts in this process, and moves to Ray if slow."""
    if scheduler.finished:
        return
    scheduler.log, stalls = observer.note, Stalls(scheduler.store, observer)
    with stalls.watching():
        if not on_a_cluster():
            local = fit_layout(layout)
            if layout.workers is None and layout.executor != "ray":
                observer.starting(replace(local, most_runs=1))
                build_on_driver(scheduler, local, observer.note)
                observer.training()
                run_in_process(
                    scheduler, local, stalls, local.at_once if layout.executor == "auto" else 1
                )
                torch.cuda.empty_cache()  # Ray's workers may need the GPU
        if not scheduler.finished:
            _build_on_ray(scheduler, layout, observer, stalls)


def _build_on_ray(scheduler: Scheduler, layout: Layout, observer: Observer, stalls: Stalls) -> None:
    with ray_session() as stays_connected:
        from mce.engine.cluster import Cluster
        from mce.engine.feed import Feed
        from mce.engine.waiting import Waits, settle

        cluster, spread = Cluster(observer), None
        layout = settle(layout, cluster, observer)
        cluster.require_shared(scheduler.store.out)
        observer.starting(layout)
        if on_a_cluster():
            spread = functools.partial(_spread, layout)
        build_on_driver(scheduler, layout, observer.note, spread)
        observer.training()
        scheduler.pace.begin(layout.at_once)
        feed = Feed(scheduler, layout, Waits(cluster, observer), stalls)
        if scheduler.finished:
            return
        if layout.workers is None:
            from mce.engine.tune import run_on_tune

            run_on_tune(feed)
        else:
            from mce.engine.worker_groups import run_on_train

            run_on_train(feed, stays_connected)


def _spread(
    layout: Layout, make: Callable[[], Callable[[Any], int]], items: Sequence[Any]
) -> Iterable[int]:
    from mce.engine.spread import spread_over_workers  # loads Ray Data, which is slow

    return spread_over_workers(make, items, layout)
