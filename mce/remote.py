"""Files in a bucket, read through the node's cache, and paths that lead to them."""

import contextlib
import errno
import io
import os
import posixpath
import time
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, field
from pathlib import Path, PurePosixPath
from typing import Any, Literal, NamedTuple

import pyarrow as pa
from pyarrow import fs

from mce.cache import Cache
from mce.errors import InputError, MissingDataError
from mce.storage import Folder, unreadable

# A large file is cached in parts, so it may be larger than the cache.
BLOCK = 8 << 20
REQUESTS_AT_ONCE = 16


class Version(NamedTuple):
    """`key` changes whenever the file is written. It is empty if the server cannot tell."""

    key: str
    size: int

    @classmethod
    def of(cls, file: pa.NativeFile, path: str) -> "Version":
        # S3 gives an ETag and a time, and GCS a generation.
        facts = sorted(file.metadata().items())
        return cls(f"{path} {facts}" if facts else "", file.size())


class CachedFile(io.RawIOBase):
    """Opening it takes one request, for its version. `since` is as for `Cache.open`."""

    def __init__(self, filesystem: fs.FileSystem, path: str, since: int) -> None:
        self.cache, self.since = Cache.of_this_node(), since
        self.remote = filesystem.open_input_file(path)
        self.version = Version.of(self.remote, path)
        self.position = 0
        encoding = self.remote.metadata().get("Content-Encoding")
        if filesystem.type_name == "gcs" and encoding == b"gzip":
            raise InputError(
                f"gs://{path} has the Content-Encoding gzip, so GCS cannot send parts of it. "
                "Upload it without that option, as it is or as a .gz file."
            )

    def readable(self) -> bool:
        return True

    def seekable(self) -> bool:
        return True

    def seek(self, offset: int, whence: int = os.SEEK_SET) -> int:
        position = offset + (0, self.position, self.version.size)[whence]
        if position < 0:
            raise OSError(errno.EINVAL, "Cannot seek to before the start of a file")
        self.position = position
        return position

    def readinto(self, buffer: Any) -> int:
        content = self._next(len(buffer))
        buffer[: len(content)] = content
        return len(content)

    def readall(self) -> bytes:
        return b"".join(iter(lambda: self._next(BLOCK), b""))

    def _next(self, most: int) -> bytes:
        """Up to the end of the block."""
        offset = self.position % BLOCK
        start = self.position - offset
        size = min(BLOCK, self.version.size - start)
        count = min(most, size - offset)
        if count <= 0:
            return b""
        block = None
        if self.version.key:
            key = f"{self.version.key} from {start}"
            block = self.cache.open(key, size, lambda: self.remote.read_at(size, start), self.since)
        if block is None:
            content = self.remote.read_at(count, self.position)
        else:
            with block:
                content = block.read_at(count, offset)
        if len(content) != count:
            raise OSError("it changed while it was being read")
        self.position += count
        return bytes(content)


def read_cached(folder: Folder, name: str) -> bytes | None:
    """As `Folder.read`, for files that are read again and again."""
    if folder.is_local:
        return folder.read(name)
    try:
        return CachedFile(folder.filesystem, f"{folder.path}/{name}", time.time_ns()).readall()
    except FileNotFoundError:
        return None


class Status(NamedTuple):
    st_size: int
    st_mtime_ns: int
    st_ctime_ns: int = 0


@dataclass
class Visit:
    """What one command has seen of a bucket. It lists each folder once."""

    since: int = field(default_factory=time.time_ns)
    infos: dict[str, fs.FileInfo] = field(default_factory=dict)
    listings: dict[str, list[str]] = field(default_factory=dict)


@dataclass(frozen=True, eq=False)
class BucketPath:
    """The part of `pathlib.Path` that the readers of data use."""

    folder: Folder
    visit: Visit

    def __str__(self) -> str:
        return str(self.folder)

    def __truediv__(self, name: str) -> "BucketPath":
        return self._at(posixpath.normpath(f"{self.folder.path}/{name}"))

    def _at(self, path: str) -> "BucketPath":
        return BucketPath(Folder(self.folder.filesystem, path), self.visit)

    @property
    def bucket(self) -> "BucketPath":
        return self._at(self.folder.path.partition("/")[0])

    @property
    def parent(self) -> "BucketPath":
        return self._at(posixpath.dirname(self.folder.path) or self.folder.path)

    @property
    def name(self) -> str:
        return posixpath.basename(self.folder.path)

    @property
    def suffix(self) -> str:
        return PurePosixPath(self.name).suffix

    def absolute(self) -> "BucketPath":
        return self

    def exists(self) -> bool:
        return self.is_file() or self.is_dir()

    def is_file(self) -> bool:
        return bool(self._info().type == fs.FileType.File)

    def is_dir(self) -> bool:
        return bool(self._info().type == fs.FileType.Directory)

    def stat(self) -> Status:
        if not self.is_file():
            raise FileNotFoundError(errno.ENOENT, os.strerror(errno.ENOENT), str(self))
        return Status(self._info().size, self._info().mtime_ns or 0)

    def iterdir(self) -> Iterator["BucketPath"]:
        return map(self._at, self._listing())

    @contextlib.contextmanager
    def open(self, mode: Literal["rb"]) -> Iterator["io.BufferedReader[Any]"]:
        with self._errors():
            file = CachedFile(self.folder.filesystem, self.folder.path, self.visit.since)
        with io.BufferedReader(file, min(BLOCK, file.version.size + 1)) as buffered:
            yield buffered

    def read_bytes(self) -> bytes:
        with self._errors():
            return CachedFile(self.folder.filesystem, self.folder.path, self.visit.since).readall()

    def _info(self) -> fs.FileInfo:
        path = self.folder.path
        if path not in self.visit.infos and not path.startswith("."):
            self.parent._listing()
        return self.visit.infos.get(path) or fs.FileInfo(path, fs.FileType.NotFound)

    def _listing(self) -> list[str]:
        path = self.folder.path
        if path not in self.visit.listings:
            with self._errors():
                listings = self.folder.listings()
            for folder, infos in listings.items():
                by_path = {info.path: info for info in infos}
                self.visit.infos |= by_path
                self.visit.listings[folder] = list(by_path)
        return self.visit.listings[path]

    @contextlib.contextmanager
    def _errors(self) -> Iterator[None]:
        """A bucket that cannot be read must not pass for one that lacks the file."""
        try:
            yield
        except (OSError, pa.ArrowException) as error:
            raise unreadable(self.folder, error) from error


DataPath = Path | BucketPath


def data_path(location: str) -> DataPath:
    """What `--data` names, which may not exist. A bucket must exist, and be readable."""
    if "://" not in location:
        return Path(location).expanduser()
    folder = Folder.open(location)
    if folder.is_local:
        return Path(folder.path)
    path = BucketPath(folder, Visit())
    with path._errors():
        path.visit.infos[folder.path] = folder.filesystem.get_file_info(folder.path)
    if not path.exists():
        with contextlib.suppress(OSError):  # one may be allowed to see only a part of a bucket
            if not folder.has_bucket():
                raise MissingDataError(f"There is no bucket {path.bucket}. Check --data.")
    return path


def reader_pool(root: DataPath) -> ThreadPoolExecutor:
    """For reading many files. Those in a bucket mostly keep a thread waiting."""
    cpus = os.cpu_count() or 1
    return ThreadPoolExecutor(cpus if isinstance(root, Path) else max(cpus, REQUESTS_AT_ONCE))
