"""Describes what the training rows of a user's data define: labels, inputs and their encoding."""

from abc import abstractmethod
from collections.abc import Callable, Mapping
from typing import ClassVar, Self

import numpy as np
from pydantic import BaseModel, ConfigDict

from mce.data.dataset import Dataset
from mce.data.labels import Label, LabelType, typed_labels
from mce.data.sheet import Sheet
from mce.data.shortcuts import Shortcut

NOT_TRAINED_ON = {"label_type", "overlapping", "shortcuts"}
# From row numbers to those rows' stored columns.
Encode = Callable[[np.ndarray], Mapping[str, object]]


class CommonRecipe(BaseModel):
    """`labels` are the classes as text. `label_type` is set where that text would mislead.

    `overlapping` counts the columns of `--overlapping-groups`.

    The order of the fields, here and in subclasses, is part of the data's fingerprint.
    """

    model_config = ConfigDict(frozen=True)

    labels: list[str]
    inputs: list[str]
    weak_steps: int
    label_type: LabelType | None = None
    overlapping: int | None = None
    shortcuts: list[Shortcut] = []

    @property
    def classes(self) -> list[Label]:
        """Returns the labels with the type that they had in the training data."""
        return typed_labels(self.labels, self.label_type)


class Recipe(CommonRecipe):
    """Turns rows into model inputs. It is stored, as JSON, with the data and with a saved model."""

    kind: ClassVar[str]

    @classmethod
    @abstractmethod
    def learn(cls, common: CommonRecipe, data: Dataset) -> tuple[Self, Encode]:
        """Add the preprocessing that the training rows define. The function encodes `data`."""

    @abstractmethod
    def encode_new(self, sheet: Sheet, images: str | None) -> Encode:
        """Check new inputs, which have their names in training. `images` is `--images`."""

    def trained_on(self) -> dict[str, object]:
        """Returns the fields that shape training, for the data's fingerprint."""
        return self.model_dump(exclude=NOT_TRAINED_ON)

    def inputs_by_type(self) -> dict[str, list[str]]:
        return {"input": self.inputs}

    def input_sizes(self, data: Dataset) -> list[int]:
        """Returns some training examples' sizes, in the unit that limits how much a model sees."""
        return []

    def sample_texts(self, data: Dataset) -> list[str]:
        """Returns the texts of some training examples, if the inputs are text."""
        return []
