"""The AWS, GCP and KubeRay files under Ray's live autoscaler, from a head with no CPU."""

import json

import pytest

from tests.cluster.cloud import Cloud
from tests.cluster.kuberay import kubectl_apply
from tests.cluster.launcher import ray_up
from tests.processes import rows, values

pytestmark = pytest.mark.cluster
SWEEP = "python studies/sweep_w.py --preset smoke"
GPU_WORKERS = {"aws": "gpu_worker", "gcp": "gpu-worker", "kuberay": "gpu"}
REFUSALS = {
    "aws": "An error occurred (InsufficientInstanceCapacity) when calling RunInstances",
    "gcp": "ZONE_RESOURCE_POOL_EXHAUSTED",
    "kuberay": "0/3 nodes are available: 3 Insufficient nvidia.com/gpu.",
}


class Cluster:
    def __init__(self, name, cloud):
        self.name, self.cloud = name, cloud
        self.head, self.env = kubectl_apply(cloud) if name == "kuberay" else ray_up(cloud, name)
        self.head.until(lambda: "Autoscaler status" in self.status())

    def status(self):
        with self.head.start("ray status", **self.env) as program:
            program.process.wait()
            return program.output

    def submit(self, command, job):
        return self.head.start(f"ray job submit --submission-id {job} -- {command}", **self.env)

    def scales_down(self):
        self.head.until(lambda: not self.cloud.workers())


@pytest.fixture(scope="module", params=list(GPU_WORKERS))
def cluster(request, tmp_path_factory):
    with Cloud(tmp_path_factory.mktemp(request.param)) as cloud:
        yield Cluster(request.param, cloud)


def test_a_sweep_on_cpus_scales_up_loses_a_worker_and_scales_down(cluster, unbroken, tmp_path):
    cloud = cluster.cloud
    assert not cloud.workers() and not cloud.requested
    flags = f"--gpus-per-worker 0 --max-concurrent 2 --out {tmp_path}"
    with cluster.submit(f"{SWEEP} {flags}", "cpus") as job:
        job.until(lambda: len(list(tmp_path.glob("store/runs/*/dev.json"))) >= 2, timeout=600)
        job.until(lambda: list(tmp_path.glob("store/running/*/live.json")))
        (first,) = cloud.workers()
        cloud.end(first)
        output = job.wait()
    print(output)
    assert "Waiting" in output and "FAILED" not in output
    assert len(cloud.requested) >= 2
    assert values(tmp_path) == values(unbroken[0])
    cluster.scales_down()


def test_the_bias_only_model_and_train_jobs_get_workers_and_leave_none_behind(cluster, tmp_path):
    if cluster.name != "aws":
        pytest.skip("the other files would show nothing more")
    flags = f"--task mnli --preset smoke --workers 2 --gpus-per-worker 0 --out {tmp_path}"
    with cluster.submit(f"mce train {flags}", "train") as job:
        output = job.wait(timeout=900)
    print(output)
    # The model could start only once a worker had.
    assert output.index("Waiting") < output.index("The hypothesis-only model scores")
    assert {row["status"] for row in rows(tmp_path)} == {"ok"}
    (record,) = tmp_path.glob("store/runs/*/tested.json")
    assert json.loads(record.read_text())["layout"]["workers"] == 2

    # These machines only claim to have a GPU, as a node with a broken driver does.
    with cluster.submit(f"mce train --preset smoke --workers 1 --out {tmp_path}", "no-gpu") as job:
        assert "FAILED: The run reserved a GPU, but torch" in job.wait(status=1)
    cluster.scales_down()


def test_a_sweep_asks_for_gpus_and_says_why_it_waits(cluster, tmp_path):
    cloud = cluster.cloud
    cloud.refusal, cloud.requested = REFUSALS[cluster.name], []
    with cluster.submit(f"{SWEEP} --out {tmp_path}", "gpus") as job:
        job.until(lambda: cloud.refusal in job.output)
        assert "'GPU': 1.0" in cluster.status()
        cluster.head.run("ray job stop gpus", **cluster.env)
        job.process.wait()
    output = cluster.head.run("ray job logs gpus", **cluster.env)
    print(output)
    assert "1 CPU and 1 GPU a run, 4 runs at a time" in output
    assert set(cloud.requested) == {GPU_WORKERS[cluster.name]} and len(cloud.requested) > 1
    assert "Interrupted" in output
    assert not [word for word in ("FAILED", "Traceback", "Warning") if word in output]
    cluster.head.until(lambda: "'GPU': 1.0" not in cluster.status())

    with cluster.submit(f"{SWEEP} --workers 5 --out {tmp_path}", "too-many") as job:
        assert "can hold 4" in job.wait(status=1)
