"""Waiting for nodes: until a study can start, and whenever its runs have no slot."""

import collections
import time

import ray

from mce.engine import internals
from mce.engine.cluster import Cluster, on_head
from mce.engine.observer import Observer
from mce.engine.resources import Capacity, Layout

SECONDS_BETWEEN_LOOKS = 2
# A slot that is free is taken sooner than this.
SECONDS_BEFORE_SAYING = 5
# How long hosts that might bring the first GPU are waited for, once a study could start on CPUs.
SECONDS_FOR_LATE_HOSTS = 300
SECONDS_A_REFUSAL_COUNTS = 120


def settle(layout: Layout, cluster: Cluster, observer: Observer) -> Layout:
    """Fit the layout to the cluster, after waiting for nodes if only they can show what it has."""
    started_empty, could_start_at = not cluster.capacity().usable, None
    while True:
        capacity = cluster.capacity()
        fitted = layout.on(capacity)
        if fitted.most_runs:
            could_start_at = could_start_at or time.monotonic()
            gpus_may_come = layout.gpus is None and not fitted.gpus and capacity.absent_hosts
            if not gpus_may_come or time.monotonic() - could_start_at > SECONDS_FOR_LATE_HOSTS:
                break
            observer.waiting(
                f"{_absent(capacity)}, and may have GPUs. "
                "To start now, on CPUs, give --gpus-per-worker 0"
            )
        elif capacity.absent_hosts:
            observer.waiting(_absent(capacity))
        elif started_empty and not (cluster.autoscaling.types or cluster.autoscaling.hosts):
            observer.waiting(
                f"the cluster ({capacity}) has no room for a run, and no autoscaler. "
                "Add nodes with `ray start --address`"
            )
        else:
            break
        time.sleep(SECONDS_BETWEEN_LOOKS)
    observer.waiting(None)
    return layout.fit(capacity)


class Waits:
    """Tells the observer when runs wait for a slot, and why. Call `look` as often as you like."""

    def __init__(self, cluster: Cluster, observer: Observer) -> None:
        self.cluster, self.observer = cluster, observer
        self.waiting = False
        self._looked_at = self._placed_at = time.monotonic()

    def look(self, wanted: int) -> None:
        """`wanted` is how many runs should have a slot. Any more are only queued."""
        now = time.monotonic()
        if now - self._looked_at < SECONDS_BETWEEN_LOOKS:
            return
        self._looked_at = now
        states = collections.Counter(
            each.state for each in internals.own_placement_groups().values()
        )
        asking = states["PENDING"] + states["RESCHEDULING"]
        self.waiting = asking > 0 and states["CREATED"] < wanted
        if not self.waiting:
            self._placed_at = now
            self.observer.waiting(None)
        elif now - self._placed_at > SECONDS_BEFORE_SAYING:
            try:
                self.observer.waiting(self._reason())
            except ray.exceptions.RayError:  # a busy head must not end the study
                self.observer.waiting("the head did not say why. See `ray status`")

    def _reason(self) -> str:
        capacity = self.cluster.capacity()
        if capacity.absent_hosts:
            return _absent(capacity)
        if not self.cluster.autoscaling.types:
            return f"the cluster ({capacity}) is full: other jobs hold it, or nodes have left"
        launches = internals.launches()
        if launches.starting:
            if answer := on_head(internals.unplaced_pod):
                return f"Kubernetes has no node for a worker's pod yet: {answer[:300]}"
            return f"{_count(launches.starting)} starting"
        for node_type, when in launches.refused.items():
            if time.time() - when < SECONDS_A_REFUSAL_COUNTS:
                answer = on_head(internals.last_refusal, node_type) or "no reason was given"
                return f"no {node_type} node is to be had, and Ray keeps asking: {answer[:300]}"
        if launches.asked_for:
            return f"{_count(launches.asked_for)} asked for"
        return "the autoscaler has yet to add a node, or is at its limit. See `ray status`"


def _absent(capacity: Capacity) -> str:
    hosts = capacity.autoscaling.hosts
    return f"{capacity.absent_hosts} of the {hosts} worker host(s) have yet to join"


def _count(node_types: list[str]) -> str:
    counts = collections.Counter(node_types)
    return " and ".join(f"{number} {name} node(s)" for name, number in sorted(counts.items()))
