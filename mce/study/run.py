"""One run: a spec goes in, and a record comes out in the store."""

import contextlib
import ctypes
import functools
import importlib.metadata
import platform
import sys
import time
import uuid
from collections.abc import Callable, Collection
from dataclasses import dataclass

import torch
from torch import nn

from mce.errors import DivergedError
from mce.methods import get_method
from mce.methods.reference import REFERENCE
from mce.metrics.inferred import INFERRED
from mce.metrics.predictions import Predictions
from mce.settings import Settings
from mce.storage import Folder
from mce.study.cross_fitting import Fold, Judged, cross_fit
from mce.study.data import BiasedExamples, StoredData
from mce.study.inferred import groups_for, twins_of
from mce.study.keeping import kept_by, merit_of
from mce.study.pausing import put_aside, take_up
from mce.study.records import LiveRun, RunRecord
from mce.study.spec import RunSpec
from mce.study.store import Store
from mce.tasks import get_task
from mce.tasks.base import DEV_SPLITS
from mce.tasks.own.heads import FrozenHeads
from mce.tasks.parts import PreparedTask
from mce.training.checkpoint import pack
from mce.training.config import TrainConfig
from mce.training.devices import choose_device
from mce.training.examples import Batch, Examples, Request, rows_of
from mce.training.fitted import FittedModel
from mce.training.network import Network
from mce.training.probe import forward_and_backward
from mce.training.resume import discard_if_damaged
from mce.training.runner import BatchRunner
from mce.training.seeds import derive, seeded
from mce.training.trainer import Trainer
from mce.training.workers import Workers

SECONDS_BETWEEN_LIVE_UPDATES = 3.0


def build_models(task: PreparedTask, spec: RunSpec) -> tuple[nn.Module, nn.Module | None]:
    """The freshly initialised high- and low-capacity model of a run."""
    method = get_method(spec.method)
    # Separate streams, so that one seed gives every method the same high-capacity model.
    with seeded(derive(spec.seed, "high")):
        high = task.high()
    with seeded(derive(spec.seed, "low")):
        if method.twin:
            return high, task.high()
        return task.pair(high) if method.uses_low() else (high, None)


def build_trainer(
    task: PreparedTask, spec: RunSpec, checkpoints: Folder | None = None, device: str | None = None
) -> Trainer:
    """The trainer that a spec describes."""
    config = TrainConfig.pick(spec.settings).model_dump(exclude_unset=True)
    config |= _method_config(spec).model_dump()
    metric, split = kept_by(spec.settings)
    if split == INFERRED:  # `merit_of` weighs that split's examples
        config["keep_best"] = f"{metric}@id_dev"
    return Trainer(
        *build_models(task, spec),
        method=spec.method,
        seed=spec.seed,
        likelihood=get_task(spec.task).models.likelihood,
        device=device,
        checkpoint_dir=checkpoints,
        progress=False,
        **config,
    )


def load_model(
    task: PreparedTask,
    spec: RunSpec,
    weights: bytes,
    device: str | None = None,
    source: str = "The file",
) -> FittedModel:
    """A run's model, with the evaluation settings that its weights hold. `source` names them."""
    network, config = _network(task, spec), _method_config(spec)
    model = FittedModel.from_bytes(weights, source, network, spec.method, config)
    return model.to(choose_device(device)).eval()


def try_models(task: PreparedTask, spec: RunSpec, batch: Batch, request: Request) -> int:
    """Pass a batch through a run's models and back, on the CPU. Returns the number of logits."""
    runner = BatchRunner(_network(task, spec), TrainConfig.pick(spec.settings), torch.device("cpu"))
    return forward_and_backward(runner, batch, request, spec.method)


def _method_config(spec: RunSpec) -> Settings:
    return get_method(spec.method).Config.pick(spec.settings)


def _network(task: PreparedTask, spec: RunSpec) -> Network:
    high, low = build_models(task, spec)
    return Network.for_method(high, low, get_method(spec.method), _method_config(spec))


