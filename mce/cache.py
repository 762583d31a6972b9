"""Caches remote files and frozen features on this node's disk, up to a limit.

An entry is a file that never changes, and its modification time says when it was last used. A
reader gets an open file, so an entry can be evicted while it is being read.
"""

import contextlib
import hashlib
import math
import os
import shutil
import time
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

import filelock
import pyarrow as pa
from pydantic import BaseModel, ValidationError

from mce.errors import InputError

FORMAT = 1
DEFAULT_GB = 50
KEPT_FREE = 2 * 10**9
PAGE = 4096
# Finding the oldest entries takes a look at all of them, so more is evicted than is needed.
EVICTED_SHARE = 0.1


class Ledger(BaseModel):
    """The entries take at most `used` bytes, and none was last used before `oldest`."""

    used: int
    oldest: int


@dataclass(frozen=True)
class Cache:
    folder: Path
    limit: int

    @classmethod
    def of_this_node(cls) -> "Cache":
        """The default is not under HOME, which a cluster's nodes often share."""
        default = Path(os.environ.get("TMPDIR") or "/var/tmp", f"mce-cache-{os.getuid()}")
        root = Path(os.environ.get("MCE_CACHE_DIR") or default).expanduser()
        cache = cls(root / f"format-{FORMAT}", _limit())
        if cache.limit:
            try:
                for folder in (root, cache.folder, cache.entries, cache.locks):
                    folder.mkdir(0o700, parents=True, exist_ok=True)
            except OSError as error:
                raise InputError(
                    f"Cannot keep a cache in {root}: {error.strerror}. "
                    "Set MCE_CACHE_DIR to a folder on this node's disk, or MCE_CACHE_GB to 0."
                ) from error
            owned = (root, cache.folder) if root == default else (cache.folder,)
            if any(folder.lstat().st_uid != os.getuid() for folder in owned):
                raise InputError(
                    f"The cache in {root} is another user's. Set MCE_CACHE_DIR to your own folder."
                )
        return cache

    @property
    def entries(self) -> Path:
        return self.folder / "entries"

    @property
    def locks(self) -> Path:
        return self.folder / "locks"

    def open(
        self, key: str, size: int, fetch: Callable[[], bytes], since: int
    ) -> pa.NativeFile | None:
        """The `size` bytes that `key` stands for, fetched if no process has them yet.

        Nothing that was used after the time `since` is evicted for them. If that leaves no room,
        the answer is None, and the caller reads only the part that it needs. Otherwise each step
        on data larger than the cache would evict the files that the next step fetches again.
        """
        if size > self.limit or not self.limit:
            return None
        entry = self._entry(key)
        if (file := _use(entry, size)) is not None:
            return file
        with self._locked(entry.name[:2]):
            if (file := _use(entry, size)) is not None:
                return file
            partial = entry.with_suffix(".partial")
            if not self._reserve(partial, size, since):
                return None
            try:
                content = fetch()
                if len(content) == size:
                    self._keep(content, partial, entry)
            finally:
                partial.unlink(missing_ok=True)
            return pa.BufferReader(content)

    def read(self, key: str) -> bytes:
        """Return an entry whose size the caller does not know, or no bytes if it is not there."""
        with contextlib.suppress(FileNotFoundError):
            _mark_used(self._entry(key))
            return self._entry(key).read_bytes()
        return b""

    def _entry(self, key: str) -> Path:
        return self.entries / hashlib.sha256(key.encode()).hexdigest()

    def _locked(self, name: str) -> filelock.AcquireReturnProxy:
        """The system frees a lock when its process dies."""
        return filelock.FileLock(self.locks / name).acquire(poll_interval=0.005)

    def _reserve(self, partial: Path, size: int, since: int) -> bool:
        """Make an empty file that counts against the limit, if there is room for it."""
        with contextlib.suppress(OSError), self._locked("ledger"):
            ledger = self._read_ledger()
            spare = shutil.disk_usage(self.folder).free - KEPT_FREE
            most = min(self.limit, ledger.used + spare) - _on_disk(size)
            if ledger.used > most >= 0 and ledger.oldest < since:
                ledger = self._evict(int(most * (1 - EVICTED_SHARE)), since)
            fits = ledger.used <= most
            if fits:
                ledger.used += _on_disk(size)
            (self.folder / "ledger.json").write_text(ledger.model_dump_json())
            if fits:
                partial.touch()
                os.truncate(partial, size)
                _mark_used(partial)
            return fits
        return False

    def _keep(self, content: bytes, partial: Path, entry: Path) -> None:
        """The content is not kept if the disk is full, or if its reservation was evicted."""
        with contextlib.suppress(OSError):
            with partial.open("r+b") as file:
                file.write(content)
                file.flush()
                os.fsync(file.fileno())
            _mark_used(partial)
            with self._locked("ledger"):
                partial.replace(entry)

    def _read_ledger(self) -> Ledger:
        try:
            return Ledger.model_validate_json((self.folder / "ledger.json").read_bytes())
        except (FileNotFoundError, ValidationError):
            return self._evict(0, since=0)  # only counts

    def _evict(self, target: int, since: int) -> Ledger:
        """Delete the least recently used entries until `target` bytes are left."""
        entries = []
        for entry in self.entries.iterdir():
            with contextlib.suppress(FileNotFoundError):
                status = entry.stat()
                entries.append((status.st_mtime_ns, _on_disk(status.st_size), entry))
        used = sum(size for _, size, _ in entries)
        for last_used, size, entry in sorted(entries):
            if used <= target or last_used >= since:
                return Ledger(used=used, oldest=last_used)
            entry.unlink(missing_ok=True)
            used -= size
        return Ledger(used=0, oldest=time.time_ns())


def _limit() -> int:
    text = os.environ.get("MCE_CACHE_GB") or str(DEFAULT_GB)
    with contextlib.suppress(ValueError):
        if 0 <= float(text) < math.inf:
            return round(float(text) * 10**9)
    raise InputError(f"MCE_CACHE_GB is {text!r}. Give a number of gigabytes, or 0 for no cache.")


def _on_disk(size: int) -> int:
    return max(1, math.ceil(size / PAGE)) * PAGE


def _mark_used(path: Path) -> None:
    now = time.time_ns()  # finer than the clock by which the system would set it
    os.utime(path, ns=(now, now))


def _use(entry: Path, size: int) -> pa.NativeFile | None:
    try:
        _mark_used(entry)
        file = pa.OSFile(str(entry))
    except FileNotFoundError:
        return None
    return file if file.size() == size else None
