"""A saved model with its networks built. For users' own data, it predicts without the store."""

import tempfile
import warnings
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from pathlib import Path

import torch
from torch import Tensor

from mce import plugins
from mce.artifacts.features import loaded_encoder
from mce.errors import InputError
from mce.estimators import estimator_of
from mce.metrics.own import positive_class
from mce.model.files import ModelCard, ModelFiles
from mce.store.data import StoredData
from mce.store.features import SUMMARY, WEIGHTS, read_summary
from mce.store.layout import Store
from mce.tasks import get_task, task_and_method_hash
from mce.tasks.own.heads import FrozenHeads, on_features
from mce.tasks.own.task import OwnModels, PreparedOwnTask
from mce.tasks.parquet import ParquetTable
from mce.tasks.parts import PreparedTask
from mce.tasks.source import Prepared
from mce.training.averaged import AveragedModel, split_weights
from mce.training.devices import choose_device
from mce.training.fitted import FittedModel


@dataclass(frozen=True)
class SavedModel:
    """`data` is where the store keeps what it was trained on. That may no longer be there."""

    card: ModelCard
    task: PreparedTask
    fitted: FittedModel
    data: StoredData

    @classmethod
    def build(
        cls,
        files: ModelFiles,
        store: Store,
        device: str | None = None,
        functions: Mapping[str, Callable[..., object]] | None = None,
    ) -> "SavedModel":
        """`functions` stand in for those that the settings of these names had."""
        card, spec = files.card, files.card.spec
        models, data = get_task(spec.task).models, store.data(spec.data)
        stored = not isinstance(models, OwnModels) and data.ready() is not None
        if stored:
            data.check_tables()
        side_tables = data.prepared().side_tables if stored else _NoTables()
        with (
            tempfile.TemporaryDirectory() as saved,
            plugins.bound(_checked_code(card, functions or {})),
        ):
            for name, content in files.encoder.items():
                Path(saved, Path(name).name).write_bytes(content)
            prepared = Prepared(side_tables, card.recipe, saved)
            task = trained = models.bind(prepared, spec.settings)
            if SUMMARY in files.encoder:
                summary = read_summary(files.encoder[SUMMARY], store.out)
                trained = on_features(get_task(spec.task), prepared, spec.settings, summary)
            source, load_model = "model.safetensors", estimator_of(spec.method).load
            if card.averaged_seeds:
                members = split_weights(files.weights, source)
                loaded = [load_model(trained, spec, each, device, source) for each in members]
                fitted: FittedModel = AveragedModel(loaded)
            else:
                fitted = load_model(trained, spec, files.weights, device, source)
            if isinstance(trained, FrozenHeads) and isinstance(task, PreparedOwnTask):
                encoder = loaded_encoder(task, files.encoder[WEIGHTS])
                fitted.encoder = encoder.to(choose_device(device))
            fitted.calibration = card.calibration
            return cls(card, task, fitted, data)

    def decide(
        self, probabilities: Tensor, threshold: float | None = None, positive: object = None
    ) -> Tensor:
        """Pick each example's class: by the model's own rule, or by a threshold for one class."""
        calibration, labels = (
            self.card.calibration,
            self.task.labels() or range(probabilities.shape[1]),
        )
        if threshold is None:
            return calibration.labels(probabilities) if calibration else probabilities.argmax(1)
        if not 0 <= threshold <= 1:
            raise InputError(
                f"--decision-threshold is a probability, from 0 to 1, not {threshold}."
            )
        number = positive_class(labels, self.card.positive if positive is None else positive)
        if number is None:
            raise InputError(
                f"Which class is the threshold for? Give --positive, such as {labels[-1]}."
            )
        others = probabilities.index_fill(1, torch.tensor(number), -1).argmax(1)
        return others.masked_fill(probabilities[:, number] >= threshold, number)

    @property
    def own_task(self) -> PreparedOwnTask:
        """For what only the tasks that read a user's files can do."""
        if not isinstance(self.task, PreparedOwnTask):
            raise InputError(
                f"This works for the tasks image, text and table, not {self.card.spec.task}. "
                "In Python, mce.load opens any task's model."
            )
        return self.task


class _NoTables(dict[str, ParquetTable]):
    def __missing__(self, name: str) -> ParquetTable:
        raise InputError(
            f"This model needs its task's {name} from the store. Give the study's whole --out. "
            "If this is it, run the study's command again."
        )


def _checked_code(
    card: ModelCard, functions: Mapping[str, Callable[..., object]]
) -> dict[str, Callable[..., object]]:
    """Compares the user's code with what was trained, and names `functions` as the spec does.

    Edited files are refused. A function that the caller holds is used, with a warning.
    """
    spec, given = card.spec, {}
    for setting, function in functions.items():
        name = str(spec.settings.get(setting))
        if not plugins.is_import_path(name):
            raise InputError(f"The study was not given a function as {setting}. Leave that out.")
        given[name] = function
    values = [spec.task, spec.method, *map(spec.settings.get, ("model", "low_model"))]
    names = [str(value) for value in values if plugins.is_import_path(str(value))]
    # A function that this process has seen may since have had a constant or a class changed.
    held = {name: seen for name, seen in plugins.registered().items() if name in names} | given
    changed = [name for name, function in held.items() if plugins.differs(name, function)]
    if not changed and not _files_match(card, given):
        changed = names
        if card.code_is_exact and not given:
            raise InputError(
                f"The code of {' or '.join(names)}, or a local module that it imports, has been "
                "edited since this model was trained, so its predictions could be wrong. Restore "
                "those files, or run the study's command again to train with the new code."
            )
    if changed:
        verb = "is not" if card.code_is_exact else "may not be"
        warnings.warn(
            f"The code for {' or '.join(changed)} {verb} the one that was trained. If it builds "
            "another network, the predictions will be wrong.",
            stacklevel=4,
        )
    return given


def _files_match(card: ModelCard, given: Mapping[str, Callable[..., object]]) -> bool:
    """A spec's `code` ends with the hash of any pretrained folder, which a saved model replaces."""
    spec, models = card.spec, get_task(card.spec.task).models
    with plugins.bound(given):
        functions = models.functions_hash(spec.settings) if isinstance(models, OwnModels) else ""
    return spec.code.startswith(task_and_method_hash(spec.task, spec.method) + functions)
