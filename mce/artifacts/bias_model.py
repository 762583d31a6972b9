"""Trains a task's bias model once, and stores its predictions and the splits that they define."""

import uuid
from collections.abc import Callable, Mapping
from dataclasses import dataclass

from torch import Tensor, nn

from mce.artifacts.base import Artifact, Worker, alone
from mce.errors import InputError
from mce.plugins import users_code
from mce.spec import digest
from mce.store.data import DERIVED, StoredData
from mce.store.layout import Store
from mce.store.records import Derived
from mce.tasks import get_task
from mce.tasks.source import SPLITS, BiasModel
from mce.training.checkpoint import pack
from mce.training.examples import Examples
from mce.training.resume import discard_if_damaged
from mce.training.seeds import seeded
from mce.training.trainer import Trainer
from mce.training.workers import Workers


@dataclass(frozen=True, eq=False)
class BiasModelArtifact(Artifact):
    """`data` is a fingerprint. A bucket has no locks, so there the first to finish is kept."""

    task: str
    data: str

    @property
    def key(self) -> str:
        return f"bias-{digest(self.data)}"

    @property
    def title(self) -> str:
        return f"the bias model of {self.task}"

    def load(self, store: Store) -> BiasModel | None:
        data = store.data(self.data)
        return data.bias_model() if data.is_derived() else None

    def notes(self, store: Store) -> list[str]:
        return store.data(self.data).notes(derived_only=True)

    def build(self, store: Store, worker: Worker) -> None:
        data, workers, checkpoints = store.data(self.data), Workers(), store.checkpoints(self.key)

        def fit(
            build: Callable[[], nn.Module],
            splits: Mapping[str, Examples],
            settings: Mapping[str, object],
        ) -> dict[str, Tensor]:
            with seeded(0):
                model = build()
            options = {"device": worker.device, "checkpoint_dir": checkpoints, **settings}
            trainer = Trainer(model, progress=False, **options)  # type: ignore[arg-type]
            trainer.fit(splits["train"], callback=worker.reporter(store, self.key))
            return {name: trainer.predict(rows).clamp(1e-8).log() for name, rows in splits.items()}

        with alone(data.folder, worker.log):
            if workers.rank == 0:
                discard_if_damaged(checkpoints)
            if workers.from_first(data.is_derived()):
                return
            ready = data.require()
            with users_code("The bias model"):
                bias = get_task(self.task).models.derive(
                    data.tables(ready.files), ready.recipe, fit
                )
            if workers.rank == 0:
                _store(data, bias)
                checkpoints.clear()


def _store(data: StoredData, bias: BiasModel) -> None:
    subsets = {name: subset for name, subset in bias.subsets.items() if len(subset[1])}
    for name in bias.subsets.keys() - subsets.keys() & set(SPLITS):
        raise InputError(
            f"The bias model gets too few examples wrong, so {name} would be empty. Give more data."
        )
    file = f"derived-{uuid.uuid4().hex[:8]}.safetensors"
    data.folder.write(file, pack({"log_q": bias.log_q, "subsets": subsets}))
    if not data.is_derived():
        sizes = {name: len(rows) for name, (_, rows) in subsets.items()}
        data.folder.write(
            DERIVED, Derived(file=file, sizes=sizes, notes=bias.notes).model_dump_json()
        )
