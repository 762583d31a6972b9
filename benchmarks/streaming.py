"""Ray Data beside a torch DataLoader on the same files, and its memory at ten times the data.

python benchmarks/streaming.py     (Linux; writes 3.5 GB to a temporary folder)
"""

import argparse
import functools
import io
import json
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
import torch
from measure import measure
from PIL import Image
from torch.utils.data import DataLoader

from mce.artifacts.base import prepare_process
from mce.engine.session import ray_session
from mce.storage import Folder
from mce.tasks.images import read_images
from mce.tasks.parquet import ParquetExamples, write_split
from mce.training.examples import Batch, Request
from mce.training.plan import BatchPlan

SIDE, BATCH, CLASSES, SMALL = 224, 64, 8, 2048


def write_data(root: Path, kind: str, count: int) -> None:
    """Pixels in Parquet, or 320×256 JPEG files with their names in Parquet."""
    rng = np.random.default_rng(0)
    if kind == "images":
        coarse = rng.integers(0, 256, (64, 32, 40, 3), dtype=np.uint8)
        files = [io.BytesIO() for _ in coarse]
        for pixels, file in zip(coarse, files, strict=True):
            Image.fromarray(pixels).resize((320, 256)).save(file, "JPEG", quality=90)
        root.mkdir()
        for index in range(count):
            (root / f"{index}.jpg").write_bytes(files[index % len(files)].getvalue())

    def tables() -> Iterator[pa.Table]:
        for ids in np.array_split(np.arange(count), count // 512):
            cells = [f"{i}.jpg" if kind == "images" else rng.bytes(3 * SIDE**2) for i in ids]
            yield pa.table({"image": cells, "label": ids % CLASSES})

    (root / "sizes.json").write_text(json.dumps(write_split(Folder.open(root), tables())))


def decode(root: Folder, kind: str, rows: pa.Table) -> Batch:
    labels = torch.tensor(rows["label"].to_numpy())
    if kind == "images":
        return Batch(read_images(root, rows["image"].to_pylist(), SIDE), labels)
    pixels = np.stack([np.frombuffer(cell.as_buffer(), np.uint8) for cell in rows["image"]])
    return Batch(torch.from_numpy(pixels).view(-1, SIDE, SIDE, 3), labels)


def one_epoch(root: Path, kind: str, loader: str, pause: float) -> None:
    """Print the seconds to the first batch, and the examples a second after it."""
    prepare_process(threads=1)
    folder, sizes = Folder.open(root), json.loads((root / "sizes.json").read_text())
    source: Any = ParquetExamples(folder, sizes, functools.partial(decode, folder, kind))
    plan = BatchPlan(source.labels(), CLASSES, BATCH, seed=0)
    requests = [Request(plan.batch(step), step) for step in range(len(source) // BATCH)]

    def consume(batches: Any) -> None:
        started, times = time.monotonic(), []
        for batch in batches:
            batch.inputs.max()
            time.sleep(pause)
            times.append(time.monotonic())
        print(json.dumps([times[0] - started, BATCH * (len(times) - 1) / (times[-1] - times[0])]))

    if loader == "torch":
        consume(DataLoader(source, batch_size=None, sampler=requests, num_workers=1))
        return
    with ray_session():
        from mce.engine.data import RayDataExamples

        consume(RayDataExamples(source, readers=1).stream(requests))


def run(root: Path, kind: str, loader: str, pause: float = 0) -> tuple[float, float, float]:
    command = [sys.executable, __file__, "--epoch", str(root), kind, loader, str(pause)]
    with tempfile.TemporaryFile("w+") as output:
        cost = measure(command, output, interval=1 if pause else None)
        output.seek(0)
        first, rate = json.loads(output.read().splitlines()[-1])
    return first, rate, cost.peak_gib


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--epoch", nargs=4, help=argparse.SUPPRESS)
    parser.add_argument("--kinds", nargs="+", default=["parquet", "images"])
    args = parser.parse_args()
    if args.epoch:
        one_epoch(Path(args.epoch[0]), args.epoch[1], args.epoch[2], float(args.epoch[3]))
        return
    for kind in args.kinds:
        with tempfile.TemporaryDirectory() as scratch:
            small, large = Path(scratch, "small"), Path(scratch, "large")
            write_data(small, kind, SMALL)
            write_data(large, kind, 10 * SMALL)
            subprocess.run(["sync"], check=True)
            (_, plain, _), (first, ours, _) = (run(large, kind, name) for name in ("torch", "ray"))
            print(
                f"{kind}: Ray Data {ours:.0f} examples/s, DataLoader {plain:.0f}, "
                f"ratio {ours / plain:.2f}; first batch after {first:.1f} s"
            )
            # A consumer slower than the reader, so that only back-pressure bounds the memory.
            less, more = (run(root, kind, "ray", 1.2 * BATCH / ours)[2] for root in (small, large))
            print(
                f"{kind}: peak {less:.2f} GiB, and {more:.2f} at 10 times, ratio {more / less:.2f}"
            )


if __name__ == "__main__":
    main()