def _unseen_outputs(trainer: Trainer, spec: RunSpec, data: StoredData) -> dict[str, Predictions]:
    """For a dev split that a method was refitted on, so that its score there is a fair one."""
    found, split = trainer.out_of_fold(), get_method(spec.method).refit_split(_method_config(spec))
    if found is None or split is None:
        return {}
    outputs = {split: found}
    for name, (parent, rows) in data.subsets().items():
        if parent == split:
            outputs[name] = rows_of(found, rows)
    return outputs


def _files(
    trainer: Trainer, spec: RunSpec, splits: dict[str, Examples], data: StoredData, weights: bool
) -> dict[str, bytes]:
    """The fitted classifiers and per-example outputs, and the weights if asked."""
    unseen = _unseen_outputs(trainer, spec, data)
    outputs = {
        name: (unseen.get(name) or trainer.outputs(examples))._asdict()
        for name, examples in splits.items()
    }
    for name, found in outputs.items():
        found["members"] = data.members(name)
    kept = {"splits": outputs, "method": trainer.model.method.state_dict()}
    files = {"outputs.safetensors": pack(kept)}
    if weights:
        files["weights.safetensors"] = trainer.model.to_bytes()
    return files


def prepare_process(threads: int) -> None:
    """Fix what changes the last digits of a result, and stop glibc returning each big tensor."""
    torch.set_num_threads(threads)
    torch.backends.cudnn.deterministic = True
    if sys.platform == "linux":
        with contextlib.suppress(OSError):
            libc, trim_threshold, mmap_threshold = ctypes.CDLL("libc.so.6"), -1, -3
            libc.mallopt(mmap_threshold, 32 << 20)
            libc.mallopt(trim_threshold, 256 << 20)


def execute(
    spec: RunSpec,
    tested: bool,
    store: Store,
    device: str | None = None,
    feed: Callable[[Examples], Examples] | None = None,
) -> None:
    """Train, evaluate and store a run, unless it is stored. Every worker of a job calls this.

    Divergence is a result, and is stored as one. Other errors are raised, and a later call goes
    on from the last checkpoint. Test splits are read only if `tested`. `feed` streams a split.
    """
    workers = Workers()
    if workers.from_first(store.record(spec.key, tested) is not None):
        return
    started, cpu_started = time.monotonic(), time.process_time()
    record, files = RunRecord(spec=spec, status="ok", attempt=uuid.uuid4().hex[:8]), {}
    work = _Work(record, store, workers, device, feed)
    try:
        files = work.cross_fit() if spec.method == REFERENCE else work.train(tested)
    except DivergedError as error:
        record.status, record.cause = "failed", str(error)
    if workers.rank == 0:
        record.seconds = time.monotonic() - started
        record.cpu_seconds = time.process_time() - cpu_started
        record.layout, record.versions = _layout(workers, device), _versions()
        store.commit(record, tested, files)


