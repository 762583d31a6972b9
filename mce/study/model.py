"""A study's winning model, as a folder. For users' own data, it predicts without the store."""

import hashlib
import json
import tempfile
import warnings
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from pathlib import Path

from pydantic import BaseModel

from mce import plugins
from mce.errors import InputError
from mce.storage import Folder
from mce.study.data import StoredData
from mce.study.records import Run, read_model
from mce.study.results import Results
from mce.study.run import load_model
from mce.study.spec import RunSpec
from mce.study.store import Store
from mce.tasks import get_task
from mce.tasks.own.task import OwnModels, PreparedOwnTask
from mce.tasks.parquet import ParquetTable
from mce.tasks.parts import PreparedTask
from mce.tasks.source import Prepared
from mce.training.fitted import FittedModel, with_evaluation

# 2 added an image model's own scaling, which a reader of 1 would overlook.
FORMAT = 2


class ModelCard(BaseModel):
    """`model.json`. `recipe` holds the labels and the preprocessing."""

    format: int = FORMAT
    spec: RunSpec
    chosen_by: str
    prune: float | None
    weights: str
    files: list[str]
    recipe: dict[str, object]


def save_model(
    results: Results, run: Run, folder: Folder, recipe: Mapping[str, object] | None = None
) -> None:
    """The card is written last and names its weights, so a reader never mixes two models.

    `recipe` replaces the store's, which has the type of label that these examples first came with.
    """
    store, spec = results.store, run.spec
    source, name = store.run_folder(spec.key), f"{run.attempt}.weights.safetensors"
    content = source.read(name)
    if content is None:
        raise InputError(f"{source}/{name} is gone. Delete its folder to train that run again.")
    content = with_evaluation(content, name, store.evaluation(run))
    prepared, models = store.data(spec.data).prepared(), get_task(spec.task).models
    files = models.bind(prepared, spec.settings).files() if isinstance(models, OwnModels) else {}
    card = ModelCard(
        spec=spec,
        chosen_by=str(results.objective),
        prune=run.metrics["id_dev"].get("threshold"),
        weights=hashlib.sha256(content).hexdigest(),
        files=sorted(files),
        recipe=dict(recipe or prepared.recipe),
    )
    for name, part in files.items():
        folder.write(f"encoder/{name}", part)
    folder.write("model.safetensors", content)
    folder.write("model.json", card.model_dump_json(indent=1))


def read_card(folder: Folder) -> ModelCard | None:
    if json.loads(folder.read("model.json") or "{}").get("format", 0) > FORMAT:
        raise InputError(f"{folder} has a newer format than this mce reads. Upgrade mce.")
    return read_model(folder, "model.json", ModelCard)


@dataclass(frozen=True)
class SavedModel:
    """`data` is where the store keeps what it was trained on. That may no longer be there."""

    card: ModelCard
    task: PreparedTask
    fitted: FittedModel
    data: StoredData

    @classmethod
    def load(
        cls,
        location: Folder,
        device: str | None = None,
        functions: Mapping[str, Callable[..., object]] | None = None,
        store: Store | None = None,
    ) -> "SavedModel":
        """From a study's `--out`, or the `model` folder in it.

        `functions` stand in for those that the settings of these names had.
        """
        folder = location if location.exists("model.json") else location / "model"
        card = read_card(folder)
        if card is None:
            raise InputError(f"There is no model in {location}. Give a finished study's --out.")
        source = f"{folder}/model.safetensors"
        content = folder.read("model.safetensors") or b""
        if hashlib.sha256(content).hexdigest() != card.weights:
            raise InputError(f"{source} is damaged or another model's. Copy it again.")

        spec, models = card.spec, get_task(card.spec.task).models
        out = Folder(folder.filesystem, str(Path(folder.path).parent))
        data = (store or Store(out)).data(spec.data)
        stored = not isinstance(models, OwnModels) and data.ready() is not None
        side_tables = data.prepared().side_tables if stored else _NoTables()
        with tempfile.TemporaryDirectory() as saved, plugins.bound(_by_name(spec, functions or {})):
            for name in card.files:
                Path(saved, Path(name).name).write_bytes(folder.read(f"encoder/{name}") or b"")
            task = models.bind(Prepared(side_tables, card.recipe, saved), spec.settings)
            return cls(card, task, load_model(task, spec, content, device, source), data)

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
            f"This model needs its task's {name} from the store. Give the study's whole --out."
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
