"""Preparing a task's data once: its Parquet tables, and what its bias-only model defines.

Each table has its own marker, so an interruption costs one table. On a disk, a second study waits
for the first. A bucket has no locks: both then write the same tables, and the first bias-only model
to finish is kept.
"""

import contextlib
import time
import uuid
from collections.abc import Callable, Iterator, Mapping
from pathlib import Path
from typing import Any

import filelock
import pyarrow as pa
from torch import Tensor, nn

from mce.errors import InputError
from mce.storage import Folder
from mce.study.data import DERIVED, READY, StoredData
from mce.study.records import Derived, PreparedData, PreparedTable, read_model
from mce.study.run import prepare_process
from mce.tasks.base import DEV_SPLITS, SPLITS, Builder, Say, Source, Task
from mce.tasks.parquet import ParquetExamples, write_split
from mce.training.checkpoint import pack
from mce.training.examples import Examples
from mce.training.plan import check_label_range, class_counts
from mce.training.seeds import seeded
from mce.training.trainer import Trainer

SECONDS_BETWEEN_LINES = 15


def prepare(data: StoredData, task: Task, source: Source, say: Say) -> None:
    if data.ready() is not None:
        return
    with _alone(data.folder, say):
        if data.ready() is not None:
            return
        for download in source.downloads:
            download.fetch(say)
        builders = {**source.side_tables, **source.splits}
        tables = {name: _write(data.folder, name, build, say) for name, build in builders.items()}
        for name in source.splits:
            examples = ParquetExamples(data.folder / name, tables[name].sizes, task.decode)
            _check_split(name, examples, source.classes if task.likelihood == "softmax" else None)
        for name, table in data.tables(
            {n: tables[n].sizes for n in DEV_SPLITS if n in tables}
        ).items():
            if type(task).illustrate is not Task.illustrate and (
                png := task.illustrate(table.read())
            ):
                data.folder.write(f"{name}.png", png)
        ready = PreparedData(
            description=source.description,
            files={name: tables[name].sizes for name in source.splits},
            side_tables={name: tables[name].sizes for name in source.side_tables},
            recipe=dict(source.recipe),
            notes=[*source.notes, *(note for table in tables.values() for note in table.notes)],
        )
        data.folder.write(READY, ready.model_dump_json())


def derive(data: StoredData, task: Task, device: str | None, threads: int, say: Say) -> None:
    """Train the bias-only model, from its checkpoint if there is one, and store what it defines."""
    prepare_process(threads)
    checkpoints = data.folder / "bias-model"

    def fit(
        build: Callable[[], nn.Module], splits: Mapping[str, Examples], settings: dict[str, Any]
    ) -> dict[str, Tensor]:
        with seeded(0):
            model = build()
        trainer = Trainer(
            model, device=device, checkpoint_dir=checkpoints, progress=False, **settings
        )
        now_and_then = _now_and_then(say)
        trainer.fit(
            splits["train"],
            callback=lambda step, _: now_and_then(f"bias-only model: step {step:,}"),
        )
        return {name: trainer.predict(split).clamp(1e-8).log() for name, split in splits.items()}

    with _alone(data.folder, say):
        if data.derived() is not None:
            return
        say("training the bias-only model")
        ready = data.require()
        found = task.derive(data.tables(ready.files), ready.recipe, fit)
        subsets = {name: subset for name, subset in found.subsets.items() if len(subset[1])}
        for name in found.subsets.keys() - subsets.keys() & set(SPLITS):
            raise InputError(
                f"The bias-only model gets too few examples wrong, so {name} would be empty. "
                "Give more data."
            )
        file = f"derived-{uuid.uuid4().hex[:8]}.safetensors"
        data.folder.write(file, pack({"log_q": found.log_q, "subsets": subsets}))
        if data.derived() is None:
            sizes = {name: len(rows) for name, (_, rows) in subsets.items()}
            marker = Derived(file=file, sizes=sizes, notes=found.notes)
            data.folder.write(DERIVED, marker.model_dump_json())
        checkpoints.clear()


def _write(folder: Folder, name: str, build: Builder, say: Say) -> PreparedTable:
    if (table := read_model(folder / name, "table.json", PreparedTable)) is not None:
        return table
    notes, now_and_then = list[str](), _now_and_then(say)

    def parts() -> Iterator[pa.Table]:
        rows = 0
        for part in build():
            if isinstance(part, str):
                notes.append(part)
                say(part)
            else:
                yield part
                now_and_then(f"{name}: {(rows := rows + len(part)):,} rows prepared")

    table = PreparedTable(sizes=write_split(folder / name, parts()), notes=notes)
    (folder / name).write("table.json", table.model_dump_json())
    return table


def _check_split(name: str, examples: ParquetExamples, classes: int | None) -> None:
    try:
        if not len(examples):
            raise InputError("There are no examples. Every split needs some.")
        if classes is not None:
            (class_counts if name == "train" else check_label_range)(examples.labels(), classes)
    except InputError as error:
        examples.folder.delete("table.json")
        raise InputError(f"In the split {name}: {error}") from None


def _now_and_then(say: Say) -> Say:
    last = time.monotonic()

    def throttled(text: str) -> None:
        nonlocal last
        if time.monotonic() - last > SECONDS_BETWEEN_LINES:
            last = time.monotonic()
            say(text)

    return throttled


@contextlib.contextmanager
def _alone(folder: Folder, say: Say) -> Iterator[None]:
    """The system frees the lock when its process dies."""
    with contextlib.ExitStack() as stack:
        if folder.is_local:
            lock = filelock.FileLock(Path(folder.path, ".lock"))
            try:
                stack.enter_context(lock.acquire(timeout=1))
            except filelock.Timeout:
                say("waiting for another study, which is preparing the same data")
                stack.enter_context(lock.acquire())
        yield
