"""Trains the reference in folds, so that no training example is judged by a model that saw it."""

import math
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
import torch
import torch.nn.functional as F
from threadpoolctl import threadpool_limits

from mce.artifacts.base import Worker
from mce.artifacts.run import RunArtifact, open_splits, streamed
from mce.artifacts.views import Views
from mce.errors import DivergedError, InputError
from mce.estimators.base import Fit
from mce.estimators.folds import deal_folds
from mce.estimators.trainer import GradientDescent
from mce.metrics.predictions import Predictions
from mce.spec import RunSpec
from mce.store.data import BiasedExamples
from mce.store.layout import Store
from mce.store.records import RunRecord
from mce.store.reference import Reference
from mce.training.checkpoint import pack
from mce.training.config import TrainConfig
from mce.training.workers import Workers

FOLDS, BATCH, EPOCHS, LEAST_STEPS, MOST_STEPS, ADAM_RATE = 3, 128, 4, 600, 3000, 0.01


class Fold(NamedTuple):
    """The numbers of the training rows that a model learns from, and of those that it judges."""

    number: int
    seen: np.ndarray
    held_out: np.ndarray


class Judged(NamedTuple):
    held_out: Predictions
    id_dev: Predictions


class CrossFitted(NamedTuple):
    outputs: dict[str, Predictions]
    summary: dict[str, float]


@dataclass(frozen=True, eq=False)
class ReferenceArtifact(RunArtifact):
    """Is stored as a run, with outputs on `train` and `id_dev`, or for a view on every split."""

    tested: bool = False

    @property
    def title(self) -> str:
        return f"the reference of {self.spec.task}"

    def load(self, store: Store) -> Reference | None:
        return store.reference(self.key).find()

    def train(self, record: RunRecord, store: Store, worker: Worker) -> dict[str, bytes]:
        if Workers().rank == 0 and (damaged := store.record(self.key, tested=False)):
            store.forget(damaged)
        if self.spec.settings.get("view", "model") != "model":
            return self._fit_view(record, Views(self.spec, store.data(self.spec.data)))

        def judge(spec: RunSpec, fold: Fold) -> Judged:
            task, splits = open_splits(spec, store, worker, ["id_dev"])
            seen, held_out = (
                streamed(
                    task, BiasedExamples(splits["train"], None, torch.from_numpy(rows)), worker
                )
                for rows in (fold.seen, fold.held_out)
            )
            spec = spec.model_copy(update={"seed": fold.number})
            checkpoints, report = store.checkpoints(self.key), worker.reporter(store, self.key)
            fit = Fit(task, spec, seen, {}, worker.device, checkpoints / spec.key, report)
            trainer = GradientDescent().trainer(fit)
            return Judged(trainer.outputs(held_out), trainer.outputs(splits["id_dev"]))

        labels = open_splits(self.spec, store, worker, [])[1]["train"].labels()
        try:
            outputs, record.summary = cross_fit(self.spec, labels, judge)
        except DivergedError as error:
            raise InputError(f"{error} With --tune-on id_dev, only product needs it.") from error
        stored = {name: predictions._asdict() for name, predictions in outputs.items()}
        return {"outputs.safetensors": pack({"splits": stored})}

    def _fit_view(self, record: RunRecord, views: Views) -> dict[str, bytes]:
        with threadpool_limits(1):
            log_q, record.summary = views.log_q(), views.summary
        labels = torch.tensor(views.tables["id_dev"].read(["label"])["label"].to_numpy())
        scored = {"id_dev": Predictions(log_q.pop("id_dev"), labels)._asdict()}
        return {"outputs.safetensors": pack({"splits": scored, "unscored": log_q})}


def cross_fit(
    spec: RunSpec, labels: np.ndarray, judge: Callable[[RunSpec, Fold], Judged]
) -> CrossFitted:
    """`labels` are the training set's, and `judge` trains a spec on a fold."""
    folds = list(_folds(labels))
    spec = spec.with_settings(_training(spec.training, labels))
    found = [judge(spec, fold) for fold in folds]

    order = np.concatenate([fold.held_out for fold in folds]).argsort()
    on_train, targets = (
        torch.cat([each.held_out.high for each in found])[order],
        torch.tensor(labels),
    )
    on_dev = torch.stack([each.id_dev.high for each in found]).mean(0)
    # Its loss makes it too sure of itself, and `product` needs honest probabilities.
    scales = torch.logspace(-1, 1, 41)
    scale = min(scales, key=lambda each: float(F.cross_entropy(each * on_train, targets)))
    outputs = {
        "train": Predictions((scale * on_train).log_softmax(1), targets),
        "id_dev": Predictions((scale * on_dev).log_softmax(1), found[0].id_dev.labels),
    }
    return CrossFitted(outputs, {"scale": float(scale)})


def _training(config: TrainConfig, labels: np.ndarray) -> dict[str, object]:
    """A few short passes, and never more examples than the task's own runs see."""
    count = len(labels)
    batch = min(config.batch_size, max(BATCH, int(labels.max()) + 1))
    budget = config.for_examples(count).max_steps * config.batch_size // batch
    steps = min(budget, MOST_STEPS, max(LEAST_STEPS, math.ceil(EPOCHS * count / batch)))
    rate = config.lr if config.optimizer == "sgd" else max(config.lr, ADAM_RATE)
    return {
        "batch_size": batch,
        "max_steps": steps,
        "epochs": None,
        "check_every": steps,
        "patience": None,
        "schedule": "linear",
        "low_lr": config.low_lr or rate,
    }


def _folds(labels: np.ndarray) -> Iterator[Fold]:
    """Each class is dealt out in turn. Its only example has to be seen by every model."""
    fold_of = deal_folds(labels, count=FOLDS)
    alone = np.bincount(labels)[labels] == 1
    for number in range(min(FOLDS, len(labels))):
        held_out = fold_of == number
        yield Fold(number, np.flatnonzero(~held_out | alone), np.flatnonzero(held_out))
