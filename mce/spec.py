"""A run spec: one small value that says everything about one training."""

import functools
import hashlib
import json
from collections.abc import Mapping
from typing import NamedTuple

from pydantic import BaseModel, ConfigDict
from pydantic.fields import FieldInfo

from mce.errors import InputError
from mce.methods import get_method, method_names
from mce.methods.reference import REFERENCE
from mce.methods.twins import TWINS, Twins, TwinsConfig
from mce.metrics.evaluation import Evaluation, evaluation_config, evaluation_settings
from mce.settings import Settings
from mce.tasks import ENCODER_TASKS, OWN_DATA_TASKS, get_task
from mce.tasks.own.protocol import PAIR_ENCODER, Switches
from mce.training.config import TrainConfig
from mce.training.inferred_groups import twin_training

# Raise this when a change to the code changes every run's results, so that no stale run is reused.
# For fewer runs, there are `Method.revision` and `Task.revision`.
NUMERICS = 1


def digest(value: object) -> str:
    return hashlib.sha256(json.dumps(value, sort_keys=True).encode()).hexdigest()[:16]


def training_key(run_id: str) -> str:
    return run_id.partition("@")[0]


class OwnObjective(BaseModel):
    """A user's metric that picks a run's checkpoint. `code` is a hash of its file."""

    model_config = ConfigDict(frozen=True)

    function: str
    code: str
    greater_is_better: bool
    probabilities: bool
    pos_label: str | None = None


class RunSpec(BaseModel):
    """`data` and `code` are hashes, and `settings` holds every setting, defaults included.

    `reference` is the key of the reference, if the training reads it. With `pause_at`, the run
    is only that share of its steps, from which the whole one can go on.
    """

    model_config = ConfigDict(frozen=True)

    task: str
    method: str
    settings: dict[str, object]
    seed: int
    data: str
    code: str
    numerics: int = NUMERICS
    method_revision: int = 0
    task_revision: int = 0
    own_objective: OwnObjective | None = None
    reference: str = ""
    pause_at: float | None = None

    @property
    def key(self) -> str:
        optional = _optional(self.task if self.task in OWN_DATA_TASKS else None)
        unsaid = {name for name, value in optional.items() if self.settings.get(name) == value}
        said = self.model_dump(
            exclude={"settings": {*unsaid, "checkpoint_every", *evaluation_settings()}}
        )
        for name in ("method_revision", "task_revision", "own_objective", "reference", "pause_at"):
            if not said[name]:
                del said[name]
        return digest(said)

    @property
    def training(self) -> TrainConfig:
        return TrainConfig.pick(self.settings)

    @property
    def evaluation(self) -> Evaluation:
        return Evaluation.of(self.settings)

    @property
    def id(self) -> str:
        """The training's key, and the evaluation settings with which it is scored if any are on."""
        evaluation = str(self.evaluation)
        return f"{self.key}@{evaluation}" if evaluation else self.key

    def paused_at(self, share: float | None) -> "RunSpec":
        return self.model_copy(update={"pause_at": share})

    def with_settings(self, changes: Mapping[str, object]) -> "RunSpec":
        return self.model_copy(update={"settings": {**self.settings, **changes}})

    def evaluated(self, evaluation: Evaluation) -> "RunSpec":
        """The same training, scored with these evaluation settings and no others."""
        trained = {k: v for k, v in self.settings.items() if k not in evaluation_settings()}
        return self.model_copy(update={"settings": {**trained, **evaluation.values}})


@functools.cache
def _optional(task: str | None) -> dict[str, object]:
    """A user's task is not asked, so that a key needs none of its code."""
    groups = [get_method(name).Config for name in (*method_names(), REFERENCE)] + [TrainConfig]
    if task is not None:
        groups.append(get_task(task).models.Config)
    return {name: value for group in groups for name, value in group.optional_defaults().items()}


def _groups(task: str, method: str) -> list[type[Settings]]:
    """The settings of each owner. Users write them all in one list, so no two may share a name."""
    groups: dict[str, type[Settings]] = {
        f"the method {method}": get_method(method).Config,
        "training": TrainConfig,
        "evaluation": evaluation_config(),
        f"the task {task}": get_task(task).models.Config,
    }
    owners: dict[str, str] = {}
    for owner, group in groups.items():
        for name in group.model_fields:
            if name in owners:
                raise InputError(
                    f"{name} is a setting of both {owners[name]} and {owner}. Rename it in your "
                    "own Config. To change only a setting's default, return it from `defaults`."
                )
            owners[name] = owner
    return list(groups.values())


