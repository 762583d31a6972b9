"""Everything that mce uses of Ray and that Ray does not promise to keep.

Nothing else may name these. tests/engine/test_internals.py has a test for each, to run before
the pin on Ray is raised. Imports are late, because some are slow and few are needed at once.
"""

import contextlib
import os
import re
from collections.abc import Generator, Iterator
from pathlib import Path
from typing import Any, NamedTuple

import psutil
import pyarrow as pa
import ray
import yaml

# A sliver of the resource that only the head has. Whatever asks for it runs there.
ON_HEAD = {"node:__internal_head__": 0.001}
TRAIN_SWITCHES = {
    "RAY_TRAIN_HEALTH_CHECK_INTERVAL_S": "0.5",
    # A year. By default Train gives up waiting for nodes after a minute.
    "RAY_TRAIN_WORKER_GROUP_START_TIMEOUT_S": str(365 * 24 * 3600),
}
# Kubernetes mounts this in every pod.
POD_NAMESPACE = Path("/var/run/secrets/kubernetes.io/serviceaccount/namespace")
LOG_TAIL_BYTES = 1 << 20


def autoscaler_config() -> dict[str, Any] | None:
    """On the head: the node types and limits that the autoscaler works from, if there is one.

    Open-source Ray has no call for this, so it is read where the autoscaler itself reads it.
    """
    if path := _monitor_flags().get("--autoscaling-config"):
        return dict(yaml.safe_load(Path(path).expanduser().read_text()))
    resource = _ask_kubernetes("rayclusters/{cluster}")
    return config_of_ray_cluster(resource) if resource else None


def _monitor_flags() -> dict[str, str]:
    """The command line of this cluster's autoscaler. Other clusters may share the machine."""
    session = ray.get_runtime_context().get_session_name()
    for process in psutil.process_iter(["cmdline"]):
        words = process.info["cmdline"] or []
        flags = dict(word.split("=", 1) for word in words if word.startswith("--") and "=" in word)
        is_monitor = any(word.endswith("/monitor.py") for word in words)
        if is_monitor and session in flags.get("--logs-dir", ""):
            return flags
    return {}


def _ask_kubernetes(path: str) -> dict[str, Any] | None:
    """On the head of a KubeRay cluster, which may ask only if the cluster autoscales."""
    if "RAY_CLUSTER_NAME" not in os.environ or not POD_NAMESPACE.exists():
        return None
    from ray.autoscaler._private.kuberay.node_provider import KubernetesHttpApiClient

    client = KubernetesHttpApiClient(POD_NAMESPACE.read_text().strip())
    try:
        return dict(client.get(path.format(cluster=os.environ["RAY_CLUSTER_NAME"])))
    except OSError:
        return None


def config_of_ray_cluster(resource: dict[str, Any]) -> dict[str, Any] | None:
    """What the autoscaler makes of a RayCluster resource."""
    from ray.autoscaler._private.kuberay import autoscaling_config

    if not resource["spec"].get("enableInTreeAutoscaling"):
        return None
    return dict(autoscaling_config._derive_autoscaling_config_from_ray_cr(resource))


class Launches(NamedTuple):
    """Node types, one entry a node. `refused` also has the time of each type's last refusal."""

    asked_for: list[str]
    starting: list[str]
    refused: dict[str, float]


def launches() -> Launches:
    """What the autoscaler is doing. Its version 1 tells nothing."""
    from ray.autoscaler.v2.sdk import get_cluster_status

    status = get_cluster_status(ray.get_runtime_context().gcs_address)
    asked_for = []
    for request in status.pending_launches:
        asked_for += [request.ray_node_type_name] * request.count
    failed = sorted(status.failed_launches, key=lambda request: request.failed_ts_s)
    return Launches(
        asked_for,
        starting=[node.ray_node_type_name for node in status.pending_nodes],
        refused={request.ray_node_type_name: request.failed_ts_s for request in failed},
    )


def last_refusal(node_type: str) -> str | None:
    """On the head: the cloud's own words for not giving a node, which Ray only logs."""
    logs = _monitor_flags().get("--logs-dir")
    if logs is None:
        return None
    with Path(logs, "monitor.log").open("rb") as log:
        log.seek(max(0, log.seek(0, os.SEEK_END) - LOG_TAIL_BYTES))
        tail = log.read().decode(errors="replace")
    answers = re.findall(rf"Failed to launch \d+ nodes of type {re.escape(node_type)}: (.+)", tail)
    return answers[-1] if answers else None


def unplaced_pod() -> str | None:
    """On the head: Kubernetes' own words for leaving one of the cluster's pods without a node."""
    pods = _ask_kubernetes("pods?labelSelector=ray.io/cluster%3D{cluster}") or {"items": []}
    for pod in pods["items"]:
        for condition in pod["status"].get("conditions", []):
            if condition["type"] == "PodScheduled" and condition["status"] == "False":
                return str(condition.get("message", "no reason was given"))
    return None


@contextlib.contextmanager
def silent_raylets() -> Iterator[None]:
    """Ray prints pages of a lost node's log on the driver, whatever `log_to_driver` says."""
    ray._private.worker._worker_logs_enabled = False
    try:
        yield
    finally:
        ray._private.worker._worker_logs_enabled = True


@contextlib.contextmanager
def on_loopback() -> Iterator[None]:
    """For a Ray that this process starts. Ray reads the variable for this only when imported."""
    constants = ray._private.ray_constants
    before, constants.ENABLE_RAY_CLUSTER = constants.ENABLE_RAY_CLUSTER, False
    try:
        yield
    finally:
        constants.ENABLE_RAY_CLUSTER = before


def session_folder() -> str:
    """Where this node keeps the cluster's logs and sockets."""
    return str(ray._private.worker._global_node.get_session_dir_path())


def uses_ray_client() -> bool:
    return bool(ray.util.client.ray.is_connected())


class Place(NamedTuple):
    """A placement group's state, and its number of bundles."""

    state: str
    size: int


def own_placement_groups() -> dict[str, Place]:
    """This job's, by id. A group's id ends with that of its job."""
    job = ray.get_runtime_context().get_job_id()
    return {
        name: Place(group["state"], len(group["bundles"]))
        for name, group in ray.util.placement_group_table().items()
        if name.endswith(job)
    }


def remove_placement_group(name: str) -> None:
    """By its id, for one whose maker has died."""
    from ray.util.placement_group import PlacementGroup

    ray.util.remove_placement_group(PlacementGroup(ray.PlacementGroupID.from_hex(name)))


def start_data_bookkeeper() -> None:
    """On the head: start the actor that Ray Data keeps for the cluster's whole life.

    It stays on the node that first uses Ray Data. A worker that had it would never count as idle.
    """
    from ray.data._internal.stats import get_or_create_stats_actor

    ray.get(get_or_create_stats_actor().__ray_ready__.remote())


def blocks_of(dataset: "ray.data.Dataset") -> Generator[pa.Table, None, None]:
    """A dataset's blocks as they are, without a copy. Closing this stops the readers."""
    for bundle in dataset.iter_internal_ref_bundles():
        yield from ray.get(list(bundle.block_refs))
