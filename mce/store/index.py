"""Keeps the runs' small files in one index, so that a large study opens in a few requests.

The index is only a copy. An entry counts while the store lists its file with the same size.
"""

import contextlib
from dataclasses import dataclass, field

import pyarrow as pa
import pyarrow.parquet as pq
from pyarrow import fs

from mce.storage import Folder

FORMAT = {b"mce_format": b"1"}
# By `KEY/NAME`, the content of runs' records and scores.
RunFiles = dict[str, bytes]


@dataclass(frozen=True)
class RunFolder(Folder):
    """A run's folder. It reads each JSON file only once, and keeps it in `known`."""

    known: RunFiles = field(compare=False)

    def read(self, name: str) -> bytes | None:
        content = self.known.get(self._entry(name))
        return self._noted(name, super().read(name)) if content is None else content

    def write(self, name: str, content: bytes | str) -> None:
        super().write(name, content)
        self._noted(name, content.encode() if isinstance(content, str) else content)

    def delete(self, name: str) -> None:
        super().delete(name)
        self.known.pop(self._entry(name), None)

    def _noted(self, name: str, content: bytes | None) -> bytes | None:
        if content and name.endswith(".json"):
            self.known[self._entry(name)] = content
        return content

    def _entry(self, name: str) -> str:
        return f"{self.path.rpartition('/')[2]}/{name}"


def file_sizes(runs: Folder) -> dict[str, int]:
    """List every run's files, by `KEY/NAME`."""
    selector = fs.FileSelector(runs.path, allow_not_found=True, recursive=True)
    files = (file for file in runs.filesystem.get_file_info(selector) if file.is_file)
    return {"/".join(file.path.rsplit("/", 2)[1:]): file.size for file in files}


def read_index(content: bytes | None, sizes: dict[str, int]) -> RunFiles:
    """Return the entries that still hold. A missing, damaged or newer index has none."""
    with contextlib.suppress(pa.ArrowException, OSError):
        table = pq.read_table(pa.BufferReader(content or b""), page_checksum_verification=True)
        if table.schema.metadata == FORMAT:
            entries = zip(table["name"].to_pylist(), table["content"].to_pylist(), strict=True)
            return {name: file for name, file in entries if sizes.get(name) == len(file)}
    return {}


def index_bytes(files: RunFiles) -> bytes:
    columns = {"name": list(files), "content": pa.array(files.values(), pa.large_binary())}
    sink, table = pa.BufferOutputStream(), pa.table(columns, metadata=FORMAT)
    pq.write_table(table, sink, compression="zstd", write_page_checksum=True)
    return bytes(sink.getvalue().to_pybytes())
