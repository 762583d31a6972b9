"""cluster/slurm.sbatch under Debian's Slurm, submitted by a user who has no root."""

import json
import re
import shlex

import pytest

from tests.cluster.lab import CHECKOUT, ENDLESS_RUN, HOME, Lab, wait_for
from tests.engine.node_loss import checkpointed_step
from tests.processes import rows, values

pytestmark = pytest.mark.cluster
SLURM_CONF = """
ClusterName=lab
SlurmctldHost=login({login.address})
SlurmUser=slurm
AuthInfo=cred_expire=10
StateSaveLocation=/var/lib/slurm/slurmctld
SlurmdSpoolDir=/var/lib/slurm/slurmd
SlurmctldLogFile=/var/log/slurm/slurmctld.log
SlurmdLogFile=/var/log/slurm/slurmd.log
ProctrackType=proctrack/linuxproc
SelectType=select/cons_tres
SelectTypeParameters=CR_CPU_Memory
SlurmdParameters=config_overrides
GresTypes=gpu
NodeName=DEFAULT CPUs=4 RealMemory=32768 Gres=gpu:2
NodeName=node1 NodeAddr={nodes[0].address}
NodeName=node2 NodeAddr={nodes[1].address}
PartitionName=all Nodes=ALL Default=YES
"""
# Slurm takes any device for a GPU.
GRES_CONF = "Name=gpu File=/dev/tty[1-2] Flags=nvidia_gpu_env\n"
# The nodes have no cgroups. This plugin loads without them, and nothing above uses it.
CGROUP_CONF = "CgroupPlugin=cgroup/v1\n"
# Keeps its job's Ray until it is told to go on, and then shows what it was given.
PROBE = """
import json, os, sys, time, ray

ray.init()
print("holding")
while not os.path.exists("go-on"):
    time.sleep(1)
devices = ray.remote(num_gpus=1)(lambda: os.environ["CUDA_VISIBLE_DEVICES"])
print("found", json.dumps([sys.argv[1:], ray.get(devices.remote())]))
sys.exit(3)
"""


@pytest.fixture(scope="module")
def lab(tmp_path_factory):
    """A login node with the checkout, and two nodes with room for two jobs each."""
    with Lab(tmp_path_factory.mktemp("slurm"), shared_home=True) as lab:
        login, *nodes = map(lab.boot, ("login", "node1", "node2"))
        login.clone()
        # With this file, Ray does not ask the clouds' metadata services where it is.
        login.run("echo '{}' > ~/ray_bootstrap_config.yaml")
        for machine in lab.machines:
            config = SLURM_CONF.format(login=login, nodes=nodes)
            machine.path("/etc/slurm/slurm.conf").write_text(config)
            machine.path("/etc/slurm/gres.conf").write_text(GRES_CONF)
            machine.path("/etc/slurm/cgroup.conf").write_text(CGROUP_CONF)
            machine.daemon("install -d -o munge /run/munge; runuser -u munge munged")
            machine.daemon("slurmctld" if machine is login else "slurmd")
        wait_for(lambda: login.run("sinfo --noheader --format='%D %t'").strip() == "2 idle")
        yield lab


class Job:
    def __init__(self, lab, command):
        self.lab, self.login = lab, lab.machines[0]
        self.id = self.login.run(f"cd {CHECKOUT}; {command}").split()[-1]

    def __enter__(self):
        return self

    def __exit__(self, *error):
        if error[0] is not None:
            print(self.output)
            self.login.run(f"scancel {self.id}")

    @property
    def output(self):
        file = self.login.path(f"{CHECKOUT}/slurm-{self.id}.out")
        return file.read_text() if file.exists() else ""

    @property
    def fields(self):
        return dict(re.findall(r"(\w+)=(\S*)", self.login.run(f"scontrol show job {self.id}")))

    @property
    def ended(self):
        return self.fields["JobState"] not in ("PENDING", "RUNNING", "COMPLETING")

    def until(self, condition):
        wait_for(lambda: condition() or self.ended)
        assert condition()

    def wait(self):
        """The exit status."""
        wait_for(lambda: self.ended)
        return int(self.fields["ExitCode"].split(":")[0])


