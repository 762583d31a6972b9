"""Against a real S3 server on loopback."""

from concurrent.futures import ThreadPoolExecutor

import pyarrow as pa
import pyarrow.parquet as pq

from mce.storage import Folder
from tests.processes import S3_KEYS, free_port, make_bucket, rows, s3_server, s3_uri
from tests.toy import TOY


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


def test_a_study_in_a_bucket_equals_one_on_disk(cli, no_figures, tmp_path, monkeypatch):
    for name, value in S3_KEYS.items():
        monkeypatch.setenv(name, value)
    port, command = free_port(), ("sweep", *TOY, "--trials", 2, "--seeds", 1)
    uri = s3_uri("127.0.0.1", port, "sweep")
    with s3_server(tmp_path, "127.0.0.1", port) as server:
        cli(*command, "--out", tmp_path / "disk")
        server.until(lambda: make_bucket(uri))
        assert cli(*command, "--out", uri) == 0 and cli.trained
        assert "s3://studies/sweep/report.html" in cli.out
        assert cli(*command, "--out", uri) == 0 and not cli.trained
        assert cli("report", uri) == 0
        bucket = Folder.open(uri)
        table = pq.read_table(pa.BufferReader(bucket.read("results.parquet")))
        assert table.to_pylist() == rows(tmp_path / "disk")
        assert read_while_replaced(bucket) <= {None, b"short", b"long" * 1000}
        running = bucket / "store/running"
        assert not [name for key in running.names() for name in (running / key).names()]