@functools.cache
def setting_fields(task: str, method: str) -> dict[str, FieldInfo]:
    """The settings that have an effect on this method. So baselines are shared among them."""
    cls = get_method(method)
    unused = {name for name, setting in evaluation_settings().items() if not setting.suits(cls)}
    if not cls.uses_low():
        unused.add("low_lr")
    if cls.exact:
        unused |= TrainConfig.model_fields.keys() - {"train_fraction"} | {"hidden", "augment"}
    if cls.twin or not cls.uses_low():
        unused |= {
            name for name in get_task(task).models.Config.model_fields if name.startswith("low_")
        }
    fields = (item for group in _groups(task, method) for item in group.model_fields.items())
    return {name: field for name, field in fields if name not in unused}


class DataSize(NamedTuple):
    """Each is 0 until it is known. Only a user's own data gives its training `examples`."""

    examples: int = 0
    classes: int = 0
    shortcuts: int = 0
    is_pair: bool = False


UNKNOWN_SIZE = DataSize()


def resolve_settings(
    task: str,
    method: str,
    preset: str,
    overrides: Mapping[str, object],
    size: DataSize = UNKNOWN_SIZE,
) -> dict[str, object]:
    """The preset with `overrides` on top, validated. Overrides for other methods are left out."""
    protocol, likelihood = get_task(task).protocol, get_task(task).models.likelihood
    cls = get_method(method)
    frozen = task in ENCODER_TASKS and Switches.pick(overrides).freeze
    if size.is_pair and preset == "quick" and Switches.pick(overrides) != Switches():
        overrides = {"model": PAIR_ENCODER, **overrides}
    values = {
        **({} if preset == "paper" else cls.suited_defaults(size.classes, likelihood)),
        **protocol.defaults(preset, method),
        **protocol.implied(preset, overrides, size.examples),
        **cls.study_defaults,
        **(cls.frozen_defaults if frozen else {}),
        **(cls.with_shortcut if size.shortcuts else {}),
        **overrides,
    }
    resolved: dict[str, object] = {}
    for group in _groups(task, method):
        resolved |= group.pick(values).model_dump()
    settings = {name: resolved[name] for name in setting_fields(task, method)}
    Evaluation.of(settings).check_likelihood(likelihood)
    return settings


def infers_groups(method: str, settings: Mapping[str, object]) -> bool:
    cls = get_method(method)
    return cls.infers_groups(cls.Config.pick(settings))


def bias_model_of(method: str, settings: Mapping[str, object]) -> str | None:
    cls = get_method(method)
    return cls.bias_model(cls.Config.pick(settings))


def method_revision(method: str, settings: Mapping[str, object]) -> int:
    """Its own, its bases' and its twins' together, since a change to any changes its results."""
    cls = get_method(method)
    revision: int = sum(vars(base).get("revision", 0) for base in cls.__mro__)
    if infers_groups(method, settings):
        revision += Twins.revision
    # Such a stage once followed the whole run's schedule. Without a schedule, nothing has changed.
    if any(stage.own_schedule for stage in cls.stages) and TrainConfig.pick(settings).scheduled:
        revision += 1
    return revision


def kept_by(settings: Mapping[str, object]) -> tuple[str, str]:
    """Name the metric and the split that pick a run's checkpoint, if any do."""
    metric, _, split = str(settings.get("keep_best") or "").partition("@")
    return metric, split


def twins_of(spec: RunSpec) -> RunSpec | None:
    """Specify any twins that infer a run's groups. Its method, seed and rates play no part."""
    if not infers_groups(spec.method, spec.settings):
        return None
    twins, models = TwinsConfig.pick(spec.settings), get_task(spec.task).models.Config.model_fields
    settings = {name: value for name, value in spec.settings.items() if name in models}
    settings |= twin_training(spec.training, twins) | {"twin_trials": twins.twin_trials}
    changes = {"method": TWINS, "method_revision": Twins.revision, "own_objective": None}
    changes["reference"] = ""
    return spec.model_copy(update={**changes, "settings": settings, "seed": 0})
