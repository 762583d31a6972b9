"""What a run needs, and how many runs a cluster can hold. Plain arithmetic, without Ray."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any, NamedTuple, Self

from mce.errors import InputError, unknown
from mce.options import option

EXECUTORS = ("auto", "local", "ray")
# KubeRay's default limit is two billion.
MOST_NODES = 1000


class Nodes(NamedTuple):
    """Nodes of one shape that exist, or that the autoscaler may add."""

    cpus: float
    gpus: float
    number: int = 1

    @classmethod
    def of(cls, resources: dict[str, float], number: int = 1) -> Self:
        return cls(resources.get("CPU", 0), resources.get("GPU", 0), number)


class Autoscaling(NamedTuple):
    """What an autoscaler may start. `hosts` are workers whose shape shows only once they join."""

    types: Sequence[Nodes] = ()
    most_workers: int = 0
    hosts: int = 0

    @classmethod
    def from_config(cls, config: dict[str, Any]) -> Self:
        """From a cluster launcher's file, with Ray's defaults filled in."""
        types, hosts = [], 0
        most_workers = min(config["max_workers"], MOST_NODES)
        for name, node_type in config["available_node_types"].items():
            resources = node_type.get("resources", {})
            if "CPU" not in resources:
                hosts += node_type.get("min_workers", 0)
            elif name != config["head_node_type"]:
                number = min(node_type.get("max_workers", most_workers), most_workers)
                types.append(Nodes.of(resources, number))
        return cls(types, most_workers, hosts)


class Capacity(NamedTuple):
    """What a cluster can give: the nodes that are up, or all that its autoscaler may start."""

    head: Nodes
    workers: Sequence[Nodes] = ()
    autoscaling: Autoscaling = Autoscaling()

    @property
    def usable(self) -> list[Nodes]:
        """Every shape of node that could train. Without a CPU, a node's GPUs are of no use."""
        shapes = [self.head, *self.workers, *self.autoscaling.types]
        return [nodes for nodes in shapes if nodes.cpus and nodes.number]

    @property
    def absent_hosts(self) -> int:
        return max(0, self.autoscaling.hosts - sum(nodes.number for nodes in self.workers))

    def slots(self, cpus: int, gpus: float) -> int:
        """How many workers of this size it can hold at once."""

        def on_each(group: Sequence[Nodes]) -> list[int]:
            slots = []
            for nodes in group:
                # A worker cannot take its fraction from two GPUs.
                by_gpu = int(nodes.gpus) * math.floor(1 / gpus + 1e-9) if gpus else math.inf
                slots += [int(min(nodes.cpus // cpus, by_gpu))] * nodes.number
            return slots

        largest_first = sorted(on_each(self.autoscaling.types), reverse=True)
        at_most = sum(largest_first[: self.autoscaling.most_workers])
        return sum(on_each([self.head])) + max(sum(on_each(self.workers)), at_most)

    def __str__(self) -> str:
        by_shape: dict[tuple[float, float], int] = {}
        for nodes in [self.head, *(self.autoscaling.types or self.workers)]:
            if nodes.cpus:
                shape = (nodes.cpus, nodes.gpus)
                by_shape[shape] = by_shape.get(shape, 0) + nodes.number
        described = [
            f"{number} node(s) of {cpus:g} CPU(s) and {gpus:g} GPU(s)"
            for (cpus, gpus), number in by_shape.items()
        ]
        most = "at most " if self.autoscaling.types else ""
        return most + ", ".join(described) if described else "no node with a CPU"


@dataclass(frozen=True)
class Layout:
    """`workers` None trains inside the Tune trial. `gpus` None takes one if there can be any."""

    workers: int | None = option(None, int, "N", "make each run a Ray Train job of N workers")
    cpus: int = option(1, int, "N", "threads and data readers", keyword="cpus_per_worker")
    gpus: float | None = option(
        None, float, "X", "0 to 1; by default 1 if there are GPUs", keyword="gpus_per_worker"
    )
    max_concurrent: int | None = option(None, int, "N", "most runs at a time")
    retries: int = option(3, int, "N", "tries again after a lost worker")
    executor: str = option(
        "auto", str, "|".join(EXECUTORS), "with no cluster, whether runs train here or on Ray"
    )
    # The runs that the cluster can hold at once. `on` and `fit` set it.
    most_runs: int = 1

    def __post_init__(self) -> None:
        for flag, value, least in (
            ("--workers", self.workers, 1),
            ("--cpus-per-worker", self.cpus, 1),
            ("--max-concurrent", self.max_concurrent, 1),
            ("--retries", self.retries, 0),
        ):
            if value is not None and value < least:
                raise InputError(f"{flag} must be at least {least}, not {value}.")
        if self.executor not in EXECUTORS:
            raise unknown("executor", self.executor, EXECUTORS)
        if self.gpus is not None and not (self.gpus == 0 or 0.001 <= self.gpus <= 1):
            raise InputError(
                f"--gpus-per-worker must be 0, a fraction or 1, not {self.gpus:g}. "
                "For more GPUs in a run, raise --workers."
            )

    @property
    def device(self) -> str | None:
        return "cpu" if self.gpus == 0 else None

    @property
    def at_once(self) -> int:
        """At least one, so that a cluster with no room is still asked for some."""
        return max(1, min(self.most_runs, self.max_concurrent or self.most_runs))

    def on(self, cluster: Capacity) -> "Layout":
        """With the GPUs settled, and the runs that the cluster can hold, which may be none."""
        gpus = self.gpus
        if gpus is None:
            gpus = float(any(nodes.gpus for nodes in cluster.usable))
        most_runs = cluster.slots(self.cpus, gpus) // (self.workers or 1)
        return replace(self, gpus=gpus, most_runs=most_runs)

    def fit(self, cluster: Capacity) -> "Layout":
        """As `on`, but refuse what could never be scheduled."""
        fitted = self.on(cluster)
        if not fitted.most_runs:
            gpus = fitted.gpus or 0.0
            raise InputError(
                f"A run needs {self.workers or 1} worker(s) with {self.cpus} CPU(s) and {gpus:g} "
                f"GPU(s) each, but the cluster ({cluster}) can hold "
                f"{cluster.slots(self.cpus, gpus)}. "
                "Lower --workers, --cpus-per-worker or --gpus-per-worker, or add nodes."
            )
        return fitted
