"""Questions for a running cluster: how large can it get, and can every node see the store?"""

import uuid

import ray
from ray._private.state import state as global_state
from ray.util.scheduling_strategies import NodeAffinitySchedulingStrategy

from mce.engine.resources import Nodes
from mce.errors import InputError
from mce.storage import Folder

UNLIMITED_NODES = 1000
PROBE_SECONDS = 120


def capacity() -> list[Nodes]:
    """The live nodes, or on an autoscaling cluster all that it may have."""
    alive = [node["Resources"] for node in ray.nodes() if node["Alive"]]
    present = [Nodes(node.get("CPU", 0), node.get("GPU", 0)) for node in alive]
    config = global_state.get_cluster_config()
    possible = [
        Nodes(
            group.resources.get("CPU", 0),
            group.resources.get("GPU", 0),
            UNLIMITED_NODES if group.max_count < 0 else group.max_count,
        )
        for group in (config.node_group_configs if config else ())
    ]
    return max(present, possible, key=_size)


def _size(cluster: list[Nodes]) -> tuple[float, float]:
    return sum(n.gpus * n.number for n in cluster), sum(n.cpus * n.number for n in cluster)


def require_shared(out: Folder) -> None:
    """Workers read data from `out` and write results to it, so all that can train must see it."""
    here = ray.get_runtime_context().get_node_id()
    others = [
        node
        for node in ray.nodes()
        if node["Alive"] and node["NodeID"] != here and node["Resources"].get("CPU")
    ]
    if not others:
        return
    name = f".{uuid.uuid4().hex}.probe"
    out.write(name, b"mce")
    try:
        probe = ray.remote(num_cpus=0, max_retries=0)(_sees)
        asked = [
            probe.options(
                scheduling_strategy=NodeAffinitySchedulingStrategy(node["NodeID"], soft=False)
            ).remote(out, name)
            for node in others
        ]
        ready, _ = ray.wait(asked, num_returns=len(asked), timeout=PROBE_SECONDS)
        for node, answer in zip(others, asked, strict=True):
            try:
                blind = answer in ready and not ray.get(answer)
            except ray.exceptions.RayError:  # a node that was lost just now says nothing
                continue
            if blind:
                raise InputError(
                    f"The node {node['NodeManagerAddress']} cannot see {out}. On several nodes, "
                    "--out must be a shared folder, or an s3:// or gs:// URI that all can reach."
                )
    finally:
        out.delete(name)


def _sees(out: Folder, name: str) -> bool:
    try:
        return out.read(name) is not None
    except OSError:
        return False
