"""How the time to open data grows with it: read, checked, split and fingerprinted."""

import json
import os
import tempfile
import time
from collections.abc import Callable
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.csv
import pyarrow.parquet as pq
from PIL import Image

from mce.data.survey import SETTLED_NS
from mce.tasks import get_task

REPEATS = 3


def write_rows(path: Path, count: int) -> None:
    rng = np.random.RandomState(0)
    columns = {"age": rng.randint(90, size=count), "income": rng.rand(count).round(7)}
    table = pa.table(
        columns | {n: rng.choice(list("abcd"), count) for n in ("town", "group", "label")}
    )
    if path.suffix == ".jsonl":
        path.write_text("\n".join(map(json.dumps, table.to_pylist())))
    else:
        (pq.write_table if path.suffix == ".parquet" else pyarrow.csv.write_csv)(table, path)


def write_columns(path: Path, count: int) -> None:
    rng = np.random.RandomState(0)
    columns = {f"x{number}": rng.rand(500).round(4) for number in range(count)}
    pyarrow.csv.write_csv(pa.table(columns | {"label": rng.randint(2, size=500)}), path)


def write_images(path: Path, count: int) -> None:
    rng = np.random.RandomState(0)
    for number in range(count):
        folder = path / "ab"[number % 2]
        folder.mkdir(parents=True, exist_ok=True)
        Image.fromarray(rng.randint(256, size=(64, 64, 3), dtype=np.uint8)).save(
            folder / f"{number}.jpg"
        )
    time.sleep(SETTLED_NS / 1e9)  # a file that was only just written is not remembered


def seconds(task: str, path: Path, remembered: bool) -> float:
    """The least processor time of several readings."""
    taken = []
    for turn in range(REPEATS):
        os.environ["XDG_CACHE_HOME"] = f"{path}-cache-{0 if remembered else turn}"
        start = time.process_time()
        get_task(task).data.source("quick", str(path))
        taken.append(time.process_time() - start)
    return min(taken)


def compare(what: str, name: str, count: int, write: Callable[[Path, int], None]) -> None:
    task = "image" if write is write_images else "table"
    with tempfile.TemporaryDirectory() as folder:
        paths = [Path(folder, f"{size}{name}") for size in (count, 10 * count)]
        write(paths[0], count)
        write(paths[1], 10 * count)
        for remembered in (False, True) if task == "image" else (False,):
            few, many = (seconds(task, path, remembered) for path in paths)
            again = ", unchanged since the last reading" if remembered else ""
            print(f"| {count:,} {what}{again} | {few:.2f} s | {many:.2f} s | {many / few:.1f} |")


def main() -> None:
    for suffix, name in (("csv", "CSV"), ("jsonl", "JSON Lines"), ("parquet", "Parquet")):
        compare(f"rows of 5 columns, {name}", f".{suffix}", 100_000, write_rows)
    compare("columns of 500 rows, CSV", ".csv", 900, write_columns)
    compare("JPEG files of 64×64", "", 2_000, write_images)


if __name__ == "__main__":
    main()
