"""Questions for a running cluster: what can it give, and can every node see the store?"""

import uuid
from collections.abc import Callable
from typing import Any, TypeVar

import ray
from ray.util.scheduling_strategies import NodeAffinitySchedulingStrategy

from mce.engine import internals
from mce.engine.resources import Autoscaling, Capacity, Nodes
from mce.engine.session import on_a_cluster
from mce.errors import InputError
from mce.storage import Folder

PROBE_SECONDS = 120
T = TypeVar("T")


def on_head(function: Callable[..., T], *args: object) -> T:
    task = ray.remote(num_cpus=0, resources=internals.ON_HEAD)(function)
    answer: T = ray.get(task.remote(*args))
    return answer


class Cluster:
    """The cluster that this process is connected to."""

    def __init__(self) -> None:
        config = on_head(internals.autoscaler_config) if on_a_cluster() else None
        self.autoscaling = Autoscaling.from_config(config) if config else Autoscaling()
        self._see_the_store = {ray.get_runtime_context().get_node_id()}

    def capacity(self) -> Capacity:
        head, workers = Nodes(0, 0), []
        for node in _live_nodes():
            if internals.ON_HEAD.keys() <= node["Resources"].keys():
                head = Nodes.of(node["Resources"])
            else:
                workers.append(Nodes.of(node["Resources"]))
        return Capacity(head, workers, self.autoscaling)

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
