"""Three hosts in network namespaces, with no route out, no common folder and S3 storage.

`make test-namespaces` runs this, as root. The test runs itself again inside a namespace that
holds the hosts' bridge and the S3 server, so the machine's own network is never touched.
"""

import contextlib
import os
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

import pytest

from tests.engine.node_loss import lose_a_node, only_run
from tests.processes import MCE, RAY, S3_KEYS, Program, make_bucket, run, s3_server, s3_uri

BRIDGE, HEAD = "10.77.0.254", "10.77.0.1"
TRAIN = (*MCE, "train", "--preset", "quick", "--set", "checkpoint_every=10", "--workers", 2)


@pytest.mark.namespaces
def test_a_run_survives_the_loss_of_a_host():
    if os.geteuid() or not all(map(shutil.which, ("ip", "unshare", "nsenter", "weed"))):
        pytest.skip("needs root, iproute2, util-linux and SeaweedFS")
    inside = ("unshare", "--net", sys.executable, "-m", "tests.engine.test_namespaces")
    # Ray may look for its own address here, where no route leads out.
    switches = {"RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER": None, "GLOO_SOCKET_IFNAME": "eth0"}
    with Program(*inside, **switches, **S3_KEYS) as program:
        assert "the same result" in program.wait(timeout=1200)


def shell(command):
    subprocess.run(command, shell=True, check=True)


class Host(Program):
    """A Ray node with its own network stack, and its own empty disk as its working folder."""

    def __init__(self, number, folder, *options):
        self.folder, address = folder, f"10.77.0.{number}"
        start = f"{RAY} start --block --node-ip-address={address} --object-store-memory=300000000"
        script = (
            f"mount -t tmpfs disk {folder} && cd {folder} && echo ready && "
            "until ip link show eth0; do sleep 0.1; done 2>/dev/null && "
            f"ip address add {address}/24 dev eth0 && ip link set eth0 up && ip link set lo up && "
            f"exec {start} {' '.join(options)}"
        )
        super().__init__("unshare", "--net", "--mount", "sh", "-c", script, PYTHONUNBUFFERED=1)
        self.until(lambda: "ready" in self.output)
        shell(f"ip link add host{number} type veth peer name eth0 netns {self.process.pid}")
        shell(f"ip link set host{number} master hub up")
        self.until(lambda: "This command will now block" in self.output)

    def command(self, *args):
        enter = ("nsenter", f"--target={self.process.pid}", "--net", "--mount", "--wd")
        return (*enter, "env", f"RAY_ADDRESS={HEAD}:6379", *args)


def main(stack):
    shell(f"ip link set lo up && ip link add hub type bridge && ip address add {BRIDGE}/24 dev hub")
    shell("ip link set hub up")
    objects, folder = (Path(stack.enter_context(tempfile.TemporaryDirectory())) for _ in range(2))
    server = stack.enter_context(s3_server(objects, BRIDGE, 8333))
    unbroken, broken = (s3_uri(BRIDGE, 8333, name) for name in ("unbroken", "broken"))

    def worker(number):
        return stack.enter_context(Host(number, folder, f"--address={HEAD}:6379", "--num-cpus=1"))

    options = ("--head", "--num-cpus=0", "--include-dashboard=false", "--disable-usage-stats")
    head = stack.enter_context(Host(1, folder, *options, f"--temp-dir={folder}/ray"))
    victim, _ = worker(2), worker(3)
    server.until(lambda: make_bucket(unbroken))

    assert "cannot see" in run(*head.command(*TRAIN, "--out", "local"), status=2)
    run(*head.command(*TRAIN, "--out", unbroken))

    def replace_node():
        shell("ip link set host2 down")  # as when a spot instance goes: its peers hear nothing
        victim.kill()
        worker(4)

    with Program(*head.command(*TRAIN, "--out", broken)) as program:
        lose_a_node(program, broken, replace_node)
    found, expected = only_run(broken), only_run(unbroken)
    assert (found.metrics, found.curve) == (expected.metrics, expected.curve)
    print("the same result:", found.metrics["ood_test"])


if __name__ == "__main__":
    with contextlib.ExitStack() as cleanup:
        main(cleanup)
