"""What each image file holds. It is remembered, so that an unchanged file is not read again."""

import contextlib
import hashlib
import os
import time
import uuid
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
from rich.console import Console
from rich.progress import track

from mce.data import pixels
from mce.data.files import cache_folder
from mce.remote import DataPath, reader_pool

# Raise this when `Facts` would differ for the same file.
VERSION = 2
# A file system's clock may not tell apart two writes that are closer than this.
SETTLED_NS = 2_000_000_000
MANY_IMAGES = 2_000


class Facts(NamedTuple):
    """`least` and `most` are its pixels' values: of 8 bits, unless it has a `depth`."""

    digest: bytes
    side: int = 0
    depth: str = ""
    least: float = 0.0
    most: float = 0.0
    problem: str = ""
    aspect: float = 1.0  # the width over the height


def look_at(content: bytes) -> Facts:
    digest = hashlib.sha256(content).digest()[:16]
    try:
        with pixels.opened(content) as image:
            side, depth, aspect = min(image.size), pixels.depth(image), image.width / image.height
            image.draft(None, (64, 64))  # a JPEG still has all its data checked
            values = np.asarray(image if depth else pixels.as_seen(image, {}).convert("L"))
    except ValueError as error:
        return Facts(digest, problem=str(error))
    if depth == "float":
        values = np.append(values[np.isfinite(values)], [] if np.isfinite(values).any() else [0])
    return Facts(digest, side, depth, float(values.min()), float(values.max()), aspect=aspect)


def stamp(file: DataPath) -> str:
    """Changes whenever the file is written. It is empty while that cannot be promised."""
    status = file.stat()
    changed = max(status.st_mtime_ns, status.st_ctime_ns)
    if not changed or time.time_ns() - changed < SETTLED_NS:
        return ""
    return f"{file.absolute()} {status.st_size} {status.st_mtime_ns} {status.st_ctime_ns}"


def survey(root: DataPath, stamps: Sequence[str], read: Callable[[int], bytes]) -> list[Facts]:
    """For the file of each row, which `read` gives. `root` names the memory of them."""
    name = hashlib.sha256(os.fsencode(str(root.absolute()))).hexdigest()[:20]
    memory = cache_folder() / f"images-{VERSION}" / f"{name}.parquet"
    known = _recall(memory) if any(stamps) else {}
    keys = [hashlib.sha256(os.fsencode(text)).digest()[:16] if text else b"" for text in stamps]
    new = [row for row, key in enumerate(keys) if key not in known]

    def look(row: int) -> Facts:
        try:
            return look_at(read(row))
        except OSError as error:
            keys[row] = b""
            return Facts(b"", problem=error.strerror or str(error))

    with reader_pool(root) as pool:
        console = Console(stderr=True)
        quiet = len(new) < MANY_IMAGES or not console.is_terminal
        looks = track(
            pool.map(look, new),
            "Checking images",
            len(new),
            console=console,
            transient=True,
            disable=quiet,
        )
        fresh = dict(zip(new, looks, strict=True))
    facts = [fresh.get(row) or known[key] for row, key in enumerate(keys)]
    if any(keys[row] for row in new):
        _remember(memory, known | {keys[row]: fresh[row] for row in new if keys[row]})
    return facts


def _recall(memory: Path) -> dict[bytes, Facts]:
    try:
        columns = pq.read_table(memory, page_checksum_verification=True).to_pydict()
    except (OSError, pa.ArrowException):
        return {}
    keys = columns.pop("key")
    return dict(zip(keys, map(Facts, *columns.values()), strict=True))


def _remember(memory: Path, known: dict[bytes, Facts]) -> None:
    columns = dict(zip(Facts._fields, zip(*known.values(), strict=True), strict=True))
    partial = memory.with_name(f".{uuid.uuid4().hex}")
    with contextlib.suppress(OSError):  # a home that cannot be written only costs time
        memory.parent.mkdir(parents=True, exist_ok=True)
        pq.write_table(pa.table({"key": list(known), **columns}), partial, write_page_checksum=True)
        partial.replace(memory)
