"""A run spec: one small value that says everything about one training."""

import functools
import hashlib
import json
from collections.abc import Mapping
from typing import Annotated, Any, Literal

from pydantic import BaseModel, ConfigDict, Field
from pydantic.fields import FieldInfo

from mce.methods import get_method, method_names
from mce.plugins import code_hash
from mce.settings import Settings, optional_field
from mce.tasks import get_task
from mce.training.config import TrainConfig

# Raise this when a change to the code changes every run's results, so that no stale run is reused.
# For fewer runs, there are `Method.revision` and `Task.revision`.
NUMERICS = 1


def digest(value: Any) -> str:
    return hashlib.sha256(json.dumps(value, sort_keys=True).encode()).hexdigest()[:16]


class PruneConfig(Settings):
    prune: Annotated[float, Field(ge=0, le=1)] | Literal["rule"] | None = optional_field(
        None, description="threshold for answer pruning; rule takes the 0.1% rule's on id_dev"
    )


def training_key(run_id: str) -> str:
    return run_id.partition("@")[0]


class RunSpec(BaseModel):
    """`data` and `code` are hashes, and `settings` holds every setting, defaults included."""

    model_config = ConfigDict(frozen=True)

    task: str
    method: str
    settings: dict[str, Any]
    seed: int
    data: str
    code: str
    numerics: int = NUMERICS
    method_revision: int = 0
    task_revision: int = 0

    @property
    def key(self) -> str:
        unsaid = {name for name, value in _optional().items() if self.settings.get(name) == value}
        said = self.model_dump(exclude={"settings": unsaid | {"checkpoint_every", "prune"}})
        for name in ("method_revision", "task_revision"):
            if said[name] == 0:
                del said[name]
        return digest(said)

    @property
    def id(self) -> str:
        """The training's key, and the threshold with which it is scored if there is one."""
        prune = self.settings.get("prune")
        return self.key if prune is None else f"{self.key}@{prune}"

    def pruned_at(self, prune: float | str | None) -> "RunSpec":
        settings = {name: value for name, value in self.settings.items() if name != "prune"}
        settings |= {} if prune is None else {"prune": prune}
        return self.model_copy(update={"settings": settings})


@functools.cache
def _optional() -> dict[str, Any]:
    groups = [get_method(name).Config for name in method_names()] + [TrainConfig]
    return {name: value for group in groups for name, value in group.optional_defaults().items()}


def _groups(task: str, method: str) -> tuple[type[Settings], ...]:
    return get_method(method).Config, TrainConfig, PruneConfig, get_task(task).Config


@functools.cache
def setting_fields(task: str, method: str) -> dict[str, FieldInfo]:
    """The settings that have an effect on this method. So baselines are shared among them."""
    cls = get_method(method)
    unused = set() if cls.uses_low() else {"low_lr", "prune"}
    if cls.twin or not cls.uses_low():
        unused |= {name for name in get_task(task).Config.model_fields if name.startswith("low_")}
    fields = (item for group in _groups(task, method) for item in group.model_fields.items())
    return {name: field for name, field in fields if name not in unused}


def resolve_settings(
    task: str, method: str, preset: str, overrides: Mapping[str, Any]
) -> dict[str, Any]:
    """The preset with `overrides` on top, validated. Overrides for other methods are left out."""
    values = {**get_task(task).defaults(preset, method), **overrides}
    resolved: dict[str, Any] = {}
    for group in _groups(task, method):
        resolved |= group.pick(values).model_dump()
    return {name: resolved[name] for name in setting_fields(task, method)}


@functools.cache
def user_code(task: str, method: str) -> str:
    return code_hash(type(get_task(task)), get_method(method))


def method_revision(method: str) -> int:
    """Its own and its bases' together, since a change to a base changes its results too."""
    return sum(vars(cls).get("revision", 0) for cls in get_method(method).__mro__)
