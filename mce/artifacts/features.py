"""Makes frozen features: the encoder reads each example once, a part at a time.

The encoder is stored first. Every part, on any node and after any kill, is made by that copy.
"""

import functools
import tempfile
import time
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from pathlib import Path
from typing import Self

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import torch
from torch import Tensor, nn

from mce.artifacts.base import Artifact, Worker, alone, now_and_then
from mce.artifacts.known_features import KEY_COLUMN, KnownFeatures
from mce.plugins import users_code
from mce.spec import RunSpec, digest
from mce.store.features import SUMMARY, WEIGHTS, Part, StoredFeatures
from mce.store.layout import Store
from mce.tasks import get_task
from mce.tasks.own.heads import Summary, as_column, as_vectors
from mce.tasks.own.layers import LAST, LAYERS
from mce.tasks.own.protocol import OwnProtocol
from mce.tasks.own.task import OwnModels, PreparedOwnTask
from mce.tasks.parquet import ParquetTable, write_file
from mce.training.checkpoint import pack, unpack, with_layer_versions
from mce.training.devices import choose_device
from mce.training.examples import to_device
from mce.training.seeds import generator, seeded

ON_A_CPU, ON_A_GPU = 8, 64  # examples at once
ROWS_FOR_THE_HEAD = 10_000
LEAST_DEVIATION = 1e-6


@dataclass(frozen=True, eq=False)
class FeaturesArtifact(Artifact):
    """Holds the features that runs like `spec` need."""

    spec: RunSpec
    on_driver = True

    @classmethod
    def of(cls, specs: Iterable[RunSpec], data: Artifact) -> list[Self]:
        """List the distinct features that these runs need."""
        artifacts = [cls(spec, needs=(data,)) for spec in specs if _shaping(spec) is not None]
        return list({artifact.key: artifact for artifact in artifacts}.values())

    @property
    def key(self) -> str:
        return digest([self.spec.data, _shaping(self.spec)])

    @property
    def title(self) -> str:
        return f"the features of {self.spec.settings['model']}"

    def stored(self, store: Store) -> StoredFeatures:
        features = store.data(self.spec.data).features(get_task(self.spec.task), self.spec.settings)
        assert features is not None
        return features

    def load(self, store: Store) -> StoredFeatures | None:
        return self.stored(store) if self.stored(store).is_whole() else None

    def build(self, store: Store, worker: Worker) -> None:
        features, name = self.stored(store), self.spec.settings["model"]
        with alone(features.folder, worker.log):
            if not features.stored_names():
                task = self.bound(store)
                with seeded(0), users_code("The model"):
                    weights = pack({"encoder": task.encoder().state_dict()})
                features.add_encoder_files(task.files() | {WEIGHTS: weights}, keep=False)
            if parts := features.missing_parts():
                total = sum(part.rows for part in parts)
                worker.log(
                    f"{name} reads {total:,} examples, but for those that it has read before"
                )
                encoder = functools.partial(PartEncoder, self, store, worker.device)
                _follow(worker.spread(encoder, parts), len(parts), worker.log)
                torch.cuda.empty_cache()  # the runs may need the GPU, from other processes
            if SUMMARY not in features.stored_names():
                protocol = get_task(self.spec.task).protocol
                assert isinstance(protocol, OwnProtocol)
                summary = _summarise(features.table("train"), protocol)
                features.add_encoder_files({SUMMARY: pack(summary._asdict())}, keep=True)

    def bound(self, store: Store, saved: str | None = None) -> PreparedOwnTask:
        prepared = store.data(self.spec.data).prepared()._replace(saved=saved)
        settings = {**self.spec.settings, "augment": False}
        task = get_task(self.spec.task).models.bind(prepared, settings)
        assert isinstance(task, PreparedOwnTask)
        return task


def _shaping(spec: RunSpec) -> dict[str, object] | None:
    models = get_task(spec.task).models
    return models.encoder_settings(spec.settings) if isinstance(models, OwnModels) else None


