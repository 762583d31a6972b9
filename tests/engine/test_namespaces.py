"""Three hosts in namespaces, with no route out, no common folder and S3 storage.

`make test-namespaces` runs this, as root. The test reads the store too, so it runs itself again in
a namespace on the hosts' network, beside the S3 server.
"""

import contextlib
import os
import shutil
import sys
from pathlib import Path

import pytest

from tests.cluster.namespaces import SUBNET, Host, Network
from tests.engine.node_loss import lose_a_node, only_run
from tests.processes import MCE, RAY, S3_KEYS, Program, make_bucket, run, s3_server, s3_uri

HEAD = f"{SUBNET}.1"
TRAIN = (*MCE, "train", "--preset", "quick", "--set", "checkpoint_every=10", "--workers", 2)


@pytest.mark.namespaces
def test_a_run_survives_the_loss_of_a_host(tmp_path):
    if os.geteuid() or not all(map(shutil.which, ("ip", "unshare", "nsenter", "weed"))):
        pytest.skip("needs root, iproute2, util-linux and SeaweedFS")
    inside = ("unshare", "--net", sys.executable, "-m", "tests.engine.test_namespaces", tmp_path)
    with Program(*inside, **S3_KEYS) as program:
        assert "the same result" in program.wait(timeout=1800)


def main(stack, folder):
    objects, disk = folder / "objects", folder / "disk"
    objects.mkdir()
    disk.mkdir()
    network = stack.enter_context(Network(folder))
    address = network.plug_in(os.getpid(), 100)
    server = stack.enter_context(s3_server(objects, address, 8333))
    unbroken, broken = (s3_uri(address, 8333, name) for name in ("unbroken", "broken"))

    def node(number, *options):
        """A Ray node, with its own empty disk as its working folder."""
        host = Host(network, f"host{number}", number, f"mount -t tmpfs disk {disk}")
        stack.enter_context(host)
        options += ("--object-store-memory=300000000", "--temp-dir=/dev/shm/ray")
        run(*host.command(RAY, "start", *options, cwd=disk))
        return host

    def worker(number):
        return node(number, f"--address={HEAD}:6379", "--num-cpus=1")

    def train(out):
        return head.command(f"RAY_ADDRESS={HEAD}:6379", *TRAIN, "--out", out, cwd=disk)

    options = ("--head", "--num-cpus=0", "--include-dashboard=false", "--disable-usage-stats")
    head = node(1, f"--node-ip-address={HEAD}", *options)
    victim, _ = worker(2), worker(3)
    server.until(lambda: make_bucket(unbroken))

    assert "cannot see" in run(*train("local"), status=2)
    run(*train(unbroken))

    def replace_node():
        victim.unplug()
        victim.kill()
        worker(4)

    with Program(*train(broken)) as program:
        lose_a_node(program, broken, replace_node)
    found, expected = only_run(broken), only_run(unbroken)
    assert (found.metrics, found.curve) == (expected.metrics, expected.curve)
    print("the same result:", found.metrics["ood_test"])


if __name__ == "__main__":
    with contextlib.ExitStack() as cleanup:
        main(cleanup, Path(sys.argv[1]))
