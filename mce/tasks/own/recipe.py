"""What the training rows of a user's data define: its labels, its inputs and their encoding."""

from abc import abstractmethod
from collections.abc import Callable, Mapping, Sequence
from typing import ClassVar, Self

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from pydantic import BaseModel, ConfigDict

from mce.tasks.own.labels import LabelType, typed_labels
from mce.tasks.own.roles import input_columns
from mce.tasks.own.sheet import Sheet
from mce.tasks.source import Label

# From row numbers to those rows' stored columns.
Encode = Callable[[np.ndarray], Mapping[str, object]]


class CommonRecipe(BaseModel):
    """`labels` are the classes as text. `label_type` is set where that text would mislead.

    The order of the fields, here and in subclasses, is part of the data's fingerprint.
    """

    model_config = ConfigDict(frozen=True)

    labels: list[str]
    inputs: list[str]
    weak_steps: int
    label_type: LabelType | None = None

    @property
    def classes(self) -> list[Label]:
        """The labels as they were in the training data."""
        return typed_labels(self.labels, self.label_type)


class Recipe(CommonRecipe):
    """It is stored with the prepared data and with a saved model, as JSON."""

    kind: ClassVar[str]

    @classmethod
    @abstractmethod
    def learn(cls, common: CommonRecipe, sheet: Sheet, train: np.ndarray) -> Self:
        """Add the preprocessing that the training rows define."""

    @abstractmethod
    def encoder(self, sheet: Sheet) -> Encode:
        """Check the sheet's inputs, and return the function that encodes them."""

    @staticmethod
    def identity(sheet: Sheet, inputs: Sequence[str]) -> pa.Array:
        """A value that is the same for rows with the same input."""
        columns = [sheet.columns[name] for name in inputs]
        return pc.binary_join_element_wise(*columns, pa.scalar("\x1f", pa.large_string()))

    def inspect(self, sheet: Sheet, splits: dict[str, np.ndarray]) -> list[str]:
        """Checks that are too slow for every command, made once. Returns notes."""
        return []

    def encode_new(self, sheet: Sheet, given: Sequence[str]) -> Encode:
        """For a manifest with no labels. Its inputs go by their names in training, or `given`."""
        found = input_columns(sheet, self.kind, self.inputs, given)
        columns = [sheet.columns[name] for name in found]
        sheet.columns.update(zip(self.inputs, columns, strict=True))
        encode = self.encoder(sheet)
        self.inspect(sheet, {"new": np.arange(len(sheet))})
        return encode
