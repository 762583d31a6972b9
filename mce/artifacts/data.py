"""Prepares a task's data once, as Parquet tables.

Each table has its own marker, so an interruption or a damaged file costs one table. On a disk, a
second study waits for the first. A bucket has no locks, so both then write the same tables.
"""

import json
from collections.abc import Callable, Iterator
from dataclasses import dataclass

import numpy as np
import pyarrow as pa

from mce.artifacts.base import Artifact, Worker, alone, now_and_then
from mce.errors import InputError
from mce.plugins import users_code
from mce.spec import digest
from mce.storage import Folder
from mce.store.data import READY, StoredData
from mce.store.layout import Store
from mce.store.records import PreparedData, PreparedTable, read_model
from mce.tasks import get_task
from mce.tasks.parquet import ParquetTable, damaged_files, write_split
from mce.tasks.parts import TaskParts
from mce.tasks.source import Builder, Source
from mce.training.plan import check_label_range, class_counts


@dataclass(frozen=True, eq=False)
class DataArtifact(Artifact):
    task: str
    source: Source
    on_driver = True

    @property
    def key(self) -> str:
        return digest(self.source.fingerprint)

    @property
    def title(self) -> str:
        return f"the data of {self.task}"

    def load(self, store: Store) -> StoredData | None:
        data = store.data(self.source.fingerprint)
        return data if data.is_prepared() else None

    def build(self, store: Store, worker: Worker) -> None:
        prepare(store.data(self.source.fingerprint), get_task(self.task), self.source, worker.log)


def prepare(data: StoredData, task: TaskParts, source: Source, log: Callable[[str], None]) -> None:
    with alone(data.folder, log):
        if data.is_prepared():
            return
        if data.folder.exists(READY):
            log(f"making the damaged files in {data.folder} again")
        for download in source.downloads:
            download.fetch(log)
        builders = {**source.side_tables, **source.splits}
        tables = {name: _write(data.folder, name, build, log) for name, build in builders.items()}
        pictures = {}
        for name in source.splits:
            table = ParquetTable(data.folder / name, tables[name].sizes)
            _check_split(
                name, table, source.classes if task.models.likelihood == "softmax" else None
            )
            if name in task.data.captions:
                with users_code(f"Illustrating {name}"):
                    png = task.data.illustrate(table.read())
                if png:
                    data.folder.write(f"{name}.png", png)
                    pictures[f"{name}.png"] = len(png)
        ready = PreparedData(
            description=source.description,
            files={name: tables[name].sizes for name in source.splits},
            side_tables={name: tables[name].sizes for name in source.side_tables},
            pictures=pictures,
            recipe=json.loads(json.dumps(dict(source.recipe))),
            notes=[*source.notes, *(note for table in tables.values() for note in table.notes)],
        )
        data.folder.write(READY, ready.model_dump_json())


def _write(folder: Folder, name: str, build: Builder, log: Callable[[str], None]) -> PreparedTable:
    table = read_model(folder / name, "table.json", PreparedTable)
    if table is not None and not damaged_files(folder / name, table.sizes):
        return table
    notes, sometimes = list[str](), now_and_then(log)

    def parts() -> Iterator[pa.Table]:
        rows = 0
        for part in build():
            if isinstance(part, str):
                notes.append(part)
                log(part)
            elif isinstance(part, pa.Table):
                yield part
                rows += len(part)
                sometimes(f"{name}: {rows:,} rows prepared")
            else:
                raise InputError(
                    f"The function for {name} must give a list of Arrow tables, such as "
                    f"[pyarrow.table(columns)]. One of its items is a {type(part).__name__}."
                )

    with users_code(f"Preparing {name}"):
        table = PreparedTable(sizes=write_split(folder / name, parts()), notes=notes)
    (folder / name).write("table.json", table.model_dump_json())
    return table


def _check_split(name: str, table: ParquetTable, classes: int | None) -> None:
    try:
        if not len(table):
            raise InputError("There are no examples. Every split needs some.")
        stored = table.read(["label"])
        if "label" not in stored.column_names:
            raise InputError("There must be a column `label` that holds class numbers, from 0.")
        if classes is not None:
            check = class_counts if name == "train" else check_label_range
            check(np.asarray(stored["label"], dtype=np.int64), classes)
    except InputError as error:
        table.folder.delete("table.json")
        raise InputError(f"In the split {name}: {error}") from None
