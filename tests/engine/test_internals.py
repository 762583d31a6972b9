"""Each of Ray's private names that mce uses, on a head whose real autoscaler can get no node."""

import re
import signal
import tempfile
import threading
import time
from pathlib import Path
from unittest import mock

import pytest
import ray
import yaml
from ray.autoscaler._private.util import prepare_config

from mce.engine import internals
from mce.engine.cluster import on_head
from mce.engine.resources import Autoscaling, Nodes
from tests.cluster.kuberay import NAME, NAMESPACE, ray_cluster
from tests.engine.no_capacity import ANSWER
from tests.processes import MCE, RAY, ROOT, Program, free_port, run
from tests.toy import TOY

pytestmark = pytest.mark.ray


def launcher_file(name):
    return yaml.safe_load((ROOT / "cluster" / f"{name}.yaml").read_text())


@pytest.fixture(scope="module")
def head():
    """The head of cluster/aws.yaml. This process is connected to it."""
    config = launcher_file("aws")
    config["provider"] = {"type": "external", "module": "tests.engine.no_capacity.Provider"}
    config["file_mounts"], config["cluster_synced_files"] = {}, []
    as_ray_up_sets = {
        "RAY_enable_autoscaler_v2": 1,
        "RAY_CLOUD_INSTANCE_ID": "head",
        "RAY_NODE_TYPE_NAME": "head",
    }
    with tempfile.TemporaryDirectory(prefix="mce-", ignore_cleanup_errors=True) as folder:
        Path(folder, "cluster.yaml").write_text(yaml.safe_dump(prepare_config(config)))
        port = free_port()
        start = (RAY, "start", "--head", "--block", "--num-cpus=0", "--num-gpus=0")
        start += ("--include-dashboard=false", "--disable-usage-stats", f"--port={port}")
        start += (f"--temp-dir={folder}/ray", f"--autoscaling-config={folder}/cluster.yaml")
        start += ("--dashboard-agent-listen-port=0", f"--ray-client-server-port={free_port()}")
        with Program(*start, PYTHONUNBUFFERED=1, **as_ray_up_sets) as server:
            server.until(lambda: "This command will now block" in server.output)
            server.address = f"127.0.0.1:{port}"
            with ray.init(server.address, log_to_driver=False):
                yield server


def test_no_other_file_names_anything_private():
    private = re.compile(r"\bray\.[\w.]*(\b_|autoscaler|\.v2)|__internal|_internal_|RAY_TRAIN_")
    naming = [path.name for path in ROOT.glob("mce/**/*.py") if private.search(path.read_text())]
    assert naming == ["internals.py"]


def test_train_reads_its_switches():
    from ray.train.v2._internal.constants import ENV_VARS_TO_PROPAGATE

    assert internals.TRAIN_SWITCHES.keys() <= ENV_VARS_TO_PROPAGATE


def test_what_raylets_report_can_be_silenced(monkeypatch, capsys):
    from ray._private import worker

    monkeypatch.setattr(worker, "_worker_logs_enabled", True)
    report = {"lines": ["Raylet is terminated"], "pid": "raylet", "is_err": False}
    worker.print_to_stdstream(report, ignore_prefix=False)
    assert "terminated" in capsys.readouterr().out
    with internals.silent_raylets():
        worker.print_to_stdstream(report, ignore_prefix=False)
    assert not capsys.readouterr().out


def test_a_ray_that_is_already_imported_can_be_kept_on_loopback(monkeypatch):
    from ray._private import ray_constants, services, worker

    monkeypatch.setattr(ray_constants, "ENABLE_RAY_CLUSTER", True)
    monkeypatch.setattr(worker, "_global_node", None)
    monkeypatch.setattr(services, "node_ip_address_from_perspective", lambda _: "192.0.2.1")
    with internals.on_loopback():
        assert services.get_node_ip_address() == "127.0.0.1"
    assert services.get_node_ip_address() == "192.0.2.1"


def test_ray_client_is_noticed(monkeypatch):
    assert not internals.uses_ray_client()
    monkeypatch.setattr(ray.util.client.ray.get_context(), "is_connected", lambda: True)
    assert internals.uses_ray_client()


def test_the_head_has_its_resource(head):
    (node,) = ray.nodes()
    assert internals.ON_HEAD.keys() <= node["Resources"].keys()


def test_the_session_has_a_folder(head):
    assert Path(internals.session_folder(), "logs").is_dir()


