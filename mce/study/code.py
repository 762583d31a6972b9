"""The hash by which a user's task and method enter run keys.

It is the hash of their whole files as they were when a store first trained with them. The store
notes it under a second hash that leaves out the task's metrics, so it outlasts any edit to those.
"""

import contextlib
import functools

from mce.errors import DamagedError
from mce.methods import get_method
from mce.plugins import code_hash
from mce.plugins.scoring_code import HashesWithoutScoring, hashes_without_scoring
from mce.study.records import RunRecord, read_model
from mce.study.spec import training_key
from mce.study.store import Store
from mce.tasks import get_task


class CodeHashes:
    """Without a store, each hash is that of the files as they are."""

    def __init__(self, store: Store | None = None) -> None:
        self.store = store
        self._found: dict[tuple[str, str], str] = {}

    def of(self, task: str, method: str) -> str:
        """Empty for a built-in task and method."""
        if (task, method) not in self._found:
            self._found[task, method] = self._look_up(task, method)
        return self._found[task, method]

    def save(self) -> None:
        """Note in the store the hashes that were given out."""
        for (task, method), code in self._found.items():
            name = _hashes(task, method)[1].of_meaning
            if code and self.store and len(_noted(self.store, name)) != len(code):
                (self.store.root / "code").write(name, code)

    def _look_up(self, task: str, method: str) -> str:
        whole, without_scoring = _hashes(task, method)
        if not whole or self.store is None or not self.store.exists():
            return whole
        noted = _noted(self.store, without_scoring.of_meaning)
        if len(noted) == len(whole):
            return noted
        # An older store has no notes, and its runs may be from before the metrics were added.
        if without_scoring.of_text != whole:
            stored = _codes_in(self.store, task, method)
            if whole not in stored and without_scoring.of_text in stored:
                return without_scoring.of_text
        return whole


def _noted(store: Store, name: str) -> str:
    """Shorter than a hash if the note is missing or cut short."""
    return ((store.root / "code").read(name) or b"").decode(errors="ignore")


def _hashes(task: str, method: str) -> tuple[str, HashesWithoutScoring]:
    method_class: type = get_method(method)
    return _hashes_of_classes(type(get_task(task).models), method_class)


@functools.cache
def _hashes_of_classes(task: type, method: type) -> tuple[str, HashesWithoutScoring]:
    """Once for each import, since a later edit to a file does not change what this process runs."""
    return code_hash(task, method), hashes_without_scoring(task, method)


def _codes_in(store: Store, task: str, method: str) -> set[str]:
    """The code hashes of the stored studies' runs of this task and method."""
    codes = set()
    for name in store.study_ids():
        finalists = []
        with contextlib.suppress(DamagedError):
            finalists = store.study(name).arms
        for setting in finalists:
            if (setting.task, setting.method) == (task, method) and setting.runs:
                folder = store.run_folder(training_key(setting.runs[0]))
                record = read_model(folder, "tested.json", RunRecord)
                if record is not None:
                    codes.add(record.spec.code)
    return codes
