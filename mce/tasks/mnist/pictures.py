"""Draws a sheet of sample digits, for the reports."""

import io
from collections.abc import Callable

import numpy as np
import pyarrow as pa
from PIL import Image

from mce.training.seeds import generator

ROWS = 5


def sample_sheet(rows: pa.Table, classes: int, paint: Callable[[pa.Table], np.ndarray]) -> bytes:
    """Draw a PNG with a column for each class. `paint` gives rows as N×H×W×3 bytes."""
    labels = rows["label"].to_numpy()
    chosen = [
        generator(0, "sample", label).choice(np.flatnonzero(labels == label), ROWS, replace=False)
        for label in range(classes)
    ]
    images = paint(rows.take(np.stack(chosen, 1).ravel()))
    tiles = images.reshape(ROWS, classes, *images.shape[1:])
    tiles = np.pad(tiles, ((0, 0), (0, 0), (1, 1), (1, 1), (0, 0)), constant_values=255)
    sheet = io.BytesIO()
    Image.fromarray(np.concatenate(np.concatenate(tiles, 1), 1)).save(sheet, "PNG")
    return sheet.getvalue()
