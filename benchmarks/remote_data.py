"""Requests to an S3 server while Ray Data streams three epochs of prepared photos from it.

python -m benchmarks.remote_data     (needs SeaweedFS's `weed`; writes 120 kB a photo)
"""

import argparse
import os
import tempfile
from collections.abc import Iterator
from typing import Any

import numpy as np
import pyarrow as pa
import torch

from mce.engine.session import ray_session
from mce.storage import Folder
from mce.tasks.parquet import ParquetExamples, write_split
from mce.training.examples import Batch, Request
from mce.training.plan import BatchPlan
from tests.bucket import serve_bucket
from tests.processes import S3_KEYS

# As ImageNet Animals at the paper's preset, but for the number of photos.
PHOTO_BYTES, BATCH, CLASSES, EPOCHS = 60_000, 512, 6, 3


def photos(count: int) -> Iterator[pa.Table]:
    rng = np.random.default_rng(0)
    for start in range(0, count, 1024):
        ids = np.arange(start, min(start + 1024, count))
        yield pa.table({"image": [rng.bytes(PHOTO_BYTES) for _ in ids], "label": ids % CLASSES})


def count_requests(bucket: Any, sizes: list[int]) -> list[int]:
    """For each epoch. The first includes opening the split and reading its labels."""
    from mce.engine.data import RayDataExamples

    def decode(rows: pa.Table) -> Batch:
        return Batch(torch.zeros(len(rows)), torch.tensor(rows["label"].to_numpy()))

    source = ParquetExamples(Folder.open(bucket.uri("train")), sizes, decode)
    plan = BatchPlan(source.labels(), CLASSES, BATCH, seed=0)
    examples, steps, counts = RayDataExamples(source, readers=2), len(source) // BATCH, []
    for epoch in range(EPOCHS):
        requests = [Request(plan.batch(n), n) for n in range(epoch * steps, (epoch + 1) * steps)]
        for request, batch in zip(requests, examples.stream(requests), strict=True):
            assert batch.labels.tolist() == (request.ids % CLASSES).tolist()
        counts.append(len(bucket.take()))
    return counts


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--photos", type=int, default=6144)
    count = parser.parse_args().photos
    os.environ.update(S3_KEYS, AWS_EC2_METADATA_DISABLED="true")
    with tempfile.TemporaryDirectory() as disk, serve_bucket(disk) as bucket:
        sizes = write_split(bucket.unwatched("train"), photos(count))
        gigabytes = count * PHOTO_BYTES / 1e9
        print(f"{count:,} photos, {gigabytes:.2f} GB in {len(sizes)} files")
        for name, share in (("no cache", 0), ("half fits", 0.5), ("all fits", 2)):
            with tempfile.TemporaryDirectory() as cache:
                os.environ.update(MCE_CACHE_DIR=cache, MCE_CACHE_GB=str(share * gigabytes))
                with ray_session():
                    counts = count_requests(bucket, sizes)
            print(f"{name}: requests in each epoch: {counts}", flush=True)


if __name__ == "__main__":
    main()
