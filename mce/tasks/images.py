"""Image files as tensors, for a task whose rows hold paths."""

import io
from collections.abc import Sequence

import numpy as np
import torch
from PIL import Image, ImageOps
from torch import Tensor

from mce.errors import InputError
from mce.storage import Folder


def read_images(folder: Folder, names: Sequence[str], side: int) -> Tensor:
    """N×side×side×3 bytes. Each image is turned upright, scaled and cropped to its centre."""
    batch = np.empty((len(names), side, side, 3), np.uint8)
    for index, name in enumerate(names):
        if (content := folder.read(name)) is None:
            raise InputError(f"There is no image {folder}/{name}. Restore it or drop its row.")
        try:
            image = ImageOps.exif_transpose(Image.open(io.BytesIO(content)))
            if image.mode.startswith("I;16"):  # Pillow would clip these to white
                image = Image.fromarray((np.asarray(image) >> 8).astype(np.uint8))
            fitted = ImageOps.fit(image.convert("RGB"), (side, side), Image.Resampling.BILINEAR)
            batch[index] = np.asarray(fitted)
        except (OSError, ValueError, Image.DecompressionBombError) as error:
            raise InputError(
                f"Cannot read the image {folder}/{name} ({error}). Replace it or drop its row."
            ) from error
    return torch.from_numpy(batch)
