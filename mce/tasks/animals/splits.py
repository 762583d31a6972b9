"""The draw of photos at each preset, stored as square JPEGs."""

import functools
import math
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pyarrow as pa

from mce.data.files import DataFile, fingerprint
from mce.data.pixels import packed
from mce.errors import InputError
from mce.remote import DataPath, reader_pool
from mce.storage import Folder
from mce.tasks.animals.imagenet import CLASSES, find_photos
from mce.tasks.images import read_images
from mce.tasks.source import Builder, Source
from mce.training.seeds import generator

# Raise this when the same photos would give other examples, or other patch classifiers.
RECIPE = 1
PHOTOS_AT_ONCE, PHOTOS_HASHED, FEWEST = 1024, 256, 20


class Scale(NamedTuple):
    side: int
    per_class: dict[str, int]


SCALES = {
    "smoke": Scale(32, {"train": 16, "id_dev": 6, "id_test": 8}),
    "quick": Scale(64, {"train": 300, "id_dev": 75, "id_test": 120}),
    "paper": Scale(256, {"train": 10_000, "id_dev": 3_000, "id_test": 7_000}),
}


def animals_source(preset: str, path: str | None, patches: dict[str, object]) -> Source:
    """`patches` holds the settings of the patch classifier."""
    side, counts = SCALES[preset]
    identity: list[object] = ["imagenet-animals", RECIPE, side, patches]
    splits: dict[str, Builder]
    if preset == "smoke" and path is None:
        origin = "made-up pictures"
        splits = {n: functools.partial(_made_up, n, count, side) for n, count in counts.items()}
    else:
        origin, (root, photos) = "ImageNet's training photos", find_photos(path)
        counts, drawn = draw(photos, counts)
        splits = {n: functools.partial(_prepared, root, part, side) for n, part in drawn.items()}
        files = [root / name for part in drawn.values() for name, _ in part]
        identity += [drawn, [_size(file) for file in files]]
        identity += map(DataFile, files[:: math.ceil(len(files) / PHOTOS_HASHED)])
    sizes = "{train:,} train, {id_dev:,} dev and {id_test:,} test a class".format(**counts)
    if counts != SCALES[preset].per_class:
        sizes += ", which is all that the smallest class allows and fewer than the preset's"
    return Source(
        fingerprint(*identity, counts),
        splits,
        f"{origin} at {side} pixels: {sizes}",
        len(CLASSES),
        recipe=patches,
        derives=True,
        streamed=preset == "paper",
        labels=CLASSES,
    )


def draw(
    photos: dict[str, list[str]], wanted: dict[str, int]
) -> tuple[dict[str, int], dict[str, list[tuple[str, int]]]]:
    """Disjoint, balanced splits. They shrink in proportion if a class has too few photos."""
    smallest = min(photos, key=lambda name: len(photos[name]))
    most = len(photos[smallest])
    if most < FEWEST:
        raise InputError(f"The class {smallest} has {most} photos. Each needs at least {FEWEST}.")
    total = sum(wanted.values())
    counts = {name: count * min(most, total) // total for name, count in wanted.items()}
    drawn = {name: list[tuple[str, int]]() for name in counts}
    for label, animal in enumerate(CLASSES):
        order = iter(generator(0, "photos", label).permutation(len(photos[animal])))
        for name, count in counts.items():
            drawn[name] += [(photos[animal][next(order)], label) for _ in range(count)]
    return counts, drawn


def _size(file: DataPath) -> int:
    try:
        return file.stat().st_size
    except OSError as error:
        raise InputError(f"Cannot read the image {file} ({error}). Restore it.") from error


def _prepared(root: DataPath, photos: Sequence[tuple[str, int]], side: int) -> Iterator[pa.Table]:
    folder = Folder.open(root) if isinstance(root, Path) else root.folder

    def square(name: str) -> bytes:
        return packed(read_images(folder, [name], side)[0].numpy())

    with reader_pool(root) as pool:
        for start in range(0, len(photos), PHOTOS_AT_ONCE):
            names, labels = zip(*photos[start : start + PHOTOS_AT_ONCE], strict=True)
            yield pa.table({"image": list(pool.map(square, names)), "label": labels, "file": names})


def _made_up(split: str, count: int, side: int) -> list[pa.Table]:
    """A stripe's place gives the class, and the background's colour mostly does."""
    rng, labels = generator(0, f"pictures/{split}"), np.repeat(np.arange(len(CLASSES)), count)
    colours = np.array([[255 * (n >> bit & 1) for bit in range(3)] for n in range(1, 7)], np.uint8)
    images = []
    for index, label in enumerate(labels):
        mark = label if index % count >= count // 3 else rng.randint(len(CLASSES))
        pixels = colours[mark] // 2 + rng.randint(64, size=(side, side, 3), dtype=np.uint8)
        pixels[(label + 1) * side // 8] = 255
        images.append(packed(pixels))
    return [pa.table({"image": images, "label": labels})]
