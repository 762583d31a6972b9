"""Builds a study's models before it starts, and passes a few real examples through and back.

It takes no optimiser step and keeps no gradient, so it needs little more memory than the weights.
"""

import math
import re
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import torch

from mce.artifacts.base import Artifact, Worker
from mce.errors import InputError, first_line
from mce.estimators.trainer import GradientDescent
from mce.methods import get_method
from mce.plugins import UserCodeError, users_code
from mce.settings import Settings
from mce.spec import RunSpec, digest
from mce.store.data import StoredData
from mce.store.layout import Store
from mce.tasks import get_task
from mce.tasks.own.heads import FrozenHeads
from mce.tasks.parquet import TableExamples
from mce.tasks.parts import PreparedTask
from mce.tasks.source import Source
from mce.training.config import TrainConfig
from mce.training.examples import Examples, Request
from mce.training.probe import forward_and_backward
from mce.training.runner import BatchRunner

EXAMPLES, ROWS_SEARCHED = 2, 256
ONLY_ON_A_GPU = re.compile(r"cuda|nvidia|triton|gpu|'cpu' backend", re.IGNORECASE)


@dataclass(frozen=True, eq=False)
class SanityCheck(Artifact):
    """Refuses models that would fail in their first step. It stores nothing, so it always runs."""

    specs: Sequence[RunSpec]
    source: Source
    on_driver = True

    @property
    def key(self) -> str:
        return f"check-{digest(self.source.fingerprint)}"

    @property
    def title(self) -> str:
        return f"the models of {self.specs[0].task}"

    def load(self, store: Store) -> None:
        return None

    def build(self, store: Store, worker: Worker) -> None:
        _check(self.specs, store.data(self.source.fingerprint), self.source, worker)


def check_models(specs: Sequence[RunSpec], source: Source, store: Store) -> list[str]:
    """Refuse, before the data is prepared, a model that no run could load. Return any warnings."""
    warnings = []
    for spec in specs:
        if not has_stored_encoder(spec, store):
            models = get_task(spec.task).models
            warnings += models.check(spec.settings)
            models.check_data(spec.settings, source)
    return list(dict.fromkeys(warnings))


def has_stored_encoder(spec: RunSpec, store: Store) -> bool:
    """Say whether the store holds a run's frozen encoder, so that no hub need be asked."""
    features = store.data(spec.data).features(get_task(spec.task), spec.settings)
    return bool(spec.settings.get("freeze") and features and features.stored_names())


def _check(specs: Sequence[RunSpec], data: StoredData, source: Source, worker: Worker) -> None:
    examples, workers, on_gpus, tried = (
        data.split_sizes()["train"],
        worker.count,
        worker.on_gpus,
        [],
    )
    # A twin is only a second high-capacity model, so it comes last and is seldom built.
    for spec in sorted(specs, key=lambda spec: get_method(spec.method).twin):
        if get_method(spec.method).estimator != "trainer":
            continue
        if spec.training.batch_size < workers:
            raise InputError(f"batch_size must be at least {workers}, an example for each worker.")
        size = _examples_at_once(spec, examples, workers, on_gpus)
        case = (_models_of(spec), size)
        if case in tried:
            continue
        tried.append(case)
        try:
            with users_code("The model"):
                _try(spec, data, source, size, on_gpus)
        except Exception as error:
            if isinstance(error, UserCodeError):
                cause, traceback = error.cause, f"\n{error.traceback}"
            elif isinstance(error, InputError):
                raise
            else:
                cause, traceback = f"{type(error).__name__}: {first_line(error)}", ""
            if not (on_gpus and ONLY_ON_A_GPU.search(cause)):
                raise InputError(_failure(spec, size, cause) + traceback) from error
            worker.log(f"Warning: the models of {spec.task} cannot be tried on a CPU ({cause}).")


def _try(spec: RunSpec, data: StoredData, source: Source, size: int, on_gpus: bool) -> None:
    task = data.open(get_task(spec.task), spec.settings)
    if isinstance(task, FrozenHeads):  # its encoder has read every example
        return
    request = Request(np.arange(size), 0)
    batch = _examples(task, data, size, get_task(spec.task).data.small)[request]
    if on_gpus:  # half precision is slow on a CPU
        spec = spec.with_settings({"precision": "fp32"})
    runner = BatchRunner(GradientDescent().network(task, spec), spec.training, torch.device("cpu"))
    classes = forward_and_backward(runner, batch, request, spec.method)
    if get_task(spec.task).models.likelihood == "softmax" and classes != source.classes:
        raise InputError(
            f"The models of {spec.task} return {classes} logits, and the data has "
            f"{source.classes} classes. Give them one output for each class."
        )


def _models_of(spec: RunSpec) -> tuple[Settings, bool, bool]:
    """What decides which modules a run builds, and what it asks of them."""
    method, config = get_method(spec.method), get_task(spec.task).models.Config
    low = method.uses_low() and not method.twin
    features = method.needs_features(method.Config.pick(spec.settings))
    return config.pick(spec.settings), low, features


def _examples_at_once(spec: RunSpec, train: int, workers: int, on_gpus: bool) -> int:
    """Fewer if a run's smallest micro-batch is: batch norm may refuse a single example."""
    training = TrainConfig.pick(spec.settings)
    batch = min(training.batch_size, train)
    micro = training.micro_batch_size or batch
    parts = math.ceil(math.ceil(batch / workers) / micro)
    smallest = max(1, batch // workers // parts)
    # On GPUs, batch norm sees all workers' examples together.
    return min(EXAMPLES, smallest * workers if on_gpus else smallest)


def _examples(task: PreparedTask, data: StoredData, size: int, small: bool) -> Examples:
    """The training example with the most text comes first, and the one with the least next."""
    table = data.tables(data.require().files)["train"]
    rows = table.read() if small else table.take(np.arange(min(len(table), ROWS_SEARCHED)))
    lengths = np.zeros(len(rows), np.int64)
    for column in rows.columns:
        if pa.types.is_string(column.type) or pa.types.is_large_string(column.type):
            lengths += pc.utf8_length(column).fill_null(0).to_numpy()
    order = np.argsort(lengths, kind="stable")
    return TableExamples(rows.take([order[-1], *order[: size - 1]]), task.decode)


def _failure(spec: RunSpec, size: int, cause: str) -> str:
    settings = get_task(spec.task).models.Config.pick(spec.settings).model_dump()
    named = [f"{name}={value}" for name, value in settings.items() if value]
    fix = "Correct the model, or change its settings"
    fix += f": {', '.join(named)}." if named else "."
    if size == 1:
        fix += " Batch norm may need more than one example at once: raise micro_batch_size."
    return f"The models of {spec.task} fail on its training examples ({cause}). {fix}"
