"""Image files as a model's input."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from mce.data.pixels import square
from mce.errors import InputError
from mce.remote import read_cached
from mce.storage import Folder

MEAN, DEVIATION = (0.485, 0.456, 0.406), (0.229, 0.224, 0.225)  # ImageNet's


def read_images(folder: Folder, names: Sequence[str], side: int) -> Tensor:
    """N×side×side×3 bytes."""
    batch = np.empty((len(names), side, side, 3), np.uint8)
    for index, name in enumerate(names):
        content = read_cached(folder, name)
        if content is None:
            raise InputError(f"There is no image {folder}/{name}. Restore it or drop its row.")
        try:
            batch[index] = square(content, side)
        except ValueError as error:
            raise InputError(
                f"Cannot read the image {folder}/{name} ({error}). Replace it or drop its row."
            ) from error
    return torch.from_numpy(batch)


class Scaling(NamedTuple):
    """A model's input is (byte / 255 − mean) / deviation. With `bgr`, blue comes first."""

    mean: Sequence[float] = MEAN
    deviation: Sequence[float] = DEVIATION
    bgr: bool = False


IMAGENET = Scaling()


def normalised(images: Tensor, scaling: Scaling = IMAGENET) -> Tensor:
    """From bytes, N×H×W×3, to N×3×H×W."""
    if scaling.bgr:
        images = images.flip(3)
    mean, deviation = 255 * torch.tensor([scaling.mean, scaling.deviation], device=images.device)
    pixels = ((images - mean) / deviation).permute(0, 3, 1, 2)
    # On a CPU, torch 2.14 corrupts memory in a narrow, strided, channels-last convolution.
    return pixels if pixels.is_cuda else pixels.contiguous()


def cropped_and_flipped(pixels: Tensor) -> Tensor:
    """Each of N×3×S×S shows a random square of at least half its area, mirrored or not."""
    area, across, down, mirror = torch.rand(4, len(pixels), device=pixels.device)
    side, zero = (0.5 + 0.5 * area).sqrt(), torch.zeros_like(area)
    rows = [
        [side.where(mirror < 0.5, -side), zero, (2 * across - 1) * (1 - side)],
        [zero, side, (2 * down - 1) * (1 - side)],
    ]
    maps = torch.stack([torch.stack(row, 1) for row in rows], 1)
    with torch.autocast(pixels.device.type, enabled=False):
        grid = torch.nn.functional.affine_grid(maps, list(pixels.shape), align_corners=False)
        return torch.nn.functional.grid_sample(pixels, grid, "bilinear", "border", False)
