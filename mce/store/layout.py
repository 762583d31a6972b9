"""The store of finished runs: the only truth. docs/contributing.md describes its layout."""

import contextlib
import json
import re

from mce.data.splits import DEV_SPLITS, FOLDS
from mce.errors import DamagedError, InputError, damaged
from mce.metrics.evaluation import Evaluation
from mce.metrics.inferred import INFERRED
from mce.spec import RunSpec, digest, training_key
from mce.storage import Folder
from mce.store.data import StoredData
from mce.store.index import RunFiles, RunFolder, file_sizes, index_bytes, read_index
from mce.store.records import LiveRun, Run, RunRecord, read_model, unpack_stored
from mce.store.reference import StoredReference
from mce.store.scorer import Scorer, read_outputs
from mce.store.state import StudyState, Suggestion
from mce.store.upgrade import upgrade_study
from mce.training.inferred_groups import InferredGroups

FORMAT = 2
MARKER = json.dumps({"format": FORMAT}).encode()
GROUPS_FILE = "groups.safetensors"
STUDY_ID = re.compile(r"[\w-]*-[0-9a-f]{8}")


class Store:
    """`OUT/store`. Objects are written once, and a marker written last makes them count."""

    def __init__(self, out: Folder) -> None:
        self.out, self.root = out, out / "store"
        self.run_files: RunFiles = {}

    def __reduce__(self) -> tuple[type, tuple[Folder]]:
        """Send a store to a worker without the files that this process has read."""
        return Store, (self.out,)

    def exists(self) -> bool:
        """Whether there is a store here. A later release's, or a user's folder, is refused."""
        try:
            marker = self.root.read("format.json") or b""
            # A marker that is missing or cut short is written again by the next study.
            version = FORMAT if MARKER.startswith(marker) else int(json.loads(marker)["format"])
        except (OSError, ValueError, KeyError, TypeError) as error:
            raise InputError(
                f"Cannot read {self.root}/format.json: {error}. If mce wrote this folder, delete "
                "that file. If not, choose another --out."
            ) from error
        if version > FORMAT:
            raise InputError(f"{self.root} has format {version}, newer than this mce. Upgrade mce.")
        if marker or self.study_ids():
            return True
        if self.root.exists("latest"):
            raise InputError(
                f"{self.root}/latest belongs to no study, and would be overwritten. "
                "Move it away, or choose another --out."
            )
        return False

    def create(self) -> None:
        self.out.require_writable("--out")
        if not self.exists() or self.root.read("format.json") != MARKER:
            self.root.write("format.json", MARKER)

    def data(self, fingerprint: str) -> StoredData:
        return StoredData(self.root / "data" / digest(fingerprint))

    def save_study(self, state: StudyState) -> str:
        """Returns what it wrote."""
        text = state.model_dump_json()
        (self.root / "studies").write(f"{state.id}.json", text)
        self.root.write("latest", state.id)
        return text

    def study_ids(self) -> list[str]:
        return [name.removesuffix(".json") for name in (self.root / "studies").names()]

    def study_id(self, name: str | None = None) -> str:
        """From an id or a unique start of it, or else that of the study that was saved last."""
        ids = self.study_ids() if self.exists() else []
        if name in ids:
            return str(name)
        latest = (self.root.read("latest") or b"").decode(errors="replace")
        if STUDY_ID.fullmatch(latest) and name in (None, "", latest):
            return latest
        if not ids:
            raise InputError(f"There is no study in {self.out}. Give a study's --out folder.")
        matches = [found for found in ids if found.startswith(name or "")]
        if len(matches) != 1:
            cause = f"No one study matches {name!r}" if name else f"{self.root}/latest is damaged"
            raise InputError(
                f"{cause}. Give --study one of: {', '.join(ids)}. Or run the study's command again."
            )
        return matches[0]

    def study(self, name: str | None = None) -> StudyState:
        """`name` is as for `study_id`."""
        study = self.study_id(name)
        state = self._read_study(study)
        if state is None:
            raise damaged(self.root / "studies" / f"{study}.json")
        return state

    def _read_study(self, study: str) -> StudyState | None:
        content = (self.root / "studies").read(f"{study}.json")
        try:
            return StudyState.model_validate(upgrade_study(json.loads(content or b"")))
        except (ValueError, KeyError, TypeError):
            return None

    def load_index(self, study: str) -> set[str]:
        """Take in the files of a study's runs, and return the keys of all the store's runs."""
        sizes = file_sizes(self.root / "runs")
        self.run_files |= read_index((self.root / "index").read(f"{study}.parquet"), sizes)
        return {name.partition("/")[0] for name in sizes}

    def save_index(self, study: str) -> None:
        (self.root / "index").write(f"{study}.parquet", index_bytes(dict(self.run_files)))

    def suggestions(self, study: str) -> dict[tuple[str, int], Suggestion]:
        """By search and number, the copies that a study's record holds."""
        state = self._read_study(study)
        return {
            (search.key, trial.number): Suggestion(**dict(trial))
            for search in (state.searches if state else [])
            for trial in search.trials
        }

    def run_folder(self, key: str) -> Folder:
        return RunFolder(self.root.filesystem, f"{self.root.path}/runs/{key}", self.run_files)

    def reference(self, key: str) -> StoredReference:
        return StoredReference(key, self.run_folder(key))

    def checkpoints(self, key: str) -> Folder:
        return self.root / "running" / key

    def paused(self, spec: RunSpec) -> Folder:
        """The checkpoints from which a run can go on, each named by its share of the steps."""
        return self.root / "paused" / spec.paused_at(None).key

    def publish_live(self, key: str, live: LiveRun) -> None:
        with contextlib.suppress(OSError):  # it is only shown
            self.checkpoints(key).write("live.json", live.model_dump_json())

    def search_folder(self, key: str) -> Folder:
        return self.root / "searches" / key

    def inferred_groups(self, key: str) -> Folder:
        return self.root / "groups" / key

    def require_groups(self, key: str) -> InferredGroups:
        folder = self.inferred_groups(key)
        return InferredGroups(**unpack_stored(folder.read(GROUPS_FILE), folder / GROUPS_FILE))

    def live(self, key: str) -> LiveRun | None:
        return read_model(self.checkpoints(key), "live.json", LiveRun)

    def commit(self, record: RunRecord, tested: bool, files: dict[str, bytes]) -> None:
        """Store a run: its files and its scores, then the marker."""
        key = record.spec.key
        folder = self.run_folder(key)
        marker = "tested.json" if tested or record.status == "failed" else "dev.json"
        if read_model(folder, marker, RunRecord) is None:  # another study may have been quicker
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
        dev = (*DEV_SPLITS, FOLDS, *[INFERRED] * bool(scorer and scorer.reference))
        shown = {split: found for split, found in scores.items() if tested or split in dev}
        return Run(**dict(record), metrics=shown)

    def find_whole(self, run_id: str, tested: bool, scorer: Scorer) -> Run | None:
        """As `find`, for a study. A run whose scores are lost is one that it has yet to train."""
        try:
            return self.find(run_id, tested, scorer)
        except DamagedError:
            record = self.record(training_key(run_id), tested)
            if record is not None and scorer.keep:
                self.forget(record)
            return None

    def forget(self, run: RunRecord) -> None:
        """Remove the marker of a run whose files are damaged, so that it is trained again."""
        folder = self.run_folder(run.spec.key)
        for marker in ("dev.json", "tested.json"):
            record = read_model(folder, marker, RunRecord)
            if record is not None and record.attempt == run.attempt:
                folder.delete(marker)

    def weights(self, run: Run) -> bytes:
        """A tested run's, once they have been checked."""
        folder, name = self.run_folder(run.spec.key), f"{run.attempt}.weights.safetensors"
        content = folder.read(name) or b""
        unpack_stored(content, folder / name)
        return content

    def evaluation(self, run: Run) -> Evaluation:
        """The evaluation settings that scored a finished run, with a number for each rule."""
        outputs = read_outputs(self.run_folder(run.spec.key), run)
        return run.spec.evaluation.resolved(outputs["id_dev"])
