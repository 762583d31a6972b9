"""A folder on a disk, S3 or GCS, whose files appear whole or not at all."""

import contextlib
import functools
import os
import posixpath
import re
import uuid
from dataclasses import dataclass
from pathlib import Path
from urllib.parse import quote

import pyarrow as pa
from pyarrow import fs

from mce.errors import InputError

READ_ATTEMPTS = 10
GCS_PROBE_SECONDS = 3
# A key is often pasted as it is, with a slash in it. No bucket's name holds a colon or an @.
URI = re.compile(
    r"(?P<scheme>.*?://)(?P<login>(?:[^/?@]*:[^?@]*@)?(?:[^/?@]*@)*)(?P<path>[^?]*)\??(?P<query>.*)",
    re.DOTALL,
)
PUBLIC_OPTION = re.compile(r"(endpoint_override|scheme|region|project_id)=((?!%40)[^@])*")
CREDENTIALS = {
    "s3": "AWS_ACCESS_KEY_ID and AWS_SECRET_ACCESS_KEY, ~/.aws or an instance's role",
    "gcs": "GOOGLE_APPLICATION_CREDENTIALS, `gcloud auth application-default login` or an "
    "instance's service account",
}


def without_credentials(location: str) -> str:
    """A path or a URI as it may be shown and stored."""
    if (uri := URI.fullmatch(location)) is None:
        return location
    login = uri["login"] if uri["login"] == "anonymous@" else ""
    query = "&".join(filter(PUBLIC_OPTION.fullmatch, uri["query"].split("&")))
    return f"{uri['scheme']}{login}{uri['path']}?{query}".removesuffix("?")


def unreadable(folder: "Folder", error: Exception) -> InputError:
    source = CREDENTIALS.get(folder.filesystem.type_name, "its environment")
    return InputError(
        f"Cannot read {folder} ({' '.join(str(error).split())}). Check the address, the network, "
        f"and that this machine's credentials may list and read it. They come from {source}."
    )


