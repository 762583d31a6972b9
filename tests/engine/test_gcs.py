"""Against a GCS emulator on loopback, as an anonymous client, which looks for no credentials."""

import gzip
import socket
import sys

import pytest

from mce.storage import Folder
from tests.processes import Program, free_port
from tests.tasks.own_files import write_data

pytestmark = pytest.mark.usefixtures("no_figures")


def gcs_uri(port, name):
    return f"gs://anonymous@studies/{name}?endpoint_override=127.0.0.1:{port}&scheme=http"


def listens(port):
    with socket.socket() as probe:
        return probe.connect_ex(("127.0.0.1", port)) == 0


@pytest.fixture(scope="module")
def port(tmp_path_factory):
    port = free_port()
    options = ("--host", "127.0.0.1", "--port", port, "--default-bucket", "studies", "--in-memory")
    command = (sys.executable, "-m", "gcp_storage_emulator", "start", *options)
    with Program(*command, cwd=tmp_path_factory.mktemp("gcs")) as server:
        server.until(lambda: listens(port))
        yield port


def test_a_study_reads_class_folders_and_writes_its_results(cli, port, tmp_path):
    write_data(tmp_path, "image", count=60)
    data, bucket = tmp_path / "pets", Folder.open(gcs_uri(port, "pets"))
    for index, photo in enumerate(sorted(tmp_path.glob("photos/*"))):
        name = f"{('cat', 'dog')[index % 2]}/from home/{photo.name}"
        for folder in (Folder.open(data), bucket):
            folder.write(name, photo.read_bytes())
    assert bucket.names() == ["cat", "dog"]

    train, out = ("train", "--task", "image", "--preset", "smoke"), gcs_uri(port, "out")
    assert cli(*train, "--data", gcs_uri(port, "pets"), "--out", out) == 0 and cli.trained
    assert cli(*train, "--data", data, "--out", out) == 0 and not cli.trained
    assert cli("predict", out, "--data", gcs_uri(port, "pets"), "--out", tmp_path / "a.csv") == 0
    assert cli("predict", out, "--data", data, "--out", tmp_path / "b.csv") == 0
    assert (tmp_path / "a.csv").read_text() == (tmp_path / "b.csv").read_text()


def test_a_replaced_manifest_is_read_anew(cli, port):
    for label in "ab":
        lines = "".join(f"{n},{n % 2}\n" for n in range(60))
        Folder.open(gcs_uri(port, "tables")).write("t.csv", f"size,{label}\n{lines}")
        flags = ("--data", gcs_uri(port, "tables/t.csv"), "--label", label, "--dry-run")
        assert cli("train", "--task", "table", *flags) == 0


def test_mistakes_are_named(cli, port, monkeypatch):
    def error(uri):
        assert cli("train", "--task", "table", "--data", uri) == 2
        return cli.err

    monkeypatch.setattr("mce.storage.GCS_PROBE_SECONDS", 0.1)
    assert "There is no gs://studies/a.csv." in error(gcs_uri(port, "a.csv"))
    assert "no bucket gs://absent." in error(gcs_uri(port, "a.csv").replace("studies", "absent"))
    filesystem, packed = Folder.open(gcs_uri(port, "")).filesystem, {"Content-Encoding": "gzip"}
    with filesystem.open_output_stream("studies/packed.csv", metadata=packed) as file:
        file.write(gzip.compress(b"size,label\n1,2\n"))
    assert "has the Content-Encoding gzip" in error(gcs_uri(port, "packed.csv"))
    assert "Could not connect" in error(gcs_uri(free_port(), "a.csv"))
