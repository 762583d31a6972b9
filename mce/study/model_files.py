"""A model's folder: its card, its weights and its encoder's files."""

import contextlib
import hashlib
import json
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path

from pydantic import BaseModel, Field

from mce.errors import DamagedError, InputError
from mce.storage import Folder
from mce.study.records import read_model
from mce.study.spec import RunSpec

# 2 added an image model's own scaling, which a reader of 1 would overlook. 3 holds several seeds'
# weights, and is written only for those.
FORMAT, OF_ONE_SEED = 3, 2


class ModelCard(BaseModel):
    """`model.json`. `recipe` holds the labels and the preprocessing.

    `weights` is the checksum of the weights, and `checksums` are those of the encoder's `files`.
    A card from an earlier release has no `checksums`, and names no `study` or `attempt` of its run.
    """

    format: int = OF_ONE_SEED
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

    @property
    def seeds(self) -> str:
        """For a reader."""
        count = len(self.averaged_seeds)
        return f"the mean of {count} seeds" if count else f"seed {self.spec.seed}"


class _Format(BaseModel):
    format: int


def read_card(folder: Folder) -> ModelCard | None:
    if not folder.exists("model.json"):
        return None
    version = read_model(folder, "model.json", _Format)
    if version is not None and version.format > FORMAT:
        raise InputError(f"{folder} has a newer format than this mce reads. Upgrade mce.")
    card = read_model(folder, "model.json", ModelCard)
    if card is None:
        raise _damaged(folder / "model.json")
    return card


def checksum(content: bytes) -> str:
    return hashlib.sha256(content).hexdigest()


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
        encoder = {name: folder.read(f"encoder/{name}") for name in card.files}
        for name, content in encoder.items():
            if content is None or not _is_whole(name, content, card.checksums.get(name)):
                raise _damaged(folder / "encoder" / name)
        return cls(card, weights, {name: content or b"" for name, content in encoder.items()})

    @classmethod
    def if_whole(cls, folder: Folder) -> "ModelFiles | None":
        with contextlib.suppress(DamagedError):
            card = read_card(folder)
            return None if card is None else cls.read(folder, card)
        return None

    def write(self, folder: Folder) -> None:
        """The card is written last and has the checksums, so a reader never mixes two models."""
        before = read_model(folder, "model.json", ModelCard)
        for name, content in self.encoder.items():
            folder.write(f"encoder/{name}", content)
        folder.write("model.safetensors", self.weights)
        self.write_card(folder)
        for name in before.files if before else []:
            if name not in self.encoder:
                folder.delete(f"encoder/{Path(name).name}")

    def write_card(self, folder: Folder) -> None:
        folder.write("model.json", self.card.model_dump_json(indent=1))


def _is_whole(name: str, content: bytes, expected: str | None) -> bool:
    if expected is not None:
        return checksum(content) == expected
    try:
        return not name.endswith(".json") or json.loads(content) is not None
    except ValueError:
        return False


def _damaged(file: Folder) -> DamagedError:
    return DamagedError(
        f"{file} is damaged, missing or another model's. Copy the model again, or run the study's "
        "command again."
    )
