"""Infers groups once, with XRM's twins, for every run that trains on them."""

import contextlib
from dataclasses import dataclass

from mce.artifacts.base import Artifact, Worker
from mce.artifacts.run import open_splits, streamed
from mce.errors import DamagedError
from mce.estimators.base import Fit
from mce.estimators.trainer import GradientDescent
from mce.methods.twins import TwinsConfig
from mce.spec import RunSpec
from mce.store.layout import GROUPS_FILE, Store
from mce.tasks.base import DEV_SPLITS
from mce.training.checkpoint import pack
from mce.training.inferred_groups import InferredGroups, infer_groups, learning_rates
from mce.training.trainer import Trainer
from mce.training.workers import Workers


@dataclass(frozen=True, eq=False)
class GroupsArtifact(Artifact):
    twins: RunSpec

    @property
    def key(self) -> str:
        return self.twins.key

    @property
    def title(self) -> str:
        return f"the inferred groups of {self.twins.task}"

    def load(self, store: Store) -> InferredGroups | None:
        with contextlib.suppress(DamagedError):
            return store.require_groups(self.key)
        return None

    def build(self, store: Store, worker: Worker) -> None:
        twins, workers, checkpoints = self.twins, Workers(), store.checkpoints(self.key)
        if workers.from_first(self.load(store) is not None):
            return
        task, splits = open_splits(twins, store, worker, DEV_SPLITS)
        train = splits["train"] = streamed(task, splits["train"], worker)

        def train_twins(rate: float) -> Trainer:
            spec, report = twins.with_settings({"lr": rate}), worker.reporter(store, self.key)
            fit = Fit(task, spec, train, {}, worker.device, checkpoints / repr(rate), report)
            return GradientDescent().trainer(fit)

        rates = learning_rates(twins.training.lr, TwinsConfig.pick(twins.settings).twin_trials)
        groups = infer_groups(train_twins, rates, splits)
        if workers.rank == 0:
            if self.load(store) is None:  # another study may have been quicker
                store.inferred_groups(self.key).write(GROUPS_FILE, pack(groups._asdict()))
            checkpoints.clear()
