"""Does `mce audit` name a shortcut that is planted in real data, and only then?

    python benchmarks/planted.py image FOLDER_OF_CLASSES
    python benchmarks/planted.py text multinli_1.0_train.jsonl
    python benchmarks/planted.py table adult.data

Each example gets a mark: a colour in its top left corner, a first word or a column. The mark is
the label's 90% of the time when planted, and random otherwise. Cues come from the data, so the
smallest models will do.
"""

import sys
import tempfile
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
from matplotlib import colormaps
from PIL import Image

import mce
from mce.data.labels import read_labels
from mce.data.manifest import open_manifest
from mce.data.pixels import square
from mce.data.roles import find_roles

WORDS = ("amber", "birch", "cedar", "delta", "ember", "fjord", "garnet", "heron", "iris", "jade")


def plant(kind: str, path: str, agreement: float, folder: Path) -> None:
    sheet = open_manifest(path, kind, {})
    roles, rng = find_roles(sheet, kind, {}), np.random.RandomState(0)
    names, labels = read_labels(sheet, roles.label)
    random = rng.randint(len(names), size=len(labels))
    marks = np.where(rng.rand(len(labels)) < agreement, labels, random)
    columns = {name: sheet.columns[name].to_pylist() for name in roles.inputs}
    last = columns[roles.inputs[-1]]
    if kind == "table":
        columns["mark"] = [WORDS[mark] for mark in marks]
    elif kind == "text":
        last[:] = [f"{WORDS[mark]} {text}" for mark, text in zip(marks, last, strict=True)]
    else:
        for row, mark in enumerate(marks):
            pixels = square((sheet.main.root / last[row]).read_bytes(), 64).copy()
            pixels[:10, :10] = colormaps["tab10"](mark, bytes=True)[:3]
            last[row] = f"{row}.png"
            Image.fromarray(pixels).save(folder / last[row])
    columns = {name.replace("column_", "c"): cells for name, cells in columns.items()}
    pq.write_table(pa.table(columns | {"label": labels}), folder / "metadata.parquet")


def main(kind: str, path: str) -> None:
    for title, agreement in (("planted", 0.9), ("random", 0.0)):
        with tempfile.TemporaryDirectory() as folder:
            plant(kind, path, agreement, Path(folder))
            out = f"results/planted/{kind}-{title}"
            result = mce.audit(folder, task=kind, preset="smoke", out=out, progress=False)
        print(f"{kind}, {title}: {result.verdict}")


if __name__ == "__main__":
    main(*sys.argv[1:])
