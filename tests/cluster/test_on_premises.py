"""cluster/on-premises.yaml from `ray up` to `ray down`, over sshd, as docs/clusters.md tells it."""

import json
import sys

import pytest

from tests.cluster.lab import CHECKOUT, ENDLESS_RUN, HOME, PATIENCE, Lab, wait_for
from tests.engine.node_loss import checkpointed_step
from tests.processes import Program, values

pytestmark = pytest.mark.cluster
FILE = "cluster/on-premises.yaml"
TERMINAL = f"""
    cd {CHECKOUT}
    source .venv/bin/activate
    export RAY_API_SERVER_ADDRESS=http://127.0.0.1:8265
"""
SWEEP = "studies/sweep_w.py --preset smoke --workers 2"


def start_hosts(lab):
    """A laptop with the checkout and a key, and three hosts whose sshd accepts that key."""
    laptop, *hosts = map(lab.boot, ("laptop", "head", "worker1", "worker2"))
    laptop.clone()
    laptop.run("ssh-keygen -q -t ed25519 -N '' -f ~/.ssh/mce")
    key = laptop.path(f"{HOME}/.ssh/mce.pub").read_text().strip()
    for host in hosts:
        host.run(f"mkdir -m 700 ~/.ssh; echo '{key}' > ~/.ssh/authorized_keys")
        host.daemon("mkdir /run/sshd; /usr/sbin/sshd")
        assert host.run("hostname --ip-address").strip() == "127.0.1.1"
    return laptop, hosts


def fill_in(file, hosts):
    changes = {"USER": "ada", "KEY": "mce", "SHARED": "srv/shared"}
    for name, host in zip(("HEAD", "WORKER_1", "WORKER_2"), hosts, strict=True):
        changes[name] = host.address
    text = file.read_text()
    for name, value in changes.items():
        text = text.replace(f"CHANGE_ME_{name}", value)
    file.write_text(text)


def test_a_sweep_on_two_workers_gives_the_local_result(tmp_path):
    """Dropout's masks depend on the layout, so the local study has two workers too."""
    local_sweep = (sys.executable, *SWEEP.split(), "--out", tmp_path / "local")
    with Lab(tmp_path) as lab, Program(*local_sweep) as local:
        laptop, hosts = start_hosts(lab)
        fill_in(laptop.path(f"{CHECKOUT}/{FILE}"), hosts)

        def type_in(command):
            return laptop.run(TERMINAL + command)

        type_in("ray get-auth-token --generate")
        type_in(f"ray up --yes {FILE}")
        with laptop.start(f"{TERMINAL} ray dashboard {FILE}") as tunnel:
            tunnel.until(lambda: ":8265" in laptop.run("ss --listening --tcp --numeric"))
            # The workers have yet to join.
            assert "the best setting is" in type_in(f"cluster/submit.sh -- python {SWEEP}")
            # Each host has one CPU, and the head's is not on offer.
            assert "/2.0 CPU" in type_in(f"ray exec {FILE} 'ray status'")

            type_in(f"cluster/submit.sh --no-wait --submission-id long -- python {ENDLESS_RUN}")
            wait_for(lambda: checkpointed_step(lab.shared / "endless"))
            type_in("ray job stop long")
            assert "Interrupted." in type_in("ray job logs long")
        type_in(f"ray down --yes {FILE}")

        # A worker takes a minute to give up on its head, and its agents a minute more.
        left = lab.users_processes
        wait_for(lambda: all(name.startswith("ray::") and "Agent" in name for name in left()), left)
        local.wait(timeout=PATIENCE)

    out = lab.shared / "mce/results/sweep_w"
    records = [json.loads(path.read_text()) for path in out.glob("store/runs/*/[dt]*.json")]
    assert {record["layout"]["workers"] for record in records if "layout" in record} == {2}
    assert values(out) == values(tmp_path / "local")
    assert (out / "report.html").exists() and (out / "model").exists()