@dataclass
class _Work:
    """A run's training. It fills in the `record`, and returns the files to store."""

    record: RunRecord
    store: Store
    workers: Workers
    device: str | None
    feed: Callable[[Examples], Examples] | None
    published_at: float = 0.0

    def train(self, tested: bool) -> dict[str, bytes]:
        spec, store, record = self.record.spec, self.store, self.record
        data = store.data(spec.data)
        task, splits = self._open(spec, None if tested else ("train", *DEV_SPLITS))
        reference = store.reference(spec.reference).require() if spec.reference else None
        if reference is not None and get_method(spec.method).needs_reference:
            splits["train"] = BiasedExamples(splits["train"], reference.train, None)
        train = self._fed(task, splits.pop("train"))
        if not get_task(spec.task).data.small:  # a small split is read sooner than a stream starts
            splits = {name: self._fed(task, examples) for name, examples in splits.items()}
        dev = {name: splits[name] for name in DEV_SPLITS if name in splits}

        def train_twins(twins: RunSpec, checkpoints: Folder) -> Trainer:
            trainer = build_trainer(task, twins, checkpoints, self.device)
            return trainer.fit(train, callback=self._publish)

        if self.workers.rank == 0 and not tested:
            take_up(store, spec)
        trainer, twins = self._trainer(task, spec, store.checkpoints(spec.key)), twins_of(spec)
        inferred, merit = None, merit_of(spec, task, data, reference)
        try:
            if twins is not None:
                inferred = groups_for(twins, store, {"train": train, **dev}, train_twins)
            trainer.fit(
                train,
                dev,
                callback=self._publish,
                merit=merit,
                inferred=inferred,
                pause_at=spec.pause_at,
            )
        finally:
            record.curve, record.about = trainer.history, task.about()
        if self.workers.rank == 0 and spec.pause_at:
            put_aside(store, spec)
        files = _files(trainer, spec, splits, data, weights=tested)
        record.summary = trainer.summary | (inferred.summary() if inferred else {})
        return files

    def cross_fit(self) -> dict[str, bytes]:
        def judge(spec: RunSpec, fold: Fold) -> Judged:
            task, splits = self._open(spec, ("train", "id_dev"))
            seen, held_out = (
                self._fed(task, BiasedExamples(splits["train"], None, torch.from_numpy(rows)))
                for rows in (fold.seen, fold.held_out)
            )
            spec = spec.model_copy(update={"seed": fold.number})
            trainer = self._trainer(task, spec, self.store.checkpoints(own.key) / spec.key)
            trainer.fit(seen, callback=self._publish)
            dev = self._fed(task, splits["id_dev"])
            return Judged(trainer.outputs(held_out), trainer.outputs(dev))

        own = self.record.spec
        labels = self._open(own, ("train",))[1]["train"].labels()
        outputs, self.record.summary = cross_fit(own, labels, judge)
        splits = {name: found._asdict() for name, found in outputs.items()}
        return {"outputs.safetensors": pack({"splits": splits})}

    def _open(
        self, spec: RunSpec, names: Collection[str] | None
    ) -> tuple[PreparedTask, dict[str, Examples]]:
        data, parts = self.store.data(spec.data), get_task(spec.task)
        task = data.open(parts, spec.settings)
        features, streamed = data.features(parts, spec.settings), ("train",) if self.feed else ()
        return task, data.examples(task, names, parts.data.small, features, streamed)

    def _fed(self, task: PreparedTask, examples: Examples) -> Examples:
        """Frozen features have nothing to decode."""
        if self.feed is None or isinstance(task, FrozenHeads):
            return examples
        return self.feed(examples)

    def _trainer(self, task: PreparedTask, spec: RunSpec, checkpoints: Folder) -> Trainer:
        if self.workers.rank == 0:
            discard_if_damaged(checkpoints)
        return build_trainer(task, spec, checkpoints, self.device)

    def _publish(self, step: int, curve: list[dict[str, float]]) -> None:
        due = time.monotonic() - self.published_at > SECONDS_BETWEEN_LIVE_UPDATES
        if self.workers.rank == 0 and due:
            self.published_at = time.monotonic()
            folder = self.store.checkpoints(self.record.spec.key)
            with contextlib.suppress(OSError):
                folder.write("live.json", LiveRun(step=step, curve=curve).model_dump_json())


def _layout(workers: Workers, device: str | None) -> dict[str, int | str]:
    on_gpu = device != "cpu" and torch.cuda.is_available()
    name = torch.cuda.get_device_name(device) if on_gpu else f"cpu ({platform.machine()})"
    return {"workers": workers.count, "threads": torch.get_num_threads(), "device": name}


@functools.cache
def _versions() -> dict[str, str]:
    versions = {"python": platform.python_version()}
    for name in ("mce", "torch", "numpy", "pyarrow", "ray", "optuna", "transformers"):
        with contextlib.suppress(importlib.metadata.PackageNotFoundError):
            versions[name] = importlib.metadata.version(name)
    return versions
