"""Frozen features in the store, as runs and saved models read them. `encoding` makes them."""

import contextlib
import math
from collections.abc import Mapping
from dataclasses import dataclass
from typing import NamedTuple

from pydantic import BaseModel

from mce.errors import DamagedError, InputError, damaged
from mce.remote import read_cached
from mce.storage import Folder
from mce.store.records import checksum, read_model, unpack_stored
from mce.tasks.own.heads import FrozenHeads, Summary
from mce.tasks.parquet import ParquetExamples, ParquetTable, TableExamples, damaged_files
from mce.training.examples import Examples

FORMAT = 1
MARKER, WEIGHTS, SUMMARY = "features.json", "encoder.safetensors", "summary.safetensors"
# A part is what a kill can cost, and a file. Large data has larger parts, and so not many more.
LEAST_ROWS, MOST_ROWS, PARTS_WANTED = 128, 4096, 500
MOST_BYTES_IN_MEMORY = 1 << 30


class Marker(BaseModel):
    """The checksums of the files in `encoder/`. Once all parts are there, `SUMMARY` is one."""

    format: int = FORMAT
    files: dict[str, str]


class Part(NamedTuple):
    split: str
    number: int
    start: int
    rows: int


@dataclass(frozen=True)
class StoredFeatures:
    """`examples` is how many each split has."""

    folder: Folder
    examples: Mapping[str, int]

    def sizes(self, split: str) -> list[int]:
        count = self.examples[split]
        size = min(MOST_ROWS, max(LEAST_ROWS, math.ceil(count / PARTS_WANTED)))
        return [min(size, count - start) for start in range(0, count, size)]

    def table(self, split: str) -> ParquetTable:
        return ParquetTable(self.folder / "splits" / split, self.sizes(split))

    def read(self, split: str, task: FrozenHeads) -> Examples:
        """Only the layers that the heads use, and in memory if they are small."""
        table, columns = self.table(split), [*task.layers, "label", "group"]
        numbers = sum(len(task.summary.means[layer]) for layer in task.layers)
        if 4 * numbers * len(table) <= MOST_BYTES_IN_MEMORY:
            return TableExamples(table.read(columns), task.decode)
        return ParquetExamples(table.folder, table.sizes, task.decode, columns)

    def missing_parts(self) -> list[Part]:
        parts = []
        for split in self.examples:
            sizes = self.sizes(split)
            for number in damaged_files(self.folder / "splits" / split, sizes):
                parts.append(Part(split, number, number * sizes[0], sizes[number]))
        return parts

    def marker(self) -> Marker | None:
        marker = read_model(self.folder, MARKER, Marker)
        if marker is not None and marker.format > FORMAT:
            raise InputError(f"{self.folder} has a newer format than this mce reads. Upgrade mce.")
        return marker

    def encoder_files(self) -> dict[str, bytes]:
        """All that a saved model needs to compute the same features."""
        marker = self.marker()
        if marker is None:
            raise damaged(self.folder / MARKER)
        files = {name: (self.folder / "encoder").read(name) or b"" for name in marker.files}
        for name, content in files.items():
            if checksum(content) != marker.files[name]:
                raise damaged(self.folder / "encoder" / name)
        return files

    def add_encoder_files(self, files: Mapping[str, bytes], keep: bool) -> None:
        """With `keep`, beside those that are there."""
        marker = self.marker() if keep else None
        for name, content in files.items():
            (self.folder / "encoder").write(name, content)
        checksums = {name: checksum(content) for name, content in files.items()}
        checksums = (marker.files if marker else {}) | checksums
        self.folder.write(MARKER, Marker(files=checksums).model_dump_json())

    def stored_names(self) -> set[str]:
        """Those of the encoder's files, or none if any is damaged."""
        with contextlib.suppress(DamagedError):
            return set(self.encoder_files())
        return set()

    def is_whole(self) -> bool:
        return SUMMARY in self.stored_names() and not self.missing_parts()

    def summary(self) -> Summary:
        folder = self.folder / "encoder"
        return read_summary(read_cached(folder, SUMMARY), folder)


def read_summary(content: bytes | None, folder: Folder) -> Summary:
    return Summary(**unpack_stored(content, folder / SUMMARY))
