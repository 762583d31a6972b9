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


def reset_unused(method: str, settings: Mapping[str, object]) -> dict[str, object]:
    """Reset the settings that have no effect, so that runs which train alike share a key.

    `settings` must hold all of a run's values, its task's defaults included.

    >>> reset_unused("none", {"optimizer": "adam", "momentum": 0.5})
    {'optimizer': 'adam', 'momentum': 0.9}
    """
    return {**settings, **unused_settings(method, settings)}
