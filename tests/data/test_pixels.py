"""Images keep what a person sees in them, and any change to one changes the key."""

import os
import time

import numpy as np
import pyarrow as pa
import pytest
from PIL import Image

from mce import InputError
from mce.data import survey
from mce.data.manifest import open_manifest
from mce.tasks.own.image import ImageRecipe
from tests.data.reading import examples, picture, pixels, source

RAMP = np.tile(np.linspace(0.1, 0.4, 8), (8, 1))


def write(folder, image, suffix="png", **options):
    """`image` gives the picture of a class."""
    for n in range(16):
        (folder / "ab"[n % 2]).mkdir(parents=True, exist_ok=True)
        image(n % 2).save(folder / f"{'ab'[n % 2]}/{n}.{suffix}", **options)
    return folder


def stored(folder):
    """The grey pixels of each class."""
    train = examples(source(folder, "image"))["train"]
    return np.array(
        [pixels(next(r for r in train if r["label"] == y))[..., 0] for y in (0, 1)], int
    )


@pytest.mark.parametrize(
    ("dtype", "white", "suffix"),
    [
        (np.float32, 1, "tif"),
        (np.float32, 255, "tif"),
        (np.int32, 65535, "tif"),
        (np.int32, 2**31 - 1, "tif"),
        (np.uint16, 4095, "png"),
        (np.uint16, 65535, "png"),
    ],
)
def test_deep_pixels_keep_their_brightness(tmp_path, dtype, white, suffix):
    write(tmp_path, lambda y: Image.fromarray((white * (RAMP + y / 2)).astype(dtype)), suffix)
    assert stored(tmp_path) == pytest.approx(255 * np.array([RAMP, RAMP + 0.5]), abs=1.5)


def test_negative_and_missing_pixels_fit_the_range(tmp_path):
    def image(label):
        values = (2000 * (RAMP + label / 2) - 1000).astype(np.float32)
        values[7, 3] = np.nan
        return Image.fromarray(values)

    found = stored(write(tmp_path, image, "tif"))
    assert (found[0, 0, 0], found[1, 0, 7], found[1, 7, 3]) == (0, 255, 0)


@pytest.mark.parametrize("mode", ["RGBA", "LA", "P"])
@pytest.mark.parametrize("ink", [0, 255])
def test_a_drawing_on_a_transparent_ground_stays_visible(tmp_path, mode, ink):
    def image(label):
        drawn = np.full((8, 8, 4), (ink, ink, ink, 0), np.uint8)
        drawn[2 + label, :, 3] = 255
        return Image.fromarray(drawn).convert(mode)

    expected = np.full((2, 8, 8), 255 - ink)
    expected[0, 2] = expected[1, 3] = ink
    assert stored(write(tmp_path, image)).tolist() == expected.tolist()


def test_a_turned_photo_is_stored_upright(tmp_path):
    upright, exif = Image.fromarray((255 * RAMP).astype(np.uint8)), Image.Exif()
    exif[0x0112] = 6
    write(tmp_path, lambda _: upright.rotate(90), exif=exif)
    assert stored(tmp_path)[0].tolist() == np.asarray(upright).tolist()


def test_blank_images_are_refused_if_nearly_all_are_and_else_named(tmp_path):
    write(tmp_path, lambda _: Image.new("RGBA", (8, 8)))
    with pytest.raises(InputError, match=r"Nearly every image comes out blank.*--images"):
        source(tmp_path, "image")
    for n in range(1, 16):
        picture(tmp_path / f"{'ab'[n % 2]}/{n}.png", n)
    assert "1 images come out blank" in " ".join(source(tmp_path, "image").notes)


def test_every_edit_changes_the_key_and_an_unchanged_file_is_not_read_again(tmp_path, monkeypatch):
    monkeypatch.setattr(survey, "SETTLED_NS", 0)
    files = [tmp_path / f"{'ab'[n % 2]}/{n:03}.bmp" for n in range(100)]
    for number, file in enumerate(files):
        picture(file, number)
    keys, looks, look_at = {source(tmp_path, "image").fingerprint}, [], survey.look_at
    monkeypatch.setattr(survey, "look_at", lambda content: looks.append(1) or look_at(content))
    assert source(tmp_path, "image").fingerprint in keys and not looks
    time.sleep(0.02)  # a tick of the file system's clock
    for file in files[40:48]:
        before = file.stat()
        picture(file, 200)
        os.utime(file, ns=(before.st_atime_ns, before.st_mtime_ns))
        assert file.stat().st_size == before.st_size
        keys.add(source(tmp_path, "image").fingerprint)
    assert (len(keys), len(looks)) == (9, 8)


def test_copies_of_an_image_under_other_names_stay_in_one_split(tmp_path):
    for n in range(120):
        picture(tmp_path / f"{'ab'[n % 2]}/{n}.png", n % 60)
    splits = examples(source(tmp_path, "image")).values()
    assert sum(len({row["image"] for row in rows}) for rows in splits) == 60


def test_a_deep_image_is_scaled_alike_whatever_comes_with_it(tmp_path):
    for n in range(20):
        picture(tmp_path / f"data/{'ab'[n % 2]}/{n}.png", n)
    recipe, alone = ImageRecipe.model_validate(source(tmp_path / "data", "image").recipe), []
    (tmp_path / "new").mkdir()
    for name, step in (("a", 15), ("b", 900)):
        ramp = (step * np.arange(64).reshape(8, 8)).astype(np.uint16)
        Image.fromarray(ramp).save(tmp_path / f"new/{name}.png")
        sheet = open_manifest(tmp_path / "new", "image", {}, labelled=False)
        alone.append(pa.table(recipe.encode_new(sheet, None)(np.arange(1))).to_pylist()[0])
    assert alone[0] == alone[1] and pixels(alone[0]).max() == 256 * 945 // 1024