def assert_nothing_is_left(lab):
    wait_for(lambda: not lab.users_processes(), lab.users_processes, seconds=60)
    assert not [path for node in lab.machines for path in node.path("/tmp").glob("mce-*")]


def start_ray_as_another_user(node):
    """On Ray's usual ports, and in its usual folder."""
    user = "setpriv --reuid=4243 --regid=4243 --clear-groups env HOME=/tmp/other"
    node.daemon(f"""
        {user} sh -c 'mkdir ~; echo {{}} > ~/ray_bootstrap_config.yaml'
        export $(cat /etc/environment) RAY_AUTH_TOKEN=other
        {user} {HOME}/mce-env/bin/ray start --head --node-ip-address={node.address} --num-cpus=0
    """)
    return f"{user} RAY_AUTH_TOKEN=other {HOME}/mce-env/bin/ray"


def test_the_smoke_sweep_runs_on_two_nodes_that_others_use_too(lab, unbroken):
    login, node, _ = lab.machines
    others_ray = start_ray_as_another_user(node)
    login.path(f"{HOME}/probe.py").write_text(PROBE)
    words = ["two words", "$(touch run)", "'; exit 9; '", "*", ""]
    probe = f"sbatch --nodes=2 --gres=gpu:1 cluster/slurm.sbatch ~/probe.py {shlex.join(words)}"
    with Job(lab, probe) as neighbour, Job(lab, "sbatch cluster/slurm.sbatch") as sweep:
        neighbour.until(lambda: "holding" in neighbour.output)
        assert sweep.wait() == 0
        login.run(f"touch {CHECKOUT}/go-on")
        assert neighbour.wait() == 3

    assert values(login.path(f"{CHECKOUT}/results/sweep_w")) == values(unbroken[0])
    assert "4 runs at a time" in sweep.output
    assert "error:" not in sweep.output.lower() and "Traceback" not in sweep.output
    for name in ("node1", "node2"):
        assert f"{name}: 2 CPU(s), 0 GPU(s)" in sweep.output
        assert f"{name}: 2 CPU(s), 1 GPU(s)" in neighbour.output
    assert f"found {json.dumps([words, '0'])}" in neighbour.output
    assert_nothing_is_left(lab)
    node.daemon(f"{others_ray} status --address={node.address}:6379; {others_ray} stop --force")


def test_a_requeued_sweep_goes_on_to_the_unbroken_result(lab, unbroken):
    command = "sbatch --cpus-per-task=1 cluster/slurm.sbatch --out /srv/shared/requeued"
    with Job(lab, command) as job:
        job.until(lambda: "1/14]" in job.output)
        job.login.run(f"scontrol requeue {job.id}")
        assert job.wait() == 0
        before, after = map(int, re.findall(r"(\d+) stored", job.output))
        assert before == 0 < after and "Interrupted." in job.output
    assert {row["status"] for row in rows(lab.shared / "requeued")} == {"ok"}
    assert values(lab.shared / "requeued") == values(unbroken[0])
    assert_nothing_is_left(lab)


def test_a_run_across_nodes_stops_before_its_time_limit_resumes_and_can_be_cancelled(lab):
    command = f"sbatch --cpus-per-task=1 cluster/slurm.sbatch {ENDLESS_RUN} --workers 2"

    def step():
        return checkpointed_step(lab.shared / "endless")

    with Job(lab, command) as job:
        job.until(lambda: step() > 10)
        job.login.run(f"scontrol update JobId={job.id} EndTime=now+90")
        assert job.wait() == 143
        assert "Interrupted." in job.output and "TIME LIMIT" not in job.output
    assert_nothing_is_left(lab)

    stopped_at = step()
    with Job(lab, command) as job:
        job.until(lambda: step() != stopped_at)
        assert step() > stopped_at
        job.login.run(f"scancel {job.id}")
        assert job.wait() == 143 and "Interrupted." in job.output
    assert_nothing_is_left(lab)
