import dataclasses
import functools
import hashlib
import http.server
import threading
import time
from concurrent.futures import ThreadPoolExecutor

import pytest

from mce import InputError
from mce.artifacts.base import Worker
from mce.artifacts.bias_model import BiasModelArtifact
from mce.artifacts.data import prepare
from mce.data.downloads import Download
from mce.storage import Folder
from mce.store.data import StoredData
from mce.store.layout import Store
from mce.tasks import find_source, get_task
from tests.tasks.prepared import prepared
from tests.toy import TOY, Toy


def counted(built, stop_at=None):
    source = Toy().source("smoke", None)

    def build(name):
        built.append(name)
        yield from source.splits[name]()
        time.sleep(0.02)
        if name == stop_at:
            raise KeyboardInterrupt

    return dataclasses.replace(
        source, splits={n: functools.partial(build, n) for n in source.splits}
    )


def test_an_interruption_costs_one_table(tmp_path):
    data, built = StoredData(Folder.open(tmp_path)), []
    with pytest.raises(KeyboardInterrupt):
        prepare(data, get_task(TOY[1]), counted(built, stop_at="ood_dev"), print)
    assert data.ready() is None
    prepare(data, get_task(TOY[1]), counted(built), print)
    assert built == ["train", "id_dev", "ood_dev", "ood_dev", "id_test", "ood_test"]
    assert set(data.split_sizes().values()) == {301}


def test_concurrent_studies_prepare_once(tmp_path):
    data, built = StoredData(Folder.open(tmp_path)), []
    with ThreadPoolExecutor(3) as pool:
        list(pool.map(lambda _: prepare(data, get_task(TOY[1]), counted(built), print), range(3)))
    assert len(built) == 5


def test_the_bias_only_model_is_trained_once(tmp_path):
    data, store = prepared("mnli", tmp_path), Store(Folder.open(tmp_path))
    first = data.derived()
    BiasModelArtifact("mnli", find_source("mnli", "smoke").fingerprint).build(store, Worker("cpu"))
    assert first is not None and data.derived() == first


def test_a_download_is_kept_only_if_its_checksum_matches(tmp_path, monkeypatch):
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path / "cache"))
    monkeypatch.setenv("no_proxy", "127.0.0.1")
    (tmp_path / "pairs.txt").write_text("content")
    handler = functools.partial(http.server.SimpleHTTPRequestHandler, directory=tmp_path)
    with http.server.HTTPServer(("127.0.0.1", 0), handler) as server:
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        url = f"http://127.0.0.1:{server.server_port}/pairs.txt"
        for bad, cause in (
            (Download(url, "0" * 64), "SHA256"),
            (Download(url + "x", "0" * 64), "404"),
        ):
            with pytest.raises(InputError, match=f"{cause}.*--data"):
                bad.fetch(print)
        good = Download(url, hashlib.sha256(b"content").hexdigest())
        good.fetch(print)
        server.shutdown()
    good.fetch(print)
    assert [path for path in (tmp_path / "cache").rglob("*") if path.is_file()] == [good.path]
    assert good.path.read_text() == "content"
