import numpy as np
import pyarrow as pa
import pytest
from hypothesis import given
from hypothesis import strategies as st
from PIL import Image

from mce import InputError
from mce.storage import Folder
from mce.tasks.images import read_images
from mce.tasks.parquet import ParquetExamples, write_split


@pytest.fixture(scope="module")
def numbered(tmp_path_factory):
    """Tables whose rows differ in size, so that files and row groups do too."""
    folder = Folder.open(tmp_path_factory.mktemp("parquet"))
    tables = [
        pa.table({"label": np.arange(start, end), "pad": [bytes(size)] * (end - start)})
        for start, end, size in ((0, 700, 20_000), (700, 701, 10), (701, 1000, 1_000))
    ]
    sizes = write_split(folder, tables)
    assert len(sizes) > 3
    return ParquetExamples(folder, sizes, lambda rows: rows["label"].to_pylist())


@given(st.lists(st.integers(0, 999), min_size=1, max_size=50))
def test_parquet_rows_come_back_in_the_order_asked(numbered, ids):
    assert numbered.load(np.array(ids)) == ids
    assert numbered.labels().tolist() == list(range(1000))


def test_images_of_every_kind_read_alike(tmp_path):
    grey = Image.new("RGB", (20, 12), (128, 128, 128))
    for mode, name in (("RGB", "a.jpg"), ("L", "b.jpg"), ("CMYK", "c.jpg"), ("RGBA", "d.png")):
        grey.convert(mode).save(tmp_path / name)
    grey.save(tmp_path / "really a png.JPEG", "PNG")
    Image.fromarray(np.full((9, 9), 128 << 8, np.uint16)).save(tmp_path / "deep.png")
    found = read_images(Folder.open(tmp_path), [path.name for path in tmp_path.iterdir()], 8)
    assert found.shape == (6, 8, 8, 3)
    assert (found.int() - 128).abs().max() <= 2


@pytest.mark.parametrize(
    ("name", "message"), [("gone.jpg", "no image"), ("bad.jpg", "Cannot read")]
)
def test_a_missing_or_broken_image_is_named(tmp_path, name, message):
    (tmp_path / "bad.jpg").write_bytes(b"not an image")
    with pytest.raises(InputError, match=f"{message}.*{name}"):
        read_images(Folder.open(tmp_path), [name], 8)
