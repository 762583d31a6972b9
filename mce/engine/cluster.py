"""Questions for a running cluster: what can it give, and can every node see the store?"""

import contextlib
import uuid
from collections.abc import Callable
from typing import Any, TypeVar

import ray
from ray.util.scheduling_strategies import NodeAffinitySchedulingStrategy

from mce.engine import internals
from mce.engine.observer import Observer
from mce.engine.resources import Autoscaling, Capacity, Nodes
from mce.engine.session import on_a_cluster
from mce.errors import InputError
from mce.storage import Folder
from mce.training.devices import usable_gpus

PROBE_SECONDS = 120
T = TypeVar("T")


def on_head(function: Callable[..., T], *args: object) -> T:
    task = ray.remote(num_cpus=0, resources=internals.ON_HEAD)(function)
    answer: T = ray.get(task.remote(*args))
    return answer


class Cluster:
    """The cluster that this process is connected to."""

    def __init__(self, observer: Observer | None = None) -> None:
        self.observer = observer or Observer()
        self._gpus_work: dict[str, bool] = {}  # by node
        config = on_head(internals.autoscaler_config) if on_a_cluster() else None
        self.autoscaling = Autoscaling.from_config(config) if config else Autoscaling()
        self._see_the_store = {ray.get_runtime_context().get_node_id()}

    def capacity(self) -> Capacity:
        """Count the nodes' CPUs, and those GPUs that torch can train on."""
        head, workers = Nodes(0, 0), []
        for node in _live_nodes():
            shape = Nodes.of(node["Resources"])
            if shape.cpus and shape.gpus and not self._has_working_gpus(node):
                shape = shape._replace(gpus=0)
            if internals.ON_HEAD.keys() <= node["Resources"].keys():
                head = shape
            else:
                workers.append(shape)
        return Capacity(head, workers, self.autoscaling)

    def _has_working_gpus(self, node: dict[str, Any]) -> bool:
        """Ask the node's torch, since Ray also counts Apple's GPU and cards with no driver.

        Once one node has passed, the others are trusted, so that a large cluster is not held up.
        """
        name = node["NodeID"]
        if name not in self._gpus_work and not any(self._gpus_work.values()):
            there = NodeAffinitySchedulingStrategy(name, soft=False)
            probe = ray.remote(num_cpus=0, max_calls=1, scheduling_strategy=there)(usable_gpus)
            with contextlib.suppress(ray.exceptions.RayError):  # `require_shared` says why
                self._gpus_work[name] = ray.get(probe.remote(), timeout=PROBE_SECONDS) > 0
            if not self._gpus_work.setdefault(name, True):
                self.observer.warn(
                    f"Ray counts a GPU on {node['NodeManagerAddress']} that torch cannot train on, "
                    "so that node counts as CPUs only."
                )
        return self._gpus_work.get(name, True)

    def require_shared(self, out: Folder) -> None:
        """Workers read data from `out` and write results to it, so all that train must see it.

        Only nodes that have joined since the last call are asked.
        """
        new = [
            node
            for node in _live_nodes()
            if node["NodeID"] not in self._see_the_store and node["Resources"].get("CPU")
        ]
        if not new:
            return
        name = f".{uuid.uuid4().hex}.probe"
        out.write(name, b"mce")
        try:
            _probe(new, out, name)
        finally:
            out.delete(name)
        self._see_the_store.update(node["NodeID"] for node in new)


def _live_nodes() -> list[dict[str, Any]]:
    return [node for node in ray.nodes() if node["Alive"]]


def _probe(nodes: list[dict[str, Any]], out: Folder, name: str) -> None:
    probe, addresses = ray.remote(num_cpus=0, max_retries=0)(_sees), {}
    for node in nodes:
        there = NodeAffinitySchedulingStrategy(node["NodeID"], soft=False)
        answer = probe.options(scheduling_strategy=there).remote(out, name)
        addresses[answer] = node["NodeManagerAddress"]
    ready, _ = ray.wait(list(addresses), num_returns=len(addresses), timeout=PROBE_SECONDS)
    for answer in ready:
        try:
            sees = ray.get(answer)
        except ray.exceptions.RayTaskError as error:
            raise InputError(
                f"The node {addresses[answer]} cannot run mce "
                f"({str(error).strip().splitlines()[-1]}). Install the same version on every node."
            ) from error
        except ray.exceptions.RayError:  # a node that was lost just now says nothing
            continue
        if not sees:
            raise InputError(
                f"The node {addresses[answer]} cannot see {out}. On several nodes, "
                "--out must be a shared folder, or an s3:// or gs:// URI that all can reach."
            )


def _sees(out: Folder, name: str) -> bool:
    try:
        return out.read(name) is not None
    except OSError:
        return False
