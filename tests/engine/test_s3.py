"""Against a real S3 server on loopback: results, data and the node's cache."""

import gzip
import hashlib
import os
import pickle
import shutil
import tarfile
import zipfile
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from PIL import Image

from mce.cache import Cache
from mce.data.files import DataFile
from mce.remote import data_path
from mce.storage import Folder, without_credentials
from mce.tasks import get_task
from mce.tasks.images import read_images
from mce.tasks.mnist import digits
from mce.tasks.parquet import ParquetTable, write_split
from tests.bucket import serve_bucket
from tests.processes import ROOT, S3_KEYS, free_port, rows, s3_uri, values
from tests.tasks.own_files import write_csv
from tests.toy import TOY

pytestmark = pytest.mark.usefixtures("no_figures")
TABLE = ("--task", "table", "--preset", "smoke")


@pytest.fixture(scope="module")
def server(tmp_path_factory):
    with pytest.MonkeyPatch.context() as patch:
        for name, value in S3_KEYS.items():
            patch.setenv(name, value)
        with serve_bucket(tmp_path_factory.mktemp("s3")) as bucket:
            yield bucket


@pytest.fixture
def bucket(server, tmp_path_factory, monkeypatch):
    """As a node with an empty cache sees it."""
    monkeypatch.setenv("MCE_CACHE_DIR", str(tmp_path_factory.mktemp("cache")))
    server.take()
    return server


@pytest.fixture(scope="module")
def disk(server, tmp_path_factory):
    """Data for every task, which is also in the bucket under `data`."""
    folder = tmp_path_factory.mktemp("data")
    with tarfile.open(ROOT / "tests/release/written.tar.gz") as archive:
        wanted = ("table.csv", "text.csv", "image", "mnli", "vqa-cp")
        archive.extractall(folder, [m for m in archive if m.name.startswith(wanted)], filter="data")
    with zipfile.ZipFile(folder / "mnli/multinli.zip", "w", zipfile.ZIP_DEFLATED) as archive:
        for file in folder.glob("mnli/*.jsonl"):
            archive.write(file, file.name)
            file.unlink()
    for index in range(24):
        note = folder / f"notes für #1/{index % 2}/{index} é+.txt"
        note.parent.mkdir(parents=True, exist_ok=True)
        note.write_text(f"note number {index}")
    (folder / "by split").mkdir()
    for name, numbers in (("train", range(20)), ("test", range(20, 26))):
        listed = [{"file": f"../image/./photos/{n}.png", "label": n % 2} for n in numbers]
        file = write_csv(folder / f"by split/{name}.csv.gz", listed)
        file.write_bytes(gzip.compress(file.read_bytes()))
    server.upload(folder, "data")
    return folder


def read_while_replaced(folder):
    def churn():
        for _ in range(30):
            folder.write("changing", b"short")
            folder.write("changing", b"long" * 1000)
            folder.delete("changing")

    with ThreadPoolExecutor() as pool:
        writer, seen = pool.submit(churn), set()
        while not writer.done():
            seen.add(folder.read("changing"))
        writer.result()
    return seen


def test_a_study_in_a_bucket_equals_one_on_disk(cli, bucket, tmp_path):
    command, uri = ("sweep", *TOY, "--trials", 2, "--seeds", 1), bucket.uri("sweep")
    cli(*command, "--out", tmp_path)
    assert cli(*command, "--out", uri) == 0 and cli.trained
    assert "s3://studies/sweep/report.html" in cli.out
    assert cli(*command, "--out", uri) == 0 and not cli.trained
    assert cli("report", uri) == 0
    out = Folder.open(uri)
    assert pq.read_table(pa.BufferReader(out.read("results.parquet"))).to_pylist() == rows(tmp_path)
    assert read_while_replaced(out) <= {None, b"short", b"long" * 1000}
    running = out / "store/running"
    assert not [name for key in running.names() for name in (running / key).names()]


def everything(task, location):
    source = get_task(task).data.source("smoke", location)
    builders = {**source.side_tables, **source.splits}
    return source.fingerprint, source.description, {n: list(b()) for n, b in builders.items()}


@pytest.mark.parametrize(
    ("task", "name"),
    [
        ("table", "table.csv"),
        ("text", "notes für #1"),
        ("image", "image/"),
        ("image", "by split"),
        ("image", "imagenet-animals/train"),
        ("imagenet-animals", "imagenet-animals"),
        ("mnli", "mnli"),
        ("vqa-cp", "vqa-cp"),
    ],
)
def test_data_in_a_bucket_is_the_data_on_disk_and_is_read_once(bucket, disk, task, name):
    uri = bucket.uri(f"data/{name}")
    assert everything(task, uri) == everything(task, str(disk / name))
    get_task(task).data.source("smoke", uri)
    reads = bucket.take("^GET [^?]*$")
    assert reads and len(set(reads)) == len(reads)


