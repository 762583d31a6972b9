"""How long a large manifest takes to open: read, checked, split and fingerprinted."""

import json
import tempfile
import time
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.csv
import pyarrow.parquet as pq

from mce.tasks import get_task


def write(path: Path, count: int) -> None:
    rng = np.random.RandomState(0)
    columns = {"age": rng.randint(90, size=count), "income": rng.rand(count).round(7)}
    table = pa.table(
        columns | {n: rng.choice(list("abcd"), count) for n in ("town", "group", "label")}
    )
    if path.suffix == ".jsonl":
        path.write_text("\n".join(map(json.dumps, table.to_pylist())))
    else:
        (pq.write_table if path.suffix == ".parquet" else pyarrow.csv.write_csv)(table, path)


def main() -> None:
    with tempfile.TemporaryDirectory() as folder:
        for suffix in ("csv", "jsonl", "parquet"):
            for count in (250_000, 1_000_000):
                write(path := Path(folder, f"rows.{suffix}"), count)
                start = time.process_time()
                get_task("table").data.source("quick", str(path))
                print(f"{suffix}, {count:,} rows of 5 columns: {time.process_time() - start:.1f} s")


if __name__ == "__main__":
    main()
