"""Builds transformers' image classifiers, and through it timm's, with their own preprocessing."""

import functools
import inspect
from pathlib import Path

import torch
from PIL import Image
from torch import Tensor, nn

from mce.errors import InputError
from mce.tasks import encoders, hub
from mce.tasks.images import IMAGENET, Scaling, normalised

PROCESSOR_FILES = ("preprocessor_config.json", "processor_config.json")
BLACK, WHITE, ORANGE = (0, 0, 0), (255, 255, 255), (230, 120, 20)


class WithHead(nn.Module):
    """Puts a linear head on a backbone for which transformers has no classifier, such as DINOv3."""

    def __init__(self, backbone: nn.Module, width: int, classes: int) -> None:
        super().__init__()
        self.backbone, self.head = backbone, nn.Linear(width, classes)

    def forward(self, pixels: Tensor) -> Tensor:
        logits: Tensor = self.head(self.backbone(pixels).pooler_output)
        return logits


def build(
    name: str, classes: int, side: int, saved: str | None
) -> tuple[nn.Module, dict[str, bool]]:
    """Returns the model, and the keywords with which it takes images of this side."""
    from transformers import ViTConfig

    config = encoders.read_config(saved or name)
    if config.model_type.startswith("dinov3"):
        width = getattr(config, "hidden_size", None) or config.hidden_sizes[-1]
        return WithHead(encoders.build("AutoModel", name, config, not saved), width, classes), {}
    if config.model_type == "vit_mae":  # its encoder is a ViT, which hides no patches
        config = ViTConfig(**{k: v for k, v in config.to_dict().items() if k != "model_type"})
    is_timm = config.model_type == "timm_wrapper"
    if is_timm and config.model_args:
        # timm writes it there, and transformers would then give it twice.
        config.model_args.pop("num_classes", None)
    config.num_labels = classes
    model = encoders.build("AutoModelForImageClassification", name, config, not saved)
    if is_timm:
        _resize_timm(model.timm_model, side)
        return model, {}
    own_side = getattr(getattr(config, "vision_config", config), "image_size", side)
    can_resize = any(
        "interpolate_pos_encoding" in inspect.signature(part.forward).parameters
        for part in (model, *model.children())
    )
    if can_resize and own_side != side:
        return model, {"interpolate_pos_encoding": True}
    return model, {}


def _resize_timm(model: nn.Module, side: int) -> None:
    """Resizes a model that would refuse this side, and leaves the others as they are."""
    patches, resize = getattr(model, "patch_embed", None), getattr(model, "set_input_size", None)
    if patches is None or resize is None or not getattr(patches, "strict_img_size", False):
        return
    if patches.img_size not in (None, (side, side)):
        resize(img_size=(side, side))


@functools.cache
def preprocessing(name: str) -> tuple[Scaling, int | None]:
    """Returns a checkpoint's scaling and side: ImageNet's and None if it has no processor.

    Processors state their scaling in many ways, so it is measured, on images of one colour.
    """
    folder = Path(name).expanduser()
    is_timm = encoders.read_config(name).model_type == "timm_wrapper"
    if folder.is_dir() and not is_timm and not any((folder / f).exists() for f in PROCESSOR_FILES):
        return IMAGENET, None
    images = [Image.new("RGB", (224, 224), colour) for colour in (BLACK, WHITE, ORANGE)]
    processor = hub.load("AutoImageProcessor", name)
    with hub.loading(name):
        pixels = processor(images, return_tensors="pt").get("pixel_values")

    if pixels is not None and pixels.ndim == 4 and pixels.shape[1] == 3:
        side = pixels.shape[2]
        black, white, orange = pixels[:, :, side // 2, pixels.shape[3] // 2].double()
        deviation = 1 / (white - black)
        for bgr in (False, True):
            scaling = Scaling(_rounded(-black * deviation), _rounded(deviation), bgr)
            ours = normalised(torch.tensor([[[ORANGE]]]), scaling).flatten()
            if ((ours - orange) * deviation).abs().max() < 1 / 255:
                return scaling, side
    raise InputError(
        f"The image processor of {name} does more than resize an image and scale its three "
        "colours, and mce cannot follow it. Choose another model."
    )


def _rounded(values: torch.Tensor) -> tuple[float, ...]:
    """Rounds to five digits, which undoes the processor's rounding errors."""
    return tuple(float(f"{value:.5g}") for value in values.tolist())
