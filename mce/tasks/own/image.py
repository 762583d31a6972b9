"""Images: a torchvision or transformers model beside one that sees only coarse colour."""

import itertools
from collections.abc import Iterator, Mapping, Sequence
from typing import Any, ClassVar

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import torch
from pydantic import Field
from torch import Tensor, nn

from mce.errors import InputError
from mce.plugins import is_import_path
from mce.tasks import encoders
from mce.tasks.images import normalised, square
from mce.tasks.own.partition import repeats
from mce.tasks.own.pictures import MOST_SIDE, Pictures
from mce.tasks.own.sheet import Sheet
from mce.tasks.own.task import Encode, OwnConfig, OwnTask, Recipe, Removal, shuffles

ROWS, COLUMNS = (
    ("top", "upper", "lower", "bottom"),
    ("left", "centre-left", "centre-right", "right"),
)


class ImageConfig(OwnConfig):
    model: str = Field("resnet18", description="a name, a folder or an import path")
    pretrained: bool = Field(False, description="start a torchvision model from its weights")
    image_size: int = Field(224, ge=16, le=MOST_SIDE, description="the side that the models see")


class Normalised(nn.Module):
    """Takes bytes, N×S×S×3."""

    def __init__(self, model: nn.Module) -> None:
        super().__init__()
        self.model = model

    def forward(self, images: Tensor) -> Any:
        found = self.model(normalised(images))
        return getattr(found, "logits", found)


class ImageTask(OwnTask):
    Config = ImageConfig
    kind, rows_at_once = "image", 1024
    presets: ClassVar[dict[str, dict[str, Any]]] = {
        "smoke": {"model": "random-tiny", "image_size": 32, "lr": 0.01},
        "quick": {"image_size": 32, "lr": 0.002}
        | {"batch_size": 128, "max_steps": 200, "epochs": 30, "check_every": 100},
        "paper": {"model": "microsoft/resnet-50", "lr": 1e-4, "precision": "mixed"}
        | {"batch_size": 256, "micro_batch_size": 64, "max_steps": 50_000, "epochs": 20}
        | {"check_every": 250},
    }

    def identity(self, sheet: Sheet, inputs: Sequence[str]) -> pa.Array:
        return pc.replace_substring_regex(
            pc.replace_substring(sheet.columns[inputs[0]], "\\", "/"), r"^\./", ""
        )

    def learn(self, sheet: Sheet, recipe: Recipe, train: np.ndarray) -> Recipe:
        side, content = _pictures(sheet, recipe).sample()
        return {"side": side, "content": content}

    def inspect(self, sheet: Sheet, recipe: Recipe, splits: dict[str, np.ndarray]) -> list[str]:
        found = repeats(sheet, splits, _pictures(sheet, recipe).check())
        return [note for note in found if note not in sheet.notes]

    def encoder(self, sheet: Sheet, recipe: Recipe) -> Encode:
        pictures = _pictures(sheet, recipe)
        return lambda rows: {
            "image": pictures.stored(rows, recipe["side"]),
            "file": [pictures.names[row] for row in rows],
        }

    def inputs(self, rows: pa.Table) -> Tensor:
        side = self.config.image_size
        return torch.from_numpy(
            np.stack([square(file, side) for file in rows["image"].to_pylist()])
        )

    def check(self, settings: Mapping[str, Any]) -> None:
        if _is_transformers(name := settings["model"]):
            encoders.check_folder(name)
            encoders.config_files(name)

    def high(self, config: ImageConfig) -> nn.Module:
        classes, saved = len(self.recipe["labels"]), self.recipe.get("saved")
        if (own := self.own_model(config.model, config.image_size)) is not None:
            return Normalised(own)
        if config.model == "random-tiny":
            layers = [nn.Conv2d(3, 8, 5, 2), nn.ReLU(), nn.AdaptiveAvgPool2d(2), nn.Flatten()]
            return Normalised(nn.Sequential(*layers, nn.Linear(32, classes)))
        if config.model in _torchvision_names():
            return Normalised(_torchvision(config.model, classes, config.pretrained and not saved))
        auto = "AutoModelForImageClassification"
        return Normalised(encoders.classifier(auto, config.model, classes, saved))

    def low(self, config: ImageConfig) -> nn.Module:
        """Each cell of an 8×8 grid gives its mean colour, and the cells' evidence adds."""
        if (own := self.own_model(config.low_model, config.image_size)) is not None:
            return Normalised(own)
        cells = [nn.AdaptiveAvgPool2d(8), nn.Conv2d(3, 8, 1), nn.ReLU(), nn.Flatten()]
        return Normalised(nn.Sequential(*cells, nn.Linear(8**3, len(self.recipe["labels"]))))

    def files(self) -> dict[str, bytes]:
        name = self.config.model
        return encoders.config_files(name) if _is_transformers(name) else {}

    def removals(self, inputs: Tensor) -> Iterator[Removal]:
        rows, orders = np.arange(len(inputs)), shuffles(len(inputs))
        quarter = torch.arange(inputs.shape[1]) * 4 // inputs.shape[1]
        for row, column in itertools.product(range(4), repeat=2):
            region = ((quarter == row)[:, None] & (quarter == column))[..., None]
            versions = (inputs[order].where(region, inputs) for order in orders)
            yield Removal(f"the {ROWS[row]} {COLUMNS[column]} region", rows, versions)
        colour = inputs.mean((1, 2), keepdim=True, dtype=torch.float32)
        tinted = ((inputs - colour + colour[order]).clamp(0, 255).byte() for order in orders)
        yield Removal("the overall colour", rows, tinted)

    def sample_inputs(self, pruned: bool) -> Tensor:
        return torch.zeros(3, self.config.image_size, self.config.image_size, 3, dtype=torch.uint8)

    def show(self, row: dict[str, Any]) -> bytes:
        return bytes(row["image"])


def _pictures(sheet: Sheet, recipe: Recipe) -> Pictures:
    """Found once for each sheet."""
    if "pictures" not in sheet.memory:
        sheet.memory["pictures"] = Pictures(sheet, recipe["inputs"][0])
    found: Pictures = sheet.memory["pictures"]
    return found


def _is_transformers(name: str) -> bool:
    return not (is_import_path(name) or name == "random-tiny" or name in _torchvision_names())


def _torchvision_names() -> list[str]:
    from torchvision import models

    names: list[str] = models.list_models(module=models)
    return names


def _torchvision(name: str, classes: int, pretrained: bool) -> nn.Module:
    from torchvision import models

    model: nn.Module = models.get_model(name, weights=None, num_classes=classes)
    if pretrained:
        try:
            weights = models.get_model_weights(name).DEFAULT.get_state_dict(progress=False)
        except OSError as error:
            raise InputError(
                f"Cannot download torchvision's weights for {name} ({error}). "
                "Check the network, or use --set pretrained=false."
            ) from error
        ours = model.state_dict()
        kept = {key: w for key, w in weights.items() if key in ours and w.shape == ours[key].shape}
        model.load_state_dict(kept, strict=False)
    return model
