"""Hosts made of Linux namespaces, on a network with no route out. They need root.

Nothing here changes this machine's own network, mounts or users. Each host's processes live in a
PID namespace of its own, so `ray stop` there sees no others, and they all end with the test.
"""

import contextlib
import shlex
from pathlib import Path

import psutil

from tests.processes import ROOT, Program, run

SUBNET = "10.77.0"
BRIDGE = f"{SUBNET}.254"
# These keep the other tests on loopback. No user has them, and here no route leads out.
LOOPBACK_SWITCHES = ("RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER", "GLOO_SOCKET_IFNAME")
# Debian and Ubuntu give a machine's own name a loopback address.
ETC_HOSTS = "127.0.0.1\tlocalhost\n127.0.1.1\t{name}\n\n::1\tlocalhost ip6-localhost ip6-loopback\n"


class Namespaces(Program):
    """Runs a shell script in new namespaces, and keeps them until it is killed."""

    def __init__(self, kinds, script, inside=()):
        self.flags = [f"--{kind}" for kind in ("pid", "mount", *kinds)]
        # As the first process, the shell also reaps orphans.
        script = f"set -e\n{script}\necho booted\nwhile true; do sleep 1000 & wait; done"
        unshare = ("unshare", *self.flags, "--mount-proc", "--kill-child")
        super().__init__(*inside, "setpriv", "--pdeathsig=KILL", *unshare, "bash", "-c", script)
        self.until(lambda: "booted" in self.output)
        (self.init,) = self.process.children()
        self.enter = ("nsenter", f"--target={self.init.pid}", *self.flags)

    def command(self, *args, cwd=ROOT):
        """What to give `Program` or `run` to run `args` in here. They may start with NAME=VALUE."""
        unset = [f"--unset={name}" for name in LOOPBACK_SWITCHES]
        return (*self.enter, "env", f"--chdir={cwd}", *unset, *args)

    def as_root(self, script):
        return run(*self.enter, "bash", "-ec", script)

    def path(self, path):
        """Where the test finds the file that is `path` in here."""
        return Path(f"/proc/{self.init.pid}/root{path}")

    def processes(self):
        """The command line of each live process in here, by process id."""
        found, here = {}, Path(f"/proc/{self.init.pid}/ns/pid").readlink()
        for process in psutil.process_iter():
            with contextlib.suppress(psutil.Error, OSError):
                if Path(f"/proc/{process.pid}/ns/pid").readlink() == here and process.cmdline():
                    found[process.pid] = " ".join(process.cmdline()).strip()
        return found


class Network(Namespaces):
    """A bridge, at BRIDGE. What `script` mounts, every host inherits."""

    def __init__(self, folder, script=""):
        self.folder = folder
        bridge = f"""
            ip link set lo up
            ip link add hub type bridge
            ip address add {BRIDGE}/24 dev hub
            ip link set hub up
        """
        super().__init__(["net"], bridge + script)

    def plug_in(self, pid, number):
        """Give the network namespace of this process a card, and return its address."""
        cable, address = f"cable{number}", f"{SUBNET}.{number}"
        hub = ("nsenter", f"--target={self.init.pid}", "--net", "ip", "link")
        run(*hub, "add", cable, "type", "veth", "peer", "eth0", "netns", pid)
        run(*hub, "set", cable, "master", "hub", "up")
        card = f"ip link set lo up; ip address add {address}/24 dev eth0; ip link set eth0 up"
        run("nsenter", f"--target={pid}", "--net", "sh", "-ec", card)
        return address


class Host(Namespaces):
    """A machine with one CPU and one network card. `script` mounts its disks."""

    def __init__(self, network, name, number, script=""):
        self.network, self.name, self.number = network, name, number
        hosts, cpus = (network.folder / f"{name}.{kind}" for kind in ("hosts", "cpus"))
        hosts.write_text(ETC_HOSTS.format(name=name))
        cpus.write_text("0\n")
        machine = f"""
            hostname {name}
            mount -t sysfs sys /sys
            mount -t tmpfs shm /dev/shm
            mount --bind {shlex.quote(str(cpus))} /sys/devices/system/cpu/online
            mount --bind {shlex.quote(str(hosts))} /etc/hosts
        """
        inside = ("nsenter", f"--target={network.init.pid}", "--mount")
        super().__init__(["net", "uts", "ipc"], machine + script, inside)
        self.address = network.plug_in(self.init.pid, number)

    def unplug(self):
        """As when a spot instance goes: its peers hear nothing more."""
        self.network.as_root(f"ip link set cable{self.number} down")