class PartEncoder:
    """Loads the stored encoder once, and then encodes and stores any part."""

    def __init__(self, artifact: FeaturesArtifact, store: Store, device: str | None) -> None:
        self.features, self.device = artifact.stored(store), choose_device(device)
        data = store.data(artifact.spec.data)
        self.tables = data.tables(data.require().files)
        files = self.features.encoder_files()
        with tempfile.TemporaryDirectory() as saved:
            for name in files.keys() - {WEIGHTS}:
                Path(saved, name).write_bytes(files[name])
            self.task = artifact.bound(store, saved)
            self.encoder = loaded_encoder(self.task, files[WEIGHTS]).to(self.device)
        self.known = KnownFeatures(self.features, self.encoder, files)

    @torch.no_grad()
    def __call__(self, part: Part) -> int:
        """Store a part's features, and return how many of its examples had to be encoded."""
        rows = self.tables[part.split].take(np.arange(part.start, part.start + part.rows))
        keys = self.known.keys(rows)
        vectors = self.known.find(keys)
        new = [row for row in _shortest_first(rows) if keys[row] not in vectors]
        size = ON_A_CPU if self.device.type == "cpu" else ON_A_GPU
        for start in range(0, len(new), size):
            batch = new[start : start + size]
            layers = self.encoder(to_device(self.task.inputs(rows.take(batch)), self.device))
            layers = {name: layer.float().cpu() for name, layer in layers.items()}
            for index, row in enumerate(batch):
                vectors[keys[row]] = {name: layer[index].clone() for name, layer in layers.items()}
                self.known.keep(keys[row], vectors[keys[row]])
        columns = {KEY_COLUMN: pa.array(keys)}
        for name in vectors[keys[0]]:
            columns[name] = as_column(torch.stack([vectors[key][name] for key in keys]))
        columns |= {name: rows[name] for name in ("label", "group") if name in rows.column_names}
        write_file(self.features.folder / "splits" / part.split, part.number, pa.table(columns))
        return len(new)


def loaded_encoder(task: PreparedOwnTask, weights: bytes) -> nn.Module:
    """`task` is bound to a folder with the encoder's other files."""
    with seeded(0):
        encoder = task.encoder()
    encoder.load_state_dict(with_layer_versions(unpack(weights, WEIGHTS)["encoder"], encoder))
    return encoder.eval().requires_grad_(False)


def _follow(counts: Iterable[int], parts: int, log: Callable[[str], None]) -> None:
    started, encoded, sometimes = time.monotonic(), 0, now_and_then(log)
    for done, count in enumerate(counts, 1):
        encoded += count
        minutes = (time.monotonic() - started) * (parts - done) / done / 60
        sometimes(f"{encoded:,} examples encoded, about {minutes:,.1f} min left")
    log(f"{encoded:,} examples encoded in {time.monotonic() - started:,.0f} s")


def _shortest_first(rows: pa.Table) -> np.ndarray:
    """So that the texts of a batch need little padding."""
    lengths = np.zeros(len(rows), np.int64)
    for name in rows.column_names:
        if name.startswith("text"):
            lengths += pc.utf8_length(rows[name]).to_numpy()
    return lengths.argsort(kind="stable")


def _summarise(train: ParquetTable, protocol: OwnProtocol) -> Summary:
    sums: dict[str, Tensor] = {}
    for part in train.parts():
        for name in LAYERS:
            vectors = as_vectors(part[name]).double()
            sums[name] = sums.get(name, 0) + torch.stack([vectors.sum(0), vectors.square().sum(0)])
    means, deviations = {}, {}
    for name, found in sums.items():
        mean, square = found / len(train)
        deviation = (square - mean.square()).clamp(0).sqrt()
        means[name] = mean.float()
        deviations[name] = deviation.where(deviation > LEAST_DEVIATION, 1).float()
    head = _plain_head(train, means[LAST], deviations[LAST], protocol)
    return Summary(means, deviations, head)


def _plain_head(
    train: ParquetTable, mean: Tensor, deviation: Tensor, protocol: OwnProtocol
) -> dict[str, Tensor]:
    """On a sample that holds every class."""
    from sklearn.linear_model import LogisticRegression

    labels = train.read(["label"])["label"].to_numpy()
    drawn = generator(0, "head").permutation(len(labels))[:ROWS_FOR_THE_HEAD]
    ids = np.union1d(drawn, np.unique(labels, return_index=True)[1])
    vectors = (as_vectors(train.take(ids, [LAST])[LAST]) - mean) / deviation
    fitted = LogisticRegression(C=1 / (protocol.head_penalty(len(ids)) * len(ids)), max_iter=1000)
    fitted.fit(vectors.numpy(), labels[ids])
    weight, bias = torch.tensor(fitted.coef_).float(), torch.tensor(fitted.intercept_).float()
    if len(weight) == 1:  # of two classes, only the second has a score
        weight, bias = torch.cat([-weight, weight]) / 2, torch.cat([-bias, bias]) / 2
    return {"weight": weight, "bias": bias}
