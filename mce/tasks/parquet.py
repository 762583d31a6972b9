"""Splits as Parquet files, read by example number without holding the data set."""

import time
from collections.abc import Callable, Iterable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from typing import TypeVar

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

from mce.cache import Cache
from mce.remote import REQUESTS_AT_ONCE, Version
from mce.storage import Folder
from mce.training.examples import Batch, Examples

# A batch is a random draw, and Parquet is read a row group at a time, so the groups are small.
# So are the files, because each read parses a footer that lists every group.
ROW_GROUP_BYTES = 2**16
ROW_GROUPS_PER_FILE = 128
T = TypeVar("T")


def write_split(folder: Folder, tables: Iterable[pa.Table]) -> list[int]:
    """Write numbered files, and return how many rows each holds."""
    sizes: list[int] = []
    for table in tables:
        group = _rows_in_a_group(table)
        for start in range(0, len(table), group * ROW_GROUPS_PER_FILE):
            part = table.slice(start, group * ROW_GROUPS_PER_FILE)
            write_file(folder, len(sizes), part, group)
            sizes.append(len(part))
    return sizes


def write_file(folder: Folder, number: int, table: pa.Table, group: int | None = None) -> None:
    """One of a split's files, with `group` rows in each row group."""
    sink, group = pa.BufferOutputStream(), group or _rows_in_a_group(table)
    pq.write_table(
        table, sink, group, compression="zstd", use_dictionary=False, write_statistics=False
    )
    folder.write(_file_name(number), sink.getvalue().to_pybytes())


def damaged_files(folder: Folder, sizes: Sequence[int]) -> dict[int, Folder]:
    """By number, those of a split's files that are gone or cut short. Only footers are read."""

    def rows_in(file: Folder) -> int | None:
        try:
            return int(pq.read_metadata(file.path, filesystem=file.filesystem).num_rows)
        except (FileNotFoundError, pa.ArrowInvalid):
            return None

    files = [folder / _file_name(index) for index in range(len(sizes))]
    with ThreadPoolExecutor(REQUESTS_AT_ONCE) as pool:
        found = list(pool.map(rows_in, files))
    return {number: file for number, file in enumerate(files) if found[number] != sizes[number]}


def _rows_in_a_group(table: pa.Table) -> int:
    return max(1, ROW_GROUP_BYTES * len(table) // max(1, int(table.nbytes)))


def _file_name(index: int) -> str:
    return f"{index:05}.parquet"


class TableExamples(Examples):
    """A split that is in memory."""

    def __init__(self, table: pa.Table, decode: Callable[[pa.Table], Batch]) -> None:
        self.table, self.decode = table.combine_chunks(), decode

    def __len__(self) -> int:
        return len(self.table)

    def labels(self) -> np.ndarray:
        return np.asarray(self.table["label"], dtype=np.int64)

    def load(self, ids: np.ndarray) -> Batch:
        return self.decode(self.table.take(ids))


class ParquetTable:
    """What `write_split` wrote. `take` reads only the row groups that it needs.

    Files in a bucket come through the node's cache. Their versions are asked for once, here, and
    go with the table to its readers, so that a cached file costs them no request.
    """

    def __init__(self, folder: Folder, sizes: Sequence[int]) -> None:
        self.folder, self.sizes, self.starts = folder, sizes, np.cumsum([0, *sizes])
        self.since = time.time_ns()
        self.versions = [] if folder.is_local else self._each(self._version, range(len(sizes)))

    def __len__(self) -> int:
        return int(self.starts[-1])

    def read(self, columns: list[str] | None = None) -> pa.Table:
        def part(index: int) -> pa.Table:
            return self._open(index).read(columns, use_threads=False)

        return pa.concat_tables(self._each(part, range(len(self.sizes))))

    def parts(self) -> Iterator[pa.Table]:
        """A file at a time."""
        return (self._open(index).read(use_threads=False) for index in range(len(self.sizes)))

    def take(self, ids: np.ndarray, columns: list[str] | None = None) -> pa.Table:
        wanted, order = np.unique(ids, return_inverse=True)
        files = np.searchsorted(self.starts, wanted, side="right") - 1

        def part(index: int) -> pa.Table:
            file = self._open(index)
            size = file.metadata.row_group(0).num_rows
            groups, rows = np.divmod(wanted[files == index] - self.starts[index], size)
            needed, place = np.unique(groups, return_inverse=True)
            table = file.read_row_groups(needed.tolist(), columns, use_threads=False)
            return table.take(place * size + rows)

        return pa.concat_tables(self._each(part, np.unique(files))).take(order)

    def _each(self, function: Callable[[int], T], files: Iterable[int]) -> list[T]:
        if self.folder.is_local:
            return [function(index) for index in files]
        with ThreadPoolExecutor(REQUESTS_AT_ONCE) as pool:
            return list(pool.map(function, files))

    def _path(self, index: int) -> str:
        return f"{self.folder.path}/{_file_name(index)}"

    def _source(self, index: int) -> pa.NativeFile:
        return self.folder.filesystem.open_input_file(self._path(index))

    def _version(self, index: int) -> Version:
        return Version.of(self._source(index), self._path(index))

    def _open(self, index: int) -> pq.ParquetFile:
        if self.versions and self.versions[index].key:
            key, size = self.versions[index]
            cache = Cache.of_this_node()
            cached = cache.open(key, size, lambda: self._source(index).read(), self.since)
            if cached is not None:
                return pq.ParquetFile(cached, pre_buffer=False)
        return pq.ParquetFile(self._source(index), pre_buffer=not self.folder.is_local)


class ParquetExamples(ParquetTable, Examples):
    """A split that stays on disk. `decode` gets the `columns`, or all."""

    def __init__(
        self,
        folder: Folder,
        sizes: Sequence[int],
        decode: Callable[[pa.Table], Batch],
        columns: list[str] | None = None,
    ) -> None:
        super().__init__(folder, sizes)
        self.decode, self.columns = decode, columns
        self._labels: np.ndarray | None = None

    def labels(self) -> np.ndarray:
        if self._labels is None:
            self._labels = np.asarray(self.read(["label"])["label"], dtype=np.int64)
        return self._labels

    def groups(self) -> np.ndarray:
        stored = "group" in self._open(0).schema_arrow.names
        return np.asarray(self.read(["group"])["group"]) if stored else super().groups()

    def subjects(self) -> np.ndarray | None:
        """Returns a number for each example, which those of one subject share, if there are any."""
        stored = "subject" in self._open(0).schema_arrow.names
        return np.asarray(self.read(["subject"])["subject"]) if stored else None

    def mean_scores(self, answers: int) -> np.ndarray:
        """From the list columns `answers` and `scores`, without decoding any input."""
        table = self.read(["answers", "scores"])
        numbers, scores = (column.combine_chunks().flatten() for column in table.columns)
        return np.bincount(numbers, scores, answers) / len(self)

    def load(self, ids: np.ndarray) -> Batch:
        return self.decode(self.take(ids, self.columns))
