"""The store of finished runs: the only truth. docs/store.md describes its layout."""

import json
from typing import TypeVar

from pydantic import BaseModel, ValidationError

from mce.errors import InputError
from mce.storage import Folder
from mce.study.records import LiveRun, Metrics, PreparedData, Run, RunRecord
from mce.study.spec import digest
from mce.study.state import StudyState
from mce.tasks import get_task
from mce.tasks.base import DEV_SPLITS, Source, Task
from mce.tasks.parquet import ParquetExamples, write_split
from mce.training.checkpoint import unpack
from mce.training.metrics import Predictions
from mce.training.plan import check_label_range, class_counts

FORMAT = 1
# Raise this when metrics change. They are then worked out again from the stored outputs.
EVALUATION = 1

Model = TypeVar("Model", bound=BaseModel)


def read_model(folder: Folder, name: str, model: type[Model]) -> Model | None:
    data = folder.read(name)
    try:
        return None if data is None else model.model_validate_json(data)
    except ValidationError as error:
        raise InputError(
            f"{folder}/{name} is damaged. Delete it and run the command again to rebuild it."
        ) from error


class Store:
    """`OUT/store`. Objects are written once, and a marker written last makes them count."""

    def __init__(self, out: Folder) -> None:
        self.out, self.root = out, out / "store"

    def exists(self) -> bool:
        """Whether there is a store here. One that a later release wrote is refused."""
        try:
            marker = self.root.read("format.json")
            version = None if marker is None else int(json.loads(marker)["format"])
        except (OSError, ValueError, KeyError, TypeError) as error:
            raise InputError(
                f"Cannot read {self.root}/format.json: {error}. Choose another --out."
            ) from error
        if version is not None and version > FORMAT:
            raise InputError(f"{self.root} has format {version}, newer than this mce. Upgrade mce.")
        return version is not None

    def create(self) -> None:
        self.out.require_writable("--out")
        if not self.exists():
            self.root.write("format.json", json.dumps({"format": FORMAT}))

    def data_folder(self, fingerprint: str) -> Folder:
        return self.root / "data" / digest(fingerprint)

    def prepared(self, fingerprint: str) -> PreparedData | None:
        return read_model(self.data_folder(fingerprint), "ready.json", PreparedData)

    def prepare(self, task: Task, source: Source) -> None:
        """Write the splits as Parquet, once. Two writers at a time write the same files."""
        if self.prepared(source.fingerprint) is not None:
            return
        folder = self.data_folder(source.fingerprint)
        files = {name: write_split(folder / name, build()) for name, build in source.splits.items()}
        for name, sizes in files.items():
            _check_split(name, ParquetExamples(folder / name, sizes, task.decode), source.classes)
        for name in DEV_SPLITS:
            if picture := task.illustrate(next(iter(source.splits[name]()))):
                folder.write(f"{name}.png", picture)
        ready = PreparedData(description=source.description, files=files)
        folder.write("ready.json", ready.model_dump_json())

    def examples(self, task: Task, fingerprint: str) -> dict[str, ParquetExamples]:
        folder, prepared = self.data_folder(fingerprint), self.prepared(fingerprint)
        if prepared is None:
            raise InputError(
                f"This node cannot see {self.out}. Give --out a shared folder, s3:// or gs://."
            )
        return {
            name: ParquetExamples(folder / name, sizes, task.decode)
            for name, sizes in prepared.files.items()
        }

    def save_study(self, state: StudyState) -> None:
        (self.root / "studies").write(f"{state.id}.json", state.model_dump_json())
        self.root.write("latest", state.id)

    def study_ids(self) -> list[str]:
        return [name.removesuffix(".json") for name in (self.root / "studies").names()]

    def study(self, name: str | None = None) -> StudyState:
        """A study by its id or a unique start of it, or else the one that was saved last."""
        if not self.exists() or not (ids := self.study_ids()):
            raise InputError(f"There is no study in {self.out}. Give a study's --out folder.")
        wanted = name or (self.root.read("latest") or b"").decode()
        matches = [found for found in ids if found.startswith(wanted)]
        state = None
        if len(matches) == 1:
            state = read_model(self.root / "studies", f"{matches[0]}.json", StudyState)
        if state is None:
            raise InputError(
                f"No one study matches {wanted!r}. Give --study one of: {', '.join(ids)}."
            )
        return state

    def run_folder(self, key: str) -> Folder:
        return self.root / "runs" / key

    def checkpoints(self, key: str) -> Folder:
        return self.root / "running" / key

    def live(self, key: str) -> LiveRun | None:
        return read_model(self.checkpoints(key), "live.json", LiveRun)

    def commit(self, record: RunRecord, tested: bool, files: dict[str, bytes]) -> None:
        """Store a run: its files and its evaluation, then the marker."""
        key = record.spec.key
        folder = self.run_folder(key)
        marker = "tested.json" if tested or record.status == "failed" else "dev.json"
        if not folder.exists(marker):  # another study may have been quicker
            for name, content in files.items():
                folder.write(f"{record.attempt}.{name}", content)
            if record.status == "ok":
                folder.write(_evaluation_name(record), json.dumps(self._evaluate(record)))
            folder.write(marker, record.model_dump_json())
        self.checkpoints(key).clear()

    def find(self, key: str, tested: bool) -> Run | None:
        """The finished run, if any. Unless `tested`, its test metrics are withheld."""
        folder = self.run_folder(key)
        record = None if tested else read_model(folder, "dev.json", RunRecord)
        record = record or read_model(folder, "tested.json", RunRecord)
        if record is None:
            return None
        metrics: Metrics = {}
        if record.status == "ok":
            stored = folder.read(_evaluation_name(record))
            metrics = self._evaluate(record) if stored is None else json.loads(stored)
        shown = {name: found for name, found in metrics.items() if tested or name in DEV_SPLITS}
        return Run(**dict(record), metrics=shown)

    def _evaluate(self, record: RunRecord) -> Metrics:
        folder, name = self.run_folder(record.spec.key), f"{record.attempt}.outputs.safetensors"
        splits = unpack(folder.read(name) or b"", f"{folder}/{name}")["splits"]
        task = get_task(record.spec.task)
        return {split: task.metrics(Predictions(**found)) for split, found in splits.items()}


def _check_split(name: str, examples: ParquetExamples, classes: int) -> None:
    try:
        if not len(examples):
            raise InputError("There are no examples. Every split needs some.")
        (class_counts if name == "train" else check_label_range)(examples.labels(), classes)
    except InputError as error:
        raise InputError(f"In the split {name}: {error}") from None


def _evaluation_name(record: RunRecord) -> str:
    return f"{record.attempt}.metrics-{digest({'evaluation': EVALUATION})}.json"