def test_mnist_comes_from_a_bucket(bucket, monkeypatch):
    files = {digits.IMAGES: bytes(16 + 784), digits.LABELS: bytes(8) + b"\7"}
    sums = {name: hashlib.sha256(content).hexdigest() for name, content in files.items()}
    monkeypatch.setattr(digits, "CHECKSUMS", sums)
    for name, content in files.items():
        bucket.unwatched("mnist/MNIST/raw").write(f"{name}.gz", gzip.compress(content))
    assert digits.full_digits(bucket.uri("mnist"))[1].tolist() == [7]


def test_a_manifest_may_name_images_by_uri(cli, bucket, disk):
    def dry_run(last):
        names = [f"s3://studies/data/image/photos/{n}.png" for n in (*range(20), last)]
        lines = [f"{name},{index % 2}\n" for index, name in enumerate(names)]
        bucket.unwatched("lists").write("uris.csv", "file,label\n" + "".join(lines))
        return cli("train", "--task", "image", "--data", bucket.uri("lists/uris.csv"), "--dry-run")

    assert dry_run(20) == 0
    assert dry_run("gone") == 2 and "An image is missing: uris.csv row 22" in cli.err


def test_runs_and_predictions_are_shared_and_no_key_is_kept(
    cli, bucket, disk, tmp_path, monkeypatch
):
    monkeypatch.setenv("WANDB_MODE", "offline")
    for name in S3_KEYS:
        monkeypatch.delenv(name)
    login, secret = "://{}:{}@".format(*S3_KEYS.values()), S3_KEYS["AWS_SECRET_ACCESS_KEY"]
    plain, labels = bucket.uri("data/table.csv"), bucket.uri("new/labels.csv")
    uri, labels, out = plain.replace("://", login), labels.replace("://", login), tmp_path / "out"
    monkeypatch.setattr("sys.argv", ["mce", "train", *TABLE, "--data", uri])
    assert cli("train", *TABLE, "--data", uri, "--out", out) == 0 and cli.trained
    assert secret not in cli.out + cli.err
    assert list(out.rglob("*.wandb"))
    assert not [f for f in out.rglob("*") if f.is_file() and secret.encode() in f.read_bytes()]
    assert plain.replace("&", "&amp;") in (out / "report.html").read_text()

    monkeypatch.setenv("WANDB_MODE", "disabled")
    first = values(out)
    assert cli("train", *TABLE, "--data", disk / "table.csv", "--out", out) == 0
    assert (cli.trained, values(out)) == ([], first)
    assert cli("predict", out, "--data", disk / "table.csv", "--out", tmp_path / "labels.csv") == 0
    assert cli("predict", out, "--data", uri, "--out", labels) == 0
    assert Folder.open(labels).filesystem.open_input_file("studies/new/labels.csv").read() == (
        (tmp_path / "labels.csv").read_bytes()
    )
    assert cli("predict", out, "--data", uri, "--out", uri) == 2 and "Choose another" in cli.err


@pytest.mark.parametrize(
    ("given", "shown"),
    [
        ("s3://KEY:se/cr+et@bucket/a@2x.png", "s3://bucket/a@2x.png"),
        ("s3://KEY:se@cret@bucket/a", "s3://bucket/a"),
        ("s3://bucket/12:00/a@2x.png", "s3://bucket/12:00/a@2x.png"),
        ("s3://bucket/a?secret_key=secret&region=eu", "s3://bucket/a?region=eu"),
        ("s3://bucket/a?endpoint_override=me:secret@host", "s3://bucket/a"),
        ("gs://anonymous@bucket/a", "gs://anonymous@bucket/a"),
        ("data/a:b@c?.csv", "data/a:b@c?.csv"),
    ],
)
def test_credentials_are_taken_out_of_a_uri(given, shown):
    assert without_credentials(given) == shown


def test_mistakes_are_named(cli, bucket, disk, tmp_path, monkeypatch):
    def error(uri, task="table"):
        assert cli("train", "--task", task, "--data", uri, "--out", tmp_path / "out") == 2
        assert "hush" not in cli.err and not (tmp_path / "out").exists()
        return cli.err

    good = bucket.uri("data/table.csv")
    assert "There is no bucket s3://absent." in error(good.replace("studies", "absent"))
    assert "There is no s3://studies/data/tabel.csv." in error(good.replace("table", "tabel"))
    assert "s3://studies/data/table.csv is not a folder" in error(good, "mnli")
    assert "s3://studies/data/image lacks" in error(bucket.uri("data/image"), "vqa-cp")
    assert "Could not connect" in error(s3_uri("127.0.0.1", free_port(), "table.csv"))
    assert "ACCESS_DENIED" in error(good.replace("://", "://test:hush/hush@"))
    assert "Cannot open s4://studies" in error(good.replace("s3://", "s4://test:hush@"))
    assert "Cannot open s3://studies" in error(f"{good}&secret_key=hush")
    for name in S3_KEYS:
        monkeypatch.delenv(name)
    assert "They come from AWS_ACCESS_KEY_ID" in error(good)


