"""A lab's Debian machines: one ordinary user, one shared folder, and a checkout of this project."""

import contextlib
import hashlib
import os
import shlex
import shutil
import subprocess
import time
from pathlib import Path

import psutil
import pytest
from filelock import FileLock

from tests.cluster.namespaces import Host, Network
from tests.processes import ROOT, Program, run

IMAGE = Path("~root/.cache/mce-test-cluster").expanduser()
RECIPE = (
    "tests/cluster/build_image.sh",
    "cluster/setup.sh",
    "cluster/install.sh",
    "constraints.txt",
    "pyproject.toml",
)
USER, UID, HOME = "ada", 4242, "/home/ada"
CHECKOUT = f"{HOME}/mce"
PATIENCE = 1800
ENDLESS_RUN = (
    "-m mce train --preset smoke --out /srv/shared/endless "
    "--set max_steps=1000000 --set checkpoint_every=10"
)
# All that the user's environment has over Debian's. None of them makes anything work.
TELEMETRY_OFF = {
    "RAY_USAGE_STATS_ENABLED": "0",
    "RAY_USAGE_STATS_REPORT_URL": "off",
    "WANDB_MODE": "offline",
    "WANDB_ERROR_REPORTING": "false",
    "WANDB_X_DISABLE_STATS": "true",
    "WANDB_X_DISABLE_META": "true",
    "WANDB_X_DISABLE_MACHINE_INFO": "true",
}


def build_image():
    recipe = hashlib.sha256(b"".join((ROOT / name).read_bytes() for name in RECIPE)).hexdigest()
    stamp = IMAGE / "recipe"
    if stamp.exists() and stamp.read_text() == recipe:
        return
    stamp.unlink(missing_ok=True)
    namespaces = ("unshare", "--mount", "--pid", "--kill-child", "--mount-proc")
    with Program(*namespaces, "bash", "tests/cluster/build_image.sh", IMAGE) as build:
        build.wait(timeout=PATIENCE)
    stamp.write_text(recipe)


def overlay(lower, changes, target):
    """A command that mounts `lower` at `target`, and keeps what is written there in `changes`."""
    for part in ("upper", "work"):
        (changes / part).mkdir(parents=True)
    options = f"lowerdir={lower},upperdir={changes}/upper,workdir={changes}/work"
    return f"mount -t overlay layers -o {shlex.quote(options)} {shlex.quote(str(target))}\n"


class Lab(contextlib.ExitStack):
    """Every machine sees /srv/shared. Their homes are their own, unless `shared_home` is set."""

    def __init__(self, folder, shared_home=False):
        super().__init__()
        if os.geteuid():
            pytest.fail("The rehearsals need root.")
        self.enter_context(FileLock(IMAGE / "lock"))
        build_image()
        self.folder, self.shared_home, self.machines = folder, shared_home, []
        self.shared = folder / "shared"
        self.shared.mkdir()
        os.chown(self.shared, UID, UID)
        (folder / "home").mkdir()
        (folder / "image").mkdir()
        script = f"mount --bind {IMAGE} {folder}/image\n"
        script += overlay(folder / "image/home", folder / "home-changes", folder / "home")
        self.network = self.enter_context(Network(folder, script))

    def boot(self, name):
        machine = self.enter_context(Machine(self, name, len(self.machines) + 1))
        self.machines.append(machine)
        return machine

    def users_processes(self):
        found = []
        for machine in self.machines:
            for pid, command in machine.processes().items():
                with contextlib.suppress(psutil.Error):
                    if psutil.Process(pid).uids().real == UID:
                        found.append(command)
        return found


class Machine(Host):
    def __init__(self, lab, name, number):
        image, disk = lab.folder / "image", lab.folder / name
        script = ""
        for part in ("usr", "etc", "var"):
            script += overlay(f"{image}/{part}:/{part}", disk / part, f"/{part}")
        script += f"""
            mount --bind {lab.folder}/{name}.hosts /etc/hosts
            for folder in /home /srv /run; do mount -t tmpfs -o mode=755 disk $folder; done
            mkdir {HOME} /srv/shared /srv/wheels
            mount --bind {lab.shared} /srv/shared
            mount --bind {image}/wheels /srv/wheels
        """
        if lab.shared_home:
            script += f"mount --bind {lab.folder}/home {HOME}\n"
        else:
            script += overlay(image / "home", disk / "home", HOME)
        script += f"""
            chown {USER}: {HOME}
            mkdir -m 1777 {disk}/tmp
            mount --bind {disk}/tmp /tmp
        """
        super().__init__(lab.network, name, number, script)
        self.path("/etc/resolv.conf").write_text("")
        self.path("/etc/pip.conf").write_text(
            "[global]\nno-index = true\nfind-links = /srv/wheels\n"
        )
        switches = "".join(f"{name}={value}\n" for name, value in TELEMETRY_OFF.items())
        self.path("/etc/environment").write_text(switches)

    def start(self, script):
        """Run a script in the user's login shell, which has nothing of the test's environment."""
        login = ("env", "-i", "/bin/su", "--login", USER, "--command", f"set -e\n{script}")
        return Program(*self.enter, *login)

    def run(self, script, status=0):
        with self.start(script) as program:
            return program.wait(status, timeout=PATIENCE)

    def daemon(self, command):
        run(*self.enter, "env", "-i", "PATH=/usr/sbin:/usr/bin:/bin", "sh", "-ec", command)

    def clone(self):
        """What `git clone` and `make install` leave, less the developers' tools."""
        listing = ("git", "ls-files", "-z", "--cached", "--others", "--exclude-standard")
        for name in subprocess.check_output(listing, cwd=ROOT, text=True).split("\0"):
            if (ROOT / name).is_file():
                copy = self.path(f"{CHECKOUT}/{name}")
                copy.parent.mkdir(parents=True, exist_ok=True)
                shutil.copy(ROOT / name, copy)
        self.as_root(f"chown -R {USER}: {CHECKOUT}")
        self.run(f"""
            cd {CHECKOUT}
            ln -s ~/mce-env .venv
            .venv/bin/pip install --quiet -c constraints.txt -e .
        """)


def wait_for(condition, explain=str, seconds=PATIENCE):
    deadline = time.monotonic() + seconds
    while not condition():
        assert time.monotonic() < deadline, explain()
        time.sleep(1)
