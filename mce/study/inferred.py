"""Inferred groups as an artifact: keyed by all that shapes the twins, and shared by every run."""

import contextlib
from collections.abc import Callable, Mapping

from mce.errors import DamagedError
from mce.methods.twins import TWINS, Twins, TwinsConfig
from mce.storage import Folder
from mce.study.records import unpack_stored
from mce.study.spec import RunSpec, infers_groups
from mce.study.store import Store
from mce.tasks import get_task
from mce.training.checkpoint import pack
from mce.training.examples import Examples
from mce.training.inferred_groups import InferredGroups, infer_groups, learning_rates, twin_training
from mce.training.resume import discard_if_damaged
from mce.training.trainer import Trainer
from mce.training.workers import Workers

FILE = "groups.safetensors"


def twins_of(spec: RunSpec) -> RunSpec | None:
    """The twins that a run needs, if any. Its method, seed, lr and weight decay play no part."""
    if not infers_groups(spec.method, spec.settings):
        return None
    twins, models = TwinsConfig.pick(spec.settings), get_task(spec.task).models.Config.model_fields
    settings = {name: value for name, value in spec.settings.items() if name in models}
    settings |= twin_training(spec.training, twins) | {"twin_trials": twins.twin_trials}
    changes = {"method": TWINS, "method_revision": Twins.revision, "own_objective": None}
    changes["reference"] = ""
    return spec.model_copy(update={**changes, "settings": settings, "seed": 0})


def stored_groups(store: Store, key: str) -> InferredGroups | None:
    """None if they are missing or damaged."""
    folder = store.inferred_groups(key)
    with contextlib.suppress(DamagedError):
        return InferredGroups(**unpack_stored(folder.read(FILE), folder / FILE))
    return None


def groups_for(
    twins: RunSpec,
    store: Store,
    splits: Mapping[str, Examples],
    train: Callable[[RunSpec, Folder], Trainer],
) -> InferredGroups:
    """The stored groups, made first if need be. Every worker of a run calls this.

    `train` trains a spec from its checkpoint in a folder, so an interruption costs a few steps.
    """
    workers, folder = Workers(), store.inferred_groups(twins.key)
    found = workers.from_first(stored_groups(store, twins.key) if workers.rank == 0 else None)
    if found is not None:
        return found

    def train_twins(rate: float) -> Trainer:
        checkpoints = folder / "running" / repr(rate)
        if workers.rank == 0:
            discard_if_damaged(checkpoints)
        return train(twins.with_settings({"lr": rate}), checkpoints)

    rates = learning_rates(twins.training.lr, TwinsConfig.pick(twins.settings).twin_trials)
    made = infer_groups(train_twins, rates, splits)
    if workers.rank == 0:
        found = stored_groups(store, twins.key)  # another study may have been quicker
        if found is None:
            folder.write(FILE, pack(made._asdict()))
        (folder / "running").clear()
    return workers.from_first(found or made)
