"""A model's folder: its card, its weights and its encoder's files."""

import contextlib
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path

from pydantic import BaseModel, Field, ValidationError

from mce.errors import DamagedError, InputError
from mce.spec import RunSpec
from mce.storage import Folder
from mce.store.records import checksum
from mce.store.upgrade import MODEL_FORMAT, upgrade_model
from mce.training.calibration import Calibration


class ModelCard(BaseModel):
    """Describes a saved model, as `model.json`. `recipe` holds the labels and the preprocessing.

    `weights` is the checksum of the weights, and `checksums` are those of the encoder's `files`.
    With `code_is_exact`, any change to the hash of a user's code proves a change to that code.
    """

    format: int = MODEL_FORMAT
    spec: RunSpec
    study: str = Field("", pattern=r"^[\w-]*$")
    attempt: str = ""
    chosen_by: str
    prune: float | None
    weights: str
    files: list[str]
    checksums: dict[str, str] = {}
    recipe: dict[str, object]
    averaged_seeds: list[int] = []
    code_is_exact: bool = True
    calibration: Calibration | None = None
    positive: str | None = None

    @property
    def seeds(self) -> str:
        """Says in words which seeds the model holds."""
        count = len(self.averaged_seeds)
        return f"the mean of {count} seeds" if count else f"seed {self.spec.seed}"


class _Format(BaseModel):
    format: int


def read_card(folder: Folder) -> ModelCard | None:
    """Reads a folder's `model.json`, if it has one."""
    content = folder.read("model.json")
    if content is None:
        return None
    try:
        if _Format.model_validate_json(content).format > MODEL_FORMAT:
            raise InputError(f"{folder} has a newer format than this mce reads. Upgrade mce.")
        return ModelCard.model_validate_json(content)
    except ValidationError as error:
        raise _damaged(folder / "model.json") from error


@dataclass(frozen=True)
class ModelFiles:
    """All that a model's folder holds, checked against its card."""

    card: ModelCard
    weights: bytes
    encoder: Mapping[str, bytes]

    @classmethod
    def read(cls, folder: Folder, card: ModelCard) -> "ModelFiles":
        weights = folder.read("model.safetensors") or b""
        if checksum(weights) != card.weights:
            raise _damaged(folder / "model.safetensors")
        stored = {name: folder.read(f"encoder/{name}") for name in card.files}
        present = {name: content for name, content in stored.items() if content is not None}
        upgraded, encoder = upgrade_model(card.model_dump(), present)
        card = ModelCard.model_validate(upgraded)
        for name in card.files:
            if name not in encoder or checksum(encoder[name]) != card.checksums.get(name):
                raise _damaged(folder / "encoder" / name)
        return cls(card, weights, encoder)

    @classmethod
    def if_whole(cls, folder: Folder) -> "ModelFiles | None":
        with contextlib.suppress(DamagedError):
            card = read_card(folder)
            return None if card is None else cls.read(folder, card)
        return None

    def write(self, folder: Folder) -> None:
        """Writes the card last. It has the checksums, so a reader never mixes two models."""
        before = None
        with contextlib.suppress(DamagedError):
            before = read_card(folder)
        for name, content in self.encoder.items():
            folder.write(f"encoder/{name}", content)
        folder.write("model.safetensors", self.weights)
        folder.write("model.json", self.card.model_dump_json(indent=1))
        for name in before.files if before else []:
            if name not in self.encoder:
                folder.delete(f"encoder/{Path(name).name}")


def _damaged(file: Folder) -> DamagedError:
    return DamagedError(
        f"{file} is damaged, missing or another model's. Copy the model again, or run the study's "
        "command again."
    )
