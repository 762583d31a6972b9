"""Writes a training's checkpoint, and resumes it only in the same training."""

import dataclasses
from collections.abc import Mapping

from mce.errors import DamagedError, InputError
from mce.settings import Settings
from mce.storage import Folder
from mce.training.checkpoint import State, pack, unpack
from mce.training.learner import Learner
from mce.training.progress import Progress
from mce.training.workers import Workers

CHECKPOINT = "checkpoint.safetensors"
ENTRIES = {"identity", "progress", "learner"}


def discard_if_damaged(folder: Folder) -> None:
    """Delete a damaged checkpoint from a store. Training again comes to the same end."""
    data = folder.read(CHECKPOINT)
    if data is None:
        return
    try:
        unpack(data, f"{folder}/{CHECKPOINT}")
    except DamagedError:
        folder.delete(CHECKPOINT)


def defaults_on_resume(
    suited: Mapping[str, object], config: type[Settings], folder: Folder | None, workers: Workers
) -> Mapping[str, object]:
    """Drop the suited defaults that a checkpoint began without, so that it can be resumed."""
    data = _read(folder, workers) if suited and folder is not None else None
    if data is None:
        return suited
    began = config.optional_defaults() | unpack(data, f"{folder}/{CHECKPOINT}")["identity"]
    return {k: v for k, v in suited.items() if began.get(k) != config.model_fields[k].default}


def _read(folder: Folder, workers: Workers) -> bytes | None:
    return workers.from_first(folder.read(CHECKPOINT) if workers.rank == 0 else None)


@dataclasses.dataclass(frozen=True)
class Checkpoints:
    """Saves and resumes one training.

    `identity` is what a checkpoint must share with this training.

    `extras` are saved with it, by name, and `resume` puts the saved ones there.
    """

    folder: Folder | None
    learner: Learner
    identity: Mapping[str, object]
    extras: dict[str, State] = dataclasses.field(default_factory=dict)

    def save(self, progress: Progress) -> None:
        if self.folder is not None and self.learner.runner.workers.rank == 0:
            state = {
                "identity": self.identity,
                "progress": dataclasses.asdict(progress),
                **self.extras,
            }
            self.folder.write(CHECKPOINT, pack({**state, "learner": self.learner.state()}))

    def resume(self) -> Progress:
        folder, runner = self.folder, self.learner.runner
        workers, config = runner.workers, runner.config
        if folder is None:
            return Progress()
        folder.require_writable("checkpoint_dir")
        data = _read(folder, workers)
        if data is None:
            return Progress()
        saved = unpack(data, f"{folder}/{CHECKPOINT}")
        progress = Progress(**saved["progress"])
        theirs = config.optional_defaults() | self.learner.method.Config.optional_defaults()
        theirs |= saved["identity"]
        changed = [key for key, value in self.identity.items() if theirs.get(key) != value]
        if "inputs" in changed and ("data" in changed or "inputs" not in theirs):
            changed.remove("inputs")  # a training that was given its labels never read them all
        if changed or progress.stage_step > config.max_steps:
            raise InputError(
                f"The checkpoint in {folder} is of another training: it differs in "
                f"{', '.join(changed) or 'max_steps'}. Give a new checkpoint_dir, or delete it."
            )
        self.learner.restore(saved["learner"], progress.stage)
        self.extras.update({name: saved[name] for name in saved.keys() - ENTRIES})
        return progress
