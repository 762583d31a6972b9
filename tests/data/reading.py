"""Own data as a study reads it."""

import io

import numpy as np
import pyarrow as pa
from PIL import Image

from mce.api.options import data_options
from mce.tasks import find_source


def source(data, kind="table", cut_test=False, **options):
    return find_source(kind, "smoke", data, data_options(options), cut_test)


def examples(found):
    tables = {name: pa.concat_tables(build()) for name, build in found.splits.items()}
    return {name: table.drop(["row", "in"]).to_pylist() for name, table in tables.items()}


def sizes(found):
    return {name: len(rows) for name, rows in examples(found).items()}


def pixels(example):
    return np.asarray(Image.open(io.BytesIO(example["image"])))


def picture(path, number):
    """One of noise, but for its first pixel, which is its `number`."""
    path.parent.mkdir(parents=True, exist_ok=True)
    noise = np.random.RandomState(number).randint(0, 256, (8, 8, 3), np.uint8)
    noise[0, 0] = number
    Image.fromarray(noise).save(path)
