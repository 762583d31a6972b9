"""Builds a run: a spec goes in, and a record, outputs and weights come out in the store."""

import contextlib
import functools
import importlib.metadata
import platform
import time
import uuid
from collections.abc import Collection
from dataclasses import dataclass

import torch

from mce.artifacts.base import Artifact, Worker
from mce.artifacts.checkpoint_score import checkpoint_score
from mce.artifacts.pausing import put_aside, take_up
from mce.errors import DivergedError
from mce.estimators import estimator_of
from mce.estimators.base import Fit, Fitted
from mce.methods import get_method
from mce.spec import RunSpec, bias_model_of, twins_of
from mce.store.data import BiasedExamples, StoredData
from mce.store.layout import Store
from mce.store.records import RunRecord
from mce.tasks import get_task
from mce.tasks.base import DEV_SPLITS
from mce.tasks.own.heads import FrozenHeads
from mce.tasks.parts import PreparedTask
from mce.training.checkpoint import pack
from mce.training.examples import Examples, rows_of
from mce.training.workers import Workers


@dataclass(frozen=True, eq=False)
class RunArtifact(Artifact):
    """Is one training. It reads the test splits, and keeps its weights, only if it is `tested`."""

    spec: RunSpec
    tested: bool

    @functools.cached_property
    def key(self) -> str:
        return self.spec.key

    @property
    def title(self) -> str:
        return f"the run {self.key} ({self.spec.task}, {self.spec.method}, seed {self.spec.seed})"

    def load(self, store: Store) -> object | None:
        return store.record(self.key, self.tested)

    def build(self, store: Store, worker: Worker) -> None:
        """Divergence is a result, and is stored. After another error, the run can resume."""
        workers = Workers()
        if workers.from_first(self.load(store) is not None):
            return
        started, cpu_started = time.monotonic(), time.process_time()
        record, files = RunRecord(spec=self.spec, status="ok", attempt=uuid.uuid4().hex[:8]), {}
        try:
            files = self.train(record, store, worker)
        except DivergedError as error:
            record.status, record.cause = "failed", str(error)
        if workers.rank == 0:
            record.seconds = time.monotonic() - started
            record.cpu_seconds = time.process_time() - cpu_started
            record.layout, record.versions = _layout(workers, worker.device), versions()
            store.commit(record, self.tested, files)

    def train(self, record: RunRecord, store: Store, worker: Worker) -> dict[str, bytes]:
        """Fill in the record, and return the files to store."""
        spec, data, is_first = self.spec, store.data(self.spec.data), Workers().rank == 0
        task, splits = open_splits(spec, store, worker, None if self.tested else DEV_SPLITS)
        reference = store.reference(spec.reference).require() if spec.reference else None
        if reference is not None and bias_model_of(spec.method, spec.settings):
            log_q, as_input = data.on_subsets(reference.log_q), get_method(spec.method).uses_low()
            as_input &= bool(spec.settings.get("use_reference"))
            for name in splits.keys() & log_q.keys():
                splits[name] = BiasedExamples(splits[name], log_q[name], None, as_input)
        train, twins = splits.pop("train"), twins_of(spec)
        if is_first and not self.tested:
            take_up(store, spec)
        fit = Fit(
            task,
            spec,
            streamed(task, train, worker),
            {name: splits[name] for name in DEV_SPLITS if name in splits},
            worker.device,
            store.checkpoints(self.key),
            worker.reporter(store, self.key),
            checkpoint_score(spec, task, data, reference),
            groups=None if twins is None else store.require_groups(twins.key),
            subjects=data.subjects("train") if get_method(spec.method).exact else None,
        )
        record.curve, record.about = fit.curve, task.about()
        fitted = estimator_of(spec.method).fit(fit)
        if is_first and spec.pause_at:
            put_aside(store, spec)
        record.summary = dict(fitted.summary)
        files = {"outputs.safetensors": _outputs(fitted, splits, data)}
        return files | {"weights.safetensors": fitted.model.to_bytes()} if self.tested else files


def open_splits(
    spec: RunSpec, store: Store, worker: Worker, names: Collection[str] | None
) -> tuple[PreparedTask, dict[str, Examples]]:
    """Open `train` and the splits in `names`, or all. `train` is left for the caller to stream."""
    data, parts = store.data(spec.data), get_task(spec.task)
    task, features = data.open(parts, spec.settings), data.features(parts, spec.settings)
    wanted, on_disk = (
        None if names is None else ("train", *names),
        ("train",) if worker.feed else (),
    )
    splits = data.examples(task, wanted, parts.data.small, features, on_disk)
    if not parts.data.small:  # a small split is read sooner than a stream starts
        splits |= {name: streamed(task, splits[name], worker) for name in splits.keys() - {"train"}}
    return task, splits


def streamed(task: PreparedTask, examples: Examples, worker: Worker) -> Examples:
    """Read a split through the worker's feed, unless it is features, which need no decoding."""
    if worker.feed is None or isinstance(task, FrozenHeads):
        return examples
    return worker.feed(examples)


def _outputs(fitted: Fitted, splits: dict[str, Examples], data: StoredData) -> bytes:
    """Pack the outputs. A split that the model was fitted to gets those from out of fold."""
    unseen = dict(fitted.out_of_fold)
    for name, (parent, rows) in data.subsets().items() if unseen else ():
        if parent in unseen:
            unseen[name] = rows_of(unseen[parent], rows)
    every = {name: unseen.get(name) or fitted.outputs(splits[name]) for name in splits} | unseen
    outputs = {name: every[name]._replace(members=data.members(name))._asdict() for name in every}
    return pack({"splits": outputs, "method": fitted.model.method.state_dict()})


def _layout(workers: Workers, device: str | None) -> dict[str, int | str]:
    on_gpu = device != "cpu" and torch.cuda.is_available()
    name = torch.cuda.get_device_name(device) if on_gpu else f"cpu ({platform.machine()})"
    return {"workers": workers.count, "threads": torch.get_num_threads(), "device": name}


@functools.cache
def versions() -> dict[str, str]:
    known = {"python": platform.python_version()}
    for name in ("mce", "torch", "numpy", "pyarrow", "ray", "optuna", "transformers"):
        with contextlib.suppress(importlib.metadata.PackageNotFoundError):
            known[name] = importlib.metadata.version(name)
    return known
