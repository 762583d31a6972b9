"""Finds the settings that have no effect on a run, given its other settings."""

from collections.abc import Mapping

from mce.methods import get_method
from mce.training.config import TrainConfig


def unused_settings(method: str, settings: Mapping[str, object]) -> dict[str, object]:
    """Return the default of each training or method setting that cannot change the result."""
    defaults: dict[str, object] = {}
    for group in TrainConfig, get_method(method).Config:
        unused = group.pick(settings).unused() & settings.keys()
        defaults |= {name: group.model_fields[name].default for name in unused}
    return defaults
