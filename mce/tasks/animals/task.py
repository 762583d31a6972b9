"""ImageNet Animals: its data, its models and its protocol."""

import io
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import ClassVar

import numpy as np
import pyarrow as pa
import torch
from PIL import Image
from torch import nn

from mce.tasks.animals import paper
from mce.tasks.animals.imagenet import CLASSES
from mce.tasks.animals.models import ResNet, ResNetConfig
from mce.tasks.animals.patches import derive_misleading
from mce.tasks.animals.splits import SCALES, animals_source
from mce.tasks.parquet import ParquetExamples, ParquetTable
from mce.tasks.parts import (
    Fit,
    PreparedTask,
    TaskData,
    TaskModels,
    TaskParts,
    TaskProtocol,
    fractions,
)
from mce.tasks.source import BiasModel, Prepared, Source
from mce.training.config import FULL_SCHEDULE
from mce.training.examples import Batch

PRESETS: dict[str, dict[str, object]] = {
    "paper": {"micro_batch_size": 128, "check_every": 500, "checkpoint_every": 500},
    "quick": {
        "channels": 24,
        "low_channels": 48,
        "batch_size": 120,
        "epochs": 20,
        "lr": 0.04,
        "check_every": 150,
    },
    "smoke": {"channels": 4, "batch_size": 48, "epochs": 2, "check_every": 4},
}
PATCH_PRESETS: dict[str, dict[str, object]] = {
    "paper": {},
    "quick": {"channels": 16, "epochs": 8, "lr": 0.1},
    "smoke": {},
}


class AnimalsData(TaskData):
    def source(self, preset: str, path: str | None) -> Source:
        settings = AnimalsProtocol().defaults(preset, "none") | PATCH_PRESETS[preset]
        settings.pop("low_channels", None)
        return animals_source(preset, path, settings)


@dataclass(frozen=True)
class PreparedAnimals(PreparedTask):
    config: ResNetConfig

    def decode(self, rows: pa.Table) -> Batch:
        images = [np.asarray(Image.open(io.BytesIO(jpeg))) for jpeg in rows["image"].to_pylist()]
        return Batch(torch.from_numpy(np.stack(images)), torch.tensor(rows["label"].to_numpy()))

    def high(self) -> nn.Module:
        return ResNet(self.config.channels)

    def pair(self, high: nn.Module) -> tuple[nn.Module, None]:
        assert isinstance(high, ResNet)
        high.grow_branch(self.config)
        return high, None

    def labels(self) -> Sequence[str]:
        return CLASSES


class AnimalsModels(TaskModels):
    Config = ResNetConfig

    def bind(self, prepared: Prepared, settings: Mapping[str, object]) -> PreparedAnimals:
        return PreparedAnimals(ResNetConfig.pick(settings))

    def derive(
        self, splits: Mapping[str, ParquetTable], recipe: Mapping[str, object], fit: Fit
    ) -> BiasModel:
        decode = self.bind(Prepared({}, recipe), {}).decode
        examples = {n: ParquetExamples(t.folder, t.sizes, decode) for n, t in splits.items()}
        return derive_misleading(examples, recipe, fit)


class AnimalsProtocol(TaskProtocol):
    tables: ClassVar[dict[str, dict[str, tuple[str, str]]]] = {
        "Accuracy where few patches are right": {
            "Under 5%": ("ood_test_5", "accuracy"),
            "Under 10%": ("ood_test", "accuracy"),
            "Under 20%": ("ood_test_20", "accuracy"),
        }
    }

    def defaults(self, preset: str, method: str) -> dict[str, object]:
        return FULL_SCHEDULE | paper.SETTINGS | PRESETS[preset] | paper.METHODS.get(method, {})

    def published(self, method: str, tuned: bool) -> dict[str, float]:
        return fractions(paper.COLUMNS, (paper.TUNED if tuned else paper.TABLE_4).get(method))

    def needs(self, preset: str) -> list[str]:
        if preset == "smoke":
            return []
        photos = sum(SCALES[preset].per_class.values())
        data = (
            f"--data with ILSVRC-2012's training folder, or only its 254 animal classes: "
            f"{photos:,} photos of each animal are drawn. image-net.org has them, with an account."
        )
        if preset == "quick":
            return [data, "One CPU core and 2 GiB of memory a run."]
        return [
            data,
            "A GPU, for 8,907 steps a run and as many, once, for the patch classifier. "
            "The paper used four of 11 GB, as --workers 4 does.",
            "Several CPU cores for each GPU, to decode the photos.",
            "Up to 8 GB in --out for the prepared photos, and 45 MB for each tested run.",
        ]


ANIMALS = TaskParts(AnimalsData(), AnimalsModels(), AnimalsProtocol())