def test_a_replaced_file_is_read_anew(bucket):
    """All have one size, and most are written within one second."""
    folder, watched = bucket.unwatched("changes"), Folder.open(bucket.uri("changes"))
    for turn in range(3):
        folder.write("a.txt", str(turn))
        assert data_path(bucket.uri("changes/a.txt")).read_bytes() == str(turn).encode()
        sizes = write_split(folder, [pa.table({"label": [turn]})])
        assert ParquetTable(watched, sizes).read()["label"].to_pylist() == [turn]


def test_an_own_task_fetches_each_image_once(bucket, tmp_path):
    Image.new("RGB", (8, 8), (1, 2, 3)).save(tmp_path / "a.png")
    bucket.upload(tmp_path, "own")
    images = read_images(Folder.open(bucket.uri("own")), ["a.png"] * 3, side=4)
    assert images.flatten(0, 2).unique(dim=0).tolist() == [[1, 2, 3]]
    assert len(bucket.take("^GET")) == 1


@pytest.mark.parametrize("gigabytes", [1, 20_000e-9, 0])
def test_a_file_may_be_larger_than_the_cache(bucket, tmp_path, monkeypatch, gigabytes):
    monkeypatch.setenv("MCE_CACHE_GB", str(gigabytes))
    monkeypatch.setattr("mce.remote.BLOCK", 8192)
    monkeypatch.setattr("mce.data.files.HASHED_WHOLE", 1000)
    monkeypatch.setattr("mce.data.files.CHUNK", 100)
    content = os.urandom(50_001)
    with zipfile.ZipFile(tmp_path / "large.zip", "w") as archive:
        archive.writestr("inside", content)
    bucket.upload(tmp_path, "large")
    file = DataFile(data_path(bucket.uri("large/large.zip")), "inside")
    with file.binary() as inside:
        assert inside.read() == content
    assert file.digest() == DataFile(tmp_path / "large.zip", "inside").digest()
    assert cached_bytes() <= gigabytes * 1e9
    assert (len(bucket.take("^GET")) == 7) == (gigabytes == 1)


def cached_bytes():
    return sum(entry.stat().st_size for entry in Cache.of_this_node().entries.glob("*"))


def test_later_epochs_make_no_request_for_examples(cli, bucket):
    def requests(epochs):
        command = ("train", "--task", "imagenet-animals", "--preset", "smoke", "--method", "none")
        shutil.rmtree(os.environ["MCE_CACHE_DIR"])
        assert cli(*command, "--set", f"epochs={epochs}", "--out", bucket.uri("epochs")) == 0
        return sorted(bucket.take(r"/store/data/.*\.parquet"))

    requests(2)  # prepares the data
    one = requests(1)
    assert Counter(requests(5)) <= Counter(one)
    reads = [request for request in one if request.startswith("GET")]
    # The study checks each file's footer, and the run fetches the file.
    assert [Path(read).parent.name for read in reads] == sorted(["id_dev", "id_test", "train"] * 2)


def test_a_table_larger_than_the_cache_costs_fewer_requests_than_with_none(bucket, monkeypatch):
    monkeypatch.setattr("mce.tasks.parquet.ROW_GROUP_BYTES", 20_000)
    monkeypatch.setattr("mce.tasks.parquet.ROW_GROUPS_PER_FILE", 8)
    whole = pa.table({"image": [os.urandom(20_000) for _ in range(48)]})
    sizes, ids = write_split(bucket.unwatched("wide"), [whole]), np.arange(48)[::-8]

    def requests_of_a_later_step(gigabytes):
        monkeypatch.setenv("MCE_CACHE_GB", str(gigabytes))
        sent = pickle.dumps(ParquetTable(Folder.open(bucket.uri("wide")), sizes))
        for _ in range(2):  # each by a new reader, as Ray Data has them
            bucket.take()
            assert pickle.loads(sent).take(ids) == whole.take(ids)
        assert cached_bytes() <= gigabytes * 1e9
        return len(bucket.take())

    none, half, all_of_it = map(requests_of_a_later_step, (0, 0.0005, 1))
    assert none >= 12 and (half, all_of_it) == (none / 2, 0)