@dataclass(frozen=True)
class Folder:
    """A path on a pyarrow filesystem. It can be sent to other processes."""

    filesystem: fs.FileSystem
    path: str

    @classmethod
    def open(cls, location: str | os.PathLike[str]) -> "Folder":
        """From a local path, or a URI such as `s3://bucket/prefix`."""
        location = os.fspath(location)
        if (uri := URI.fullmatch(location)) is None:
            return cls(fs.LocalFileSystem(), str(Path(location).expanduser().absolute()))
        login = quote(uri["login"][:-1], safe=":%") + uri["login"][-1:]
        address = uri["scheme"] + login + quote(uri["path"], safe="/:%")
        if uri["scheme"] in ("gs://", "gcs://") and "retry_limit_seconds" not in uri["query"]:
            _probe_gcs(address, uri["query"])
        return cls(*_from_uri(address, uri["query"]))

    @property
    def is_local(self) -> bool:
        return isinstance(self.filesystem, fs.LocalFileSystem)

    @property
    def parent(self) -> "Folder":
        return Folder(self.filesystem, posixpath.dirname(self.path))

    def __truediv__(self, name: str) -> "Folder":
        return Folder(self.filesystem, f"{self.path}/{name}")

    def __str__(self) -> str:
        scheme = self.filesystem.type_name.replace("gcs", "gs")
        return self.path if self.is_local else f"{scheme}://{self.path}"

    def exists(self, name: str) -> bool:
        return bool(
            self.filesystem.get_file_info(f"{self.path}/{name}").type != fs.FileType.NotFound
        )

    def has_bucket(self) -> bool:
        bucket = self.path.partition("/")[0]
        return bool(self.filesystem.get_file_info(bucket).type != fs.FileType.NotFound)

    def names(self) -> list[str]:
        """What the folder holds, sorted, without files that are still being written."""
        found = self.listings()[self.path]
        return sorted(info.base_name for info in found if not info.base_name.startswith("."))

    def listings(self) -> dict[str, list[fs.FileInfo]]:
        """By its path, what this folder holds, and on GCS what each folder below it holds."""
        if self.filesystem.type_name != "gcs":
            selector = fs.FileSelector(self.path, allow_not_found=True)
            return {self.path: self.filesystem.get_file_info(selector)}
        # pyarrow lists only those GCS folders that have a marker object, and uploads make none.
        selector = fs.FileSelector(self.path, allow_not_found=True, recursive=True)
        found: dict[str, list[fs.FileInfo]] = {self.path: []}

        def contents(folder: str) -> list[fs.FileInfo]:
            if folder not in found:
                found[folder] = []
                parent = posixpath.dirname(folder)
                contents(parent).append(fs.FileInfo(folder, fs.FileType.Directory))
            return found[folder]

        for info in self.filesystem.get_file_info(selector):
            if info.is_file:
                contents(posixpath.dirname(info.path)).append(info)
        return found

    def read(self, name: str) -> bytes | None:
        """The file's content, or None if there is no such file."""
        # An object store gives the size and the content in two requests. The object may be
        # replaced or deleted in between, and then it is read again.
        path = f"{self.path}/{name}"
        for _ in range(0 if self.is_local else READ_ATTEMPTS):
            with contextlib.suppress(OSError):
                data = self._read_once(path)
                if data is None or len(data) == self.filesystem.get_file_info(path).size:
                    return data
        return self._read_once(path)

    def _read_once(self, path: str) -> bytes | None:
        try:
            with self.filesystem.open_input_stream(path, compression=None) as file:
                return bytes(file.read())
        except (FileNotFoundError, NotADirectoryError):
            return None

    def write(self, name: str, content: bytes | str) -> None:
        """Create or replace a file. On a full disk or a crash, the old content stays."""
        data = content.encode() if isinstance(content, str) else content
        if not self.is_local:  # an object store publishes an upload only once it is complete
            with self.filesystem.open_output_stream(f"{self.path}/{name}", compression=None) as out:
                out.write(data)
            return
        target = Path(self.path, name)
        target.parent.mkdir(parents=True, exist_ok=True)
        partial = target.with_name(f".{uuid.uuid4().hex}.partial")
        try:
            with partial.open("wb") as file:
                file.write(data)
                file.flush()
                os.fsync(file.fileno())
            partial.replace(target)
        finally:
            partial.unlink(missing_ok=True)

    def delete(self, name: str) -> None:
        with contextlib.suppress(FileNotFoundError):
            self.filesystem.delete_file(f"{self.path}/{name}")

    def clear(self) -> None:
        """Remove the folder and all in it, as far as that is possible."""
        with contextlib.suppress(OSError):
            self.filesystem.delete_dir(self.path)

    def require_writable(self, role: str) -> None:
        probe = f".{uuid.uuid4().hex}.probe"
        try:
            self.write(probe, b"mce")
            self.delete(probe)
        except OSError as error:
            raise InputError(
                f"Cannot write to {self}: {error.strerror or error}. Choose another {role}."
            ) from error


def _from_uri(address: str, *options: str) -> tuple[fs.FileSystem, str]:
    location = f"{address}?{'&'.join(filter(None, options))}".removesuffix("?")
    try:
        filesystem, path = fs.FileSystem.from_uri(location)
    except (pa.ArrowException, OSError) as error:
        shown = without_credentials(address)
        raise InputError(
            f"Cannot open {shown}: {str(error).replace(location, shown)}. "
            "Give a local path, or an s3:// or gs:// URI of a bucket that exists."
        ) from None  # its text may hold the credentials
    return filesystem, path.rstrip("/")


@functools.cache
def _probe_gcs(address: str, query: str) -> None:
    """GCS's client takes missing credentials for a passing fault, and would try for 15 minutes."""
    folder = Folder(*_from_uri(address, query, f"retry_limit_seconds={GCS_PROBE_SECONDS}"))
    try:
        folder.filesystem.get_file_info(folder.path)
    except (pa.ArrowException, OSError) as error:
        raise unreadable(folder, error) from error
