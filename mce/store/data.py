"""A task's prepared data in the store, as runs and reports read it."""

import contextlib
from collections.abc import Collection, Mapping
from dataclasses import dataclass
from typing import cast

import numpy as np
import pyarrow as pa
import torch
from torch import Tensor

from mce.data.splits import FOLDS
from mce.errors import DamagedError, InputError, damaged
from mce.remote import read_cached
from mce.spec import digest
from mce.storage import Folder
from mce.store.features import StoredFeatures
from mce.store.records import Derived, PreparedData, read_model, unpack_stored
from mce.tasks.own.heads import FrozenHeads, on_features
from mce.tasks.own.task import OwnModels
from mce.tasks.parquet import ParquetExamples, ParquetTable, TableExamples, damaged_files
from mce.tasks.parts import PreparedTask, TaskParts
from mce.tasks.source import BiasModel, Prepared
from mce.training.examples import Batch, Examples
from mce.training.network import Cued

READY, DERIVED = "ready.json", "derived.json"


@dataclass(frozen=True)
class StoredData:
    folder: Folder

    def ready(self) -> PreparedData | None:
        return read_model(self.folder, READY, PreparedData)

    def derived(self) -> Derived | None:
        return read_model(self.folder, DERIVED, Derived)

    def require(self) -> PreparedData:
        ready = self.ready()
        if ready is None:
            raise InputError(
                f"This node cannot see {self.folder}. Give --out a shared folder, s3:// or gs://."
            )
        return ready

    def check_tables(self) -> None:
        """Name the first file of the prepared data that is damaged or missing."""
        ready = self.ready()
        if ready is None:
            raise damaged(self.folder / READY)
        for name, sizes in (ready.side_tables | ready.files).items():
            for file in damaged_files(self.folder / name, sizes).values():
                raise damaged(file)
        for name, size in ready.pictures.items():
            if len(self.folder.read(name) or b"") != size:
                raise damaged(self.folder / name)

    def check_report(self) -> None:
        """The same for all that a report reads."""
        self.check_tables()
        was_derived = any(name.startswith("derived") for name in self.folder.names())
        if was_derived and self.derived() is None:
            raise damaged(self.folder / DERIVED)

    def is_prepared(self) -> bool:
        with contextlib.suppress(DamagedError):
            self.check_tables()
            return True
        return False

    def is_derived(self) -> bool:
        with contextlib.suppress(DamagedError):
            return self.bias_model() is not None
        return False

    def example_counts(self) -> dict[str, int]:
        """Count the rows of each stored split."""
        ready = self.ready()
        return {name: sum(rows) for name, rows in ready.files.items()} if ready else {}

    def split_sizes(self) -> dict[str, int]:
        derived = self.derived()
        return self.example_counts() | (derived.sizes if derived else {})

    def notes(self, derived_only: bool = False) -> list[str]:
        markers = [None if derived_only else self.ready(), self.derived()]
        return [note for marker in markers if marker for note in marker.notes]

    def tables(self, files: Mapping[str, list[int]]) -> dict[str, ParquetTable]:
        return {name: ParquetTable(self.folder / name, sizes) for name, sizes in files.items()}

    def prepared(self) -> Prepared:
        ready = self.require()
        return Prepared(self.tables(ready.side_tables), ready.recipe)

    def open(self, task: TaskParts, settings: Mapping[str, object]) -> PreparedTask:
        """The task for a run with these settings."""
        features = self.features(task, settings)
        if features is None:
            return task.models.bind(self.prepared(), settings)
        return on_features(task, self.prepared(), settings, features.summary())

    def features(self, task: TaskParts, settings: Mapping[str, object]) -> StoredFeatures | None:
        """Where the frozen features of such a run are or will be, if it needs any."""
        models = task.models
        shaping = models.encoder_settings(settings) if isinstance(models, OwnModels) else None
        if shaping is None:
            return None
        return StoredFeatures(self.folder / "features" / digest(shaping), self.example_counts())

    def examples(
        self,
        task: PreparedTask,
        names: Collection[str] | None = None,
        in_memory: bool = False,
        features: StoredFeatures | None = None,
        on_disk: Collection[str] = (),
    ) -> dict[str, Examples]:
        """The splits in `names`, or all. No other split's rows are read.

        `features` are those that `open` gave the task. Splits `on_disk` are never `in_memory`.
        """
        files, bias = self.require().files, self.bias_model()
        parts: dict[str, tuple[str, Tensor | None]] = {name: (name, None) for name in files}
        if bias is not None:
            parts.update(bias.subsets)
        splits: dict[str, Examples] = {}
        for name, (parent, rows) in parts.items():
            if names is not None and name not in names:
                continue
            if isinstance(task, FrozenHeads) and features is not None:
                whole = features.read(parent, task)
            else:
                stored = ParquetExamples(self.folder / parent, files[parent], task.decode)
                is_read = in_memory and name not in on_disk
                whole = TableExamples(stored.read(), task.decode) if is_read else stored
            splits[name] = (
                whole if bias is None else BiasedExamples(whole, bias.log_q[parent], rows)
            )
        return splits

    def members(self, split: str) -> Tensor | None:
        """N×K, if the groups overlap: whether each example is in each of them."""
        ready = self.require()
        count = ready.recipe.get("overlapping")
        if not isinstance(count, int):
            return None
        if split == FOLDS:
            return torch.cat([cast(Tensor, self.members(part)) for part in ("train", "id_dev")])
        columns = [f"member{k}" for k in range(count)]
        bias = None if split in ready.files else self.bias_model()
        parent, rows = bias.subsets[split] if bias else (split, slice(None))
        table = self.tables(ready.files)[parent].read(columns)
        return torch.tensor(np.stack([column.to_numpy() for column in table.columns], 1))[rows]

    def subjects(self, split: str) -> np.ndarray | None:
        """Read each example's subject, or return None if the data names none."""
        files, rows = self.require().files, None
        if split not in (*files, FOLDS):
            split, rows = self.subsets()[split]
        parts = ("train", "id_dev") if split == FOLDS else (split,)
        table = pa.concat_tables(self.tables(files)[part].read(["subject"]) for part in parts)
        if not table.num_columns or not pa.types.is_integer(table["subject"].type):
            return None
        subjects: np.ndarray = table["subject"].to_numpy()
        return subjects if rows is None else subjects[rows.numpy()]

    def on_subsets(self, values: Mapping[str, Tensor]) -> dict[str, Tensor]:
        """Add, to values by split, those of the splits that are some rows of another."""
        subsets = self.subsets().items()
        return {
            **values,
            **{name: values[of][rows] for name, (of, rows) in subsets if of in values},
        }

    def subsets(self) -> dict[str, tuple[str, Tensor]]:
        """The splits that are some rows of another: by name, that parent and the rows."""
        bias = self.bias_model()
        return {} if bias is None else bias.subsets

    def bias_model(self) -> BiasModel | None:
        derived = self.derived()
        if derived is None:
            return None
        content = read_cached(self.folder, derived.file)
        found = unpack_stored(content, self.folder / derived.file)
        return BiasModel(found["log_q"], found["subsets"], derived.notes)


class BiasedExamples(Examples):
    """Some `rows` of a split, or all, with any bias-only model's log q for the whole split.

    With `as_input`, a `CueHead` can read it.
    """

    def __init__(
        self, whole: Examples, log_q: Tensor | None, rows: Tensor | None, as_input: bool = False
    ) -> None:
        self.whole, self.log_q, self.as_input = whole, log_q, as_input
        self.rows = np.arange(len(whole)) if rows is None else rows.numpy()

    def __len__(self) -> int:
        return len(self.rows)

    def labels(self) -> np.ndarray:
        return self.whole.labels()[self.rows]

    def groups(self) -> np.ndarray:
        return self.whole.groups()[self.rows]

    def load(self, ids: np.ndarray) -> Batch:
        rows = self.rows[ids]
        batch = self.whole.load(rows)
        if self.log_q is None:
            return batch
        bias = self.log_q[rows]
        return batch._replace(
            inputs=Cued(batch.inputs, bias) if self.as_input else batch.inputs, bias=bias
        )
