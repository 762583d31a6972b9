"""A folder on a disk, S3 or GCS, whose files appear whole or not at all."""

import contextlib
import os
import uuid
from dataclasses import dataclass
from pathlib import Path

import pyarrow as pa
from pyarrow import fs

from mce.errors import InputError

READ_ATTEMPTS = 10


@dataclass(frozen=True)
class Folder:
    """A path on a pyarrow filesystem. It can be sent to other processes."""

    filesystem: fs.FileSystem
    path: str

    @classmethod
    def open(cls, location: str | os.PathLike[str]) -> "Folder":
        """From a local path, or a URI such as `s3://bucket/prefix`."""
        location = os.fspath(location)
        if "://" not in location:
            return cls(fs.LocalFileSystem(), str(Path(location).expanduser().absolute()))
        try:
            filesystem, path = fs.FileSystem.from_uri(location)
        except (pa.ArrowException, OSError) as error:
            raise InputError(
                f"Cannot open {location.partition('?')[0]}: {error}. "
                "Give a local path, or an s3:// or gs:// URI of a bucket that exists."
            ) from error
        return cls(filesystem, path.rstrip("/"))

    @property
    def is_local(self) -> bool:
        return isinstance(self.filesystem, fs.LocalFileSystem)

    def __truediv__(self, name: str) -> "Folder":
        return Folder(self.filesystem, f"{self.path}/{name}")

    def __str__(self) -> str:
        scheme = self.filesystem.type_name.replace("gcs", "gs")
        return self.path if self.is_local else f"{scheme}://{self.path}"

    def exists(self, name: str) -> bool:
        return bool(
            self.filesystem.get_file_info(f"{self.path}/{name}").type != fs.FileType.NotFound
        )

    def names(self) -> list[str]:
        """What the folder holds, sorted, without files that are still being written."""
        found = self.filesystem.get_file_info(fs.FileSelector(self.path, allow_not_found=True))
        return sorted(info.base_name for info in found if not info.base_name.startswith("."))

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
