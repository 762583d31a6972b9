"""Preparing a task's data once: its Parquet tables, and what its bias-only model defines.

Each table has its own marker, so an interruption or a damaged file costs one table. On a disk, a
second study waits for the first. A bucket has no locks: both then write the same tables, and the
first bias-only model to finish is kept.
"""

import contextlib
import json
import time
import uuid
from collections.abc import Callable, Iterator, Mapping
from pathlib import Path

import filelock
import numpy as np
import pyarrow as pa
from torch import Tensor, nn

from mce.errors import InputError
from mce.plugins import users_code
from mce.storage import Folder
from mce.study.data import DERIVED, READY, StoredData
from mce.study.records import Derived, PreparedData, PreparedTable, read_model
from mce.study.run import prepare_process
from mce.tasks.parquet import ParquetTable, damaged_files, write_split
from mce.tasks.parts import TaskParts
from mce.tasks.source import SPLITS, Builder, Source
from mce.training.checkpoint import pack
from mce.training.examples import Examples
from mce.training.plan import check_label_range, class_counts
from mce.training.resume import discard_if_damaged
from mce.training.seeds import seeded
from mce.training.trainer import Trainer

SECONDS_BETWEEN_LINES = 15


def prepare(data: StoredData, task: TaskParts, source: Source, log: Callable[[str], None]) -> None:
    if data.is_prepared():
        return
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


def derive(
    data: StoredData, task: TaskParts, device: str | None, threads: int, log: Callable[[str], None]
) -> None:
    """Train the bias-only model, from its checkpoint if there is one, and store what it defines."""
    prepare_process(threads)
    checkpoints = data.folder / "bias-model"

    def fit(
        build: Callable[[], nn.Module],
        splits: Mapping[str, Examples],
        settings: Mapping[str, object],
    ) -> dict[str, Tensor]:
        with seeded(0):
            model = build()
        options = {"device": device, "checkpoint_dir": checkpoints, "progress": False, **settings}
        trainer = Trainer(model, **options)  # type: ignore[arg-type]  # it checks them itself
        sometimes = now_and_then(log)
        trainer.fit(
            splits["train"],
            callback=lambda step, _: sometimes(f"bias-only model: step {step:,}"),
        )
        return {name: trainer.predict(split).clamp(1e-8).log() for name, split in splits.items()}

    with alone(data.folder, log):
        if data.is_derived():
            return
        log("training the bias-only model")
        discard_if_damaged(checkpoints)
        ready = data.require()
        with users_code("The bias-only model"):
            found = task.models.derive(data.tables(ready.files), ready.recipe, fit)
        subsets = {name: subset for name, subset in found.subsets.items() if len(subset[1])}
        for name in found.subsets.keys() - subsets.keys() & set(SPLITS):
            raise InputError(
                f"The bias-only model gets too few examples wrong, so {name} would be empty. "
                "Give more data."
            )
        file = f"derived-{uuid.uuid4().hex[:8]}.safetensors"
        data.folder.write(file, pack({"log_q": found.log_q, "subsets": subsets}))
        if not data.is_derived():
            sizes = {name: len(rows) for name, (_, rows) in subsets.items()}
            marker = Derived(file=file, sizes=sizes, notes=found.notes)
            data.folder.write(DERIVED, marker.model_dump_json())
        checkpoints.clear()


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


def now_and_then(log: Callable[[str], None]) -> Callable[[str], None]:
    last = time.monotonic()

    def throttled(text: str) -> None:
        nonlocal last
        if time.monotonic() - last > SECONDS_BETWEEN_LINES:
            last = time.monotonic()
            log(text)

    return throttled


@contextlib.contextmanager
def alone(folder: Folder, log: Callable[[str], None]) -> Iterator[None]:
    """The system frees the lock when its process dies."""
    with contextlib.ExitStack() as stack:
        if folder.is_local:
            Path(folder.path).mkdir(parents=True, exist_ok=True)
            lock = filelock.FileLock(Path(folder.path, ".lock"))
            try:
                stack.enter_context(lock.acquire(timeout=1))
            except filelock.Timeout:
                log("waiting for another study, which is preparing the same data")
                stack.enter_context(lock.acquire())
        yield
