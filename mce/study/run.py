"""One run: a spec goes in, and a record comes out in the store."""

import contextlib
import ctypes
import functools
import importlib.metadata
import platform
import sys
import time
import uuid
from collections.abc import Callable
from typing import Any, Self

import torch

from mce.errors import DivergedError
from mce.methods import get_method
from mce.methods.base import Outputs
from mce.metrics.evaluation import evaluation_settings
from mce.storage import Folder
from mce.study.records import LiveRun, RunRecord
from mce.study.spec import RunSpec
from mce.study.store import Store
from mce.tasks import get_task
from mce.tasks.base import DEV_SPLITS, Task
from mce.training.checkpoint import pack
from mce.training.examples import Examples, map_tensors
from mce.training.predictor import Predictor
from mce.training.seeds import derive, seeded
from mce.training.trainer import Trainer
from mce.training.workers import Workers

SECONDS_BETWEEN_LIVE_UPDATES = 3.0


class SpecTrainer(Trainer):
    """The trainer that a spec describes, with freshly initialised models."""

    def __init__(
        self, task: Task, spec: RunSpec, checkpoints: Folder | None, device: str | None
    ) -> None:
        method, config = get_method(spec.method), task.Config.pick(spec.settings)
        # Separate streams, so that one seed gives every method the same high-capacity model.
        with seeded(derive(spec.seed, "high")):
            high = task.high(config)
        with seeded(derive(spec.seed, "low")):
            low = task.high(config) if method.twin else None
            if method.uses_low() and not method.twin:
                high, low = task.pair(high, config)
        others = {*task.Config.model_fields, *evaluation_settings()}
        settings = {name: value for name, value in spec.settings.items() if name not in others}
        super().__init__(
            high,
            low,
            method=spec.method,
            seed=spec.seed,
            likelihood=task.likelihood,
            device=device,
            checkpoint_dir=checkpoints,
            progress=False,
            **settings,
        )

    def files(self, splits: dict[str, Examples], weights: bool) -> dict[str, bytes]:
        """The fitted classifiers and per-example outputs, and the weights if asked."""
        outputs = {name: self._predictions(data)._asdict() for name, data in splits.items()}
        kept = {"splits": outputs, "method": self._fitted().method.state_dict()}
        files = {"outputs.safetensors": pack(kept)}
        return files | ({"weights.safetensors": self._weights()} if weights else {})

    def restore(self, weights: bytes, name: str) -> Self:
        return self._restore(weights, name)

    def predictor(self) -> Predictor:
        return Predictor(self._passes.network, self._fitted().method, self.prune)

    def on_device(self, inputs: Any) -> Any:
        return map_tensors(lambda tensor: tensor.to(self._passes.device), inputs)

    @torch.no_grad()
    def low_probabilities(self, inputs: Any) -> torch.Tensor:
        """Of a separate low-capacity model, without running the other."""
        model = self._passes.network.low
        assert model is not None
        logits = model.eval()(self.on_device(inputs))
        scores = self._fitted().method.scores(Outputs(logits, logits), None).low
        assert scores is not None
        return scores.double().softmax(1).cpu()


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
    on from the last checkpoint. Test splits are read only if `tested`. `feed` wraps each split.
    """
    workers, data = Workers(), store.data(spec.data)
    if workers.from_first(store.find(spec.key, tested) is not None):
        return
    started, cpu_started = time.monotonic(), time.process_time()
    task = data.open(get_task(spec.task), spec.settings)
    names = None if tested else ("train", *DEV_SPLITS)
    splits = data.examples(task, names, in_memory=task.small and feed is None)
    if feed is not None:
        splits = {name: feed(examples) for name, examples in splits.items()}
    train, folder = splits.pop("train"), store.checkpoints(spec.key)
    last_update = 0.0

    def publish(step: int, curve: list[dict[str, float]]) -> None:
        nonlocal last_update
        if workers.rank == 0 and time.monotonic() - last_update > SECONDS_BETWEEN_LIVE_UPDATES:
            last_update = time.monotonic()
            with contextlib.suppress(OSError):
                folder.write("live.json", LiveRun(step=step, curve=curve).model_dump_json())

    trainer = SpecTrainer(task, spec, folder, device)
    record, files = RunRecord(spec=spec, status="ok", attempt=uuid.uuid4().hex[:8]), {}
    try:
        trainer.fit(train, {name: splits[name] for name in DEV_SPLITS}, callback=publish)
        files, record.summary = trainer.files(splits, weights=tested), trainer.summary
    except DivergedError as error:
        record.status, record.cause = "failed", str(error)
    if workers.rank == 0:
        record.curve, record.about = trainer.history, task.about()
        record.seconds = time.monotonic() - started
        record.cpu_seconds = time.process_time() - cpu_started
        record.layout, record.versions = _layout(workers, device), _versions()
        store.commit(record, tested, files)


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
