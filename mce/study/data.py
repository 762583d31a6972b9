"""A task's prepared data in the store, as runs and reports read it."""

from collections.abc import Collection, Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np
from torch import Tensor

from mce.errors import InputError
from mce.remote import read_cached
from mce.storage import Folder
from mce.study.records import Derived, PreparedData, read_model
from mce.tasks.base import Prepared, Task
from mce.tasks.parquet import ParquetExamples, ParquetTable, TableExamples
from mce.training.checkpoint import unpack
from mce.training.examples import Batch, Examples

READY, DERIVED = "ready.json", "derived.json"


@dataclass(frozen=True)
class StoredData:
    folder: Folder

    def ready(self) -> PreparedData | None:
        return read_model(self.folder, READY, PreparedData)

    def derived(self) -> Derived | None:
        return read_model(self.folder, DERIVED, Derived)

    def require(self) -> PreparedData:
        if (ready := self.ready()) is None:
            raise InputError(
                f"This node cannot see {self.folder}. Give --out a shared folder, s3:// or gs://."
            )
        return ready

    def split_sizes(self) -> dict[str, int]:
        ready, derived = self.ready(), self.derived()
        stored = {name: sum(rows) for name, rows in ready.files.items()} if ready else {}
        return stored | (derived.sizes if derived else {})

    def notes(self, derived_only: bool = False) -> list[str]:
        markers = [None if derived_only else self.ready(), self.derived()]
        return [note for marker in markers if marker for note in marker.notes]

    def tables(self, files: Mapping[str, list[int]]) -> dict[str, ParquetTable]:
        return {name: ParquetTable(self.folder / name, sizes) for name, sizes in files.items()}

    def open(self, task: Task, settings: Mapping[str, Any]) -> Task:
        ready = self.require()
        prepared = Prepared(self.tables(ready.side_tables), ready.recipe)
        return task.open(prepared, task.Config.pick(settings))

    def examples(
        self, task: Task, names: Collection[str] | None = None, in_memory: bool = False
    ) -> dict[str, Examples]:
        """The splits in `names`, or all. No other split's rows are read."""
        files, found = self.require().files, {"log_q": {}, "subsets": {}}  # type: ignore[var-annotated]
        if derived := self.derived():
            content = read_cached(self.folder, derived.file)
            found = unpack(content or b"", f"{self.folder}/{derived.file}")
        splits: dict[str, Examples] = {}
        for name, (parent, rows) in ({n: (n, None) for n in files} | found["subsets"]).items():
            if names is None or name in names:
                stored = ParquetExamples(self.folder / parent, files[parent], task.decode)
                splits[name] = TableExamples(stored.read(), task.decode) if in_memory else stored
                if derived:
                    splits[name] = BiasedExamples(splits[name], found["log_q"][parent], rows)
        return splits


class BiasedExamples(Examples):
    """Some `rows` of a split, or all, with a bias-only model's log q for the whole split."""

    def __init__(self, whole: Examples, log_q: Tensor, rows: Tensor | None) -> None:
        self.whole, self.log_q = whole, log_q
        self.rows = np.arange(len(whole)) if rows is None else rows.numpy()

    def __len__(self) -> int:
        return len(self.rows)

    def labels(self) -> np.ndarray:
        return self.whole.labels()[self.rows]

    def groups(self) -> np.ndarray:
        return self.whole.groups()[self.rows]

    def load(self, ids: np.ndarray) -> Batch:
        rows = self.rows[ids]
        return self.whole.load(rows)._replace(bias=self.log_q[rows])
