"""Decides which monitored data picks the best weights, and which a method is refitted on."""

import hashlib
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Self

import numpy as np
from torch import Tensor

from mce.errors import InputError, unknown
from mce.methods.base import DEFAULT_REFIT_SPLIT, Method
from mce.settings import Settings
from mce.training.best import (
    INFERRED,
    BestWeights,
    Merit,
    check_metric,
    inferred_merit,
    read_keep_best,
    standard_merit,
)
from mce.training.checkpoint import State
from mce.training.config import TrainConfig
from mce.training.examples import Examples, Request
from mce.training.learner import Learner

TRAIN = "train"


@dataclass(frozen=True)
class DevSets:
    """Holds the dev sets that shape the model.

    `kept_on` and `refit_on` are among `splits`, or empty. No `merit` means `INFERRED`.
    """

    splits: dict[str, Examples]
    kept_on: str
    refit_on: str
    merit: Merit | None

    @classmethod
    def of(
        cls,
        config: TrainConfig,
        method: type[Method],
        method_config: Settings,
        monitored: Mapping[str, Examples],
        merit: Merit | None,
    ) -> Self:
        kept_on, infers = "", method.infers_groups(method_config)
        if config.keep_best is not None:
            only = next(iter(monitored)) if len(monitored) == 1 else ""
            metric, kept_on = read_keep_best(config.keep_best, "accuracy", only)
            if not kept_on:
                raise InputError(
                    "keep_best needs one dev set to choose on. Pass fit(..., monitor={'val': val})"
                    ", and with several name one: keep_best='accuracy@val'."
                )
            if merit is None:
                check_metric(metric, infers)
                merit = None if metric == INFERRED else standard_merit(metric)

        refit_on = method.refit_split(method_config) or ""
        if refit_on == DEFAULT_REFIT_SPLIT and refit_on not in monitored:
            refit_on = ""  # examples are held out of training instead
        used = [name for name in (kept_on, refit_on) if name]
        for name in used:
            if name not in monitored.keys() - {TRAIN}:
                raise unknown("monitored dev set", name, monitored.keys() - {TRAIN})
        needs_groups = refit_on and method.needs_groups and not infers
        if needs_groups and monitored[refit_on][Request(np.arange(1), 0)].groups is None:
            raise InputError(f"Refitting on {refit_on} needs its groups. Add them, or set holdout.")
        return cls({name: monitored[name] for name in used}, kept_on, refit_on, merit)

    def labels_hash(self) -> str:
        """Hash their labels for a checkpoint's identity.

        It is empty if monitored data changes no weight.
        """
        labels = [name.encode() + split.labels().tobytes() for name, split in self.splits.items()]
        return hashlib.sha256(b"".join(labels)).hexdigest() if labels else ""

    def best_weights(
        self, learner: Learner, inferred: Mapping[str, Tensor], extras: dict[str, State]
    ) -> BestWeights | None:
        """Build what keeps the best weights, if any. Its state lives in a checkpoint's `extras`."""
        if not self.kept_on:
            return None
        merit = self.merit or inferred_merit(inferred[self.kept_on])
        return BestWeights(learner, self.splits[self.kept_on], merit, extras.setdefault("best", {}))