def test_the_autoscalers_node_types_are_found(head):
    found = Autoscaling.from_config(on_head(internals.autoscaler_config))
    assert found == Autoscaling([Nodes(8, 1, 4)], most_workers=4)


def test_hosts_on_premises_have_no_known_shape():
    config = prepare_config(launcher_file("on-premises"))
    assert Autoscaling.from_config(config) == Autoscaling([], most_workers=2, hosts=2)


def test_a_waiting_group_and_the_clouds_answer_are_found(head):
    name = ray.util.placement_group([{"GPU": 1}]).id.hex()
    assert internals.own_placement_groups() == {name: ("PENDING", 1)}
    assert list(head.until(lambda: internals.launches().refused)) == ["gpu_worker"]
    assert on_head(internals.last_refusal, "gpu_worker") == ANSWER
    internals.remove_placement_group(name)
    head.until(lambda: internals.own_placement_groups()[name].state == "REMOVED")


def test_ray_datas_bookkeeper_outlives_the_task_that_started_it(head):
    on_head(internals.start_data_bookkeeper)
    named = ray.util.list_named_actors(all_namespaces=True)
    assert "datasets_stats_actor" in [actor["name"] for actor in named]


def test_blocks_come_whole_and_closing_stops_the_stream(head):
    def slowly(block):
        time.sleep(1)
        return block

    dataset = ray.data.from_items(list(range(40)), override_num_blocks=20)
    dataset.context.execution_options.preserve_order = True
    dataset = dataset.map_batches(
        slowly, batch_size=None, num_cpus=0, compute=ray.data.TaskPoolStrategy(size=1)
    )
    blocks = internals.blocks_of(dataset)
    assert next(blocks)["item"].to_pylist() == [0, 1]
    (executor,) = [one for one in threading.enumerate() if "StreamingExecutor" in one.name]
    blocks.close()
    assert not executor.is_alive()


@pytest.fixture
def kubernetes(monkeypatch, tmp_path):
    """Ray's own client, with the answers that it gets by URL."""
    from ray.autoscaler._private.kuberay import node_provider

    def get(url, **options):
        return mock.Mock(status_code=200, json=lambda: answers[url.split(f"/{NAMESPACE}/")[1]])

    answers = {}
    (tmp_path / "namespace").write_text(NAMESPACE)
    monkeypatch.setattr(internals, "POD_NAMESPACE", tmp_path / "namespace")
    monkeypatch.setenv("RAY_CLUSTER_NAME", NAME)
    monkeypatch.setattr(node_provider, "load_k8s_secrets", lambda: ({}, "", None))
    monkeypatch.setattr(node_provider.requests, "get", get)
    monkeypatch.setattr(internals, "_monitor_flags", dict)
    return answers


def test_kuberays_worker_groups_are_found_if_it_autoscales(kubernetes):
    resource = kubernetes[f"rayclusters/{NAME}"] = ray_cluster()
    found = Autoscaling.from_config(internals.autoscaler_config())
    assert found == Autoscaling([Nodes(6, 1, 4)], most_workers=4)
    resource["spec"]["enableInTreeAutoscaling"] = False
    assert internals.autoscaler_config() is None


def test_kubernetes_reason_for_a_pending_pod_is_found(kubernetes):
    placed = {"type": "PodScheduled", "status": "True"}
    pods = [{"status": {"conditions": [placed]}}, {"status": {}}]
    kubernetes[f"pods?labelSelector=ray.io/cluster%3D{NAME}"] = {"items": pods}
    assert internals.unplaced_pod() is None
    pods[1]["status"]["conditions"] = [placed | {"status": "False", "message": "No GPU is free"}]
    assert internals.unplaced_pod() == "No GPU is free"


def test_a_study_waits_for_gpus_with_the_clouds_reason_until_it_is_stopped(head, tmp_path):
    command = (*MCE, "sweep", *TOY, "--out", tmp_path)
    with Program(*command, RAY_ADDRESS=head.address) as program:
        program.until(lambda: f"Ray keeps asking: {ANSWER}" in program.output)
        program.process.send_signal(signal.SIGTERM)
        output = program.wait(status=143)
    assert "1 CPU and 1 GPU a run, 4 runs at a time" in output and "Interrupted" in output
    assert "FAILED" not in output and "Traceback" not in output
    states = {group["state"] for group in ray.util.placement_group_table().values()}
    assert states == {"REMOVED"}
    assert "can hold 4" in run(*command, "--workers", 5, status=2, RAY_ADDRESS=head.address)
