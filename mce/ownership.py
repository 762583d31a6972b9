"""Whether mce wrote a file. Its content tells, so the answer holds wherever the file is moved."""

import csv
import re
import zipfile
from collections.abc import Callable, Sequence
from contextlib import AbstractContextManager
from pathlib import PurePosixPath
from typing import IO, Literal

import pyarrow as pa
import pyarrow.parquet as pq

Kind = Literal["predictions", "scores", "results", "summary", "page", "export", "card", "weights"]

# Tables are known by all their columns, so one to which a user has added a column is the user's.
COLUMNS: dict[Kind, str] = {
    "predictions": r"manifest,row,(file,)?prediction(,p\([^,]*\))+",
    "scores": r"manifest,row,(file,)?split,label,low_prediction,low_probability",
    "results": r"run_id,task,method,params,seed,phase,status,split,metric,value,cause(,holdout)?",
    "summary": r"task,method,params,chosen_by,split,"
    r"(seeds,failed_seeds,mean,low,high,gain,gain_low,gain_high,p_holm,paper"
    r"(,metric(,domain|,bounded_low,bounded_high,bounded_gain_low,bounded_gain_high)?)?"
    r"(,full_low,full_high,full_gain_low,full_gain_high,full_p_holm)?"
    r"|group,mean,low,high,size,train_size)(,holdout)?|task,baseline,split,metric,value(,holdout)?"
    r"|task,holdout,metric,split,factor,level,reference,effect,low,high,p_holm",
}
# Other files are known by how they start, which also holds for one that has been cut short.
STARTS: dict[str, tuple[Kind, bytes]] = {
    ".html": ("page", r"<!doctype html>\n.*?<title>[^<]* · mce</title>".encode()),
    ".json": ("card", rb'\{\s*"format": ?\d+,\s*"spec": ?\{\s*"task"'),
    ".safetensors": ("weights", rb'.{8}\{"__metadata__":\{"(mce_|tree":"\{\\"dict)'),
}
START_BYTES, HEADER_BYTES = 1_000, 100_000


def written_by_mce(
    name: str, open_file: Callable[[], AbstractContextManager[IO[bytes]]]
) -> Kind | None:
    """Which of mce's outputs a file is, or None if it is none of them.

    The file is opened only if `name` has the suffix of one, and then only a little of it is read.
    """
    suffix = PurePosixPath(name).suffix.lower()
    if suffix not in (".csv", ".parquet", ".pt2", *STARTS):
        return None
    with open_file() as file:
        if suffix == ".csv":
            return _csv_kind(file)
        if suffix == ".parquet":
            return _parquet_kind(file)
        if suffix == ".pt2":
            return _archive_kind(file)
        kind, start = STARTS[suffix]
        return kind if re.match(start, file.read(START_BYTES), re.DOTALL) else None


def _csv_kind(file: IO[bytes]) -> Kind | None:
    lines = file.read(HEADER_BYTES).decode(errors="replace").splitlines(keepends=True)
    return _table_kind(next(csv.reader(lines), []))


def _parquet_kind(file: IO[bytes]) -> Kind | None:
    try:
        schema = pq.read_schema(file)
    except (pa.ArrowException, OSError):  # pyarrow raises either for a broken footer
        return None
    kind = _table_kind(schema.names)
    # pandas drops the mark, so a part of the results that a user has saved is the user's.
    return kind if kind == "predictions" or b"mce_format" in (schema.metadata or {}) else None


def _table_kind(columns: Sequence[str]) -> Kind | None:
    header = ",".join(name.replace(",", " ") for name in columns)
    for kind, pattern in COLUMNS.items():
        if re.fullmatch(pattern, header):
            return kind
    return None


def _archive_kind(file: IO[bytes]) -> Kind | None:
    try:
        names = zipfile.ZipFile(file).namelist()
    except zipfile.BadZipFile:
        return None
    return "export" if "archive/extra/labels.json" in names else None
