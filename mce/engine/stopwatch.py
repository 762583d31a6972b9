"""Timing a few steps of a run, and any encoder, on a sample of data that is not yet prepared."""

import math
import time
from collections.abc import Mapping

import numpy as np
import pyarrow as pa
import torch

from mce.artifacts.features import ON_A_CPU
from mce.estimators import estimator_of
from mce.estimators.base import Fit
from mce.methods import get_method
from mce.planning import Configs
from mce.store.data import BiasedExamples
from mce.store.state import Candidate
from mce.tasks import ENCODER_TASKS, get_task
from mce.tasks.base import DEV_SPLITS
from mce.tasks.own.heads import Summary, as_column, on_features
from mce.tasks.own.layers import LAYERS
from mce.tasks.own.task import PreparedOwnTask
from mce.tasks.parquet import TableExamples
from mce.tasks.parts import PreparedTask
from mce.tasks.source import Prepared, Source
from mce.training.devices import choose_device
from mce.training.examples import Examples, to_device

WARM_UP_STEPS, TIMED_STEPS = 2, 4
# Models for images and texts may be large, so they are timed on a smaller batch, and scaled.
SMALL_BATCH, ROWS_SOLVED = 16, 3000


class Stopwatch:
    """For one task. `encoding_seconds` is set once a frozen run has been timed."""

    def __init__(self, configs: Configs, dataset: str, device: str | None) -> None:
        self.device = device
        self.configs, self.dataset = configs, dataset
        self.task, self.source = configs.datasets[dataset].task, configs.datasets[dataset].source
        self.encoding_seconds = 0.0
        self._rows: pa.Table | None = None
        self._features: dict[str, torch.Tensor] = {}

    def run_seconds(self, candidate: Candidate) -> float:
        """If it takes all its steps. NaN if the models need prepared data."""
        source = self.source
        if source.side_tables or not source.fingerprint or (source.recipe and not source.overview):
            return math.nan
        if self._rows is None:
            self._rows = next(
                part for part in source.splits["train"]() if not isinstance(part, str)
            )
        examples = source.overview.size("train") if source.overview else len(self._rows)
        if candidate.exact:
            return self._solve_seconds(candidate, self._rows[:ROWS_SOLVED], examples)
        training, settings = candidate.training.for_examples(examples), candidate.settings
        batch, checked = min(training.batch_size, examples), min(training.fit_examples, examples)
        size, sample = batch, checked
        if self.task in ENCODER_TASKS and not settings["freeze"]:
            size = sample = min(batch, max(SMALL_BATCH, 2 * source.classes, source.train_groups))
            settings = settings | {"from_head": False}
        short = {"max_steps": WARM_UP_STEPS + TIMED_STEPS, "epochs": None, "check_every": 1000}
        short |= {"keep_best": None, "early_stopping": None, "batch_size": size}
        spec = self.configs.spec(self.dataset, candidate.method, settings | short, 0)
        task, rows = self._bound(spec.settings, _filled(self._rows, max(size, sample), source))

        train: Examples = TableExamples(rows, task.decode)
        if source.derives or get_method(candidate.method).needs_reference:
            train = BiasedExamples(train, torch.zeros(len(rows), source.classes), None)
        few = BiasedExamples(train, None, torch.arange(min(len(rows), max(8, 2 * source.classes))))
        times: list[float] = []
        dev = dict.fromkeys(DEV_SPLITS, few)
        fit = Fit(
            task, spec, train, dev, self.device, None, lambda *_: times.append(time.monotonic())
        )
        estimator_of(spec.method).fit(fit)
        if len(times) <= TIMED_STEPS:  # its estimator takes no steps
            return math.nan
        check = (time.monotonic() - times[-1]) * checked / sample
        step = (times[-1] - times[-1 - TIMED_STEPS]) / TIMED_STEPS * batch / size
        steps = training.max_steps * len(get_method(candidate.method).stages)
        return float(steps * step + (steps // training.check_every + 1) * check)

    def _solve_seconds(self, candidate: Candidate, rows: pa.Table, examples: int) -> float:
        spec = self.configs.spec(self.dataset, candidate.method, candidate.settings, 0)
        task, rows = self._bound(spec.settings, rows)
        train = BiasedExamples(
            TableExamples(rows, task.decode), torch.zeros(len(rows), self.source.classes), None
        )
        started = time.monotonic()
        estimator_of(spec.method).fit(Fit(task, spec, train, {"id_dev": train}, self.device))
        return (time.monotonic() - started) * examples / len(rows)

    def _bound(
        self, settings: Mapping[str, object], rows: pa.Table
    ) -> tuple[PreparedTask, pa.Table]:
        """Frozen heads get random features of the encoder's widths."""
        parts, prepared = get_task(self.task), Prepared({}, self.source.recipe)
        task = parts.models.bind(prepared, settings)
        if not (isinstance(task, PreparedOwnTask) and settings.get("freeze")):
            return task, rows
        self._features = self._features or self._time_encoder(task, rows)
        zeros = {name: torch.zeros(found.shape[1]) for name, found in self._features.items()}
        summary = Summary(zeros, {name: zero + 1 for name, zero in zeros.items()}, {})
        generator = torch.Generator().manual_seed(0)
        for name in LAYERS:
            vectors = torch.randn(len(rows), len(zeros[name]), generator=generator)
            rows = rows.append_column(name, as_column(vectors))
        return on_features(parts, prepared, settings, summary), rows

    @torch.no_grad()
    def _time_encoder(self, task: PreparedOwnTask, rows: pa.Table) -> dict[str, torch.Tensor]:
        device = choose_device(self.device)
        encoder, few = task.encoder().eval().to(device), rows.slice(0, ON_A_CPU)
        for _ in ("to warm up", "to time"):
            started = time.monotonic()
            found = encoder(to_device(task.inputs(few), device))
            features = {name: found[name].cpu() for name in LAYERS}
        overview = self.source.overview
        examples = sum(map(overview.size, overview.splits)) if overview else 0
        self.encoding_seconds = (time.monotonic() - started) * examples / len(few)
        return features


def _filled(rows: pa.Table, count: int, source: Source) -> pa.Table:
    """A user's first rows may be few, or all of one class, so they get every label in turn."""
    if source.overview is None:
        return rows
    rows = rows.take(np.arange(count) % len(rows))
    labels = pa.array(np.arange(count) % source.classes)
    return rows.set_column(rows.column_names.index("label"), "label", labels)
