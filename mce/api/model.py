"""A study's saved model, as Python programs use it."""

import os
import warnings
from collections.abc import Iterable
from typing import TypeAlias

import numpy as np
import pandas as pd
from torch import Tensor

from mce.data.frames import VECTOR
from mce.data.hugging_face import is_dataset
from mce.errors import InputError, first_line
from mce.model.prediction import predict_inputs, predict_own_data, predict_rows
from mce.model.saved import SavedModel
from mce.tasks.own.task import PreparedOwnTask
from mce.tasks.source import Label

Examples: TypeAlias = (
    str | os.PathLike[str] | pd.DataFrame | list[str] | np.ndarray | Tensor | dict[str, Tensor]
)


class Model:
    """What `mce.load` and a result's `.model` give.

    For the tasks `table`, `text` and `image`, `data` is a path or a frame with the input columns
    of the training data. A text model also takes a list of strings, or of pairs of them. For any
    other task, it is a batch of inputs as its network takes them, or a frame or Parquet file with
    the columns of the task's tables.
    """

    def __init__(self, saved: SavedModel) -> None:
        self._saved = saved

    @property
    def classes(self) -> list[Label]:
        """The labels as in the training data, in the order of `predict_proba`'s columns."""
        numbers = range(len(self._saved.fitted.method.log_prior))
        return list(self._saved.task.labels() or numbers)

    def predict(
        self, data: Examples, *, decision_threshold: float | None = None, positive: object = None
    ) -> np.ndarray:
        """Give each example's label, by the rule that the study scored.

        With `decision_threshold`, the label is the `positive` one from that probability up.
        """
        chosen = self._saved.decide(self._probabilities(data), decision_threshold, positive)
        return np.asarray(self.classes)[chosen.numpy()]

    def predict_proba(self, data: Examples) -> np.ndarray:
        """Probabilities, N×C."""
        return self._probabilities(data).numpy()

    def __repr__(self) -> str:
        card = self._saved.card
        return (
            f"<mce model for {card.spec.task}: {card.spec.method}, {card.seeds}, "
            f"chosen by {card.chosen_by}>"
        )

    def _probabilities(self, data: Examples) -> Tensor:
        saved = self._saved
        if isinstance(saved.task, PreparedOwnTask):
            return self._of_own_data(data)
        if isinstance(data, str | os.PathLike):
            try:
                data = pd.read_parquet(data)
            except (OSError, ValueError) as error:
                raise InputError(
                    f"Cannot read {data} ({first_line(error)}). This task's model takes Parquet."
                ) from error
        if isinstance(data, pd.DataFrame):
            return predict_rows(saved, data)
        return predict_inputs(saved, data)

    def _of_own_data(self, data: Examples) -> Tensor:
        recipe = self._saved.own_task.recipe
        if recipe.kind == "text" and isinstance(data, list | tuple | np.ndarray | pd.Series):
            data = _frame_of_texts(data, recipe.inputs)
        is_array = isinstance(data, np.ndarray) and recipe.inputs[0] == f"{VECTOR}[0]"
        if not (isinstance(data, str | os.PathLike | pd.DataFrame) or is_dataset(data) or is_array):
            columns = ", ".join(recipe.inputs)
            raise InputError(f"Give a path, or a pandas frame with the columns {columns}.")
        sheet, _, probabilities = predict_own_data(self._saved, data, {})
        for note in sheet.notes:
            if note.startswith("Warning: "):
                warnings.warn(note.removeprefix("Warning: "), stacklevel=4)
        return probabilities


def _frame_of_texts(texts: Iterable[object], columns: list[str]) -> pd.DataFrame:
    rows = [list(row) if isinstance(row, list | tuple | np.ndarray) else [row] for row in texts]
    for number, row in enumerate(rows):
        if len(row) != len(columns) or not all(isinstance(text, str) for text in row):
            each = "a string" if len(columns) == 1 else f"a pair of strings ({', '.join(columns)})"
            raise InputError(f"Each example must be {each}, and the one at index {number} is not.")
    return pd.DataFrame(rows, columns=columns)
