"""The store of finished runs: the only truth. docs/store.md describes its layout."""

import contextlib
import json

from mce.errors import InputError
from mce.metrics.evaluation import Evaluation
from mce.storage import Folder
from mce.study.data import StoredData
from mce.study.records import LiveRun, Run, RunRecord, read_model
from mce.study.scorer import Scorer, read_outputs
from mce.study.spec import digest
from mce.study.state import StudyState
from mce.tasks.base import DEV_SPLITS

FORMAT = 1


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

    def data(self, fingerprint: str) -> StoredData:
        return StoredData(self.root / "data" / digest(fingerprint))

    def save_study(self, state: StudyState) -> None:
        (self.root / "studies").write(f"{state.id}.json", state.model_dump_json())
        self.root.write("latest", state.id)

    def study_ids(self) -> list[str]:
        return [name.removesuffix(".json") for name in (self.root / "studies").names()]

    def study(self, name: str | None = None) -> StudyState:
        """A study by its id or a unique start of it, or else the one that was saved last."""
        ids = self.study_ids() if self.exists() else []
        if not ids:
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
        """Store a run: its files and its scores, then the marker."""
        key = record.spec.key
        folder = self.run_folder(key)
        marker = "tested.json" if tested or record.status == "failed" else "dev.json"
        if not folder.exists(marker):  # another study may have been quicker
            for name, content in files.items():
                folder.write(f"{record.attempt}.{name}", content)
            if record.status == "ok":
                # A fault in a task's `metrics` must not cost the training. `find` reports it.
                with contextlib.suppress(InputError):
                    Scorer(record.spec.task, keep=True).scores(folder, record)
            folder.write(marker, record.model_dump_json())
        self.checkpoints(key).clear()

    def record(self, key: str, tested: bool) -> RunRecord | None:
        """The marker of a finished training, if any. A tested one also serves a search."""
        folder = self.run_folder(key)
        record = None if tested else read_model(folder, "dev.json", RunRecord)
        return record or read_model(folder, "tested.json", RunRecord)

    def find(self, run_id: str, tested: bool, scorer: Scorer | None = None) -> Run | None:
        """The finished run with its scores, if any. Unless `tested`, only those on dev splits."""
        key, _, evaluation = run_id.partition("@")
        record = self.record(key, tested)
        if record is None:
            return None
        record.spec = record.spec.evaluated(Evaluation.parse(evaluation))
        if record.status != "ok":
            return Run(**dict(record))
        scores = (scorer or Scorer(record.spec.task)).scores(self.run_folder(key), record)
        if scores is None:
            return None
        shown = {split: found for split, found in scores.items() if tested or split in DEV_SPLITS}
        return Run(**dict(record), metrics=shown)

    def evaluation(self, run: Run) -> Evaluation:
        """The evaluation settings that scored a finished run, with a number for each rule."""
        outputs = read_outputs(self.run_folder(run.spec.key), run)
        return run.spec.evaluation.resolved(outputs["id_dev"])
