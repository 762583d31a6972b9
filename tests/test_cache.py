"""The node's cache, on its own. tests/engine/test_s3.py has it in front of a bucket."""

import errno
import os
import shutil
import sys
import time
from pathlib import Path

import pytest

from mce.cache import PAGE, Cache
from mce.errors import InputError
from tests.processes import Program

# Prints each key that it has to fetch. It starts when all the readers are there.
READER = """
import os, pathlib, random, sys, time
from mce.cache import Cache
from mce.cache import PAGE
meeting, cache = pathlib.Path(sys.argv[1]), Cache.of_this_node()
(meeting / str(os.getpid())).touch()
while len(list(meeting.iterdir())) < 3:
    time.sleep(0.01)
for key in [*range(30), *random.choices(range(30), k=60)]:
    def fetch():
        print(key, flush=True)
        time.sleep(0.003)
        return bytes([key]) * PAGE
    file = cache.open(str(key), PAGE, fetch, time.time_ns())
    assert file is None or file.read() == bytes([key]) * PAGE
"""


@pytest.fixture
def sized(tmp_path, monkeypatch):
    def sized(pages):
        monkeypatch.setenv("MCE_CACHE_DIR", str(tmp_path / "cache"))
        monkeypatch.setenv("MCE_CACHE_GB", str(pages * PAGE / 1e9))
        return Cache.of_this_node()

    return sized


def fetched(cache, keys, since=None):
    """Read each key, and return those that had to be fetched, with ! for those with no room."""
    missed = []
    for key in keys:
        content = key.encode() * PAGE

        def fetch(key=key, content=content):
            missed.append(key)
            return content

        file = cache.open(key, PAGE, fetch, since or time.time_ns())
        if file is None:
            missed.append("!")
        else:
            assert file.read() == content
        assert held(cache) <= cache.limit
    return "".join(missed)


def held(cache):
    return sum(file.stat().st_size for file in cache.entries.glob("*"))


def test_the_least_recently_used_go_first(sized):
    cache = sized(4)
    assert fetched(cache, "abcdab") == "abcd"
    assert fetched(cache, "e") == "e"
    assert fetched(cache, "abe") == ""
    assert fetched(cache, "c") == "c"


def test_a_reader_of_too_much_keeps_what_it_has_and_a_later_one_evicts_it(sized):
    cache, since = sized(3), time.time_ns()
    assert fetched(cache, "abcde", since) == "abc!!"
    assert fetched(cache, "abcde", since) == "!!"
    assert fetched(cache, "xyzxyz", time.time_ns()) == "xyz"


def test_an_open_entry_outlives_its_eviction(sized):
    cache = sized(1)
    fetched(cache, "a")
    file = cache.open("a", PAGE, None, 0)
    assert fetched(cache, "bab") == "bab"
    assert file.read() == b"a" * PAGE


@pytest.mark.parametrize("pages", [30, 5])
def test_processes_share_it(sized, tmp_path, pages):
    cache = sized(pages)
    (tmp_path / "meeting").mkdir()
    command = (sys.executable, "-c", READER, tmp_path / "meeting")
    with Program(*command) as first, Program(*command) as second, Program(*command) as third:
        keys = [int(line) for reader in (first, second, third) for line in reader.wait().split()]
    assert 0 < held(cache) <= cache.limit
    assert sorted(keys) == list(range(30)) if pages == 30 else len(keys) > 30


def test_a_reader_killed_while_fetching_leaves_no_entry_and_no_lock(sized):
    cache = sized(2)
    code = "from mce.cache import *; Cache.of_this_node().open('a', PAGE, lambda: os._exit(9), 0)"
    with Program(sys.executable, "-c", code) as reader:
        reader.wait(9)
    assert fetched(cache, "a") == "a"
    assert fetched(cache, "bcbc") == "bc"


def test_damage_is_mended(sized):
    cache = sized(3)
    fetched(cache, "ab")
    for entry in cache.entries.iterdir():
        os.truncate(entry, 10)
    (cache.folder / "ledger.json").write_text('{"us')
    assert fetched(cache, "aa") == "a"
    shutil.rmtree(cache.folder)
    assert fetched(sized(3), "aa") == "a"


def test_a_full_disk_is_left_alone(sized, monkeypatch):
    def full(*_):
        raise OSError(errno.ENOSPC, "No space left on device")

    cache = sized(3)
    monkeypatch.setattr(os, "fsync", full)
    assert fetched(cache, "aa") == "aa" and not held(cache)
    monkeypatch.setattr("mce.cache.KEPT_FREE", 10**18)
    assert fetched(cache, "b") == "!"


def test_where_it_is_and_how_large(tmp_path, monkeypatch):
    monkeypatch.delenv("MCE_CACHE_DIR")
    monkeypatch.setenv("TMPDIR", str(tmp_path))
    cache = Cache.of_this_node()
    assert (cache.folder.parent, cache.limit) == (tmp_path / f"mce-cache-{os.getuid()}", 50 * 10**9)
    assert cache.folder.parent.stat().st_mode & 0o777 == 0o700

    monkeypatch.setenv("MCE_CACHE_GB", "0")
    monkeypatch.setenv("MCE_CACHE_DIR", str(tmp_path / "off"))
    assert fetched(Cache.of_this_node(), "a") == "!" and not (tmp_path / "off").exists()


@pytest.mark.parametrize("size", ["10G", "-1", "nan", "inf"])
def test_a_bad_size_is_refused(monkeypatch, size):
    monkeypatch.setenv("MCE_CACHE_GB", size)
    with pytest.raises(InputError, match=f"MCE_CACHE_GB is '{size}'"):
        Cache.of_this_node()


def test_a_bad_folder_is_refused(sized, monkeypatch):
    sized(1)
    with monkeypatch.context() as patch, pytest.raises(InputError, match="another user's"):
        patch.setattr(os, "getuid", lambda: 54321)
        Cache.of_this_node()
    monkeypatch.setenv("MCE_CACHE_DIR", str(Path(__file__, "cache")))
    with pytest.raises(InputError, match=r"Cannot keep a cache in .* Set MCE_CACHE_DIR"):
        Cache.of_this_node()
