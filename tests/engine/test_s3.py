"""Against a real S3 server on loopback."""

import pyarrow as pa
import pyarrow.parquet as pq

from mce.storage import Folder
from tests.processes import S3_KEYS, free_port, make_bucket, rows, s3_server, s3_uri
from tests.toy import TOY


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
        running = bucket / "store/running"
        assert not [name for key in running.names() for name in (running / key).names()]
