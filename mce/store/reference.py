"""The reference as a stored run: one weak model for a task, by which all candidates are judged."""

import contextlib
from dataclasses import dataclass
from typing import NamedTuple

import torch
from torch import Tensor

from mce.data.splits import FOLDS
from mce.errors import DamagedError, damaged
from mce.storage import Folder
from mce.store.records import RunRecord, read_model, unpack_stored

# With fewer conflicts, the standard error of an accuracy on them may be over 7 points.
ENOUGH_CONFLICTS = 50


class Reference(NamedTuple):
    """Holds log-probabilities by split, each from models that were not trained on that example."""

    log_q: dict[str, Tensor]
    dev_labels: Tensor
    settings: dict[str, object]
    summary: dict[str, float]

    @property
    def classes(self) -> int:
        return self.log_q["train"].shape[1]

    @property
    def conflicts(self) -> int:
        return int((self.guesses("id_dev") != self.dev_labels).sum())

    def evidence(self, split: str) -> Tensor:
        """Score each class by how much the cue favours it. For a view, its share does not count."""
        parts = ["train", "id_dev"] if split == FOLDS else [split]
        log_q = torch.cat([self.log_q[part] for part in parts])
        is_view = self.settings.get("view", "model") != "model"
        return log_q - self.log_q["train"].logsumexp(0) if is_view else log_q

    def guesses(self, split: str) -> Tensor:
        return self.evidence(split).argmax(1)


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
        stored = unpack_stored(self.folder.read(name), self.folder / name)
        splits, log_q = stored["splits"], stored.get("unscored", {})
        log_q |= {split: outputs["high"] for split, outputs in splits.items()}
        return Reference(log_q, splits["id_dev"]["labels"], record.spec.settings, record.summary)
