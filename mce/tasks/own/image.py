"""Images: a torchvision or transformers model beside one that sees only coarse colour."""

import json
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import ClassVar, Self

import numpy as np
import pyarrow as pa
import torch
from pydantic import Field, model_validator
from torch import Tensor, nn

from mce.data.dataset import Dataset
from mce.data.pictures import MOST_SIDE, Pictures
from mce.data.pixels import Levels, square
from mce.data.sheet import Sheet
from mce.plugins import is_import_path
from mce.settings import optional_field
from mce.tasks import encoders, hub
from mce.tasks.images import IMAGENET, Scaling, cropped_and_flipped, normalised
from mce.tasks.own import torchvision_models, transformers_models
from mce.tasks.own.data import OwnData
from mce.tasks.own.layers import ImageLayers
from mce.tasks.own.protocol import OwnProtocol
from mce.tasks.own.recipe import CommonRecipe, Encode, Recipe
from mce.tasks.own.task import EncoderConfig, OwnModels, PreparedOwnTask
from mce.tasks.parts import TaskParts
from mce.tasks.source import Prepared, Source

SCALING_FILE = "scaling.json"
PRESETS: dict[str, dict[str, object]] = {
    "smoke": {"model": "random-tiny", "image_size": 32, "lr": 0.01},
    "quick": {
        "model": "resnet18",
        "image_size": 32,
        "lr": 0.002,
        "batch_size": 128,
        "max_steps": 200,
        "epochs": 30,
        "check_every": 100,
    },
    "paper": {
        "model": "microsoft/resnet-50",
        "lr": 1e-4,
        "precision": "mixed",
        "batch_size": 256,
        "micro_batch_size": 64,
        "max_steps": 50_000,
        "epochs": 20,
        "check_every": 250,
    },
}
ENCODER = {"model": "facebook/dinov2-small", "pretrained": True, "image_size": 224}


class ImageConfig(EncoderConfig):
    model: str = Field("resnet18", description="a name, a folder or an import path")
    pretrained: bool = Field(False, description="start a torchvision model from its weights")
    image_size: int = Field(224, ge=16, le=MOST_SIDE, description="the side that the models see")
    augment: bool = optional_field(False, description="crop and flip at random in training")

    @model_validator(mode="after")
    def _augments_only_pixels(self) -> Self:
        if self.augment and self.freeze:
            raise ValueError(
                "A frozen encoder sees each image once. To use augment, add --set from_head=true "
                "to fine-tune the encoder, or freeze=false for a small model."
            )
        return self


class ImageRecipe(Recipe):
    """Images are stored as squares of this `side`. `content` is a hash of the files.

    `levels` scale deep pixels. A model of format 1 has none, and reads images as it did then.
    """

    kind: ClassVar[str] = "image"
    side: int
    content: str
    levels: dict[str, tuple[float, float]] | None = None

    @classmethod
    def learn(cls, common: CommonRecipe, data: Dataset) -> tuple[Self, Encode]:
        pictures = data.pictures
        assert pictures is not None
        levels, side = pictures.levels(data.splits["train"]), pictures.side()
        data.sheet.notes += [
            f"Pixels that are {kind}s of over 8 bits go from black at {low:g} to white at {high:g}."
            for kind, (low, high) in levels.items()
        ]
        data.sheet.notes += pictures.check_pixels(levels, for_training=True)
        recipe = cls(**dict(common), side=side, content=pictures.digest(), levels=levels)
        return recipe, _encoder(pictures, side, levels)

    def encode_new(self, sheet: Sheet, images: str | None) -> Encode:
        pictures = Pictures(
            sheet, self.inputs[0], "split" if "split" in sheet.columns else None, images
        )
        if self.levels is None:
            return _encoder(pictures, self.side, None)
        for kind in {facts.depth for facts in pictures.facts} - {"", *self.levels}:
            sheet.notes.append(
                f"Warning: no training image had {kind} pixels of over 8 bits, so each such image "
                "is scaled by the usual range that holds its own values."
            )
        sheet.notes += pictures.check_pixels(self.levels, for_training=False)
        return _encoder(pictures, self.side, self.levels)

    def input_sizes(self, data: Dataset) -> list[int]:
        """The shorter side, in pixels."""
        assert data.pictures is not None
        return [data.pictures.facts[row].side for row in data.splits["train"]]


class Normalised(nn.Module):
    """Takes bytes, N×S×S×3. `options` are keywords for the model's `forward`."""

    def __init__(self, model: nn.Module, scaling: Scaling = IMAGENET, **options: bool) -> None:
        super().__init__()
        self.model, self.scaling, self.options = model, scaling, options
        self.augment = False

    def forward(self, images: Tensor) -> object:
        pixels = normalised(images, self.scaling)
        if self.augment and self.training:
            pixels = cropped_and_flipped(pixels)
        found = self.model(pixels, **self.options)
        return getattr(found, "logits", found)


