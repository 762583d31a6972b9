"""A saved model with its networks built. For users' own data, it predicts without the store."""

import tempfile
import warnings
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from pathlib import Path

from mce import plugins
from mce.errors import InputError
from mce.model.files import ModelCard, ModelFiles
from mce.study.data import StoredData
from mce.study.encoding import loaded_encoder
from mce.study.features import SUMMARY, WEIGHTS, read_summary
from mce.study.run import load_model
from mce.study.spec import RunSpec
from mce.study.store import Store
from mce.tasks import get_task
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
        with tempfile.TemporaryDirectory() as saved, plugins.bound(_by_name(spec, functions or {})):
            for name, content in files.encoder.items():
                Path(saved, Path(name).name).write_bytes(content)
            prepared = Prepared(side_tables, card.recipe, saved)
            task = trained = models.bind(prepared, spec.settings)
            if SUMMARY in files.encoder:
                summary = read_summary(files.encoder[SUMMARY], store.out)
                trained = on_features(get_task(spec.task), prepared, spec.settings, summary)
            source = "model.safetensors"
            if card.averaged_seeds:
                members = split_weights(files.weights, source)
                loaded = [load_model(trained, spec, each, device, source) for each in members]
                fitted: FittedModel = AveragedModel(loaded)
            else:
                fitted = load_model(trained, spec, files.weights, device, source)
            if isinstance(trained, FrozenHeads) and isinstance(task, PreparedOwnTask):
                encoder = loaded_encoder(task, files.encoder[WEIGHTS])
                fitted.encoder = encoder.to(choose_device(device))
            return cls(card, task, fitted, data)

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


def _by_name(
    spec: RunSpec, functions: Mapping[str, Callable[..., object]]
) -> dict[str, Callable[..., object]]:
    """Each function under the name that the spec has for it."""
    found = {}
    for setting, function in functions.items():
        name = str(spec.settings.get(setting))
        if not plugins.is_import_path(name):
            raise InputError(f"The study was not given a function as {setting}. Leave that out.")
        found[name] = function
    # A function that this process has seen may since have had a constant or a class changed.
    known = {
        name: seen for name, seen in plugins.registered().items() if name in spec.settings.values()
    }
    for name, function in (known | found).items():
        if plugins.differs(name, function):
            warnings.warn(
                f"The function for {name} is not the one that was trained, or what it uses has "
                "changed. If it builds another network, the predictions will be wrong.",
                stacklevel=4,
            )
    return found
