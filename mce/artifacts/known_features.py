"""Finds the features of examples that an encoder has read before, in any study.

Features are keyed by the example's inputs and the encoder, so labels, groups and splits play no
part. They are shared through this node's cache, and between nodes through the store.
"""

import contextlib
import functools
import hashlib
import time
from collections import defaultdict
from collections.abc import Mapping, Sequence

import numpy as np
import pyarrow as pa
import torch
from torch import Tensor, nn

from mce.cache import Cache
from mce.errors import DamagedError
from mce.store.data import StoredData
from mce.store.features import SUMMARY, WEIGHTS, StoredFeatures
from mce.tasks.own.heads import as_vectors
from mce.tasks.parquet import ParquetTable
from mce.training.checkpoint import pack, unpack

KEY_COLUMN, INPUT_COLUMNS = "example", ("image", "text0", "text1")
# One example's vectors, by layer.
Vectors = dict[str, Tensor]


class KnownFeatures:
    """Keys, finds and keeps examples' features. `files` are the encoder's, as they are stored."""

    def __init__(
        self, features: StoredFeatures, encoder: nn.Module, files: Mapping[str, bytes]
    ) -> None:
        self.features, self.cache, self.since = features, Cache.of_this_node(), time.time_ns()
        self.name = features.folder.path.rpartition("/")[2]
        self.encoder = hashlib.sha256(self.name.encode())
        for name in sorted(files.keys() - {WEIGHTS, SUMMARY}):
            self.encoder.update(files[name])
        # The last two are any head's, which follows the number of classes and is never read.
        for tensor in list(encoder.state_dict().values())[:-2]:
            self.encoder.update(tensor.cpu().flatten().view(torch.uint8).numpy())

    def keys(self, rows: pa.Table) -> list[str]:
        columns = (rows[name].to_pylist() for name in INPUT_COLUMNS if name in rows.column_names)
        keys = []
        for inputs in zip(*columns, strict=True):
            key = self.encoder.copy()
            for cell in inputs:
                key.update(
                    hashlib.sha256(cell.encode() if isinstance(cell, str) else cell).digest()
                )
            keys.append(key.hexdigest()[:32])
        return keys

    def find(self, keys: Sequence[str]) -> dict[str, Vectors]:
        """Return the features of those examples that have any."""
        vectors, wanted = dict[str, Vectors](), defaultdict[ParquetTable, dict[str, int]](dict)
        for key in keys:
            with contextlib.suppress(DamagedError):
                vectors[key] = unpack(self.cache.read(key), "The cache")
            if key not in vectors and key in self._in_the_store:
                table, row = self._in_the_store[key]
                wanted[table][key] = row
        for table, rows in wanted.items():
            stored = table.take(np.array(list(rows.values())))
            names = [f.name for f in stored.schema if pa.types.is_fixed_size_binary(f.type)]
            layers = {name: as_vectors(stored[name]) for name in names}
            vectors |= {key: {n: layers[n][i] for n in names} for i, key in enumerate(rows)}
        return vectors

    def keep(self, key: str, vectors: Vectors) -> None:
        content = pack(vectors)
        self.cache.open(key, len(content), lambda: content, self.since)

    @functools.cached_property
    def _in_the_store(self) -> dict[str, tuple[ParquetTable, int]]:
        """Say where the store's other data sets have each example's features."""
        all_data, places = (
            self.features.folder.parent.parent.parent,
            dict[str, tuple[ParquetTable, int]](),
        )
        for data in (StoredData(all_data / name) for name in all_data.names()):
            other = StoredFeatures(data.folder / "features" / self.name, data.example_counts())
            if other.folder != self.features.folder and other.is_whole():
                for table in map(other.table, other.examples):
                    for column in table.read([KEY_COLUMN]).columns:
                        places |= {key: (table, row) for row, key in enumerate(column.to_pylist())}
        return places
