"""Real programs for tests: started in their own session, and ended by process id."""

import contextlib
import os
import shutil
import socket
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import psutil
import pyarrow.parquet as pq
import pytest
from pyarrow import fs

ROOT = Path(__file__).parent.parent
MCE = (sys.executable, "-m", "mce")
RAY = str(Path(sys.executable).with_name("ray"))
S3_KEYS = {"AWS_ACCESS_KEY_ID": "test", "AWS_SECRET_ACCESS_KEY": "test-secret"}


def environment(**changes):
    path = f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}"
    as_a_user = {"PATH": path, "CUDA_VISIBLE_DEVICES": "", "GLOO_SOCKET_IFNAME": None}
    # These programs are there to test Ray, which studies as cheap as theirs would do without.
    merged = {**os.environ, **as_a_user, "MCE_EXECUTOR": "ray", **changes}
    return {name: str(value) for name, value in merged.items() if value is not None}


class Program:
    def __init__(self, *command, cwd=ROOT, **env):
        self.log = tempfile.TemporaryFile("a+")  # noqa: SIM115
        self.process = psutil.Popen(
            [str(part) for part in command],
            cwd=cwd,
            env=environment(**env),
            stdin=subprocess.DEVNULL,
            stdout=self.log,
            stderr=subprocess.STDOUT,
            start_new_session=True,
        )

    def __enter__(self):
        return self

    def __exit__(self, *error):
        self.kill()
        if error[0] is not None:
            print(self.output)

    @property
    def output(self):
        self.log.seek(0)
        return self.log.read()

    def wait(self, status=0, timeout=600):
        ended = self.process.wait(timeout)
        assert ended == status, f"exit status {ended}\n{self.output}"
        return self.output

    def until(self, condition, timeout=300):
        deadline = time.monotonic() + timeout
        while not (found := condition()):
            assert self.process.poll() is None and time.monotonic() < deadline, self.output
            time.sleep(0.1)
        return found

    def kill(self):
        """`kill -9` the program and all that it started."""
        family = []
        with contextlib.suppress(psutil.NoSuchProcess):
            family = [self.process, *self.process.children(recursive=True)]
        for member in family:
            with contextlib.suppress(psutil.NoSuchProcess):
                member.kill()
        self.process.wait()


def run(*command, status=0, **options):
    with Program(*command, **options) as program:
        return program.wait(status)


def free_port():
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        return probe.getsockname()[1]


def rows(out):
    return pq.read_table(Path(out, "results.parquet")).to_pylist()


def values(out):
    return {(r["run_id"], r["phase"], r["split"], r["metric"]): r["value"] for r in rows(out)}


def s3_server(folder, address, port, prefix=()):
    """SeaweedFS, with its telemetry off."""
    if shutil.which("weed") is None:
        pytest.skip("needs SeaweedFS (`weed`) on PATH")
    ports = [
        f"-{part}.port{kind}={free_port()}"
        for part in ("master", "volume", "filer", "s3")
        for kind in ("", ".grpc")
    ]
    return Program(
        *prefix,
        *("weed", "server", f"-dir={folder}", f"-ip={address}", f"-ip.bind={address}", *ports),
        *("-s3", f"-s3.port={port}", "-s3.port.iceberg=0", "-master.telemetry=false"),
        *("-master.volumeSizeLimitMB=64", "-volume.max=40", "-volume.minFreeSpace=0"),
        cwd=folder,
        **S3_KEYS,
    )


def s3_uri(address, port, name):
    return f"s3://studies/{name}?endpoint_override={address}:{port}&scheme=http&region=us-east-1"


def make_bucket(uri):
    """False until the server is ready."""
    try:
        filesystem, _ = fs.FileSystem.from_uri(f"{uri}&allow_bucket_creation=true")
        filesystem.create_dir("studies")
        filesystem.open_output_stream("studies/ready").close()
    except OSError:
        return False
    return True
