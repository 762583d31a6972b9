"""Region features: from bottom-up attention's TSV files into a table, and then into batches."""

import base64
import re
from collections.abc import Collection, Iterable, Iterator, Sequence
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import torch
from torch import Tensor

from mce.data.files import DataFile
from mce.errors import InputError, MissingDataError
from mce.tasks.parquet import ParquetTable

FEATURES_URL = "https://nlp.cs.unc.edu/data/lxmert_data/mscoco_imgfeat/{}2014_obj36.zip"
# Where the width and the height are, by the number of columns: LXMERT's, and the original's.
SIZE_COLUMNS = {10: (2, 1), 6: (1, 2)}
IMAGES_AT_ONCE = 1024


class Regions(NamedTuple):
    """An image's boxes, R×4 as shares of its sides, and their features, R×F."""

    image: int
    boxes: np.ndarray
    features: np.ndarray


def read_regions(files: Sequence[DataFile], wanted: Collection[int]) -> Iterator[Regions]:
    missing, shape = set(wanted), None
    for file in files:
        with file.text() as lines:
            for number, line in enumerate(lines, 1):
                if not line.strip() or line.startswith(("img_id", "image_id")):
                    continue
                try:
                    found = _regions(line, missing)
                except (ValueError, KeyError, IndexError) as error:
                    raise InputError(
                        f"{file}, line {number} is not a row of bottom-up features, or is cut "
                        "short. Get the file again."
                    ) from error
                if found is None:
                    continue
                shape = shape or found.features.shape
                if found.features.shape != shape:
                    raise InputError(
                        f"{file}, line {number} has features of shape {found.features.shape}, and "
                        f"earlier rows {shape}. Use the files with 36 regions for every image."
                    )
                missing.remove(found.image)
                yield found
    if missing:
        raise MissingDataError(
            f"{len(missing):,} images, such as {min(missing)}, are not in "
            f"{', '.join(file.name for file in files)}. Put both of "
            f"{FEATURES_URL.format('train')} and {FEATURES_URL.format('val')} in --data."
        )


def _regions(line: str, wanted: Collection[int]) -> Regions | None:
    image = int(re.findall(r"\d+", line[: line.index("\t")])[-1])  # COCO_val2014_000000000042
    if image not in wanted:
        return None
    cells = line.strip().split("\t")
    size = [float(cells[column]) for column in SIZE_COLUMNS[len(cells)]]
    boxes, features = (
        np.frombuffer(base64.b64decode(cell, validate=True), "<f4").reshape(int(cells[-3]), -1)
        for cell in cells[-2:]
    )
    if not (min(size) > 0 and np.isfinite(boxes).all() and (np.abs(features) < 65504).all()):
        raise ValueError
    return Regions(image, boxes / (2 * size), features)


def region_tables(images: Iterable[Regions]) -> Iterator[pa.Table]:
    """Features are kept in half precision, as the paper's models read them."""
    rows = []
    for image, boxes, features in images:
        packed = boxes.astype("<f4").tobytes(), features.astype("<f2").tobytes()
        rows.append({"image": image, "boxes": packed[0], "features": packed[1]})
        if len(rows) == IMAGES_AT_ONCE:
            yield pa.Table.from_pylist(rows)
            rows = []
    if rows:
        yield pa.Table.from_pylist(rows)


class StoredRegions:
    """Reads the regions of a batch's images, and of no others."""

    def __init__(self, table: ParquetTable) -> None:
        self.table, images = table, table.read(["image"])["image"].to_numpy()
        self.rows = images.argsort()
        self.images = images[self.rows]
        self.feature_size = self.take(images[:1])[1].shape[2]

    def take(self, images: np.ndarray) -> tuple[Tensor, Tensor]:
        found = self.table.take(self.rows[np.searchsorted(self.images, images)])
        boxes, features = (
            torch.frombuffer(bytearray().join(found[name].to_pylist()), dtype=dtype)
            for name, dtype in (("boxes", torch.float32), ("features", torch.float16))
        )
        boxes = boxes.view(len(images), -1, 4)
        return boxes, features.view(*boxes.shape[:2], -1)
