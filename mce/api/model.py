"""A study's saved model, as Python programs use it."""

import warnings

import numpy as np

from mce.study.declaration import Table
from mce.study.model import SavedModel


class Model:
    """What `mce.load` and a result's `.model` give.

    For the tasks `table`, `text` and `image`, `data` is a path or a frame with the input columns
    of the training data. For any other task, it is a batch of inputs as its network takes them.
    """

    def __init__(self, saved: SavedModel) -> None:
        self._saved = saved

    @property
    def classes(self) -> list[str | int | bool]:
        """The labels as in the training data, in the order of `predict_proba`'s columns."""
        return list(self._saved.card.recipe["labels"])

    def predict(self, data: Table) -> np.ndarray:
        """The most probable label of each example."""
        return np.asarray(self.classes)[self.predict_proba(data).argmax(1)]

    def predict_proba(self, data: Table) -> np.ndarray:
        """Probabilities, N×C."""
        sheet = self._saved.read(data)
        for note in sheet.notes:
            if note.startswith("Warning: "):
                warnings.warn(note.removeprefix("Warning: "), stacklevel=2)
        return self._saved.predict(sheet).numpy()

    def __repr__(self) -> str:
        card = self._saved.card
        return (
            f"<mce model for {card.spec.task}: {card.spec.method}, seed {card.spec.seed}, "
            f"chosen by {card.chosen_by}>"
        )
