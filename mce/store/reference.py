"""The reference as a stored run: one weak model for a task, by which all candidates are judged."""

import contextlib
from dataclasses import dataclass
from typing import NamedTuple

from torch import Tensor

from mce.errors import DamagedError, damaged
from mce.storage import Folder
from mce.store.records import RunRecord, read_model, unpack_stored

# With fewer conflicts, the standard error of an accuracy on them may be over 7 points.
ENOUGH_CONFLICTS = 50


class Reference(NamedTuple):
    """Log-probabilities, each from models that were not trained on that example.

    `layer` is the one that it reads of a frozen encoder.
    """

    train: Tensor
    id_dev: Tensor
    conflicts: int
    layer: int | None

    @property
    def classes(self) -> int:
        return self.id_dev.shape[1]


@dataclass
class StoredReference:
    """`folder` is that of the run with this `key`, which may not have been trained yet."""

    key: str
    folder: Folder
    _found: Reference | None = None

    def record(self) -> RunRecord | None:
        """One that diverged has the other marker."""
        done = read_model(self.folder, "dev.json", RunRecord)
        return done or read_model(self.folder, "tested.json", RunRecord)

    def find(self) -> Reference | None:
        """None if it is missing, failed or damaged."""
        record = None if self._found else self.record()
        if record is not None and record.status == "ok":
            with contextlib.suppress(DamagedError):
                self._found = self._read(record)
        return self._found

    def require(self) -> Reference:
        found = self.find()
        if found is None:
            raise damaged(f"A file in {self.folder}")
        return found

    def _read(self, record: RunRecord) -> Reference:
        name = f"{record.attempt}.outputs.safetensors"
        splits = unpack_stored(self.folder.read(name), self.folder / name)["splits"]
        dev, layer = splits["id_dev"], record.summary.get("layer")
        conflicts = int((dev["high"].argmax(1) != dev["labels"]).sum())
        layer = None if layer is None else int(layer)
        return Reference(splits["train"]["high"], dev["high"], conflicts, layer)