@dataclass(frozen=True)
class PreparedImages(PreparedOwnTask[Tensor]):
    recipe: ImageRecipe
    config: ImageConfig
    saved: str | None

    def inputs(self, rows: pa.Table) -> Tensor:
        squares = [square(file, self.config.image_size) for file in rows["image"].to_pylist()]
        return torch.from_numpy(np.stack(squares))

    def high(self) -> nn.Module:
        model = self._classifier()
        model.augment = self.config.augment
        return model

    def encoder(self) -> nn.Module:
        return ImageLayers(self.high(), self.config.image_size)

    def _classifier(self) -> Normalised:
        config, classes, saved = self.config, len(self.recipe.labels), self.saved
        name, side = config.checkpoint, config.image_size
        if is_import_path(name):
            return Normalised(self._users_model(name, side))
        if name == "random-tiny":
            layers = [nn.Conv2d(3, 8, 5, 2), nn.ReLU(), nn.AdaptiveAvgPool2d(2), nn.Flatten()]
            return Normalised(nn.Sequential(*layers, nn.Linear(32, classes)))
        stated = json.loads(Path(saved, SCALING_FILE).read_bytes()) if saved else {}
        as_published = stated.pop("as_published", config.pretrained)
        scaling = Scaling(**stated) if saved else _preprocessing(name, config.pretrained)[0]
        if _is_transformers(name):
            model, options = transformers_models.build(name, classes, side, saved)
            return Normalised(model, scaling, **options)
        model = torchvision_models.build(name, classes, side, as_published)
        if config.pretrained and not saved:
            torchvision_models.load_published(model, name, side)
        return Normalised(model, scaling)

    def low(self) -> nn.Module:
        """Each cell of an 8×8 grid gives its mean colour, and the cells' evidence adds."""
        if self.config.low_model is not None:
            return Normalised(self._users_model(self.config.low_model, self.config.image_size))
        cells = [nn.AdaptiveAvgPool2d(8), nn.Conv2d(3, 8, 1), nn.ReLU(), nn.Flatten()]
        return Normalised(nn.Sequential(*cells, nn.Linear(8**3, len(self.recipe.labels))))

    def files(self) -> dict[str, bytes]:
        name = self.config.checkpoint
        scaling, _ = _preprocessing(name, self.config.pretrained)
        files = {SCALING_FILE: json.dumps(scaling._asdict()).encode()}
        if _is_transformers(name):
            files |= encoders.saved_files(encoders.read_config(name))
        return files

    def sample_inputs(self, with_low: bool) -> Tensor:
        return torch.zeros(3, self.config.image_size, self.config.image_size, 3, dtype=torch.uint8)


class ImageModels(OwnModels):
    Config = ImageConfig
    weak_settings: ClassVar[dict[str, object]] = {"image_size": 32}
    weak_in_memory = False

    def bind(self, prepared: Prepared, settings: Mapping[str, object]) -> PreparedImages:
        recipe = ImageRecipe.model_validate(prepared.recipe)
        return PreparedImages(recipe, ImageConfig.pick(settings), prepared.saved)

    def check(self, settings: Mapping[str, object]) -> list[str]:
        config = ImageConfig.pick(settings)
        name, side = config.checkpoint, config.image_size
        if _is_transformers(name):
            encoders.check_folder(name)
        _, own_side = _preprocessing(name, config.pretrained)
        if own_side is None and _is_transformers(name):
            return [f"{name} has no image processor, so it gets ImageNet's mean and deviation."]
        if own_side is not None and side < min(own_side, MOST_SIDE):
            return [
                f"{config.model} was pretrained at {own_side} pixels, and sees {side} here. "
                f"It may do better with --set image_size={min(own_side, MOST_SIDE)}."
            ]
        return []

    def describe(self, settings: Mapping[str, object], source: Source) -> str:
        config = ImageConfig.pick(settings)
        name, side = config.model, config.image_size
        if not is_import_path(name):
            name += (
                ", pretrained" if config.pretrained or _is_transformers(name) else " from scratch"
            )
        return (
            f"{name}{' and frozen' if config.freeze else ''}, which sees the centre square of each "
            f"image at {side}×{side} pixels (--set image_size=N). "
            f"The median one's shorter side is {np.median(source.input_sizes):,.0f}"
        )


def _encoder(pictures: Pictures, side: int, levels: Levels | None) -> Encode:
    return lambda rows: {
        "image": pictures.stored(rows, side, levels),
        "file": [pictures.names[row] for row in rows],
    }


def _is_transformers(name: str) -> bool:
    return not (is_import_path(name) or name == "random-tiny" or name in torchvision_models.names())


def _commit_of(name: str) -> str | None:
    # The slash spares most names on the Hub the import of torchvision.
    return hub.commit_of(name) if "/" in name or _is_transformers(name) else None


def _preprocessing(name: str, pretrained: bool) -> tuple[Scaling, int | None]:
    """Returns the scaling that a model expects, and the side of its pretraining, if known."""
    if _is_transformers(name):
        return transformers_models.preprocessing(name)
    if pretrained and name in torchvision_models.names():
        return torchvision_models.preprocessing(name)
    return IMAGENET, None


IMAGE = TaskParts(
    OwnData(ImageRecipe, small=False, rows_at_once=1024),
    ImageModels(),
    OwnProtocol(PRESETS, ENCODER, penalty=0.01, rate=0.1, commit_of=_commit_of),
)
