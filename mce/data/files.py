"""A published data set's files: found under `--data`, and read however packed."""

import codecs
import contextlib
import gzip
import hashlib
import io
import os
import zipfile
import zlib
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path, PurePosixPath
from typing import IO

from mce.errors import InputError, MissingDataError
from mce.remote import DataPath, data_path

SEARCH_DEPTH = 3
# A larger file is identified by its size and by samples of it.
HASHED_WHOLE, SAMPLES, CHUNK = 1 << 30, 64, 1 << 20


@dataclass(frozen=True)
class DataFile:
    """A file, or a `member` of a zip file. `checksum` is known for one that will be downloaded."""

    path: DataPath
    member: str = ""
    checksum: str = ""

    def __str__(self) -> str:
        return f"{self.path}/{self.member}" if self.member else str(self.path)

    @property
    def name(self) -> str:
        """In lower case, and without a suffix for gzip."""
        name = PurePosixPath(self.member or self.path.name).name.lower()
        return name.removesuffix(".gz").removesuffix(".gzip")

    @contextlib.contextmanager
    def binary(self) -> Iterator[io.BufferedReader]:
        try:
            with contextlib.ExitStack() as stack:
                file = stack.enter_context(self.path.open("rb"))
                if self.member:
                    archive = stack.enter_context(zipfile.ZipFile(file))
                    file = io.BufferedReader(stack.enter_context(archive.open(self.member)))
                if file.peek(2).startswith(b"\x1f\x8b"):
                    file = io.BufferedReader(stack.enter_context(gzip.open(file)))
                yield file
        except (EOFError, zlib.error, zipfile.BadZipFile, gzip.BadGzipFile) as error:
            raise InputError(f"{self} is damaged or cut short ({error}). Get it again.") from error

    @contextlib.contextmanager
    def text(self) -> Iterator[IO[str]]:
        """UTF-8, or UTF-16 with its mark. Every line ending reads as a newline."""
        with self.binary() as file:
            wide = file.peek(2)[:2] in (codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE)
            try:
                yield io.TextIOWrapper(file, "utf-16" if wide else "utf-8-sig")
            except UnicodeError as error:
                raise InputError(f"{self} is not UTF-8 ({error}). Save it as UTF-8.") from error

    def digest(self) -> str:
        if self.checksum:
            return f"{self.checksum}/{self.member}"
        size = self.path.stat().st_size
        with self.path.open("rb") as file:
            if size <= HASHED_WHOLE:
                return f"{hashlib.file_digest(file, 'sha256').hexdigest()}/{self.member}"
            digest = hashlib.sha256(str(size).encode())
            for sample in range(SAMPLES):
                file.seek((size - CHUNK) * sample // (SAMPLES - 1))
                digest.update(file.read(CHUNK))
        return f"{digest.hexdigest()}/{self.member}"


def data_folder(path: str) -> DataPath:
    folder = data_path(path)
    if not folder.is_dir():
        raise MissingDataError(f"--data {folder} is not a folder. Name the folder with the files.")
    return folder


def find_files(root: DataPath) -> list[DataFile]:
    """All files in and a little below the folder, and in its zip files, the nearest first."""
    data_files, level = list[DataFile](), [root]
    for _ in range(SEARCH_DEPTH + 1):
        entries = [entry for folder in level for entry in visible(folder)]
        level = [entry for entry in entries if entry.is_dir()]
        files = [entry for entry in entries if entry.is_file()]
        data_files += [DataFile(file) for file in files if file.suffix.lower() != ".zip"]
        data_files += [part for f in files if f.suffix.lower() == ".zip" for part in _members(f)]
    return data_files


def visible(folder: DataPath) -> list[DataPath]:
    try:
        shown = [item for item in folder.iterdir() if not item.name.startswith((".", "__MACOSX"))]
    except PermissionError:
        return []
    return sorted(shown, key=lambda entry: entry.name)


def _members(path: DataPath) -> list[DataFile]:
    try:
        with path.open("rb") as file, zipfile.ZipFile(file) as archive:
            names = sorted(archive.namelist())
    except zipfile.BadZipFile as error:
        raise InputError(f"{path} is damaged or cut short. Get it again, or move it.") from error
    return [DataFile(path, n) for n in names if not (n.endswith("/") or n.startswith("__MACOSX"))]


def cache_folder() -> Path:
    return Path(os.environ.get("XDG_CACHE_HOME") or "~/.cache", "mce").expanduser()


def fingerprint(*parts: object) -> str:
    """Of files, by their content, and of plain values."""
    texts = [part.digest() if isinstance(part, DataFile) else repr(part) for part in parts]
    return hashlib.sha256("\n".join(texts).encode()).hexdigest()[:20]
