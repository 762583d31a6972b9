"""What stands in for a cloud: machines made on demand, each in namespaces of its own.

They run the Python that the tests run in, so nothing is installed on them.
"""

import contextlib
import ctypes
import itertools
import os
import shlex
from concurrent.futures import ThreadPoolExecutor

import pytest

from tests.cluster.namespaces import BRIDGE, Host, Network
from tests.processes import Program

# The machines have no route out, so they can do without the switches that keep Ray on loopback.
AS_ON_A_CLOUD = dict.fromkeys(
    ("RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER", "RAY_AUTH_MODE", "RAY_AUTH_TOKEN", "CUDA_VISIBLE_DEVICES")
)
IDLE_SECONDS = 15
CLONE_NEWNET = 0x40000000


class Machine(Host):
    def __init__(self, cloud, name, number):
        self.home = cloud.folder / name
        (self.home / "ray-logs").mkdir(parents=True)
        script = f"""
            mount -t tmpfs run /run
            mkdir -p /tmp/ray
            mount --bind {shlex.quote(str(self.home))}/ray-logs /tmp/ray
        """
        super().__init__(cloud.network, name, number, script)
        # Ray takes the address on the default route for its own. The bridge leads no further.
        self.as_root(f"ip route replace default via {BRIDGE}")
        # This stops Ray asking the clouds' metadata services where it is. `ray up` replaces it.
        (self.home / "ray_bootstrap_config.yaml").write_text("{}")

    def start(self, script, **env):
        inside = (*self.enter, f"--wd={self.home}", "bash", "-c", script)
        return Program(*inside, **{**AS_ON_A_CLOUD, "HOME": self.home, **env})

    def run(self, script, status=0, **env):
        """What the script leaves in the background goes on, until the machine ends."""
        return self.start(script, **env).wait(status)


class Cloud(contextlib.ExitStack):
    """While `refusal` is set, it answers each request for a worker with that text."""

    def __init__(self, folder):
        super().__init__()
        if os.geteuid():
            pytest.fail("The rehearsals need root.")
        self.folder, self.refusal = folder, None
        self.machines, self.requested = {}, []
        self.network = self.enter_context(Network(folder))
        # Or the bridge would borrow a machine's hardware address, and lose it with that machine.
        self.network.as_root("ip link set hub address 02:00:00:00:00:01")
        self._numbers = itertools.count(1)
        # A machine ends with the thread that made it, so one thread makes them all.
        self._maker = self.enter_context(ThreadPoolExecutor(1))
        self.callback(lambda: [self.end(name) for name in list(self.machines)])

    def boot(self, name):
        self.machines[name] = self._maker.submit(Machine, self, name, next(self._numbers)).result()
        return self.machines[name]

    def end(self, name):
        """Without warning, as a spot instance goes."""
        if machine := self.machines.pop(name, None):
            machine.kill()

    def workers(self):
        return [name for name in self.machines if name.startswith("worker")]

    def on_the_network(self, make):
        """Call `make` in a thread on the machines' network. A socket that it opens stays there."""

        def there():
            with open(f"/proc/{self.network.init.pid}/ns/net") as namespace:
                assert ctypes.CDLL(None).setns(namespace.fileno(), CLONE_NEWNET) == 0
            return make()

        with ThreadPoolExecutor(1) as thread:
            return thread.submit(there).result()
