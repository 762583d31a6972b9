"""A head with no CPU, and worker nodes that come and go, each with its own raylet."""

import shutil
from pathlib import Path
from unittest import mock

import pytest

import mce
from tests.designs.test_auto_exact import planted
from tests.engine.node_loss import lose_a_node, only_run
from tests.processes import MCE, Program, run
from tests.tasks.own_files import write_data
from tests.toy import TOY

pytestmark = [pytest.mark.ray, pytest.mark.slow]
QUICK_TO_NOTICE = {
    "health_check_initial_delay_ms": 0,
    "health_check_period_ms": 1000,
    "health_check_failure_threshold": 3,
}


@pytest.fixture(scope="module")
def head():
    from ray.cluster_utils import Cluster

    nodes = Cluster()
    try:
        nodes.add_node(num_cpus=0, include_dashboard=False, _system_config=QUICK_TO_NOTICE)
        yield nodes
    finally:
        for node in nodes.list_all_nodes()[::-1]:
            node.kill_all_processes(check_alive=False, wait=True)


@pytest.fixture
def cluster(head):
    while len(head.worker_nodes) < 2:
        head.add_node(num_cpus=1, num_gpus=0)
    return head


def test_a_study_waits_for_a_first_worker_which_trains_the_bias_only_model_too(head, tmp_path):
    assert not head.worker_nodes
    command = (*MCE, "train", "--task", "tests.engine.plugins:Derived", "--preset", "smoke")
    with Program(*command, "--out", tmp_path, RAY_ADDRESS=head.address) as program:
        program.until(lambda: "Waiting the cluster (no node with a CPU)" in program.output)
        worker = head.add_node(num_cpus=1, num_gpus=0)
        output = program.wait()
    assert "making the bias model" in output
    assert f"Data    derived on {worker.node_id}" in output
    assert only_run(tmp_path).status == "ok"


def test_the_workers_encode_the_features_that_one_process_does(cluster, cli, no_figures, tmp_path):
    data = write_data(tmp_path, "image", count=300)
    command = ("train", "--task", "image", "--data", data, "--preset", "smoke", "--method", "none")
    command += ("--set", "freeze=true", "--out")
    with mock.patch.dict("os.environ", MCE_CACHE_DIR=str(tmp_path / "another-cache")):
        cli(*command, tmp_path / "alone")
    shutil.copytree(tmp_path / "alone/store/data", tmp_path / "spread/store/data")
    shutil.rmtree(*tmp_path.glob("spread/store/data/*/features"))
    assert "300 examples encoded" in run(
        *MCE, *command, tmp_path / "spread", RAY_ADDRESS=cluster.address
    )

    def parts(out):
        return [
            file.read_bytes() for file in sorted(out.glob("store/data/*/features/**/*.parquet"))
        ]

    assert len(parts(tmp_path / "alone")) == 4
    assert parts(tmp_path / "spread") == parts(tmp_path / "alone")


def test_auto_on_two_nodes_makes_the_choice_of_one_process(cluster, cli, no_figures, tmp_path):
    planted(1500, 0.93, 0).to_csv(tmp_path / "rows.csv", index=False)
    command = (
        "auto",
        "--task",
        "table",
        "--data",
        tmp_path / "rows.csv",
        "--max-id-loss",
        12,
        "--out",
    )
    assert cli(*command, tmp_path / "alone") == 0 and "trees against" in cli.out
    assert "2 runs at a time" in run(
        *MCE, *command, tmp_path / "spread", RAY_ADDRESS=cluster.address
    )
    alone, spread = (mce.open_study(tmp_path / name) for name in ("alone", "spread"))
    assert spread.verdict == alone.verdict
    assert sorted(spread.results.value) == sorted(alone.results.value)


@pytest.mark.skipif(not Path("/proc/self/cwd").exists(), reason="needs Linux")
def test_storage_that_the_other_nodes_cannot_see_is_refused(cluster, tmp_path):
    command = (*MCE, "train", *TOY, "--out", "/proc/self/cwd/out")  # another folder on each node
    output = run(*command, status=2, cwd=tmp_path, RAY_ADDRESS=cluster.address)
    assert "cannot see" in output and not list(tmp_path.glob("out/store/runs/*"))


def test_a_run_survives_the_loss_of_a_node(cluster, cli, no_figures, tmp_path):
    command = ("train", *TOY, "--set", "dropout=0", "max_steps=60", "check_every=30", "lr=0.05")
    cli(*command, "--out", tmp_path / "alone")

    def replace_node():
        cluster.remove_node(next(iter(cluster.worker_nodes)), allow_graceful=False)
        cluster.add_node(num_cpus=1, num_gpus=0)

    out = tmp_path / "broken"
    spread = ("pause=0.15", "checkpoint_every=10", "--workers", 2, "--out", out)
    with Program(*MCE, *command, *spread, RAY_ADDRESS=cluster.address) as program:
        lose_a_node(program, out, replace_node)
        assert "goes on from its last checkpoint" in program.output
        assert "raylet" not in program.output
    found, expected = only_run(out), only_run(tmp_path / "alone")
    assert found.layout["workers"] == 2 and found.summary["steps"] == 60
    for split, metrics in expected.metrics.items():
        assert found.metrics[split] == pytest.approx(metrics, abs=1e-4)
