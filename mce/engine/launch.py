"""Train a schedule's runs, on Ray or (for one plain run) in this process."""

import contextlib
import functools
import os
from collections.abc import Callable, Iterable, Sequence

from mce.engine.jobs import run_here
from mce.engine.observer import Observer
from mce.engine.resources import Capacity, Layout, Nodes
from mce.engine.session import on_a_cluster, ray_session
from mce.engine.stalls import Stalls
from mce.study.encoding import Encoding, PartEncoder, encode
from mce.study.features import Part
from mce.study.plan import Plan
from mce.study.preflight import encodings
from mce.study.prepare import derive, prepare
from mce.study.rehearsal import rehearse
from mce.study.run import prepare_process
from mce.study.schedule import Schedule
from mce.study.store import Store
from mce.tasks import get_task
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


def prepare_data(
    plan: Plan,
    store: Store,
    layout: Layout,
    log: Callable[[str], None],
    observer: Observer | None = None,
) -> None:
    """Prepare each task's data here. On a cluster, workers run any encoder and bias-only model."""
    for name, source in plan.sources.items():
        task, data = get_task(name), store.data(source.fingerprint)
        prepare(data, task, source, log)
        for encoding in encodings(plan, name, data):
            encode(encoding, functools.partial(_encode_parts, layout=layout), log)
        rehearse(plan, name, data, layout.workers or 1, bool(layout.gpus), log)
        if not source.derives or data.is_derived():
            continue
        if on_a_cluster():
            from mce.engine.bias import derive_on_worker
            from mce.engine.cluster import Cluster
            from mce.engine.waiting import Waits

            derive_on_worker(data, name, layout, log, Waits(Cluster(), observer or Observer()))
        else:
            derive(data, task, layout.device, layout.cpus, log)
        for note in data.notes(derived_only=True):
            log(note)


def _encode_parts(encoding: Encoding, parts: Sequence[Part], layout: Layout) -> Iterable[int]:
    if on_a_cluster():
        from mce.engine.features import encode_on_workers

        return encode_on_workers(encoding, parts, layout)
    prepare_process(layout.cpus * layout.at_once * (layout.workers or 1))
    return map(PartEncoder(encoding, layout.device), parts)


def mend_data(plan: Plan, store: Store, layout: Layout, log: Callable[[str], None]) -> None:
    """For a study with nothing to train. Its report still reads the data, which may be damaged."""
    for name, source in plan.sources.items():
        data = store.data(source.fingerprint)
        is_whole = data.is_prepared() and (data.is_derived() or not source.derives)
        if not (is_whole and all(each.features.is_whole() for each in encodings(plan, name, data))):
            with ray_session() if on_a_cluster() else contextlib.nullcontext():
                prepare_data(plan, store, fit_layout(layout), log)


def train_missing(
    schedule: Schedule, layout: Layout, on_start: Callable[[Layout], None], observer: Observer
) -> None:
    """`on_start` gets the fitted layout once all checks have passed."""
    if schedule.finished:
        return
    stalls = Stalls(schedule.store, observer)
    if not on_a_cluster():
        local = fit_layout(layout)
        if schedule.state.kind == "run" and layout.workers is None:
            on_start(local)
            with stalls.watching():
                while jobs := schedule.take(together=True):
                    stalls.follow("here", jobs)
                    schedule.finish(jobs, run_here(jobs, schedule.store, local))
            return
    with ray_session() as stays_connected:
        from mce.engine.cluster import Cluster
        from mce.engine.feed import Feed
        from mce.engine.waiting import Waits, settle

        cluster = Cluster(observer)
        fitted = settle(layout, cluster, observer)
        cluster.require_shared(schedule.store.out)
        on_start(fitted)
        feed = Feed(schedule, fitted, Waits(cluster, observer), stalls)
        with stalls.watching():
            if fitted.workers is None:
                from mce.engine.tune import run_on_tune

                run_on_tune(feed)
            else:
                from mce.engine.crews import run_on_crews

                run_on_crews(feed, stays_connected)
