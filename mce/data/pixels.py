"""An image file as a person sees it: upright, on a background, and with deep pixels scaled."""

import contextlib
import io
import math
import warnings
from collections.abc import Iterator, Mapping

import numpy as np
from PIL import Image, ImageOps

MOST_PIXELS = 64_000_000
# For "integer" and for "float" pixels of over 8 bits, the values that become black and white.
Levels = Mapping[str, tuple[float, float]]
warnings.filterwarnings("ignore", category=Image.DecompressionBombWarning)  # our limit is lower


@contextlib.contextmanager
def opened(content: bytes) -> Iterator[Image.Image]:
    """Whatever is wrong with the file, here or while it is used, raises `ValueError`."""
    try:
        image = Image.open(io.BytesIO(content))
        if image.width * image.height > MOST_PIXELS:
            raise Image.DecompressionBombError
        yield image
    except Image.DecompressionBombError:
        raise ValueError(f"over the limit of {MOST_PIXELS:,} pixels") from None
    except Image.UnidentifiedImageError:
        raise ValueError("not an image") from None
    except (OSError, SyntaxError) as error:
        raise ValueError(str(error)) from error


def square(content: bytes, side: int, levels: Levels | None = None) -> np.ndarray:
    """side×side×3 bytes: turned upright, scaled and cropped to the centre.

    With no `levels`, transparency is dropped, and only 16-bit pixels are scaled.
    """
    with opened(content) as image:
        image = ImageOps.exif_transpose(image)
        if levels is not None:
            image = as_seen(image, levels)
        elif image.mode.startswith("I;16"):  # Pillow would clip these to white
            image = Image.fromarray((np.asarray(image) >> 8).astype(np.uint8))
        fitted = ImageOps.fit(image.convert("RGB"), (side, side), Image.Resampling.BILINEAR)
        return np.asarray(fitted)


def depth(image: Image.Image) -> str:
    """`integer` or `float` for pixels of over 8 bits, and else nothing."""
    return {"I": "integer", "F": "float"}.get(image.mode[0], "")


def as_seen(image: Image.Image, levels: Levels) -> Image.Image:
    """Returns the image with 8 bits a colour. Deep pixels that have no `levels` get their own."""
    if depth(image):
        values = np.asarray(image, np.float64)
        finite = np.nan_to_num(values, posinf=0, neginf=0)
        low, high = levels.get(depth(image)) or full_scale(depth(image), finite.min(), finite.max())
        scaled = (np.nan_to_num(values, nan=low) - low) / (high - low)
        return Image.fromarray((256 * scaled).clip(0, 255).astype(np.uint8))
    if not image.has_transparency_data:
        return image
    image = image.convert("RGBA")
    on_white = Image.alpha_composite(Image.new("RGBA", image.size, "white"), image)
    if np.asarray(on_white.convert("L")).min() < 230 or not np.asarray(image)[..., 3].any():
        return on_white
    return Image.alpha_composite(Image.new("RGBA", image.size, "black"), image)  # a light drawing


def full_scale(kind: str, least: float, most: float) -> tuple[float, float]:
    """The usual range that holds these values. One range serves all images, so dim stays dim.

    >>> full_scale("integer", 400, 3700), full_scale("float", 0.1, 0.9), full_scale("float", -3, 5)
    ((0, 4096), (0, 1), (-3, 5))
    """
    if least < 0 or (kind == "float" and 0 < most < 0.5):
        return min(least, 0), max(most, least + 1e-30)
    if kind == "float" and most <= 1:
        return 0, 1
    return 0, 2 ** math.ceil(math.log2(max(most, 1) + 1))


def packed(pixels: np.ndarray, lossless: bool = False) -> bytes:
    file = io.BytesIO()
    Image.fromarray(pixels).save(file, "PNG" if lossless else "JPEG", quality=95, subsampling=0)
    return file.getvalue()
